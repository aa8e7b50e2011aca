//! The System V calling convention, for values that the front end has already classified into scalars and vectors.

use tenonc_codegen::calls::moves::{self, advance};
use tenonc_codegen::calls::{Abi, Assignment, Conventions, Letter, Location, pointee_layout};
use tenonc_codegen::select::Site;
use tenonc_ir::{
    Access, Bodies, Builder, IntPredicate, Module, Op, Param, ParamFlags, Result, SymbolId, Type, Types, Value, bail,
};
use tenonc_isa::{Isa, Opcode, PhysReg};
use tenonc_mir::{Address, Anchor, Input, Operand, Reg, Role, VReg};

use super::system_v::{SAVED_INTEGERS, SAVED_VECTORS, STACK_ALIGN, SystemV, VECTOR, VECTOR_BYTES, WORD};

/// A `va_list`: how far the saved integers and vectors are used up, the next argument on the stack, and the save area.
const LIST_INTEGER_OFFSET: i32 = 0;
const LIST_VECTOR_OFFSET: i32 = 4;
const LIST_STACK: i32 = 8;
const LIST_SAVE_AREA: i32 = 16;

/// Longer copies are left to `rep movsb`.
const MAX_UNROLLED_COPY: u64 = 128;

fn is_integer(ty: Type) -> bool {
    ty.is_int() && !ty.is_vector()
}

/// Takes the next register of a list.
fn take(list: &[PhysReg], taken: &mut u32) -> Option<Location> {
    let register = *list.get(*taken as usize)?;
    *taken += 1;
    Some(Location::Register(register))
}

/// The offset in the register save area of the vector register with this number.
fn saved_vector_offset(number: u32) -> i32 {
    (SAVED_INTEGERS * WORD + number * VECTOR_BYTES) as i32
}

impl Abi for SystemV {
    fn conventions(&self) -> &Conventions {
        &self.conventions
    }

    /// Other compilers' code would look for a 512-bit vector in a register that is not described.
    fn survey(&mut self, isa: &Isa, module: &mut Module, _: &dyn Bodies, cpu: &str, features: &str) -> Result<()> {
        for symbol in module.symbols.values().iter().filter(|symbol| !symbol.is_defined()) {
            let Some(info) = symbol.function().filter(|_| !symbol.name.0.starts_with(b"llvm.")) else { continue };
            let mut passed = info.signature.params.iter().chain(&info.signature.results);
            if passed.any(|param| param.ty.is_vector() && param.ty.bits() > 256) {
                let cpu = isa.cpus.iter().find(|known| known.name == info.target_cpu.as_deref().unwrap_or(cpu));
                let changes = features.split(',').chain(info.target_features.as_deref().unwrap_or("").split(','));
                let features = changes.fold(cpu.map_or(0, |cpu| cpu.features), |all, it| isa.change_features(all, it));
                if isa.change_features(features, "-avx512f") != features {
                    bail!(
                        "`{}` is defined elsewhere and takes or returns a vector in a register of AVX-512",
                        symbol.name
                    );
                }
            }
        }
        Ok(())
    }

    fn assign_arguments(&self, types: &Types, params: &[Param]) -> Result<Assignment> {
        let mut assigned = Assignment::default();
        for parts in params.split_inclusive(|param| !param.flags.contains(ParamFlags::CONTINUED)) {
            let is_pair = parts.len() == 2 && is_integer(parts[0].whole);
            let is_short_of_registers =
                is_pair && assigned.integer_registers as usize + 2 > self.integer_arguments.len();
            for (position, part) in parts.iter().enumerate() {
                let register = match part.ty {
                    _ if is_short_of_registers || part.flags.contains(ParamFlags::BY_VALUE) => None,
                    _ if part.flags.contains(ParamFlags::NEST) => Some(Location::Register(self.static_chain)),
                    Type::F80 => None,
                    // A variadic function saves only the lower halves of its registers.
                    ty if ty.bytes() > VECTOR_BYTES && part.flags.contains(ParamFlags::UNNAMED) => None,
                    ty if is_integer(ty) => take(&self.integer_arguments, &mut assigned.integer_registers),
                    _ => take(&self.vector_arguments, &mut assigned.vector_registers),
                };
                let location = match register {
                    Some(register) => register,
                    None if part.flags.contains(ParamFlags::BY_VALUE) => {
                        let (bytes, align) = pointee_layout(types, part);
                        assigned.take_stack(bytes.max(1), align, WORD)?
                    }
                    None => {
                        let bytes = part.ty.bytes().next_power_of_two();
                        assigned.take_stack(
                            bytes.into(),
                            if is_pair && position == 0 { 2 * WORD } else { bytes },
                            WORD,
                        )?
                    }
                };
                assigned.locations.push(location);
            }
        }
        Ok(assigned)
    }

    fn assign_results(&self, results: &[Param]) -> Option<Assignment> {
        let (mut assigned, mut x87_registers) = (Assignment::default(), 0..2);
        for part in results {
            let location = match part.ty {
                Type::F80 => x87_registers.next().map(|_| Location::RegisterStack),
                ty if is_integer(ty) => take(&self.integer_results, &mut assigned.integer_registers),
                _ => take(&self.vector_results, &mut assigned.vector_registers),
            };
            assigned.locations.push(location?);
        }
        Some(assigned)
    }

    fn extend(&self, site: &mut Site<'_>, value: Value, flags: ParamFlags) -> Result<(Reg, Type)> {
        let (ty, is_signed) = (site.ir.ty(value), flags.contains(ParamFlags::SIGN_EXTEND));
        let opcode = match (ty, is_signed) {
            (Type::I8, false) => self.opcodes.zero_extend8,
            (Type::I8, true) => self.opcodes.sign_extend8,
            (Type::I16, false) => self.opcodes.zero_extend16,
            (Type::I16, true) => self.opcodes.sign_extend16,
            _ => return Ok((site.input(value)?, ty)),
        };
        let constant =
            if is_signed { site.ir.as_signed(value) } else { site.ir.as_unsigned(value).map(|bits| bits as i64) };
        let (opcode, input) = match constant {
            Some(constant) => (self.opcodes.constant32, Input::Immediate(constant)),
            None => (opcode, Input::Reg(site.input(value)?)),
        };
        Ok((moves::compute(site, opcode, Type::I32, &[input])?, Type::I32))
    }

    fn extends_results(&self) -> bool {
        false
    }

    fn depth_in_register_stack(&self, name: &str) -> Option<usize> {
        if name == "st" { Some(0) } else { name.strip_prefix("st(")?.strip_suffix(')')?.parse().ok() }
    }

    fn push_on_register_stack(&self, site: &mut Site<'_>, value: Reg, ty: Type) -> Result<()> {
        let slot = moves::scratch(site, VECTOR_BYTES.into(), VECTOR_BYTES.into());
        moves::store(site, slot, value, ty)?;
        moves::emit(site, self.x87_moves(ty).0, &[], &[Input::Address(slot)])
    }

    fn pop_from_register_stack(&self, site: &mut Site<'_>, result: Option<VReg>) -> Result<()> {
        let Some(result) = result else { return moves::emit(site, self.opcodes.x87_discard, &[], &[]) };
        let slot = moves::scratch(site, VECTOR_BYTES.into(), VECTOR_BYTES.into());
        let ty = site.mir.vregs[result].ty;
        moves::emit(site, self.x87_moves(ty).1, &[], &[Input::Address(slot)])?;
        if ty != Type::F80 {
            return moves::load(site, result, ty, slot);
        }
        // One load of both parts would wait until they have been stored.
        let low = moves::compute(site, self.opcodes.load_significand, ty, &[Input::Address(slot)])?;
        let exponent = Input::Address(Address { displacement: slot.displacement + 8, ..slot });
        moves::emit(
            site,
            self.opcodes.load_exponent,
            &[result.into()],
            &[Input::Reg(low), exponent, Input::Immediate(4)],
        )
    }

    fn variadic_operand(&self, site: &mut Site<'_>, arguments: &Assignment) -> Result<Option<Operand>> {
        let count = Input::Immediate(arguments.vector_registers.into());
        let count = moves::compute(site, self.opcodes.constant32, Type::I32, &[count])?;
        moves::fixed(site, count, Type::I32, Role::Use, self.rax).map(Some)
    }

    /// Vector registers are saved whatever `al` says: every x86-64 has them, and the stores need no branch.
    fn variadic_registers(&self, named: &Assignment) -> Vec<(PhysReg, Type, i32)> {
        let integers = (0..).zip(&self.integer_arguments).skip(named.integer_registers as usize);
        let vectors = (0..).zip(&self.vector_arguments).skip(named.vector_registers as usize);
        let integers = integers.map(|(number, &register)| (register, Type::I64, number * WORD as i32));
        integers.chain(vectors.map(|(number, &register)| (register, VECTOR, saved_vector_offset(number)))).collect()
    }

    fn start_variadic_list(&self, site: &mut Site<'_>, list: Address, named: &Assignment) -> Result<()> {
        let integer_offset = (named.integer_registers * WORD) as i32;
        let vector_offset = saved_vector_offset(named.vector_registers);
        for (field, offset) in [(LIST_INTEGER_OFFSET, integer_offset), (LIST_VECTOR_OFFSET, vector_offset)] {
            let inputs = [Input::Address(advance(list, field)), Input::Immediate(offset.into())];
            moves::emit(site, self.opcodes.store_constant32, &[], &inputs)?;
        }
        let stack = moves::incoming(site, named.stack_bytes as i32, WORD.into());
        let area =
            site.mir.frame.register_save_area.ok_or_else(|| site.error("the frame has no register save area"))?;
        for (field, slot) in [(LIST_STACK, stack), (LIST_SAVE_AREA, area)] {
            let address = self.lea(site, Address::in_slot(slot, 0))?;
            moves::store(site, advance(list, field), address, Type::I64)?;
        }
        Ok(())
    }

    fn next_variadic_argument(&self, builder: &mut Builder<'_>, list: Value, ty: Type) -> Result<Value> {
        let bytes = if ty.is_ptr() {
            WORD
        } else if ty.is_aggregate() {
            0
        } else {
            ty.bytes().next_power_of_two().max(WORD)
        };
        let is_whole_vector =
            ty.is_vector() && !ty.element().is_ptr() && ty.element_bits() >= 8 && ty.bits() == 8 * bytes;
        if !matches!(bytes, WORD | VECTOR_BYTES) || (ty.is_vector() && !is_whole_vector) {
            bail!("`va_arg` of type {ty} is not supported");
        }
        let word = Access::aligned(WORD.into());
        let at = |builder: &mut Builder<'_>, pointer: Value, offset: i32| {
            let offset = builder.int(Type::I64, offset.into());
            builder.binary(Op::PtrAdd, pointer, offset)
        };
        let stack_field = at(builder, list, LIST_STACK);
        let stack = builder.load(Type::I64, stack_field, word);
        let [slack, mask, size] = [bytes as i64 - 1, -(bytes as i64), bytes.into()].map(|n| builder.int(Type::I64, n));
        let padded = builder.binary(Op::Add, stack, slack);
        let mut address = builder.binary(Op::And, padded, mask);
        let mut rest = builder.binary(Op::Add, address, size);
        if ty != Type::F80 {
            let (field, step, end) = match ty.is_ptr() || is_integer(ty) {
                true => (LIST_INTEGER_OFFSET, bytes, saved_vector_offset(0)),
                false => (LIST_VECTOR_OFFSET, VECTOR_BYTES, saved_vector_offset(SAVED_VECTORS)),
            };
            let [field, area] = [field, LIST_SAVE_AREA].map(|offset| at(builder, list, offset));
            let [step, end] = [step as i32, end].map(|n| builder.int(Type::I32, n.into()));
            let offset = builder.load(Type::I32, field, Access::aligned(4));
            let advanced = builder.binary(Op::Add, offset, step);
            let is_saved = builder.icmp(IntPredicate::Ule, advanced, end);
            let next_offset = builder.select(is_saved, advanced, offset);
            builder.store(field, next_offset, Access::aligned(4));
            let (area, offset) = (builder.load(Type::I64, area, word), builder.cast(Op::ZExt, Type::I64, offset));
            let saved = builder.binary(Op::Add, area, offset);
            (address, rest) = (builder.select(is_saved, saved, address), builder.select(is_saved, stack, rest));
        }
        builder.store(stack_field, rest, word);
        Ok(builder.cast(Op::IntToPtr, Type::PTR, address))
    }

    fn copy_memory(&self, site: &mut Site<'_>, to: Address, from: Address, bytes: u64) -> Result<()> {
        if bytes > MAX_UNROLLED_COPY {
            let count = moves::compute(site, self.opcodes.constant64, Type::I64, &[Input::Immediate(bytes as i64)])?;
            let inputs = [self.lea(site, to)?, self.lea(site, from)?, count].map(Input::Reg);
            let results = inputs.map(|_| site.temporary(Type::I64).into());
            return moves::emit(site, self.opcodes.copy_bytes, &results, &inputs);
        }
        let mut offset = 0;
        while let Some(log2) = (bytes as u32 - offset).checked_ilog2() {
            let piece = VECTOR_BYTES.min(1 << log2);
            self.copy_piece(site, advance(to, offset as i32), advance(from, offset as i32), piece)?;
            offset += piece;
        }
        Ok(())
    }

    fn allocate(&self, site: &mut Site<'_>, result: VReg, bytes: Reg, align: u64) -> Result<()> {
        let (stack_pointer, frame) = (self.conventions.stack_pointer, &site.mir.frame);
        let stack_align = frame.outgoing_align.max(STACK_ALIGN);
        let outgoing = frame.outgoing_bytes.next_multiple_of(stack_align) as i32;
        let mask = Input::Immediate((align.max(stack_align.into()) as i64).wrapping_neg());
        let top = self.lea(site, Address::based(stack_pointer, outgoing))?;
        let bottom = moves::compute(site, self.opcodes.sub, Type::I64, &[Input::Reg(top), Input::Reg(bytes)])?;
        moves::emit(site, self.opcodes.and_immediate, &[result.into()], &[Input::Reg(bottom), mask])?;
        moves::emit(
            site,
            self.opcodes.lea,
            &[stack_pointer.into()],
            &[Input::Address(Address::based(result, -outgoing))],
        )
    }

    fn frame_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        let frame = self.walk_frames(site, depth)?;
        moves::emit(site, self.opcodes.copy, &[result.into()], &[Input::Reg(frame)])
    }

    fn return_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        let address = match depth {
            0 => Address::in_slot(moves::incoming(site, -(WORD as i32), WORD.into()), 0),
            _ => Address::based(self.walk_frames(site, depth)?, WORD as i32),
        };
        moves::load(site, result, Type::I64, address)
    }

    /// The general dynamic sequence serves the local model too, and linkers relax it just as well.
    fn thread_local(&self, site: &mut Site<'_>, symbol: SymbolId, result: VReg) -> Result<()> {
        let helper = site.context.module.find_symbol("__tls_get_addr");
        let helper = helper.ok_or_else(|| site.error("a thread-local variable needs `__tls_get_addr`"))?;
        let inputs = [symbol, helper].map(|symbol| Input::Symbol(Anchor::Symbol(symbol), 0));
        let mut inst = moves::create(site, self.opcodes.tls_address, &[], &inputs)?;
        let address = moves::fixed(site, result.into(), Type::I64, Role::Def, self.rax)?;
        site.mir.add_operand(&mut inst, Operand::Clobbers(self.conventions.clobbered));
        site.mir.add_operand(&mut inst, address);
        site.push(inst);
        Ok(())
    }

    fn builtin(&self, name: &[u8]) -> Option<Opcode> {
        Some(match name {
            b"llvm.readcyclecounter" | b"llvm.x86.rdtsc" => self.opcodes.cycle_counter,
            b"llvm.get.rounding" | b"llvm.flt.rounds" => self.opcodes.rounding_mode,
            b"llvm.eh.sjlj.setjmp" => self.opcodes.setjmp,
            b"llvm.eh.sjlj.longjmp" => self.opcodes.longjmp,
            _ => return None,
        })
    }

    fn constraint_letter(&self, letter: &str) -> Option<Letter> {
        self.letters.iter().find(|entry| entry.0 == letter).map(|entry| entry.1)
    }
}

impl SystemV {
    fn lea(&self, site: &mut Site<'_>, address: Address) -> Result<Reg> {
        moves::compute(site, self.opcodes.lea, Type::I64, &[Input::Address(address)])
    }

    /// The instructions that push a `ty` from memory, and pop it there.
    fn x87_moves(&self, ty: Type) -> (Opcode, Opcode) {
        match ty {
            Type::F32 => (self.opcodes.x87_load_single, self.opcodes.x87_store_single),
            Type::F64 => (self.opcodes.x87_load_double, self.opcodes.x87_store_double),
            _ => (self.opcodes.x87_load, self.opcodes.x87_store),
        }
    }

    /// Copies a power of two of bytes, up to a vector's, however they are aligned.
    fn copy_piece(&self, site: &mut Site<'_>, to: Address, from: Address, bytes: u32) -> Result<()> {
        if bytes == VECTOR_BYTES {
            let piece = moves::compute(site, self.opcodes.load_unaligned, VECTOR, &[Input::Address(from)])?;
            return moves::emit(site, self.opcodes.store_unaligned, &[], &[Input::Address(to), Input::Reg(piece)]);
        }
        let ty = Type::int(8 * bytes);
        let piece = site.temporary(ty);
        moves::load(site, piece, ty, from)?;
        moves::store(site, to, piece.into(), ty)
    }

    /// The frame pointer of the function so many calls up.
    fn walk_frames(&self, site: &mut Site<'_>, depth: u64) -> Result<Reg> {
        if depth > u16::MAX.into() {
            return Err(site.error(format!("looking {depth} frames up the stack is not supported")));
        }
        let mut frame = self.conventions.frame_pointer.into();
        for _ in 0..depth {
            let above = site.temporary(Type::I64);
            moves::load(site, above, Type::I64, Address::based(frame, 0))?;
            frame = above.into();
        }
        Ok(frame)
    }
}
