//! Evaluates expressions. Whatever is known while compiling (numbers, types, text) is worked out here; the rest
//! becomes nodes (`meaning.rs`), bit strings (`bits.rs`) or a rule's steps (`rule.rs`).

use tenonc_ir::{Reach, TlsModel, Type};

use super::bits::Bit;
use super::value::{Kind, Value};
use super::{Compiler, Operand};
use crate::syntax::{Checked, Def, Expr, ExprKind, Fault, Place, Word};
use crate::{OperandKind, Piece, Range, Template};

const MAX_CALL_DEPTH: u32 = 32;
const MAX_LIST: i128 = 4096;
/// Without it, a few lines that each name a value twice would fill the memory.
const MAX_VALUE_SIZE: usize = 20_000;
/// Far beyond any real description, and spent in well under a second.
const MAX_STEPS: u32 = 5_000_000;

impl Compiler {
    pub(super) fn evaluate(&mut self, expr: &Expr) -> Checked<Value> {
        let place = expr.place;
        self.spend(place)?;
        Ok(match &expr.kind {
            ExprKind::Int(value, width) => Value::Int(*value, *width),
            ExprKind::Float(value) => Value::Float(*value),
            ExprKind::Literal(text) => Value::Name(text.clone()),
            ExprKind::Text(parts) => Value::Text(self.text(parts)?),
            ExprKind::Name(name) => self.name(name, place)?,
            ExprKind::Apply { name, generics, arguments } => {
                let name = self.paste(name);
                let generics = self.evaluate_all(generics)?;
                match arguments {
                    Some(arguments) => {
                        let arguments = self.evaluate_all(arguments)?;
                        self.apply(&name, &generics, arguments, place)?
                    }
                    None => Value::Kind(self.generic_kind(&name, &generics, place)?),
                }
            }
            ExprKind::Unary(operator, operand) => match (operator.as_str(), self.evaluate(operand)?) {
                ("-", Value::Int(value, _)) => Value::int(value.wrapping_neg()),
                ("-", Value::Float(value)) => Value::Float(-value),
                ("~", Value::Int(value, _)) => Value::int(!value),
                ("~", value) if self.reads_bits => Value::Untyped(tenonc_ir::Op::Sub, vec![Value::int(-1), value]),
                ("!", Value::Operand(variable))
                    if self.steps.is_some()
                        && self.operands[usize::from(variable)].kind == Kind::Operand(OperandKind::Condition) =>
                {
                    Value::Argument(crate::Argument::Negated(variable))
                }
                ("!", Value::Int(value, _)) => Value::int(value == 0),
                (operator, value) => self.unary_meaning(operator, value, place)?,
            },
            ExprKind::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                match self.known_binary(operator, &left, &right, place)? {
                    Some(value) => value,
                    None => self.binary_meaning(operator, left, right, place)?,
                }
            }
            ExprKind::Index(value, high, low) => {
                let value = self.evaluate(value)?;
                let high = self.number(high, 0..=127)?;
                let low = low.as_ref().map_or(Ok(high), |low| self.number(low, 0..=high))?;
                self.index(value, low as u8, (high - low + 1) as u8, place)?
            }
            ExprKind::If(condition, if_true, if_false) => match self.evaluate(condition)? {
                Value::Int(truth, _) => self.evaluate(if truth != 0 { if_true } else { if_false })?,
                condition => {
                    let arguments = vec![condition, self.evaluate(if_true)?, self.evaluate(if_false)?];
                    self.operation(tenonc_ir::Op::Select, arguments, place)?
                }
            },
            ExprKind::Goto { condition, target } => {
                let condition = condition.as_ref().map(|condition| self.typed(condition, Type::I1)).transpose()?;
                let target = self.typed(target, self.isa.pointer)?;
                Value::Statement(crate::Statement::Branch { condition, target })
            }
            ExprKind::Concat(parts) => {
                let parts: Checked<Vec<_>> = parts.iter().map(|part| self.bits(part)).collect();
                Value::Bits(parts?.concat())
            }
            ExprKind::Tuple(values) => Value::Tuple(self.evaluate_all(values)?),
            ExprKind::List(values) => Value::List(self.list(values)?),
            ExprKind::Block(statements) => {
                let outer = self.scope.len();
                let mut values = self.evaluate_all(statements)?;
                self.scope.truncate(outer);
                // Statements add up; anything else is the last line's value.
                values.retain(|value| *value != Value::NOTHING);
                if self.steps.is_some() || values.len() == 1 {
                    values.pop().unwrap_or(Value::NOTHING)
                } else {
                    Value::Tuple(values)
                }
            }
            ExprKind::Let(names, value) => {
                let value = self.evaluate(value)?;
                self.bind(names, value)?;
                Value::NOTHING
            }
        })
    }

    pub(super) fn spend(&mut self, place: Place) -> Checked<()> {
        self.spent += 1;
        if self.spent > MAX_STEPS {
            return Err(place.fault(format!("the description expands to more than {MAX_STEPS} steps")));
        }
        Ok(())
    }

    fn evaluate_all(&mut self, exprs: &[Expr]) -> Checked<Vec<Value>> {
        exprs.iter().map(|expr| self.evaluate(expr)).collect()
    }

    /// The values of `exprs`, with lists spliced in.
    pub(super) fn list(&mut self, exprs: &[Expr]) -> Checked<Vec<Value>> {
        let mut values = Vec::new();
        for expr in exprs {
            match self.evaluate(expr)? {
                Value::List(list) => values.extend(list),
                value => values.push(value),
            }
            if values.len() as i128 > MAX_LIST {
                return Err(expr.place.fault(format!("a list has at most {MAX_LIST} values")));
            }
        }
        Ok(values)
    }

    pub(super) fn bind(&mut self, names: &[Word], value: Value) -> Checked<()> {
        match (names, value) {
            ([name], value) => self.scope.push((name.text.clone(), value)),
            (_, Value::Tuple(values)) if values.len() == names.len() => {
                self.scope.extend(names.iter().map(|name| name.text.clone()).zip(values));
            }
            (_, value) => {
                let place = names.first().map_or(self.place, |name| name.place);
                return Err(place.fault(format!("{} names cannot take {value}", names.len())));
            }
        }
        Ok(())
    }

    fn local(&self, name: &str) -> Option<&Value> {
        self.scope[self.visible..].iter().rev().find(|binding| binding.0 == name).map(|binding| &binding.1)
    }

    /// `op.rr` is `add.rr` where `op` stands for `add`.
    pub(super) fn paste(&self, name: &str) -> String {
        let parts = name.split('.').map(|part| self.local(part).and_then(Value::spelling).unwrap_or(part.to_owned()));
        parts.collect::<Vec<_>>().join(".")
    }

    fn name(&mut self, name: &str, place: Place) -> Checked<Value> {
        match self.local(name) {
            Some(&Value::Pair { register, number_bits, .. }) if self.reads_bits => {
                return Ok(Value::Int(self.isa.registers[register].number.into(), Some(number_bits)));
            }
            Some(value) => {
                let (size, value) = (value.size(), value.clone());
                if size > MAX_VALUE_SIZE {
                    return Err(place.fault(format!("`{name}` has more than {MAX_VALUE_SIZE} parts")));
                }
                self.spent += (size / 16) as u32;
                return Ok(value);
            }
            None => {}
        }
        if let Some((owner, part)) = name.split_once('.')
            && let Some(&Value::Operand(operand)) = self.local(owner)
        {
            return self.address_part(operand, part, place);
        }
        let name = self.paste(name);
        match self.definitions.defs.get(&name).cloned() {
            Some(def) if def.params.is_none() => self.expand(&name, &def, Vec::new(), place),
            _ if name == "dialect" => Ok(Value::Name(self.dialect.clone())),
            _ => Ok(Type::from_name(&name).map_or(Value::Name(name), Value::Type)),
        }
    }

    fn text(&mut self, parts: &[Expr]) -> Checked<Template> {
        let mut template = Template::default();
        for part in parts {
            match self.evaluate(part)? {
                Value::Operand(index) => template.push(Piece::Operand(index)),
                Value::Pair { register, .. } => {
                    let dialect = self.isa.dialects.iter().find(|dialect| dialect.name == self.dialect);
                    template.push(Piece::Text(dialect.map_or("", |dialect| &dialect.register_prefix)));
                    template.push(Piece::Text(&self.isa.registers[register].name));
                }
                Value::Text(inner) => inner.pieces().for_each(|piece| template.push(piece)),
                // Outside any binding, a name between braces is a misspelt operand.
                value if matches!(&part.kind, ExprKind::Name(name) if value.is_name(name) && self.local(name).is_none()) =>
                {
                    return Err(self.unexpected(&value, "an operand", part.place));
                }
                value => match value.spelling() {
                    Some(text) => template.push(Piece::Text(&text)),
                    None => return Err(self.unexpected(&value, "an operand or text", part.place)),
                },
            }
        }
        Ok(template)
    }

    fn apply(&mut self, name: &str, generics: &[Value], arguments: Vec<Value>, place: Place) -> Checked<Value> {
        if let Some(def) = self.definitions.defs.get(name).cloned() {
            // Another name for a type gives that type to a value, as its own name does.
            if def.params.is_none()
                && let ([value], Value::Type(ty)) = (&arguments[..], self.expand(name, &def, Vec::new(), place)?)
            {
                return self.coerce(value, ty, place).map(Value::Node);
            }
            return self.expand(name, &def, generics.iter().cloned().chain(arguments).collect(), place);
        }
        if self.steps.is_some()
            && let Some(value) = self.emit(name, generics, &arguments, place)?
        {
            return Ok(value);
        }
        if self.is_function
            && let Some(value) = self.call_instruction(&super::family_name(name, generics), &arguments, place)?
        {
            return Ok(value);
        }
        match self.known_function(name, &arguments, place)? {
            Some(value) => Ok(value),
            None => self.function_meaning(name, generics, arguments, place),
        }
    }

    fn expand(&mut self, name: &str, def: &Def, arguments: Vec<Value>, place: Place) -> Checked<Value> {
        let params = def.params.as_deref().unwrap_or_default();
        if params.len() != arguments.len() {
            let fault = place.fault(format!("`{name}` takes {} arguments, not {}", params.len(), arguments.len()));
            return Err(fault.help(format!("it is `{name}({})`", params.join(", "))));
        }
        if self.call_depth == MAX_CALL_DEPTH {
            return Err(place.fault(format!("`{name}` is nested more than {MAX_CALL_DEPTH} deep")));
        }
        let (outer, visible) = (self.scope.len(), self.visible);
        self.scope.extend(params.iter().cloned().zip(arguments));
        self.visible = outer;
        self.call_depth += 1;
        let value = self.evaluate(&def.body);
        self.call_depth -= 1;
        self.visible = visible;
        self.scope.truncate(outer);
        // A fault inside a built-in definition is shown where the user called it.
        value.map_err(|fault| match self.source(fault.place) {
            Some(_) => fault,
            None => Fault { place, message: format!("{}, in `{name}`", fault.message), ..fault },
        })
    }

    /// The functions whose results are known while compiling.
    fn known_function(&mut self, name: &str, arguments: &[Value], place: Place) -> Checked<Option<Value>> {
        let kind = |operand: u8| &self.operands[usize::from(operand)].kind;
        Ok(Some(match (name, arguments) {
            ("bits", [Value::Type(ty)]) => Value::int(ty.bits()),
            ("lanes", [Value::Type(ty)]) => Value::int(ty.lanes()),
            ("element", [Value::Type(ty)]) => Value::Type(ty.element()),
            ("int", [Value::Type(ty)]) => Value::Type(ty.as_int()),
            ("int", [Value::Int(bits @ 1..=128, _)]) => Value::Type(Type::int(*bits as u32)),
            ("vector", [Value::Type(lane), Value::Int(count @ 1..=256, _)]) if !lane.is_vector() => {
                Value::Type(lane.by(*count as u32))
            }
            ("min", [Value::Int(a, _), Value::Int(b, _)]) => Value::int(*a.min(b)),
            ("max", [Value::Int(a, _), Value::Int(b, _)]) => Value::int(*a.max(b)),
            ("log2", [Value::Int(value @ 1.., _)]) => Value::int(value.ilog2()),
            ("type_of", [value]) => {
                Value::Type(self.type_of(value).ok_or_else(|| self.unexpected(value, "a typed value", place))?)
            }
            ("is_address", [value]) => Value::int(
                matches!(value, Value::Operand(index) if matches!(kind(*index), Kind::Operand(OperandKind::Address(_)))),
            ),
            ("is_register", [value]) => Value::int(
                matches!(value, Value::Operand(index) if matches!(kind(*index), Kind::Operand(OperandKind::Register { .. }))),
            ),
            ("field", [value, Value::Int(bits @ 1..=64, _)]) => self.field(value, *bits as u8, place)?,
            ("ignored", [Value::Int(bits @ 1..=64, _)]) => Value::Bits(vec![super::bits::Bit::Ignored(*bits as u8)]),
            ("le" | "be" | "optional", [bits, triggers @ ..]) => self.group(name, bits, triggers, place)?,
            ("inverted", [bits]) => self.inverted(bits, place)?,
            ("clear", [bits]) if self.reads_bits => Value::Bits(vec![Bit::Clear(self.as_bits(bits, place)?)]),
            _ => return Ok(None),
        }))
    }

    fn known_binary(&self, operator: &str, left: &Value, right: &Value, place: Place) -> Checked<Option<Value>> {
        let too_large = || place.fault("this has no result that fits 128 bits");
        let is_known = |value: &Value| match value {
            Value::Name(name) => !self.names_a_value(name),
            _ => matches!(value, Value::Type(_) | Value::Text(_)),
        };
        Ok(Some(match (operator, left, right) {
            ("in", _, Value::List(values)) => {
                Value::int(values.iter().any(|value| value.spelling() == left.spelling()))
            }
            ("==" | "!=", ..) if is_known(left) && is_known(right) => {
                Value::int((left.spelling() == right.spelling()) == (operator == "=="))
            }
            // A register may have the name of a type, such as `i1`.
            ("..", Value::Name(_) | Value::Type(_), Value::Name(_) | Value::Type(_)) => {
                let end = |value: &Value| self.register(&value.spelling().unwrap_or_default(), place);
                let (first, last) = (end(left)?, end(right)?);
                let registers = self.isa.registers.iter().filter(|(id, _)| (first..=last).contains(id));
                Value::List(registers.map(|(_, register)| Value::Name(register.name.clone())).collect())
            }
            (_, &Value::Int(a, a_width), &Value::Int(b, b_width)) => {
                let count = || u32::try_from(b).ok();
                let value = match operator {
                    ".." if b.saturating_sub(a) < MAX_LIST => {
                        return Ok(Some(Value::List((a..=b).map(Value::int).collect())));
                    }
                    ".." => return Err(place.fault(format!("a list has at most {MAX_LIST} values"))),
                    "+" => a.checked_add(b),
                    "-" => a.checked_sub(b),
                    "*" => a.checked_mul(b),
                    "/" => a.checked_div(b),
                    "%" => a.checked_rem(b),
                    "<<" => count().and_then(|count| a.checked_shl(count)),
                    ">>" => count().and_then(|count| a.checked_shr(count)),
                    "&" => Some(a & b),
                    "|" => Some(a | b),
                    "^" => Some(a ^ b),
                    "&&" => Some((a != 0 && b != 0).into()),
                    "||" => Some((a != 0 || b != 0).into()),
                    "==" | "!=" => Some(((a == b) == (operator == "==")).into()),
                    "<" | ">=" => Some(((a < b) == (operator == "<")).into()),
                    ">" | "<=" => Some(((a > b) == (operator == ">")).into()),
                    _ => return Ok(None),
                };
                // `0x80 + 1` is still a byte.
                Value::Int(value.ok_or_else(too_large)?, a_width.max(b_width))
            }
            _ => return Ok(None),
        }))
    }

    /// `gpr<i32>`, `rax<i8>`, `simm<12>`, `constant<f32>`, `symbol<indirect>`.
    fn generic_kind(&self, name: &str, generics: &[Value], place: Place) -> Checked<Kind> {
        if let Some(kind) = self.declared_kind(&super::family_name(name, generics)) {
            return Ok(Kind::Operand(kind));
        }
        match (name, generics) {
            ("simm" | "uimm", [Value::Int(bits, _), scale @ ..]) => {
                let shift = match scale {
                    [] => 0,
                    [Value::Int(scale @ 1.., _)] if scale.count_ones() == 1 => scale.ilog2(),
                    _ => return Err(place.fault("an immediate's scale is a power of two")),
                };
                if !(1..=64 - i128::from(shift)).contains(bits) {
                    return Err(place.fault("an immediate has from 1 to 64 bits, its scale included"));
                }
                let count = 1i128 << bits;
                let least = if name == "simm" || *bits + i128::from(shift) == 64 { -count / 2 } else { 0 };
                let (least, most) = ((least << shift) as i64, ((least + count - 1) << shift) as i64);
                Ok(Kind::Operand(OperandKind::Immediate(Range::new(least, most, shift as u8))))
            }
            ("constant", [Value::Type(ty)]) => Ok(Kind::Constant(*ty)),
            ("symbol", _) => {
                generics.iter().map(|name| self.reach(name, place)).collect::<Checked<_>>().map(Kind::Symbol)
            }
            (_, &[Value::Type(ty)]) => {
                let fixed = self.isa.find_register(name);
                let mut classes = self.isa.classes.iter().filter(|(_, class)| match fixed {
                    Some(register) => class.registers.contains(&register),
                    None => class.name == name,
                });
                let Some(first) = classes.next() else {
                    let names = self.isa.classes.values().iter().map(|class| class.name.as_str());
                    let fault = place.fault(format!("`{name}` is neither a register class nor a register in one"));
                    return Err(fault.help(format!("the classes are {}", names.collect::<Vec<_>>().join(", "))));
                };
                match std::iter::once(first).chain(classes).find(|(_, class)| class.types.contains(&ty)) {
                    Some((class, _)) => Ok(Kind::Operand(OperandKind::Register { class, ty, fixed })),
                    None => {
                        let types: Vec<String> = first.1.types.iter().map(Type::to_string).collect();
                        Err(place
                            .fault(format!("`{name}` holds no {ty}"))
                            .help(format!("it holds {}", types.join(", "))))
                    }
                }
            }
            _ => Err(self.not_a_kind(place)),
        }
    }

    /// An address, a symbol or a list of immediates.
    fn declared_kind(&self, name: &str) -> Option<OperandKind> {
        let address = self.isa.address_kinds.iter().find(|(_, kind)| kind.name == name);
        let list = || self.isa.code_lists.values().iter().find(|list| list.name == name);
        (address.map(|(id, _)| OperandKind::Address(id)))
            .or_else(|| self.isa.find_relocation(name).map(OperandKind::Symbol))
            .or_else(|| list().map(|list| OperandKind::Immediate(list.range)))
    }

    fn not_a_kind(&self, place: Place) -> Fault {
        let classes = self.isa.classes.values().iter().map(|class| format!("{}<T>", class.name));
        let addresses = self.isa.address_kinds.values().iter().map(|kind| kind.name.clone());
        let known: Vec<String> = classes.chain(addresses).collect();
        let help = format!("write {}, simm<BITS>, uimm<BITS>, label or condition", known.join(", "));
        place.fault("this is not a kind of operand").help(help)
    }

    pub(super) fn kind(&mut self, expr: &Expr) -> Checked<Kind> {
        let kind = match self.evaluate(expr)? {
            Value::Kind(kind) => return Ok(kind),
            Value::Type(ty) => self.isa.class_of(ty).map(|class| OperandKind::Register { class, ty, fixed: None }),
            Value::Name(name) if name == "label" => Some(OperandKind::Label),
            Value::Name(name) if name == "condition" => Some(OperandKind::Condition),
            Value::Name(name) => self.declared_kind(&name),
            Value::List(values) => match values[..] {
                [Value::Int(least, _), .., Value::Int(most, _)] if most.abs_diff(least) + 1 == values.len() as u128 => {
                    let ends = i64::try_from(least).ok().zip(i64::try_from(most).ok()).filter(|_| least < most);
                    ends.map(|(least, most)| OperandKind::Immediate(Range::new(least, most, 0)))
                }
                _ => None,
            },
            _ => None,
        };
        kind.map(Kind::Operand).ok_or_else(|| self.not_a_kind(expr.place))
    }

    /// Starts on an instruction, a rule or an address form, with these operands in scope.
    pub(super) fn declare_operands(&mut self, params: &[(Word, Expr)]) -> Checked<()> {
        self.operands.clear();
        self.counted_operand = None;
        self.nodes.clear();
        let mut bindings: Vec<(String, Value)> = Vec::new();
        for (name, kind) in params {
            if bindings.iter().any(|binding| binding.0 == name.text) {
                return Err(name.place.fault(format!("there are two operands named `{}`", name.text)));
            }
            let value = match self.declare_tuple(name, kind)? {
                Some(tuple) => tuple,
                None => {
                    let kind = self.kind(kind)?;
                    self.operands.push(Operand { name: name.clone(), kind });
                    Value::Operand(self.operands.len() as u8 - 1)
                }
            };
            bindings.push((name.text.clone(), value));
            if self.operands.len() > crate::Pattern::MAX_VARIABLES {
                return Err(name.place.fault(format!("there are at most {} operands", crate::Pattern::MAX_VARIABLES)));
            }
        }
        self.scope.extend(bindings);
        Ok(())
    }

    pub(super) fn reach(&self, value: &Value, place: Place) -> Checked<Reach> {
        const REACHES: [(&str, Reach); 7] = [
            ("absolute", Reach::Absolute),
            ("relative", Reach::Relative),
            ("indirect", Reach::Indirect),
            ("general_dynamic", Reach::ThreadLocal(TlsModel::GeneralDynamic)),
            ("local_dynamic", Reach::ThreadLocal(TlsModel::LocalDynamic)),
            ("initial_exec", Reach::ThreadLocal(TlsModel::InitialExec)),
            ("local_exec", Reach::ThreadLocal(TlsModel::LocalExec)),
        ];
        REACHES.iter().find(|reach| value.is_name(reach.0)).map(|reach| reach.1).ok_or_else(|| {
            let names = REACHES.map(|reach| reach.0).join(", ");
            place.fault(format!("{value} is not a way to reach a symbol")).help(format!("expected one of: {names}"))
        })
    }

    pub(super) fn number(&mut self, expr: &Expr, range: std::ops::RangeInclusive<i64>) -> Checked<i64> {
        match self.evaluate(expr)? {
            Value::Int(value, _) if i64::try_from(value).is_ok_and(|value| range.contains(&value)) => Ok(value as i64),
            value => {
                Err(self.unexpected(&value, &format!("a number from {} to {}", range.start(), range.end()), expr.place))
            }
        }
    }

    /// A name or plain text.
    pub(super) fn string(&mut self, expr: &Expr) -> Checked<String> {
        let value = self.evaluate(expr)?;
        value.spelling().ok_or_else(|| self.unexpected(&value, "a name", expr.place))
    }

    pub(super) fn as_type(&self, value: &Value, place: Place) -> Checked<Type> {
        if let Value::Type(ty) = value { Ok(*ty) } else { Err(self.unexpected(value, "a type", place)) }
    }

    pub(super) fn unexpected(&self, value: &Value, wanted: &str, place: Place) -> Fault {
        let fault = place.fault(format!("expected {wanted}, found {value}"));
        let Value::Name(name) = value else { return fault };
        let locals = self.scope[self.visible..].iter().map(|binding| binding.0.as_str());
        let states = self.isa.states.values().iter().map(|state| state.name.as_str());
        let fault = Fault { message: format!("expected {wanted}, but nothing here is named `{name}`"), ..fault };
        fault.suggest(name, locals.chain(states).chain(self.definitions.defs.keys().map(String::as_str)))
    }
}
