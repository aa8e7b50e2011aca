//! Turns semantics into C over the helpers of `operations.c`. Node `n` is the variable `vn`, an array if it is a vector.

use std::fmt::Write;

use tenonc_ir::{Access, Error, IntPredicate, Op, Ordering, Result, RmwOp, Type, TypeKind, bail, eval};
use tenonc_isa::{
    Action, Externals, Lane, Node, NodeId, NodeKind, Opcode, OperandKind, Plan, Semantics, StateId, Statement,
};

use super::Machine;
use crate::c::{self, Types};

struct Writer<'a> {
    machine: &'a Machine<'a>,
    opcode: Opcode,
    plan: &'a Plan,
    types: &'a mut Types,
    text: String,
}

/// The body of the function that executes an instruction.
pub(super) fn instruction(machine: &Machine<'_>, opcode: Opcode, types: &mut Types) -> Result<String> {
    let semantics = &machine.isa.semantics[opcode];
    let is_clobber = |it: &Statement| matches!(*it, Statement::SetState(_, value) if semantics.node(value).kind == NodeKind::Undefined);
    let plan = Plan::new(semantics, |statement| !is_clobber(statement))?;
    let mut writer = Writer { machine, opcode, plan: &plan, types, text: String::new() };
    writer.actions()?;
    for statement in &plan.statements {
        writer.statement(statement)?;
    }
    Ok(writer.text + "    return true;\n")
}

/// The function that says whether the condition with some code holds.
pub(super) fn conditions(machine: &Machine<'_>, types: &mut Types) -> Result<String> {
    let mut text =
        "TENON_HELPER tenon_bits tenon_holds(TENON_UNUSED struct tenon_step *step, TENON_UNUSED uint64_t code) {\n"
            .to_owned();
    for condition in machine.isa.conditions.values() {
        let last = NodeId(condition.meaning.len() as u16 - 1);
        let statements = vec![Statement::Perform(last)];
        let plan = Plan::new(&Semantics { nodes: condition.meaning.clone(), statements, facts: Vec::new() }, |_| true)?;
        let mut writer = Writer { machine, opcode: Opcode::NONE, plan: &plan, types, text: String::new() };
        writer.actions()?;
        let body: String = writer.text.lines().map(|line| format!("    {line}\n")).collect();
        write!(text, "    if (code == {}) {{\n{body}        return v{};\n    }}\n", condition.code, last.0).ok();
    }
    Ok(text + "    return 0;\n}\n\n")
}

fn constant(bits: u128) -> String {
    match (bits >> 64, bits as u64) {
        (0, low) => format!("(tenon_bits){low:#x}"),
        (high, low) => format!("((tenon_bits){high:#x} << 64 | {low:#x})"),
    }
}

impl Writer<'_> {
    fn line(&mut self, line: String) {
        writeln!(self.text, "    {line}").ok();
    }

    fn ty(&self, id: NodeId) -> Type {
        self.plan.node(id).ty
    }

    /// A scalar stands for itself in every lane.
    fn lane(&self, id: NodeId, lane: impl std::fmt::Display) -> String {
        if self.ty(id).is_vector() { format!("v{}[{lane}]", id.0) } else { format!("v{}", id.0) }
    }

    /// Where a lane starts among the bits of its vector.
    fn position(&self, ty: Type, lane: u32) -> u32 {
        let is_big_endian = self.machine.isa.data_layout.starts_with('E');
        ty.element_bits() * if is_big_endian { ty.lanes() - 1 - lane } else { lane }
    }

    /// A value's bits from `start` up, of which the first `width` are right.
    fn bits(&self, id: NodeId, start: u32, width: u32) -> String {
        let ty = self.ty(id);
        let piece = |lane: u32| match self.position(ty, lane) {
            own if own >= start + width || own + ty.element_bits() <= start => None,
            own if own == start => Some(self.lane(id, lane)),
            own if own > start => Some(format!("{} << {}", self.lane(id, lane), own - start)),
            own => Some(format!("{} >> {}", self.lane(id, lane), start - own)),
        };
        (0..ty.lanes()).filter_map(piece).collect::<Vec<_>>().join(" | ")
    }

    fn whole(&self, id: NodeId) -> Result<String> {
        Ok(self.bits(id, 0, whole_width(self.ty(id))?))
    }

    fn define(&mut self, id: NodeId, lane: impl Fn(&Self, u32) -> Result<String>) -> Result<()> {
        let ty = self.ty(id);
        let cut = |lane: String| format!("({lane}) & {}", constant(eval::mask(ty.element_bits())));
        let lanes = (0..ty.lanes()).map(|index| lane(self, index).map(cut)).collect::<Result<Vec<_>>>()?;
        self.line(match ty.is_vector() {
            true => format!("TENON_LET v{}[] = {{\n        {}}};", id.0, lanes.join(",\n        ")),
            false => format!("TENON_LET v{} = {};", id.0, lanes[0]),
        });
        Ok(())
    }

    /// Defines a value by all its bits. `bits` has no effect.
    fn define_whole(&mut self, id: NodeId, bits: &str) -> Result<()> {
        let ty = self.ty(id);
        whole_width(ty)?;
        self.define(id, |this, lane| {
            Ok(if ty.is_vector() { format!("{bits} >> {}", this.position(ty, lane)) } else { bits.into() })
        })
    }

    fn actions(&mut self) -> Result<()> {
        for action in &self.plan.actions {
            match *action {
                Action::Compute(id) => self.compute(id)?,
                Action::TrapIf(id) => self.line(format!("if (v{}) return tenon_division_fails(step);", id.0)),
            }
        }
        Ok(())
    }

    fn compute(&mut self, id: NodeId) -> Result<()> {
        let (isa, node) = (self.machine.isa, self.plan.node(id));
        let (ty, width) = (node.ty, node.ty.bits());
        if ty.element_bits() > 128 || (ty.kind() == TypeKind::Float && ty.element_bits() < 32) {
            bail!("the trap runtime cannot compute with {ty}");
        }
        match node.kind {
            NodeKind::Constant(bits) => self.define(id, |_, _| Ok(constant(bits))),
            NodeKind::Undefined => self.define(id, |_, _| Ok(constant(0))),
            NodeKind::Operand(index) => {
                let operand = format!("step->operands[{index}]");
                match isa[self.opcode].operands[usize::from(index)].kind {
                    OperandKind::Register { .. } => {
                        self.define_whole(id, &format!("tenon_read(step, {operand}, {width})"))
                    }
                    OperandKind::Condition => self.define_whole(id, &format!("tenon_holds(step, {operand})")),
                    _ => self.define(id, |_, _| Ok(format!("(tenon_bits)(int64_t){operand}"))),
                }
            }
            NodeKind::Register(register) => {
                self.define_whole(id, &format!("tenon_read(step, {}, {width})", register.0))
            }
            NodeKind::Condition(it) => {
                self.define_whole(id, &format!("tenon_holds(step, {})", isa.conditions[it].code))
            }
            NodeKind::State(state) => match self.state(state)? {
                Ok(symbol) => self.load(id, &format!("(char *)&{symbol}"), Externals::c_type(ty)),
                Err(name) => self.define_whole(id, &format!("tenon_get_state(step->context, {name})")),
            },
            NodeKind::Opaque | NodeKind::Service(_) => self.opaque(id, node),
            NodeKind::Shuffle(ref lanes) => self.define(id, |this, lane| Ok(this.shuffle(node, lanes[lane as usize]))),
            NodeKind::Op(op, imm) if op.is_pure() => self.define(id, |this, lane| this.operation(node, op, imm, lane)),
            NodeKind::Op(op, imm) => self.effect(id, node, op, Access(imm)),
        }
    }

    /// The variable of an extension's state, or else the target's name for its own.
    fn state(&self, state: StateId) -> Result<Result<String, String>> {
        let Machine { isa, externals, context, .. } = self.machine;
        if let Some(index) = externals.state(state) {
            return Ok(Ok(externals.states[index].1.clone()));
        }
        let name = format!("TENON_STATE_{}", isa.states[state].name);
        if !context.contains(&format!("{name} ")) {
            bail!("the trap runtime cannot reach `{}`", isa.states[state].name);
        }
        Ok(Err(name))
    }

    /// `address` is a `char *`, and `held` the type that is there.
    fn load(&mut self, id: NodeId, address: &str, held: Type) -> Result<()> {
        let bytes = held.element().bytes();
        if !held.element_bits().is_multiple_of(8) {
            return self.define_whole(id, &format!("tenon_load({address}, {})", held.bytes()));
        }
        self.define(id, |_, lane| Ok(format!("tenon_load({address} + {}, {bytes})", lane * bytes)))
    }

    fn store(&mut self, id: NodeId, address: &str, held: Type) -> Result<()> {
        let bytes = held.element().bytes();
        if !held.element_bits().is_multiple_of(8) {
            self.line(format!("tenon_store({address}, {}, {});", held.bytes(), self.whole(id)?));
            return Ok(());
        }
        for lane in 0..held.lanes() {
            self.line(format!("tenon_store({address} + {}, {bytes}, {});", lane * bytes, self.lane(id, lane)));
        }
        Ok(())
    }

    fn effect(&mut self, id: NodeId, node: &Node, op: Op, access: Access) -> Result<()> {
        let address = node.args.first().map_or_else(String::new, |arg| format!("(char *)tenon_pointer(v{})", arg.0));
        let is_atomic = access.ordering() != Ordering::NotAtomic;
        match op {
            Op::Prefetch => {}
            Op::Trap => self.line("return false;".into()),
            Op::DebugTrap => self.line("raise(SIGTRAP);".into()),
            Op::Fence => self.line("__atomic_thread_fence(__ATOMIC_SEQ_CST);".into()),
            Op::Load if !is_atomic => self.load(id, &address, node.ty)?,
            Op::Store if !is_atomic => self.store(node.args[1], &address, self.ty(node.args[1]))?,
            _ => self.atomic(id, node, op, access, &address)?,
        }
        Ok(())
    }

    fn atomic(&mut self, id: NodeId, node: &Node, op: Op, access: Access, address: &str) -> Result<()> {
        let ty = if op == Op::Store { self.ty(node.args[1]) } else { node.ty };
        if !ty.bytes().is_power_of_two() || ty.bytes() > 16 {
            bail!("the trap runtime has no atomic access to {ty}");
        }
        let (place, old) = (format!("{address}, {}", ty.bytes()), format!("old{}", id.0));
        let values = node.args[1..].iter().map(|&arg| self.whole(arg)).collect::<Result<Vec<_>>>()?;
        self.line(format!("TENON_UNUSED tenon_bits {old};"));
        match op {
            Op::Load => self.line(format!("{old} = tenon_atomic_load({place});")),
            Op::CmpXchg => self.line(format!("{old} = tenon_cmpxchg({place}, {});", values.join(", "))),
            _ => {
                let new = update(access.rmw_op(), ty, &old, &values[0])?;
                self.line(format!("do {old} = tenon_atomic_load({place});"));
                self.line(format!("while (tenon_cmpxchg({place}, {old}, {new}) != {old});"));
            }
        }
        if op == Op::Store { Ok(()) } else { self.define_whole(id, &old) }
    }

    fn opaque(&mut self, id: NodeId, node: &Node) -> Result<()> {
        let Machine { isa, externals, .. } = self.machine;
        let index = externals.function(self.opcode, id).ok_or_else(|| Error::new("a condition cannot be opaque"))?;
        let (function, name) = (&externals.functions[index], c::inert(isa.instruction_name(self.opcode)));
        let prototype = self.types.prototype(function)?;
        self.line(format!("if (!{}) tenon_missing(\"{name}\", \"{prototype}\");", function.name));
        let mut arguments = Vec::new();
        for (position, (&arg, &ty)) in node.args.iter().zip(&function.params).enumerate() {
            let variable = format!("argument{}_{position}", id.0);
            let declaration = c::declare(&self.types.name(ty)?, &variable);
            self.line(format!("{declaration};"));
            self.store(arg, &format!("(char *)&{variable}"), if ty.is_ptr() { isa.pointer } else { ty })?;
            arguments.push(variable);
        }
        let call = format!("{}({});", function.name, arguments.join(", "));
        if node.ty == Type::VOID {
            self.line(call);
            return Ok(());
        }
        let result = self.types.name(function.result)?;
        self.line(format!("{result} result{} = {call}", id.0));
        self.load(id, &format!("(char *)&result{}", id.0), function.result)
    }

    fn shuffle(&self, node: &Node, Lane { first, variable, from, width, shift }: Lane) -> String {
        let lanes = self.ty(node.args[0]).lanes();
        if width == 0 {
            return self.lane(node.args[usize::from(u32::from(first) >= lanes)], u32::from(first) % lanes);
        }
        let source =
            format!("({first} + ((step->operands[{variable}] >> {from} & {}) << {shift}))", eval::mask(width.into()));
        format!("({source} < {lanes} ? v{} : v{})[{source} % {lanes}]", node.args[0].0, node.args[1].0)
    }

    /// One lane of a pure operation.
    fn operation(&self, node: &Node, op: Op, imm: u64, lane: u32) -> Result<String> {
        let (args, first) = (&node.args, self.ty(node.args[0]));
        let (from, to) = (first.element(), node.ty.element());
        let arg = |index: usize| self.lane(args[index], lane);
        let all = || (0..args.len()).map(arg).collect::<Vec<_>>();
        // A true comparison is all ones, which for an `i1` is 1.
        let mask = |truth: String| format!("-(tenon_bits)({truth} != 0)");
        Ok(match op {
            Op::Select => format!("{} ? {} : {}", arg(0), arg(1), arg(2)),
            Op::ICmp => {
                mask(format!("tenon_{}({}, {})", IntPredicate::ALL[imm as usize], from.bits(), all().join(", ")))
            }
            Op::FCmp => mask(format!("(tenon_order_{from}({}) & {imm})", all().join(", "))),
            _ if op.is_overflow_test() => mask(arithmetic(op, from, &all())?),
            Op::Bitcast => self.bits(args[0], self.position(node.ty, lane), to.bits()),
            Op::ScalarToVector => {
                if lane == 0 {
                    arg(0)
                } else {
                    constant(0)
                }
            }
            Op::ExtractLane => self.lane(args[0], format!("(unsigned){} % {}", arg(1), first.lanes())),
            Op::InsertLane => format!("{} == {lane} ? {} : {}", arg(2), arg(1), arg(0)),
            Op::SignBits => {
                let sign = |lane: u32| format!("{} >> {} << {lane}", self.lane(args[0], lane), from.bits() - 1);
                (0..first.lanes().min(32)).map(sign).collect::<Vec<_>>().join(" | ")
            }
            Op::PackSigned | Op::PackUnsigned
                if node.ty.lanes() == 2 * first.lanes() && 2 * to.bits() == from.bits() =>
            {
                arithmetic(op, from, &[self.lane(args[(lane / first.lanes()) as usize], lane % first.lanes())])?
            }
            Op::PackSigned | Op::PackUnsigned => bail!("`{op}` cannot turn {first} into {}", node.ty),
            Op::SiToFpLow | Op::FpExtLow | Op::FpToSiLow | Op::FpTruncLow if lane >= first.lanes() => constant(0),
            _ if op.is_cast() || (Op::SiToFpLow..=Op::SExtLow).contains(&op) => conversion(op, from, to, &arg(0)),
            _ => arithmetic(op, from, &all())?,
        })
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        let line = match *statement {
            Statement::SetOperand(index, value) => {
                format!(
                    "tenon_write(step, step->operands[{index}], {}, {});",
                    self.ty(value).bits(),
                    self.whole(value)?
                )
            }
            Statement::SetRegister(register, value) => {
                format!("tenon_write(step, {}, {}, v{});", register.0, self.ty(value).bits(), value.0)
            }
            Statement::SetState(state, value) => match self.state(state)? {
                Ok(symbol) => {
                    return self.store(value, &format!("(char *)&{symbol}"), Externals::c_type(self.ty(value)));
                }
                Err(name) => format!("tenon_set_state(step->context, {name}, {});", self.whole(value)?),
            },
            Statement::Branch { condition, target } => {
                let test = condition.map_or_else(String::new, |condition| format!("if (v{}) ", condition.0));
                format!("{test}step->next = (uintptr_t)v{};", target.0)
            }
            Statement::Call(target) => {
                format!("tenon_call(step->context, step->next), step->next = (uintptr_t)v{};", target.0)
            }
            // With a jump, it only says that the jump leaves the function.
            Statement::Return if !self.plan.statements.iter().any(|it| matches!(it, Statement::Branch { .. })) => {
                "step->next = tenon_return(step->context);".into()
            }
            Statement::Return | Statement::Perform(_) => return Ok(()),
        };
        self.line(line);
        Ok(())
    }
}

fn whole_width(ty: Type) -> Result<u32> {
    if ty.bits() > 128 {
        bail!("the trap runtime cannot hold {ty} in a register");
    }
    Ok(ty.bits())
}

/// An operation on scalars of one type.
fn arithmetic(op: Op, ty: Type, args: &[String]) -> Result<String> {
    let floats = || args.iter().map(|arg| format!("tenon_as_{ty}({arg})")).collect::<Vec<_>>().join(", ");
    let narrow = |value: String| format!("tenon_of_{ty}(({}){value})", c_float(ty));
    Ok(match op {
        Op::Fma if ty.bits() <= 64 => narrow(format!("tenon_fused({})", floats())),
        Op::Sqrt if ty.bits() <= 64 => narrow(format!("tenon_root({})", floats())),
        Op::Fma | Op::Sqrt | Op::FRem => {
            let suffix = [(32, "f"), (64, ""), (80, "l")].iter().find(|it| it.0 == ty.bits()).map_or("f128", |it| it.1);
            narrow(format!("__builtin_{}{suffix}({})", if op == Op::FRem { "fmod" } else { op.name() }, floats()))
        }
        Op::NearbyInt => return arithmetic(Op::Rint, ty, args),
        Op::Bswap if !ty.bits().is_multiple_of(8) => bail!("`{op}` does not work on {ty}"),
        Op::FNeg | Op::FAbs | Op::CopySign => format!("tenon_{op}({}, {})", ty.bits(), args.join(", ")),
        _ if ty.is_float() => format!("tenon_{op}_{ty}({})", args.join(", ")),
        _ => format!("tenon_{op}({}, {})", ty.bits(), args.join(", ")),
    })
}

fn c_float(ty: Type) -> String {
    Types::default().name(ty).unwrap_or_default()
}

/// A number that its new type cannot hold may become anything, so saturating will do.
fn conversion(op: Op, from: Type, to: Type, value: &str) -> String {
    let float = |number: String| format!("tenon_of_{to}(({}){number})", c_float(to));
    match op {
        Op::SExt | Op::SExtLow => format!("(tenon_bits)tenon_signed({}, {value})", from.bits()),
        Op::SiToFp | Op::SiToFpLow => float(format!("tenon_signed({}, {value})", from.bits())),
        Op::UiToFp => float(value.into()),
        Op::FpExt | Op::FpExtLow | Op::FpTrunc | Op::FpTruncLow => float(format!("tenon_as_{from}({value})")),
        Op::FpToSi | Op::FpToSiSat | Op::FpToSiLow => format!("tenon_to_signed_{from}({}, {value})", to.bits()),
        Op::FpToUi | Op::FpToUiSat => format!("tenon_to_unsigned_{from}({}, {value})", to.bits()),
        _ => value.into(),
    }
}

/// What an atomic read-modify-write stores.
fn update(op: RmwOp, ty: Type, old: &str, value: &str) -> Result<String> {
    let with = |op: Op| {
        if ty.is_vector() || (op >= Op::FAdd) != ty.is_float() {
            bail!("an atomic `{op}` does not work on {ty}");
        }
        arithmetic(op, ty, &[old.into(), value.into()])
    };
    match op {
        RmwOp::Exchange => Ok(value.into()),
        RmwOp::Nand => Ok(format!("~{}", with(Op::And)?)),
        RmwOp::IncrementWrap => Ok(format!("{old} >= {value} ? 0 : {old} + 1")),
        RmwOp::DecrementWrap => Ok(format!("{old} == 0 || {old} > {value} ? {value} : {old} - 1")),
        RmwOp::SubIfNoWrap => Ok(format!("{old} >= {value} ? {old} - {value} : {old}")),
        RmwOp::Add => with(Op::Add),
        RmwOp::Sub => with(Op::Sub),
        RmwOp::And => with(Op::And),
        RmwOp::Or => with(Op::Or),
        RmwOp::Xor => with(Op::Xor),
        RmwOp::SMax => with(Op::SMax),
        RmwOp::SMin => with(Op::SMin),
        RmwOp::UMax => with(Op::UMax),
        RmwOp::UMin => with(Op::UMin),
        RmwOp::FAdd => with(Op::FAdd),
        RmwOp::FSub => with(Op::FSub),
        RmwOp::FMax => with(Op::FMaxNum),
        RmwOp::FMin => with(Op::FMinNum),
        RmwOp::FMaximum => with(Op::FMaximum),
        RmwOp::FMinimum => with(Op::FMinimum),
        RmwOp::SubSaturate => with(Op::USubSat),
    }
}
