//! Puts constants and constant addresses in registers, and decides where.
//!
//! One is made right before its first use in a block, and again after each call. For a loop it is made once, before
//! the loop; the allocator brings it back in if registers are short.

use smallvec::SmallVec;
use tenonc_ir::{Block, Op, Operation, Reach, Result, Span, TlsModel, Type, Value, eval};
use tenonc_isa::{Argument, Effects, OperandKind, Outcome, Pattern, PatternNode, PhysReg, RelocationId};
use tenonc_mir::{Address, Anchor, Constant, Input, Inst, JumpTableId, VReg, VirtualReg};

use super::address::{self, Sum};
use super::matcher::{immediate, is_literal, uniform_bits};
use super::steps::{Filled, Operands};
use super::{Site, serves};
use crate::calls;
use crate::coverage::guard_holds;

/// How many loops a constant may leave.
const MAX_LEVELS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Literal {
    Value(Value),
    /// A number that a rule asks for, in every lane.
    Splat(Type, i64),
    /// The part of an address that this relocation gives.
    High(Anchor, i32, RelocationId),
}

/// The register that always holds `value`, if it is 0 and its class has one.
#[inline]
pub(super) fn zero_register(input: &super::Input, value: Value) -> Option<PhysReg> {
    let inst = &input.function[value];
    let class = (inst.op == Op::Const && inst.imm == 0).then(|| input.context.coverage.class_of(inst.ty))?;
    input.context.isa.classes[class.get()?].zero_register
}

impl Site<'_> {
    /// A register for a constant, which other users may have too.
    pub(super) fn shared_constant(&mut self, value: Value) -> Result<VReg> {
        let held = self.state.values[value];
        if held.stretch == self.state.stretch {
            return Ok(held.register);
        }
        let register = self.literal_register(Literal::Value(value))?;
        let held = &mut self.state.values[value];
        (held.register, held.stretch, held.is_shared) = (register, self.state.stretch, true);
        Ok(register)
    }

    /// The base for an address that holds only the low bits of its symbol.
    pub(super) fn complete(&mut self, address: &mut Address) -> Result<()> {
        let Some(high) = address.relocation.get().and_then(|id| self.context.isa.relocations[id].completes) else {
            return Ok(());
        };
        let literal = Literal::High(address.anchor, address.displacement, high);
        // The pool is read by constants, which may be made before a loop rather than here.
        let register = match self.state.high_parts.get(&literal).filter(|_| matches!(address.anchor, Anchor::Symbol(_)))
        {
            Some(&(register, stretch)) if stretch == self.state.stretch => register,
            _ => self.literal_register(literal)?,
        };
        self.state.high_parts.insert(literal, (register, self.state.stretch));
        address.base = register.into();
        Ok(())
    }

    pub(super) fn literal_register(&mut self, literal: Literal) -> Result<VReg> {
        let is_call = matches!(literal, Literal::Value(value) if self.is_dynamic_thread_local(value));
        let Some(home) = self.home().filter(|_| !is_call) else { return self.make_literal(literal) };
        if let Some(&register) = self.state.hoisted_registers.get(&(home, literal)) {
            return Ok(register);
        }
        let (start, flag_writer) = (self.state.insts.len(), self.state.flag_writer.take());
        let block = std::mem::replace(&mut self.block, Block::ENTRY);
        let register = self.make_literal(literal)?;
        (self.block, self.state.flag_writer) = (block, flag_writer);
        let state = &mut *self.state;
        state.hoisted.extend(state.insts.drain(start..).map(|inst| (home, inst)));
        state.hoisted_registers.insert((home, literal), register);
        Ok(register)
    }

    /// The block before the loops around this one where a constant is made least often, if there is a better one.
    fn home(&self) -> Option<Block> {
        let (cfg, loops, frequencies) = (self.input.cfg, self.input.loops, self.input.frequencies);
        let innermost = loops.innermost(self.block).filter(|_| self.context.optimize);
        let around = std::iter::successors(innermost, |&id| loops.parent(id)).take(MAX_LEVELS);
        let mut best = self.block;
        for before in around.filter_map(|id| cfg.idom(loops.header(id))) {
            if frequencies.get(before) < frequencies.get(best) {
                best = before;
            }
        }
        (best != self.block).then(|| self.renumbered(best))
    }

    /// Adds what has been hoisted to the end of each block, before its branch and the flags for that.
    pub(super) fn place_hoisted(&mut self) {
        let mut hoisted = std::mem::take(&mut self.state.hoisted);
        hoisted.sort_by_key(|entry| entry.0);
        for group in hoisted.chunk_by(|a, b| a.0 == b.0) {
            let insts = &self.mir.blocks[group[0].0].insts;
            let may_jump = insts.last().is_some_and(|last| last.opcode == tenonc_isa::Opcode::INLINE_ASM);
            let (mut position, mut live, mut awaits_call) = (insts.len() - usize::from(may_jump), 0, false);
            while let Some(inst) = insts[..position].last()
                && (live != 0 || awaits_call || self.context.isa[inst.opcode].effects.contains(Effects::BRANCH))
            {
                // An exception leaves the block from its call.
                awaits_call = inst.opcode == tenonc_isa::Opcode::UNWINDS_TO;
                live = self.live_flags_before(inst, live);
                position -= 1;
            }
            self.mir.blocks[group[0].0].insts.splice(position..position, group.iter().map(|entry| entry.1));
        }
        self.state.hoisted = hoisted;
    }

    /// A register for a constant that an edge passes. If one instruction makes it, that is left for the edge.
    pub(super) fn edge_constant(&mut self, value: Value) -> Result<VReg> {
        let (start, flag_writer) = (self.state.insts.len(), self.state.flag_writer.take());
        let register = self.make_constant(value)?;
        if let [inst] = self.state.insts[start..]
            && self.definition(register).is_some()
            // Where lanes part, an edge has no place of its own for an instruction.
            && (self.context.uniformity.is_none() || self.ir[value].op != Op::Symbol)
        {
            let mut registers = 0;
            for operand in self.mir.operands(&inst) {
                operand.for_each_reg(|register, _| registers += u32::from(register.as_virtual().is_some()));
            }
            if registers == 1 {
                self.mir.vregs[register].unplaced = Some(self.mir.unplaced.len() as u32);
                self.mir.unplaced.push(inst);
                self.state.insts.truncate(start);
                self.state.flag_writer = flag_writer;
            }
        }
        Ok(register)
    }

    fn is_dynamic_thread_local(&self, value: Value) -> bool {
        matches!(self.input.reach(value), Some(Reach::ThreadLocal(TlsModel::GeneralDynamic | TlsModel::LocalDynamic)))
    }

    /// A new register for a constant, made right here.
    pub(super) fn make_constant(&mut self, value: Value) -> Result<VReg> {
        self.make_literal(Literal::Value(value))
    }

    pub(super) fn make_literal(&mut self, literal: Literal) -> Result<VReg> {
        let Literal::Value(value) = literal else { return self.select_literal(literal) };
        if let Some(&model) = self.state.models.get(self.state.values[value].model) {
            return Ok(self.make_like(model));
        }
        let start = self.state.insts.len();
        let register = self.select_literal(literal)?;
        if let [inst] = self.state.insts[start..]
            && self.stands_alone(&inst, register)
        {
            self.state.values[value].model = self.state.models.push((inst, self.mir.vregs[register]));
        }
        Ok(register)
    }

    /// Whether the instruction gives `register` its value wherever it is repeated.
    fn stands_alone(&self, inst: &Inst, register: VReg) -> bool {
        let (description, mut registers) = (&self.context.isa[inst.opcode], 0);
        self.mir.operands(inst).iter().for_each(|operand| operand.for_each_reg(|_, _| registers += 1));
        registers == 1
            && description.reads | description.writes == 0
            && self.definition(register).is_some_and(|it| (it.opcode, it.operand) == (inst.opcode, 0))
            && self.context.uniformity.is_none()
    }

    fn make_like(&mut self, (model, result): (Inst, VirtualReg)) -> VReg {
        let (register, mut inst) = (self.add_result(result, model.opcode, 0), self.mir.duplicate(&model));
        self.mir.operands_mut(&inst)[0].for_each_reg_mut(|reg, _| *reg = register.into());
        let start = self.mir.references.len();
        self.mir.references.extend_from_within(model.references.range());
        inst.references = Span::since(&self.mir.references, start);
        self.push(Inst { origin: self.origin, ..inst });
        register
    }

    fn select_literal(&mut self, literal: Literal) -> Result<VReg> {
        let (ty, value, bits) = match literal {
            Literal::Value(value) => (self.ir.ty(value), value, uniform_bits(self.ir, value)),
            Literal::Splat(ty, number) => {
                (ty, Value::NONE, Some(number as u64 & eval::mask(ty.element_bits().min(64)) as u64))
            }
            Literal::High(anchor, offset, relocation) => {
                let (isa, register) = (self.context.isa, self.temporary(self.context.isa.pointer));
                let relocation = &isa.relocations[relocation];
                let missing = || self.error(format!("no instruction of {} takes a `{}`", isa.name, relocation.name));
                let loader = relocation.loader.get().ok_or_else(missing)?;
                calls::moves::emit(self, loader, &[register.into()], &[Input::Symbol(anchor, offset)])?;
                return Ok(register);
            }
        };
        if !value.is_none() && self.is_dynamic_thread_local(value) {
            let register = self.temporary(ty);
            calls::thread_local(self, self.ir[value].symbol().0, register)?;
            return Ok(register);
        }
        let is_address = value.get().is_some_and(|value| (Op::Symbol..=Op::BlockAddress).contains(&self.ir[value].op));
        let coverage = self.context.coverage;
        // With lanes, every register holds integers and floats alike.
        let filed = if self.context.uniformity.is_some() { ty.as_int() } else { ty };
        let list = coverage.value_list(Operation::uniform(if is_address { Op::Symbol } else { Op::Const }, filed));
        for pattern in coverage.allowed(list) {
            let (variable, filled) = match pattern.nodes[..] {
                [PatternNode::Constant { bits: wanted, .. }] if bits == Some(wanted) => (0, Filled::None),
                [PatternNode::Immediate { variable, ty, range }] => {
                    let number = bits.and_then(|bits| immediate(self.context.isa, bits, ty, range));
                    let Some(number) = number.filter(|&number| guard_holds(pattern, |_| number)) else { continue };
                    (variable, Filled::Immediate(number))
                }
                [PatternNode::AnyConstant { variable, .. }] if value.is_none() || is_literal(self.ir, value) => {
                    (variable, Filled::Anchor(self.pool_literal(literal), 0))
                }
                [PatternNode::Symbol { variable, ref reaches }]
                    if is_address && self.input.reach(value).is_some_and(|reach| serves(reaches, reach)) =>
                {
                    (variable, self.anchor_of(value))
                }
                [PatternNode::Address { variable, kind, .. }] if is_address => {
                    let sum = address::plain(self.input, value, kind, pattern.room);
                    let Some(sum) = sum.filter(|sum| !sum.anchor.is_none()) else { continue };
                    (variable, Filled::Address(self.address_of(&sum)?))
                }
                _ => continue,
            };
            return self.run_constant_pattern(pattern, ty, variable, filled);
        }
        let what = match value.get().filter(|&value| self.ir[value].op == Op::Symbol) {
            Some(value) => format!("the address of `{}`", self.context.module.symbols[self.ir[value].symbol().0].name),
            None => format!("this {} of type {ty}", if is_address { "address" } else { "constant" }),
        };
        Err(self.error(format!("no instruction or rule of {} puts {what} in a register", self.context.isa.name)))
    }

    fn run_constant_pattern(&mut self, pattern: &Pattern, ty: Type, variable: u8, filled: Filled) -> Result<VReg> {
        let mut operands = Operands::new(&[]);
        operands.variables.resize(usize::from(variable) + 1, filled);
        // Whatever it needs in turn is made here too, rather than before a loop.
        let block = std::mem::replace(&mut self.block, Block::ENTRY);
        self.prepare_steps(pattern, &mut operands)?;
        self.block = block;
        self.emit_steps(pattern, &mut operands)?;
        let Outcome::Value(Argument::Result { step, result }) = pattern.outcomes[0] else {
            return Err(self.error(format!("the rule for a constant of type {ty} has no instruction")));
        };
        let (register, is_new) = operands.result(step, result);
        if is_new {
            (self.mir.vregs[register].ty, self.mir.vregs[register].origin) = (ty, Value::NONE);
        }
        self.widen(register, ty);
        Ok(register)
    }

    /// A constant address, or for any other constant its place in the pool.
    pub(super) fn anchor_of(&mut self, value: Value) -> Filled {
        let inst = &self.ir[value];
        let anchor = match inst.op {
            Op::Symbol => return Filled::Anchor(Anchor::Symbol(inst.symbol().0), inst.symbol().1),
            Op::Slot => Anchor::Slot(inst.slot()),
            Op::TableAddress => Anchor::JumpTable(JumpTableId(inst.imm as u32)),
            Op::BlockAddress => Anchor::BlockAddress(self.mir.block_addresses.push(inst.block_address())),
            _ => self.pool_literal(Literal::Value(value)),
        };
        Filled::Anchor(anchor, 0)
    }

    fn pool_literal(&mut self, literal: Literal) -> Anchor {
        let (ir, mut bytes) = (self.ir, SmallVec::<[u8; 16]>::new());
        let is_big_endian = self.context.module.types.layout.big_endian;
        let mut append = |ty: Type, words: &[u64]| {
            let start = bytes.len();
            let little = words.iter().flat_map(|word| word.to_le_bytes()).chain(std::iter::repeat(0));
            bytes.extend(little.take(ty.bytes() as usize));
            if is_big_endian {
                bytes[start..].reverse();
            }
        };
        match literal {
            Literal::Splat(ty, number) => (0..ty.lanes().max(1)).for_each(|_| append(ty.element(), &[number as u64])),
            Literal::Value(value) if ir[value].op == Op::Vector => {
                for &lane in ir.args(value) {
                    append(ir.ty(value).element(), if ir[lane].op == Op::Undef { &[] } else { ir.words(lane) });
                }
            }
            Literal::Value(value) => append(ir.ty(value), ir.words(value)),
            Literal::High(..) => {}
        }
        self.pool(bytes)
    }

    /// The place of some bytes in the pool, padded and aligned to a power of two.
    pub(super) fn pool(&mut self, mut bytes: SmallVec<[u8; 16]>) -> Anchor {
        bytes.resize(bytes.len().next_power_of_two(), 0);
        let constant = Constant { align: bytes.len().min(64) as u32, bytes };
        let constants = &mut self.mir.constants;
        Anchor::Constant(
            *self.state.pool.entry(constant).or_insert_with_key(|constant| constants.push(constant.clone())),
        )
    }

    /// An operand for something in the pool. If the operand cannot name it, its address goes in a register.
    pub(super) fn refer_to(&mut self, anchor: Anchor, kind: OperandKind) -> Result<Input> {
        let OperandKind::Address(kind) = kind else { return Ok(Input::Symbol(anchor, 0)) };
        if let Some(Sum { relocation, .. }) = address::pooled(self.input, Value::NONE, kind, 0) {
            let mut address = Address { anchor, relocation, ..Address::default() };
            self.complete(&mut address)?;
            return Ok(Input::Address(address));
        }
        let (coverage, pointer) = (self.context.coverage, self.context.isa.pointer);
        for pattern in coverage.allowed(coverage.value_list(Operation::uniform(Op::Symbol, pointer))) {
            if let [PatternNode::Symbol { variable, ref reaches }] = pattern.nodes[..]
                && serves(reaches, self.context.local_reach())
            {
                let base = self.run_constant_pattern(pattern, pointer, variable, Filled::Anchor(anchor, 0))?;
                return Ok(Input::Address(Address::based(base, 0)));
            }
        }
        Err(self.error(format!("no instruction or rule of {} reaches the constant pool", self.context.isa.name)))
    }
}
