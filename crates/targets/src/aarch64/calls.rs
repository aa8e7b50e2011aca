//! Where AAPCS64 passes values, once the front end has turned structures into scalars and arrays of them.

use tenonc_codegen::calls::moves::{self, advance};
use tenonc_codegen::calls::{Abi, Assignment, Conventions, Letter, Location, pointee_layout};
use tenonc_codegen::select::Site;
use tenonc_ir::{
    Access, Builder, IntPredicate, Op, Operation, Param, ParamFlags, Result, SymbolId, Type, Types, Value, bail,
};
use tenonc_isa::PhysReg;
use tenonc_mir::{Address, Anchor, Input, Operand, Role, VReg};

use super::{Aapcs, STACK_ALIGN, WORD};

/// Of each kind.
const ARGUMENT_REGISTERS: u32 = 8;
const VECTOR_BYTES: u32 = 16;
/// A variadic function saves the vector registers first.
const SAVED_VECTORS_END: u32 = ARGUMENT_REGISTERS * VECTOR_BYTES;
pub(super) const SAVE_AREA_BYTES: u32 = SAVED_VECTORS_END + ARGUMENT_REGISTERS * WORD;

/// A `va_list`: the next argument on the stack, the ends of the saved registers, and the offsets from those.
const LIST_STACK: i32 = 0;
const LIST_INTEGER_END: i32 = 8;
const LIST_VECTOR_END: i32 = 16;
const LIST_INTEGER_OFFSET: i32 = 24;
const LIST_VECTOR_OFFSET: i32 = 28;
pub(super) const LIST_BYTES: u32 = 32;

impl Aapcs {
    /// Takes registers for all of `parts`, or else leaves none of their kind for later arguments.
    fn take_registers(&self, assigned: &mut Assignment, parts: &[Param]) -> bool {
        let (list, taken) = match parts[0].ty.is_int() {
            true => (&self.integer_arguments, &mut assigned.integer_registers),
            false => (&self.vector_arguments, &mut assigned.vector_registers),
        };
        let first = if parts[0].whole == Type::I128 { taken.next_multiple_of(2) } else { *taken } as usize;
        let registers = list.get(first..first + parts.len());
        *taken = ARGUMENT_REGISTERS.min((first + parts.len()) as u32);
        assigned.locations.extend(registers.into_iter().flatten().map(|&register| Location::Register(register)));
        registers.is_some()
    }
}

impl Abi for Aapcs {
    fn conventions(&self) -> &Conventions {
        &self.conventions
    }

    fn assign_arguments(&self, types: &Types, params: &[Param]) -> Result<Assignment> {
        let mut assigned = Assignment::default();
        let goes_on = |param: &Param| {
            param.flags.contains(ParamFlags::ARRAY_CONTINUED)
                || param.flags.contains(ParamFlags::CONTINUED) && param.whole == Type::I128
        };
        for parts in params.split_inclusive(|param| !goes_on(param)) {
            let first = &parts[0];
            if first.flags.contains(ParamFlags::BY_VALUE) {
                let (bytes, align) = pointee_layout(types, first);
                let location = assigned.take_stack(bytes.max(1), align, WORD)?;
                assigned.locations.push(location);
            } else if first.flags.intersects(ParamFlags::STRUCT_RETURN | ParamFlags::NEST) {
                let is_chain = first.flags.contains(ParamFlags::NEST);
                assigned.locations.push(Location::Register(if is_chain {
                    self.static_chain
                } else {
                    self.result_buffer
                }));
            } else if !self.take_registers(&mut assigned, parts) {
                // The elements of an array lie side by side.
                let bytes = self.stack_type(first).bytes();
                let stated = if first.ty.is_int() { 0 } else { first.align.min(STACK_ALIGN) };
                let align = if first.whole == Type::I128 { STACK_ALIGN } else { bytes.max(stated) };
                if let Location::Stack(start) =
                    assigned.take_stack(u64::from(bytes) * parts.len() as u64, align, WORD)?
                {
                    assigned.locations.extend((0..parts.len() as u32).map(|n| Location::Stack(start + n * bytes)));
                }
            }
        }
        Ok(assigned)
    }

    fn assign_results(&self, results: &[Param]) -> Option<Assignment> {
        let mut assigned = Assignment::default();
        let fits = results.iter().all(|part| self.take_registers(&mut assigned, &[Param::new(part.ty)]));
        fits.then_some(assigned)
    }

    fn stack_type(&self, param: &Param) -> Type {
        // The lanes of a mask are widened before it is passed.
        let is_short = param.whole.is_vector() && param.whole.lanes() * param.ty.element_bits() <= 64;
        if is_short { Type::F64 } else { param.ty }
    }

    fn variadic_registers(&self, named: &Assignment) -> Vec<(PhysReg, Type, i32)> {
        let integers = (0..).zip(&self.integer_arguments).skip(named.integer_registers as usize);
        let vectors = (0..).zip(&self.vector_arguments).skip(named.vector_registers as usize);
        let integers =
            integers.map(|(number, &register)| (register, Type::I64, (SAVED_VECTORS_END + number * WORD) as i32));
        integers
            .chain(vectors.map(|(number, &register)| (register, Type::F128, number * VECTOR_BYTES as i32)))
            .collect()
    }

    fn start_variadic_list(&self, site: &mut Site<'_>, list: Address, named: &Assignment) -> Result<()> {
        let stack = moves::incoming(site, named.stack_bytes as i32, WORD.into());
        let area =
            site.mir.frame.register_save_area.ok_or_else(|| site.error("the frame has no register save area"))?;
        for (field, slot, offset) in [
            (LIST_STACK, stack, 0),
            (LIST_INTEGER_END, area, SAVE_AREA_BYTES),
            (LIST_VECTOR_END, area, SAVED_VECTORS_END),
        ] {
            let address = site.temporary(Type::I64);
            self.address_of(site, address, Address::in_slot(slot, offset as i32))?;
            moves::store(site, advance(list, field), address.into(), Type::I64)?;
        }
        for (field, taken, bytes) in [
            (LIST_INTEGER_OFFSET, named.integer_registers, WORD),
            (LIST_VECTOR_OFFSET, named.vector_registers, VECTOR_BYTES),
        ] {
            let offset = site.number(Type::I32, -i64::from((ARGUMENT_REGISTERS - taken) * bytes))?;
            moves::store(site, advance(list, field), offset, Type::I32)?;
        }
        Ok(())
    }

    fn next_variadic_argument(&self, builder: &mut Builder<'_>, list: Value, ty: Type) -> Result<Value> {
        let is_integer = ty.is_ptr() || ty.is_int() && ty.bits() <= 64;
        if !is_integer && (!ty.is_float() || ty.bits() > 64) {
            bail!("`va_arg` of type {ty} is not supported");
        }
        let (end, offset, step) = match is_integer {
            true => (LIST_INTEGER_END, LIST_INTEGER_OFFSET, WORD),
            false => (LIST_VECTOR_END, LIST_VECTOR_OFFSET, VECTOR_BYTES),
        };
        let [stack_field, end_field, offset_field] = [LIST_STACK, end, offset].map(|field| {
            let field = builder.int(Type::I64, field.into());
            builder.binary(Op::PtrAdd, list, field)
        });
        let (word, half) = (Access::aligned(WORD.into()), Access::aligned(4));
        let [stack, end] = [stack_field, end_field].map(|field| builder.load(Type::I64, field, word));
        let offset = builder.load(Type::I32, offset_field, half);
        let [zero, step] = [0, step].map(|number| builder.int(Type::I32, number.into()));
        let (is_saved, size) = (builder.icmp(IntPredicate::Slt, offset, zero), builder.int(Type::I64, WORD.into()));
        let (next_offset, next_stack) = (builder.binary(Op::Add, offset, step), builder.binary(Op::Add, stack, size));
        let (next_offset, next_stack) =
            (builder.select(is_saved, next_offset, offset), builder.select(is_saved, stack, next_stack));
        builder.store(offset_field, next_offset, half);
        builder.store(stack_field, next_stack, word);
        let offset = builder.cast(Op::SExt, Type::I64, offset);
        let saved = builder.binary(Op::Add, end, offset);
        let address = builder.select(is_saved, saved, stack);
        Ok(builder.cast(Op::IntToPtr, Type::PTR, address))
    }

    /// A descriptor serves the local model too, and linkers relax it just as well.
    fn thread_local(&self, site: &mut Site<'_>, symbol: SymbolId, result: VReg) -> Result<()> {
        let (registers, offset) = (&site.context.isa.registers, site.temporary(Type::I64).into());
        let clobbered = registers[self.integer_arguments[1]].units | registers[self.link_register].units;
        let mut call =
            moves::create(site, self.opcodes.tls_offset, &[], &[Input::Symbol(Anchor::Symbol(symbol), 0); 4])?;
        let found = moves::fixed(site, offset, Type::I64, Role::Def, self.integer_arguments[0])?;
        site.mir.add_operand(&mut call, Operand::Clobbers(clobbered));
        site.mir.add_operand(&mut call, found);
        site.push(call);
        let thread = moves::compute(site, self.opcodes.thread_pointer, Type::I64, &[])?;
        let address = site.apply(Operation::uniform(Op::Add, Type::I64), &[thread, offset])?;
        moves::copy(site, result, address);
        Ok(())
    }

    fn builtin(&self, name: &[u8]) -> Option<tenonc_isa::Opcode> {
        match name {
            b"llvm.get.rounding" | b"llvm.flt.rounds" => Some(self.opcodes.rounding_mode),
            b"llvm.readcyclecounter" => Some(self.opcodes.cycle_counter),
            _ => None,
        }
    }

    fn constraint_letter(&self, letter: &str) -> Option<Letter> {
        self.letters.iter().find(|entry| entry.0 == letter).map(|entry| entry.1)
    }
}
