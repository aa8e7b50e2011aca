//! Builds and type-checks the nodes of an instruction's semantics, or of a rule's left side.
//!
//! Numbers and immediates have no type of their own: each takes the type of what it is combined with or assigned to.

use smallvec::SmallVec;
use tenonc_ir::{Access, FloatPredicate, IntPredicate, Op, Ordering, RmwOp, Type, TypeKind, eval};

use super::Compiler;
use super::value::{Kind, Value};
use crate::syntax::{Checked, Expr, Place};
use crate::{Condition, Lane, Node, NodeId, NodeKind, OperandKind, StateId, Statement};

const MAX_NODES: usize = 2000;
const FUNCTIONS: [&str; 14] = [
    "load",
    "load_aligned",
    "store",
    "store_aligned",
    "atomic_load",
    "atomic_store",
    "atomic",
    "cmpxchg",
    "fence",
    "prefetch",
    "shuffle",
    "reduce",
    "opaque",
    "call",
];

impl Compiler {
    /// Equal nodes are one node, so a value or a load that is written twice happens once.
    pub(super) fn node(&mut self, kind: NodeKind, ty: Type, args: &[NodeId]) -> Checked<NodeId> {
        let node = Node { kind, ty, args: SmallVec::from_slice(args) };
        let known = self.nodes.iter().position(|other| *other == node && node.kind != NodeKind::Opaque);
        let index = known.unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        });
        if index >= MAX_NODES {
            return Err(self.place.fault(format!("these semantics have more than {MAX_NODES} operations")));
        }
        Ok(NodeId(index as u16))
    }

    fn op(&mut self, op: Op, imm: u64, ty: Type, args: &[NodeId]) -> Checked<Value> {
        self.node(NodeKind::Op(op, imm), ty, args).map(Value::Node)
    }

    fn state(&self, name: &str) -> Option<StateId> {
        self.isa.states.iter().find(|(_, state)| state.name == name).map(|(id, _)| id)
    }

    /// `flags.ne`.
    pub(super) fn condition(&self, name: &str) -> Option<Condition> {
        let name = name.strip_prefix("flags.")?;
        self.isa.conditions.iter().find(|(_, info)| info.names.iter().any(|other| other == name)).map(|(id, _)| id)
    }

    /// What a name means in semantics, if it is state, a condition or a reserved register.
    fn named_node(&self, name: &str) -> Option<(NodeKind, Type)> {
        let register = || self.isa.find_register(name).filter(|&register| self.isa.registers[register].is_reserved);
        let word = if self.isa.lanes == 0 { self.isa.pointer } else { Type::I32 };
        (self.exact_name(name))
            .or_else(|| self.state(name).map(|state| (NodeKind::State(state), self.isa.states[state].ty)))
            .or_else(|| self.condition(name).map(|condition| (NodeKind::Condition(condition), Type::I1)))
            .or_else(|| register().map(|register| (NodeKind::Register(register), word)))
    }

    pub(super) fn names_a_value(&self, name: &str) -> bool {
        self.named_node(name).is_some()
    }

    pub(super) fn type_of(&self, value: &Value) -> Option<Type> {
        match value {
            Value::Node(node) => Some(self.nodes[node.index()].ty),
            Value::Name(name) => self.named_node(name).map(|node| node.1),
            Value::Pair { parts, .. } => self.tuple_type(parts.clone()),
            Value::Slice { operand, .. } if usize::from(*operand) >= self.operands.len() => None,
            Value::Slice { operand, width, .. } => {
                self.type_of(&Value::Operand(*operand)).map(|_| Type::int((*width).into()))
            }
            Value::Operand(index) => match self.operands[usize::from(*index)].kind {
                Kind::Operand(OperandKind::Register { ty, .. }) | Kind::Constant(ty) => Some(ty),
                Kind::Operand(OperandKind::Immediate(_)) => None,
                Kind::Operand(OperandKind::Condition) => Some(Type::I1),
                _ => Some(self.isa.pointer),
            },
            _ => None,
        }
    }

    pub(super) fn typed(&mut self, expr: &Expr, ty: Type) -> Checked<NodeId> {
        let value = self.evaluate(expr)?;
        self.coerce(&value, ty, expr.place)
    }

    /// The node of a value whose type is plain without any context.
    pub(super) fn natural(&mut self, value: &Value, place: Place) -> Checked<NodeId> {
        match (self.type_of(value), value) {
            (Some(ty), _) => self.coerce(value, ty, place),
            (None, Value::Name(_)) => Err(self.unexpected(value, "a value", place)),
            (None, _) => Err(place.fault("nothing says what type this value has").help("give it one, as in `i32(n)`")),
        }
    }

    pub(super) fn coerce(&mut self, value: &Value, ty: Type, place: Place) -> Checked<NodeId> {
        if let Some(own) = self.type_of(value).filter(|&own| own != ty) {
            let fault = place.fault(format!("expected a value of type {ty}, found {own}"));
            if own == Type::VOID {
                return Err(fault.help(format!("this is a statement; an unknown value is `opaque<{ty}>(...)`")));
            }
            return Err(
                fault.help(format!("convert it with `zext<{ty}>`, `sext<{ty}>`, `trunc<{ty}>` or `bitcast<{ty}>`"))
            );
        }
        let width = ty.element_bits().clamp(1, 128);
        let kind = match *value {
            Value::Node(node) => return Ok(node),
            Value::Pair { ref parts, .. } => return self.join_tuple(parts.clone(), ty, place),
            Value::Slice { operand, .. } if usize::from(operand) >= self.operands.len() => {
                return Err(place.fault("bits of a sum can only be placed, or compared with a number"));
            }
            Value::Operand(index) if self.float_immediate(index) == Some(ty.element()) => NodeKind::Operand(index),
            // An immediate that is as wide as a float gives its bits.
            Value::Operand(index)
                if matches!(self.operands[usize::from(index)].kind, Kind::Operand(OperandKind::Immediate(range))
                    if ty.is_float() && u128::from(range.most.abs_diff(range.least)) == eval::mask(width)) =>
            {
                NodeKind::Operand(index)
            }
            Value::Operand(_) if ty.kind() != TypeKind::Int && self.type_of(value).is_none() => {
                return Err(place.fault(format!("an immediate is an integer, not {ty}")));
            }
            Value::Operand(index) => NodeKind::Operand(index),
            Value::Int(number, _) if ty.kind() == TypeKind::Float => {
                return self.coerce(&Value::Float(number as f64), ty, place);
            }
            Value::Int(number, _) if width < 127 && !(-(1 << (width - 1))..1 << width).contains(&number) => {
                return Err(place.fault(format!("{number} does not fit {ty}")));
            }
            Value::Int(number, _) => NodeKind::Constant(number as u128 & eval::mask(width)),
            Value::Float(number) if ty.element() == Type::F32 => NodeKind::Constant((number as f32).to_bits().into()),
            Value::Float(number) if ty.element() == Type::F64 => NodeKind::Constant(number.to_bits().into()),
            Value::Float(number) if number.to_bits() == 0 => NodeKind::Constant(0),
            Value::Name(ref name) if name == "undefined" => NodeKind::Undefined,
            Value::Name(ref name) => self.named_node(name).ok_or_else(|| self.unexpected(value, "a value", place))?.0,
            Value::Slice { operand, from, width } => {
                let whole = Value::Operand(operand);
                if self.type_of(&whole).is_some() {
                    let whole = self.natural(&whole, place)?;
                    return self.extract_bits(whole, from, width, place);
                }
                let shifted = Value::Untyped(Op::LShr, vec![whole, Value::int(from)]);
                let shifted = self.coerce(&shifted, Type::I64, place)?;
                let field = self.extract_bits(shifted, 0, width, place)?;
                return self.resize(field, ty);
            }
            Value::Untyped(op, ref arguments) => {
                let types = (0..).map(|index| if op == Op::Select && index == 0 { Type::I1 } else { ty });
                let args: Checked<Vec<_>> =
                    arguments.iter().zip(types).map(|(arg, ty)| self.coerce(arg, ty, place)).collect();
                return self.node(NodeKind::Op(op, 0), ty, &args?);
            }
            _ => return Err(self.unexpected(value, &format!("a value of type {ty}"), place)),
        };
        self.node(kind, ty, &[])
    }

    fn float_immediate(&self, operand: u8) -> Option<Type> {
        let Kind::Operand(OperandKind::Immediate(range)) = self.operands[usize::from(operand)].kind else {
            return None;
        };
        self.isa.code_lists[range.list?].float
    }

    fn resize(&mut self, node: NodeId, ty: Type) -> Checked<NodeId> {
        match self.nodes[node.index()].ty.bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Equal => Ok(node),
            std::cmp::Ordering::Less => self.node(NodeKind::Op(Op::ZExt, 0), ty, &[node]),
            std::cmp::Ordering::Greater => self.node(NodeKind::Op(Op::Trunc, 0), ty, &[node]),
        }
    }

    pub(super) fn extract_bits(&mut self, mut node: NodeId, from: u8, width: u8, place: Place) -> Checked<NodeId> {
        let ty = self.nodes[node.index()].ty;
        if !ty.is_int() || u32::from(from) + u32::from(width) > ty.bits() {
            let fault = place.fault(format!("a value of type {ty} has no such bits"));
            return Err(if ty.is_vector() { fault.help("a lane is `extract_lane(v, n)`") } else { fault });
        }
        if from > 0 {
            let count = self.node(NodeKind::Constant(from.into()), ty, &[])?;
            node = self.node(NodeKind::Op(Op::LShr, 0), ty, &[node, count])?;
        }
        self.resize(node, Type::int(width.into()))
    }

    pub(super) fn unary_meaning(&mut self, operator: &str, value: Value, place: Place) -> Checked<Value> {
        match operator {
            "-" if self.is_float(&[&value]) => self.operation(Op::FNeg, vec![value], place),
            "-" => self.operation(Op::Sub, vec![Value::int(0), value], place),
            "~" => self.operation(Op::Xor, vec![value, Value::int(-1)], place),
            _ => {
                let truth = Value::Node(self.coerce(&value, Type::I1, place)?);
                self.operation(Op::Xor, vec![truth, Value::int(1)], place)
            }
        }
    }

    fn is_float(&self, values: &[&Value]) -> bool {
        values.iter().any(|value| self.type_of(value).is_some_and(|ty| ty.kind() == TypeKind::Float))
    }

    pub(super) fn binary_meaning(&mut self, operator: &str, left: Value, right: Value, place: Place) -> Checked<Value> {
        let is_float = self.is_float(&[&left, &right]);
        let name = match (operator, is_float) {
            ("=", _) => return self.assign(&left, &right, place),
            ("means", _) => {
                let condition = left.spelling().and_then(|name| self.condition(&name));
                let condition = condition.ok_or_else(|| self.unexpected(&left, "a condition", place))?;
                return Ok(Value::Fact(condition, self.coerce(&right, Type::I1, place)?));
            }
            ("+", false) => "add",
            ("-", false) => "sub",
            ("*", false) => "mul",
            ("&" | "&&", _) => "and",
            ("|" | "||", _) => "or",
            ("^", _) => "xor",
            ("<<", _) => "shl",
            ("==", false) => "eq",
            ("!=", false) => "ne",
            ("+", true) => "fadd",
            ("-", true) => "fsub",
            ("*", true) => "fmul",
            ("/", true) => "fdiv",
            ("==", true) => "foeq",
            ("!=", true) => "fune",
            ("<", true) => "folt",
            ("<=", true) => "fole",
            (">", true) => "fogt",
            (">=", true) => "foge",
            _ => {
                let (signed, unsigned) = match operator {
                    ">>" => ("ashr", "lshr"),
                    "/" => ("sdiv", "udiv"),
                    "%" => ("srem", "urem"),
                    "<" => ("slt", "ult"),
                    "<=" => ("sle", "ule"),
                    ">" => ("sgt", "ugt"),
                    ">=" => ("sge", "uge"),
                    _ => return Err(place.fault(format!("`{operator}` has no meaning between {left} and {right}"))),
                };
                let fault = place.fault(format!("`{operator}` does not say whether its integers are signed"));
                return Err(fault.help(format!("write `{signed}(a, b)` or `{unsigned}(a, b)`")));
            }
        };
        self.function_meaning(name, &[], vec![left, right], place)
    }

    fn assign(&mut self, target: &Value, value: &Value, place: Place) -> Checked<Value> {
        if target.is_name("flags") && value.is_name("undefined") {
            let flags = self.isa.states.keys().filter(|state| self.isa.flags >> state.0 & 1 != 0).collect::<Vec<_>>();
            let undefined = self.coerce(value, Type::I1, place)?;
            let statements = flags.into_iter().map(|flag| Value::Statement(Statement::SetState(flag, undefined)));
            return Ok(Value::Tuple(statements.collect()));
        }
        let (kind, ty) = match target {
            Value::Pair { parts, .. } => return self.assign_tuple(parts.clone(), value, place),
            Value::Operand(index) => match self.operands[usize::from(*index)].kind {
                Kind::Operand(OperandKind::Register { ty, .. }) => (NodeKind::Operand(*index), ty),
                _ => {
                    let fault = place.fault("only a register operand can be assigned");
                    return Err(fault.help("to write memory, use `store(address, value)`"));
                }
            },
            Value::Name(name) => {
                self.named_node(name).ok_or_else(|| self.unexpected(target, "a register or state", place))?
            }
            _ => return Err(self.unexpected(target, "a register or state", place)),
        };
        let value = self.coerce(value, ty, place)?;
        Ok(Value::Statement(match kind {
            NodeKind::Operand(index) => Statement::SetOperand(index, value),
            NodeKind::State(state) => Statement::SetState(state, value),
            NodeKind::Register(register) => Statement::SetRegister(register, value),
            _ => return Err(place.fault("a condition cannot be assigned").help("assign its flags, or use `means`")),
        }))
    }

    /// An operation whose arguments and result share a type, apart from a select's condition or a shift's count.
    pub(super) fn operation(&mut self, op: Op, arguments: Vec<Value>, place: Place) -> Checked<Value> {
        let shared = if op.is_shift() && self.type_of(&arguments[0]).is_some() {
            0..1
        } else {
            usize::from(op == Op::Select)..3
        };
        let mut shared = arguments.iter().take(shared.end).skip(shared.start);
        // On the right of a rule, sums are taken apart again to make addresses.
        let Some(ty) =
            shared.find_map(|argument| self.type_of(argument)).filter(|_| self.steps.is_none() && !self.reads_bits)
        else {
            return Ok(Value::Untyped(op, arguments));
        };
        if op != Op::Select && (op >= Op::FAdd) != (ty.kind() == TypeKind::Float) {
            return Err(place.fault(format!("`{op}` does not work on {ty}")));
        }
        let mut args = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let own = self.type_of(argument);
            let wanted = match (op, index) {
                (Op::Select, 0) if ty.is_vector() && own == Some(ty.as_int()) => ty.as_int(),
                (Op::Select, 0) => Type::I1,
                (_, 1) if op.is_shift() && ty.is_vector() && own != Some(ty) => Type::I32,
                _ => ty,
            };
            args.push(self.coerce(argument, wanted, place)?);
        }
        self.op(op, 0, ty, &args)
    }

    fn comparison(&mut self, op: Op, imm: u64, arguments: &[Value], place: Place) -> Checked<Value> {
        let ty = arguments.iter().find_map(|argument| self.type_of(argument)).unwrap_or(Type::I64);
        if (op == Op::FCmp) != (ty.kind() == TypeKind::Float) {
            return Err(place.fault(format!("this comparison does not work on {ty}")));
        }
        let args = [self.coerce(&arguments[0], ty, place)?, self.coerce(&arguments[1], ty, place)?];
        self.op(op, imm, if ty.is_vector() { ty.as_int() } else { Type::I1 }, &args)
    }

    fn conversion(&mut self, op: Op, to: Type, arguments: &[Value], place: Place) -> Checked<Value> {
        use TypeKind::{Float, Int};
        let from = self.type_of(&arguments[0]).unwrap_or(Type::I64);
        let args: Checked<Vec<_>> = arguments.iter().map(|argument| self.coerce(argument, from, place)).collect();
        let args = args?;
        if from == to && matches!(op, Op::Trunc | Op::ZExt | Op::SExt | Op::Bitcast | Op::FpExt | Op::FpTrunc) {
            return Ok(Value::Node(args[0]));
        }
        let (kinds, grows) = ((from.kind(), to.kind()), to.element_bits() > from.element_bits());
        let is_valid = match op {
            Op::Bitcast => from.bits() == to.bits(),
            Op::ScalarToVector => to.is_vector() && to.element() == from,
            Op::ZExtLow | Op::SExtLow => kinds == (Int, Int) && grows && (2..=from.lanes()).contains(&to.lanes()),
            _ if !op.is_cast() => from.is_vector() && to.is_vector(),
            _ if from.lanes() != to.lanes() => false,
            Op::Trunc | Op::ZExt | Op::SExt => kinds == (Int, Int) && grows == (op != Op::Trunc),
            Op::FpTrunc | Op::FpExt => kinds == (Float, Float) && grows == (op == Op::FpExt),
            Op::SiToFp | Op::UiToFp => kinds == (Int, Float),
            _ => kinds == (Float, Int),
        };
        if !is_valid {
            return Err(place.fault(format!("`{op}` cannot turn {from} into {to}")));
        }
        self.op(op, 0, to, &args)
    }

    pub(super) fn function_meaning(
        &mut self,
        name: &str,
        generics: &[Value],
        arguments: Vec<Value>,
        place: Place,
    ) -> Checked<Value> {
        let given = generics.first().map(|generic| self.as_type(generic, place)).transpose()?;
        let needs_type = || place.fault(format!("`{name}` needs a type")).help(format!("write `{name}<i32>(...)`"));
        let arity = |wanted: usize| match arguments.len() {
            found if found == wanted => Ok(()),
            found => Err(place.fault(format!("`{name}` takes {wanted} arguments, not {found}"))),
        };
        if let Some(value) = self.service(name, &arguments, place)? {
            return Ok(value);
        }
        if FUNCTIONS.contains(&name) {
            let space = match generics.get(1) {
                None => 0,
                Some(&Value::Int(space @ 0..0x10000, _)) => space as u32,
                Some(other) => return Err(self.unexpected(other, "the number of an address space", place)),
            };
            return self.special_function(name, (given.ok_or_else(needs_type), space), &arguments, place);
        }
        if let Some(ty) = Type::from_name(name) {
            arity(1)?;
            return self.coerce(&arguments[0], ty, place).map(Value::Node);
        }
        let int = IntPredicate::from_name(name).map(|predicate| (Op::ICmp, predicate as u64));
        let float = || Some((Op::FCmp, FloatPredicate::from_name(name.strip_prefix('f')?)? as u64));
        if let Some((op, predicate)) = int.or_else(float) {
            arity(2)?;
            return self.comparison(op, predicate, &arguments, place);
        }
        let Some((op, wanted)) = Op::from_name(name).and_then(|op| Some((op, argument_count(op)?))) else {
            let ops = Op::ALL.iter().filter(|&&op| argument_count(op).is_some()).map(|op| op.name());
            let known = ops.chain(FUNCTIONS).chain(self.definitions.defs.keys().map(String::as_str));
            let fault = place.fault(format!("there is no function named `{name}`"));
            return Err(fault.help("docs/language.md lists the operations").suggest(name, known));
        };
        arity(wanted)?;
        match op {
            _ if op.is_overflow_test() => self.comparison(op, 0, &arguments, place),
            _ if op.is_cast() || op == Op::ScalarToVector || (Op::SiToFpLow..=Op::PackUnsigned).contains(&op) => {
                self.conversion(op, given.ok_or_else(needs_type)?, &arguments, place)
            }
            Op::SignBits | Op::ExtractLane | Op::InsertLane | Op::MulLowHalves | Op::SMulLowHalves => {
                let vector = self.natural(&arguments[0], place)?;
                let ty = self.nodes[vector.index()].ty;
                let (result, others): (Type, &[Type]) = match op {
                    _ if !ty.is_vector() => return Err(place.fault(format!("`{name}` needs a vector, not {ty}"))),
                    Op::SignBits => (Type::I32, &[]),
                    Op::ExtractLane => (ty.element(), &[Type::I32]),
                    Op::InsertLane => (ty, &[ty.element(), Type::I32]),
                    _ => (ty, &[ty]),
                };
                let mut args = vec![vector];
                for (argument, &ty) in arguments[1..].iter().zip(others) {
                    args.push(self.coerce(argument, ty, place)?);
                }
                self.op(op, 0, result, &args)
            }
            _ => self.operation(op, arguments, place),
        }
    }

    /// The functions that touch memory, and others that are not one of the IR's operations as it stands.
    fn special_function(
        &mut self,
        name: &str,
        (given, space): (Checked<Type>, u32),
        arguments: &[Value],
        place: Place,
    ) -> Checked<Value> {
        let ordered = |value: &Value| {
            let ordering = Ordering::ALL[1..].iter().find(|ordering| value.is_name(ordering.name()));
            let fault = || place.fault("expected an ordering: relaxed, acquire, release, acq_rel or seq_cst");
            ordering.map(|&ordering| Access(0).with_ordering(ordering)).ok_or_else(fault)
        };
        let (op, access, address, values): (Op, Access, &Value, &[Value]) = match (name, arguments) {
            ("load" | "load_aligned", [address]) => (Op::Load, Access(0), address, &[]),
            ("store" | "store_aligned", [address, _]) => (Op::Store, Access(0), address, &arguments[1..]),
            ("atomic_load", [address, order]) => (Op::Load, ordered(order)?, address, &[]),
            ("atomic_store", [address, _, order]) => (Op::Store, ordered(order)?, address, &arguments[1..2]),
            ("cmpxchg", [address, _, _, order]) => (Op::CmpXchg, ordered(order)?, address, &arguments[1..3]),
            ("atomic", [update, address, _, order]) => {
                let update = update.spelling().and_then(|name| RmwOp::from_name(&name));
                let update =
                    update.ok_or_else(|| place.fault("expected an atomic operation, such as `add` or `xchg`"))?;
                (Op::AtomicRmw, ordered(order)?.with_rmw_op(update), address, &arguments[2..3])
            }
            ("fence", [order]) => return self.op(Op::Fence, ordered(order)?.0, Type::VOID, &[]),
            ("prefetch", [address, Value::Int(kind @ 0..16, _)]) => {
                let address = self.coerce(address, self.isa.pointer, place)?;
                return self.op(Op::Prefetch, *kind as u64, Type::VOID, &[address]);
            }
            ("call", [target]) => {
                return Ok(Value::Statement(Statement::Call(self.coerce(target, self.isa.pointer, place)?)));
            }
            ("shuffle", [first, second, lanes @ ..]) => return self.shuffle(first, second, lanes, place),
            ("reduce", [op, vector]) => {
                let combines = |op: &Op| {
                    matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor) || (Op::SMin..=Op::UMax).contains(op)
                };
                let op = op.spelling().and_then(|name| Op::from_name(&name)).filter(combines);
                let ty = self.type_of(vector).filter(|ty| ty.is_vector() && ty.element().is_int());
                let wrong = || place.fault("`reduce` takes an operation such as `add`, and a vector of integers");
                let (op, ty) = op.zip(ty).ok_or_else(wrong)?;
                let vector = self.coerce(vector, ty, place)?;
                return self.op(Op::Reduce, op as u64, ty.element(), &[vector]);
            }
            ("opaque", _) => {
                let typed = |value: &Value| self.type_of(value).unwrap_or(Type::I64);
                let types: Vec<Type> = arguments.iter().map(typed).collect();
                let args: Checked<Vec<_>> =
                    arguments.iter().zip(types).map(|(arg, ty)| self.coerce(arg, ty, place)).collect();
                return self.node(NodeKind::Opaque, given.unwrap_or(Type::VOID), &args?).map(Value::Node);
            }
            _ => {
                let fault = place.fault(format!("`{name}` does not take these arguments"));
                return Err(fault.help("docs/language.md shows how it is called"));
            }
        };
        let ty = given.or_else(|fault| values.iter().find_map(|value| self.type_of(value)).ok_or(fault))?;
        if ty.bits() % 8 != 0 {
            return Err(place.fault(format!("an access is of whole bytes, which {ty} is not")));
        }
        let layout = (space != 0).then(|| tenonc_ir::DataLayout::parse(&self.isa.data_layout).ok()).flatten();
        let pointer = layout.map_or(self.isa.pointer, |layout| layout.without_pointers(Type::pointer(space)));
        let (access, mut args) = (access.with_address_space(space), vec![self.coerce(address, pointer, place)?]);
        for value in values {
            args.push(self.coerce(value, ty, place)?);
        }
        let access = if name.ends_with("_aligned") { access.with_align_log2(ty.bytes().ilog2()) } else { access };
        self.op(op, access.0, if op == Op::Store { Type::VOID } else { ty }, &args)
    }

    fn shuffle(&mut self, first: &Value, second: &Value, lanes: &[Value], place: Place) -> Checked<Value> {
        let ty = self.type_of(first).or_else(|| self.type_of(second)).unwrap_or(Type::VOID);
        let args = [self.coerce(first, ty, place)?, self.coerce(second, ty, place)?];
        let spliced =
            lanes.iter().flat_map(|lane| if let Value::List(list) = lane { list } else { std::slice::from_ref(lane) });
        let lanes: Option<Vec<Lane>> = spliced.map(lane).collect();
        let fits = |lane: &Lane| u32::from(lane.first) + (((1 << lane.width) - 1) << lane.shift) < 2 * ty.lanes();
        // Only a `function` works on vectors that are not whole registers.
        let is_register = |count: usize| count <= 256 && self.isa.class_of(ty.element().by(count as u32)).is_some();
        let has_length = |lanes: &[Lane]| {
            lanes.len() == ty.lanes() as usize || !lanes.is_empty() && (self.is_function || is_register(lanes.len()))
        };
        match lanes {
            Some(lanes) if ty.is_vector() && has_length(&lanes) && lanes.iter().all(fits) => {
                let ty = ty.element().by(lanes.len() as u32);
                self.node(NodeKind::Shuffle(lanes), ty, &args).map(Value::Node)
            }
            _ => Err(place.fault("a shuffle takes two vectors, then the source of each lane").help(
                "a source is a number, bits of an immediate such as `n[1:0]` or `4 * n[0]`, or their sum; it counts through both vectors",
            )),
        }
    }
}

fn lane(value: &Value) -> Option<Lane> {
    match value {
        Value::Int(first, _) => {
            Some(Lane { first: u16::try_from(*first).ok()?, variable: 0, from: 0, width: 0, shift: 0 })
        }
        &Value::Slice { operand, from, width: width @ ..12 } => {
            Some(Lane { first: 0, variable: operand, from, width, shift: 0 })
        }
        Value::Untyped(Op::Mul, terms) => {
            let (factor, bits) = (lane(&terms[0])?, lane(&terms[1])?);
            let is_scaled = factor.width == 0 && factor.first.is_power_of_two() && bits.first == 0 && bits.shift == 0;
            is_scaled.then(|| Lane { shift: factor.first.ilog2() as u8, ..bits })
        }
        Value::Untyped(Op::Add, terms) => {
            let (a, b) = (lane(&terms[0])?, lane(&terms[1])?);
            let first = a.first.checked_add(b.first)?;
            (a.width == 0 || b.width == 0).then_some(Lane { first, ..if a.width == 0 { b } else { a } })
        }
        _ => None,
    }
}

/// `None` for an operation that semantics cannot name.
fn argument_count(op: Op) -> Option<usize> {
    use Op::*;
    match op {
        SCompare | UCompare | ICmp | FCmp | IsFpClass | Math | PtrToInt | IntToPtr | AddrSpaceCast | Freeze
        | FMulAdd => None,
        FunnelLeft | FunnelRight | Select | Fma | InsertLane => Some(3),
        Abs | Ctpop | Ctlz | Cttz | Bswap | BitReverse | FNeg | FAbs | Sqrt | ScalarToVector | SignBits => Some(1),
        _ if op.is_cast() || (Floor..=RoundEven).contains(&op) || (SiToFpLow..=SExtLow).contains(&op) => Some(1),
        ExtractLane | PackSigned | PackUnsigned | MulLowHalves | SMulLowHalves | FLesser | FGreater => Some(2),
        _ => (Add..=FMaximum).contains(&op).then_some(2),
    }
}
