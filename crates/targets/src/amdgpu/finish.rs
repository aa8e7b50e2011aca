//! Turns copies and pseudo-instructions into instructions, and builds the frame.
//!
//! The stack pointer stays at the frame's start, and is moved above the frame only around calls. A kernel's frame
//! starts at 0. After the locals come the caller's registers, and then what is spilled.

use smallvec::SmallVec;
use tenonc_ir::{Block, Error, Result, Value, bail};
use tenonc_isa::{Bank, Isa, Modifiers, Opcode, OperandKind};
use tenonc_mir::{Function, Input, Inst, MemoryReference, Object, Operand, Reg, Role};

use super::calls::{MOST_STACK_BYTES, STACK_ALIGN};
use super::code_object::Resources;
use super::{EXEC, Gpu, LOCAL, RETURN_ADDRESS, STACK_POINTER, V0, VCC, numbers};
use tenonc_codegen::lanes::Allocation;

const MOST_DISPLACEMENT: u32 = 4095;
/// Scalar registers that hold nothing when a function starts or ends.
const SAVED_MASK: u16 = 0;
const FAR_ADDRESS: u16 = 1;

struct Pass<'a> {
    gpu: &'a Gpu,
    isa: &'a Isa,
    function: &'a mut Function,
    allocation: &'a Allocation,
    is_kernel: bool,
    /// The vector registers that the caller gets back. Holders come first, and are saved in all lanes.
    saved: Vec<u16>,
    save_area: u32,
    frame_bytes: u32,
    insts: Vec<Inst>,
    origin: Value,
}

pub(super) fn run(
    gpu: &Gpu,
    isa: &Isa,
    function: &mut Function,
    allocation: &Allocation,
    locals: u32,
) -> Result<Resources> {
    let is_kernel = gpu.survey.functions[function.symbol].kernel.is_some();
    let mut saved: Vec<u16> = allocation.holders.iter().map(|&holder| isa.registers[holder].number).collect();
    let mut is_written = written(isa, function);
    is_written[usize::from(isa.registers[allocation.scratch].number)] |= allocation.spilled_vectors > 0;
    saved.extend((V0..2 * V0).filter(|&number| is_written[usize::from(number)] && gpu.registers.is_preserved(number)));
    saved.retain(|_| !is_kernel);
    let save_area = locals.next_multiple_of(4);
    let frame_bytes = (save_area + 4 * (saved.len() as u32 + allocation.spilled_vectors)).next_multiple_of(STACK_ALIGN);
    if u64::from(frame_bytes) > MOST_STACK_BYTES {
        bail!("the stack frame is larger than the {MOST_STACK_BYTES} bytes that each lane can have");
    }
    let (insts, origin) = (Vec::new(), Value::NONE);
    let mut pass = Pass { gpu, isa, function, allocation, is_kernel, saved, save_area, frame_bytes, insts, origin };
    if !is_kernel {
        pass.keep_saved(true)?;
    } else if pass.function.frame.has_calls {
        pass.emit(gpu.opcodes.s_mov, &[pass.word(STACK_POINTER)], &[Input::Immediate(frame_bytes.into())])?;
    }
    for block in pass.function.blocks.keys() {
        pass.rewrite(block)?;
    }

    let (mut scalars, mut vectors) = (0, 0);
    for used in operands(function).map(|operand| numbers(isa, operand)) {
        scalars = scalars.max(if used.start < VCC { used.end } else { 0 });
        vectors = vectors.max(used.end.saturating_sub(V0));
    }
    Ok(Resources { scalars, vectors, frame_bytes, spills: [allocation.spilled_scalars, allocation.spilled_vectors] })
}

/// By number, whether any of a function's instructions writes each register.
pub(super) fn written(isa: &Isa, function: &Function) -> Vec<bool> {
    let mut is_written = vec![false; 2 * usize::from(V0)];
    let results = operands(function).filter(|operand| operand.as_reg().is_some_and(|it| it.role != Role::Use));
    results.flat_map(|operand| numbers(isa, operand)).for_each(|number| is_written[usize::from(number)] = true);
    is_written
}

fn operands(function: &Function) -> impl Iterator<Item = &Operand> {
    function.blocks.values().iter().flat_map(|block| &block.insts).flat_map(|inst| function.operands(inst))
}

pub(super) fn input(operand: &Operand) -> Input {
    match *operand {
        Operand::Immediate(value) => Input::Immediate(value),
        _ => Input::Reg(operand.as_reg().map_or(Reg::NONE, |operand| operand.reg)),
    }
}

impl Pass<'_> {
    fn word(&self, number: u16) -> Reg {
        self.gpu.registers.get(number, 1).into()
    }

    fn pair(&self, number: u16) -> Reg {
        self.gpu.registers.get(number, 2).into()
    }

    fn emit(&mut self, opcode: Opcode, results: &[Reg], inputs: &[Input]) -> Result<()> {
        let object = if opcode == self.gpu.opcodes.s_load_pair { Object::Constant } else { Object::Stack };
        let accesses = self.isa[opcode].accesses.iter();
        let references: SmallVec<[_; 1]> =
            accesses.map(|access| MemoryReference::new(object, access.ty.bytes())).collect();
        let inst = self.function.create(self.isa, opcode, results, inputs, &references)?;
        self.insts.push(Inst { origin: self.origin, ..inst });
        Ok(())
    }

    fn rewrite(&mut self, block: Block) -> Result<()> {
        for inst in std::mem::take(&mut self.function.blocks[block].insts) {
            self.origin = inst.origin;
            self.lower(inst)?;
        }
        self.function.blocks[block].insts = std::mem::take(&mut self.insts);
        Ok(())
    }

    fn lower(&mut self, mut inst: Inst) -> Result<()> {
        let (isa, opcodes) = (self.isa, &self.gpu.opcodes);
        let operands = SmallVec::<[Operand; 6]>::from_slice(self.function.operands(&inst));
        let result = operands.first().and_then(Operand::as_reg).map_or(Reg::NONE, |operand| operand.reg);
        let stack_pointer = self.word(STACK_POINTER);
        match inst.opcode {
            Opcode::COPY => self.copy(&operands[0], &operands[1]),
            // The only inline assembly is a barrier for the compiler.
            opcode if opcode.is_pseudo() => Ok(()),
            opcode if opcode == opcodes.ballot => {
                self.emit(opcodes.s_and, &[result], &[input(&operands[1]), Input::Reg(self.word(EXEC))])
            }
            opcode if opcode == opcodes.stack_top && self.is_kernel => {
                self.emit(opcodes.s_mov, &[result], &[Input::Immediate(self.frame_bytes.into())])
            }
            opcode if opcode == opcodes.stack_top => self.emit(
                opcodes.s_add,
                &[result],
                &[Input::Reg(stack_pointer), Input::Immediate(self.frame_bytes.into())],
            ),
            opcode if opcode == opcodes.near_address || opcode == opcodes.far_address => {
                self.address(&operands[0], &operands[1], opcode == opcodes.far_address)
            }
            opcode if opcode == opcodes.call => {
                self.move_stack(1)?;
                self.emit(opcodes.swap_pc, &[self.pair(RETURN_ADDRESS)], &[input(&operands[0])])?;
                self.move_stack(-1)
            }
            opcode if opcode == opcodes.ret && self.is_kernel => self.emit(opcodes.end, &[], &[]),
            opcode if opcode == opcodes.ret => {
                self.keep_saved(false)?;
                self.emit(opcodes.set_pc, &[], &[Input::Reg(self.pair(RETURN_ADDRESS))])
            }
            opcode if opcode == opcodes.v_fma && operands[3].as_reg().is_some_and(|it| it.reg == result) => {
                self.emit(opcodes.v_fmac, &[result], &[Input::Reg(result), input(&operands[1]), input(&operands[2])])?;
                self.insts.pop().into_iter().for_each(|inst| self.push_shortest(inst));
                Ok(())
            }
            opcode if isa[opcode].encodings.is_empty() && !operands.is_empty() => {
                Err(Error::new(format!("internal error: `{}` is left", isa.instruction_name(opcode))))
            }
            opcode => {
                let is_volatile = |it: &MemoryReference| it.access.is_volatile() && it.access.address_space() != LOCAL;
                if self.function.references(&inst).iter().any(is_volatile) {
                    // The last digit of its name is its cache policy.
                    let stem = isa.instruction_name(opcode).strip_suffix('0');
                    let uncached = stem
                        .and_then(|stem| ["3", "1"].iter().find_map(|it| isa.find_instruction(&[stem, it].concat())));
                    inst.opcode = uncached.unwrap_or(opcode);
                }
                self.push_shortest(inst);
                Ok(())
            }
        }
    }

    /// A short encoding needs a vector register as its second source.
    fn push_shortest(&mut self, inst: Inst) {
        let (isa, description) = (self.isa, &self.isa[inst.opcode]);
        let is_vector = |operand: &Operand| numbers(isa, operand).start >= V0;
        if let Some([a, b]) = description.commutes.map(|(a, b)| [a.min(b), a.max(b)].map(usize::from))
            && description.encodings.len() > 1
            && isa.bank_of(inst.opcode) == Bank::Vector
            && matches!(description.operands[a].kind, OperandKind::Register { fixed: None, .. })
            && description.operands[a].kind == description.operands[b].kind
        {
            let operands = self.function.operands_mut(&inst);
            if is_vector(&operands[a]) && !is_vector(&operands[b]) {
                operands.swap(a, b);
            }
        }
        self.insts.push(inst);
    }

    fn move_stack(&mut self, frames: i64) -> Result<()> {
        let (pointer, bytes) = (self.word(STACK_POINTER), frames * i64::from(self.frame_bytes));
        if self.is_kernel || bytes == 0 {
            return Ok(());
        }
        self.emit(self.gpu.opcodes.s_add, &[pointer], &[Input::Reg(pointer), Input::Immediate(bytes)])
    }

    /// Each half of the distance counts from where it stands, which is 4 and 12 bytes past the address that is read.
    fn address(&mut self, result: &Operand, symbol: &Operand, is_in_table: bool) -> Result<()> {
        let (opcodes, first) = (&self.gpu.opcodes, numbers(self.isa, result).start);
        let &Operand::Symbol { anchor, offset, .. } = symbol else { bail!("internal error: an address has no symbol") };
        let halves =
            if is_in_table { [opcodes.table_low, opcodes.table_high] } else { [opcodes.near_low, opcodes.near_high] };
        self.emit(opcodes.get_pc, &[self.pair(first)], &[])?;
        for ((opcode, distance), number) in halves.into_iter().zip([4, 12]).zip(first..) {
            let word = self.word(number);
            self.emit(opcode, &[word], &[Input::Reg(word), Input::Symbol(anchor, offset.wrapping_add(distance))])?;
        }
        match is_in_table {
            true => self.emit(
                opcodes.s_load_pair,
                &[self.pair(first)],
                &[Input::Reg(self.pair(first)), Input::Immediate(0)],
            ),
            false => Ok(()),
        }
    }

    fn copy(&mut self, to: &Operand, from: &Operand) -> Result<()> {
        let (isa, opcodes) = (self.isa, &self.gpu.opcodes);
        let (target, source) = (numbers(isa, to).start, numbers(isa, from).start);
        if let Some((address, is_store)) =
            to.as_address().map(|it| (it, true)).or(from.as_address().map(|it| (it, false)))
        {
            let (index, number) = (address.displacement as u32, if is_store { source } else { target });
            if number >= V0 {
                let offset = self.save_area + 4 * (self.saved.len() as u32 + index);
                return self.access(number, offset, is_store, isa.registers[self.allocation.scratch].number);
            }
            let (holder, lane) = (
                self.allocation.holders[(index / isa.lanes) as usize].into(),
                Input::Immediate((index % isa.lanes).into()),
            );
            return match is_store {
                true => {
                    self.emit(opcodes.write_lane, &[holder], &[Input::Reg(self.word(number)), lane, Input::Reg(holder)])
                }
                false => self.emit(opcodes.read_lane, &[self.word(number)], &[Input::Reg(holder), lane]),
            };
        }
        let (result, modifiers) =
            (self.word(target), from.as_reg().map_or(Modifiers::empty(), |it| it.reg.modifiers()));
        if !modifiers.is_empty() {
            let (opcode, mask) = match modifiers {
                Modifiers::NEGATED => (opcodes.v_xor, i32::MIN),
                Modifiers::MAGNITUDE => (opcodes.v_and, i32::MAX),
                _ => (opcodes.v_or, i32::MIN),
            };
            return self.emit(opcode, &[result], &[Input::Immediate(mask.into()), Input::Reg(self.word(source))]);
        }
        match (target >= V0, source >= V0) {
            (true, _) => self.emit(opcodes.v_mov, &[result], &[input(from)]),
            (false, true) => self.emit(opcodes.read_first_lane, &[result], &[input(from)]),
            (false, false) => self.copy_scalar(target, from),
        }
    }

    /// The second half of a pair joins the copy of the first.
    fn copy_scalar(&mut self, target: u16, from: &Operand) -> Result<()> {
        let (isa, opcodes) = (self.isa, &self.gpu.opcodes);
        let last = self.insts.last().filter(|last| last.opcode == opcodes.s_mov && target % 2 == 1 && target < VCC);
        let both = last.map(|last| self.function.operands(last)).filter(|last| numbers(isa, &last[0]).end == target);
        let both = both.and_then(|last| match (last[1], *from) {
            (Operand::Immediate(lower @ -16..=64), Operand::Immediate(upper)) => {
                (upper == lower >> 32).then_some(Input::Immediate(lower))
            }
            (Operand::Reg(_), Operand::Reg(_)) => {
                let (lower, upper) = (numbers(isa, &last[1]).start, numbers(isa, from).start);
                (lower % 2 == 0 && upper == lower + 1 && upper < VCC).then(|| Input::Reg(self.pair(lower)))
            }
            _ => None,
        });
        let Some(both) = both else { return self.emit(opcodes.s_mov, &[self.word(target)], &[input(from)]) };
        self.insts.pop();
        self.emit(opcodes.s_mov_pair, &[self.pair(target - 1)], &[both])
    }

    /// Moves a vector register to or from the frame. The register `spare` is free for an address.
    fn access(&mut self, number: u16, offset: u32, is_store: bool, spare: u16) -> Result<()> {
        let (opcodes, frame, distance) =
            (&self.gpu.opcodes, Input::Reg(self.word(STACK_POINTER)), Input::Immediate(offset.into()));
        let (load, store, base, displacement) = match (offset <= MOST_DISPLACEMENT, self.is_kernel) {
            (true, true) => (opcodes.load_fixed, opcodes.store_fixed, None, distance),
            (true, false) => (opcodes.load_scalar_based, opcodes.store_scalar_based, Some(frame), distance),
            (false, _) => {
                let (add, load, store) = match spare >= V0 {
                    true => (opcodes.v_add, opcodes.load_vector_based, opcodes.store_vector_based),
                    false => (opcodes.s_add, opcodes.load_scalar_based, opcodes.store_scalar_based),
                };
                self.emit(
                    add,
                    &[self.word(spare)],
                    &[distance, if self.is_kernel { Input::Immediate(0) } else { frame }],
                )?;
                (load, store, Some(Input::Reg(self.word(spare))), Input::Immediate(0))
            }
        };
        let value = self.word(number);
        let inputs: SmallVec<[Input; 3]> =
            base.into_iter().chain(is_store.then_some(Input::Reg(value))).chain([displacement]).collect();
        if is_store { self.emit(store, &[], &inputs) } else { self.emit(load, &[value], &inputs) }
    }

    /// Saves the caller's registers, or restores them.
    fn keep_saved(&mut self, is_store: bool) -> Result<()> {
        let (opcodes, holders) = (&self.gpu.opcodes, self.allocation.holders.len());
        for (index, number) in self.saved.clone().into_iter().enumerate() {
            if index == 0 && holders > 0 {
                self.emit(opcodes.activate, &[self.word(SAVED_MASK)], &[Input::Immediate(-1)])?;
            }
            self.access(number, self.save_area + 4 * index as u32, is_store, FAR_ADDRESS)?;
            if index + 1 == holders {
                self.emit(opcodes.s_mov, &[self.word(EXEC)], &[Input::Reg(self.word(SAVED_MASK))])?;
            }
        }
        Ok(())
    }
}
