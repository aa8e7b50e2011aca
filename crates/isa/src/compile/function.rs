//! A `function`: an intrinsic that no one instruction stands for, and that is given by what it computes.

use tenonc_ir::Type;

use super::value::{Kind, Value};
use super::{Compiler, Operand, graph};
use crate::syntax::{Checked, Declaration};
use crate::{DefinedFunction, NodeKind, Semantics, Statement};

impl Compiler {
    pub(super) fn function(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        let place = self.place;
        let functions = self.isa.function_names.iter().map(AsRef::as_ref);
        let mut taken = functions.chain(self.isa.intrinsics.iter().map(|intrinsic| intrinsic.name.as_str()));
        if !name.starts_with("llvm.") || taken.any(|other| other == name) {
            return Err(place.fault("a function needs a name of its own that starts with `llvm.`"));
        }
        let body = declaration.value.as_ref().ok_or_else(|| place.fault("write `function name(parameters): value`"))?;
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

        let values = match self.evaluate(body)? {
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
        self.isa.function_names.push(name.into());
        Ok(())
    }
}
