//! Functions that are given by what they compute: a `function` is an intrinsic that no one instruction stands for, and
//! a `helper` is in a library.

use tenonc_ir::{Access, Op, Operation, Type};

use super::value::{Kind, Value};
use super::{Compiler, Operand, graph};
use crate::syntax::{Checked, Declaration, Expr, Place};
use crate::{DefinedFunction, Helper, NodeId, NodeKind, Semantics, Statement};

impl Compiler {
    /// Gives their types, and the body.
    fn declare_parameters<'a>(&mut self, declaration: &'a Declaration) -> Checked<(Vec<Type>, &'a Expr)> {
        let place = self.place;
        let body = declaration.value.as_ref().ok_or_else(|| place.fault("write `name(parameters): value`"))?;
        if declaration.params.len() > crate::Pattern::MAX_VARIABLES {
            return Err(place.fault(format!("there are at most {} parameters", crate::Pattern::MAX_VARIABLES)));
        }
        self.declare_operands(&[])?;
        let mut params = Vec::new();
        for (name, ty) in &declaration.params {
            let value = self.evaluate(ty)?;
            params.push(self.as_type(&value, ty.place)?);
            self.operands.push(Operand { name: name.clone(), kind: Kind::Constant(params[params.len() - 1]) });
        }
        let names = declaration.params.iter().map(|param| param.0.text.clone());
        self.scope.extend(names.zip((0..).map(Value::Operand)));
        Ok((params, body))
    }

    pub(super) fn helper(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        let (params, body) = self.declare_parameters(declaration)?;
        let value = self.evaluate(body)?;
        let root = self.natural(&value, body.place)?;
        let (nodes, root) = (&self.nodes, &self.nodes[root.index()]);
        let is_operand = |id: NodeId, position: usize| nodes[id.index()].kind == NodeKind::Operand(position as u8);
        let is_inverted = |id: NodeId| {
            let node = &nodes[id.index()];
            let ones = NodeKind::Constant(tenonc_ir::eval::mask(node.ty.bits().min(128)));
            node.kind == NodeKind::Op(Op::Xor, 0)
                && is_operand(node.args[0], 0)
                && nodes[node.args[1].index()].kind == ones
        };
        let wrong =
            || body.place.fault("a helper does one `atomic` or `cmpxchg`, and takes its values and then its address");
        let NodeKind::Op(op @ (Op::AtomicRmw | Op::CmpXchg), access) = root.kind else { return Err(wrong()) };
        let inverts = op == Op::AtomicRmw && is_inverted(root.args[1]);
        let has_values = inverts || root.args[1..].iter().enumerate().all(|(position, &id)| is_operand(id, position));
        if !has_values || params.len() != root.args.len() || !is_operand(root.args[0], params.len() - 1) {
            return Err(wrong());
        }
        let (operation, ordering) = (Operation::new(op, root.ty, access, |_| root.ty), Access(access).ordering());
        let mut helper = Helper { name, operation, ordering, inverts, features: 0 };
        self.clauses(&declaration.body, |this, clause| match clause.keyword.text.as_str() {
            "requires" => this.features(&clause.values).map(|features| helper.features |= features),
            _ => Err(clause.unknown(&["requires"])),
        })?;
        self.isa.helpers.push(helper);
        Ok(())
    }

    /// In a `function`, a call of an instruction that has an intrinsic and only computes a value.
    pub(super) fn call_instruction(&mut self, name: &str, arguments: &[Value], place: Place) -> Checked<Option<Value>> {
        let Some(&opcode) = self.opcodes.get(name) else { return Ok(None) };
        let Some(number) = self.isa.intrinsics.iter().position(|it| it.opcode == opcode) else { return Ok(None) };
        let (params, instruction) = (self.isa.intrinsics[number].params.clone(), &self.isa[opcode]);
        let is_pure = instruction.effects.is_empty() && instruction.accesses.is_empty();
        let (&[result], true) = (&self.isa.intrinsics[number].results[..], is_pure) else {
            return Err(place.fault(format!("a function cannot use `{name}`, which does more than give one value")));
        };
        if arguments.len() != params.len() {
            return Err(place.fault(format!("`{name}` takes {} arguments, not {}", params.len(), arguments.len())));
        }
        let args: Checked<Vec<_>> = arguments.iter().zip(params).map(|(arg, ty)| self.coerce(arg, ty, place)).collect();
        Ok(Some(Value::Node(self.node(NodeKind::Op(Op::Call, number as u64), result, &args?)?)))
    }

    pub(super) fn function(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        let place = self.place;
        let is_intrinsic = self.isa.intrinsics.iter().any(|intrinsic| intrinsic.name == name);
        if !name.starts_with("llvm.") || is_intrinsic || self.isa.function_names.position(&name).is_some() {
            return Err(place.fault("a function needs a name of its own that starts with `llvm.`"));
        }
        let (params, body) = self.declare_parameters(declaration)?;
        self.is_function = true;
        let value = self.evaluate(body);
        self.is_function = false;
        let values = match value? {
            Value::Tuple(values) => values,
            value => vec![value],
        };
        let mut semantics = Semantics::default();
        for value in &values {
            semantics.statements.push(Statement::Perform(self.natural(value, body.place)?));
        }
        semantics.nodes = std::mem::take(&mut self.nodes);
        graph::drop_unused(&mut semantics);
        let is_plain = |node: &crate::Node| match &node.kind {
            NodeKind::Op(op, _) => !(op.is_pure() && op.may_trap()),
            NodeKind::Shuffle(lanes) => lanes.iter().all(|lane| lane.width == 0),
            kind => matches!(kind, NodeKind::Constant(_) | NodeKind::Operand(_) | NodeKind::Undefined),
        };
        if !semantics.nodes.iter().all(is_plain) {
            return Err(body.place.fault("a function cannot divide, or use state, registers or `opaque`"));
        }
        let results = semantics.statements.iter().filter_map(|statement| match *statement {
            Statement::Perform(node) if semantics.node(node).ty != Type::VOID => Some(node),
            _ => None,
        });
        let function = DefinedFunction { params, results: results.collect(), nodes: semantics.nodes };
        self.isa.functions.push(function.into());
        self.isa.function_names.push(&name);
        Ok(())
    }
}
