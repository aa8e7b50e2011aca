//! Where values are passed: in r0 to r5, with 64 bits in an aligned pair, and then on the stack.

use tenonc_codegen::calls::moves::{self, advance};
use tenonc_codegen::calls::{self, Abi, Assignment, Conventions, GLOBAL_TABLE, Letter, Location, pointee_layout};
use tenonc_codegen::select::Site;
use tenonc_ir::{
    Access, Builder, IntPredicate, Module, Op, Param, ParamFlags, Result, SymbolId, Type, Types, Value, bail,
};
use tenonc_isa::{Isa, PhysReg};
use tenonc_mir::{Address, Anchor, Function, Input, Inst, Operand, Reg, Role, VReg};

use super::{Musl, PAIR, WORD};

pub(super) const SAVE_AREA_BYTES: u32 = 6 * WORD;

/// A `va_list`: the next saved register, the end of those, and the next argument on the stack.
const LIST_FIELDS: [i32; 3] = [0, 4, 8];
pub(super) const LIST_BYTES: u32 = 3 * WORD;

/// The stack promises 8, but portable C has come to count on this much from `alloca`.
const ALLOCA_ALIGN: u64 = 16;

impl Musl {
    /// A register that is passed over is not used later.
    fn take_register(&self, assigned: &mut Assignment, ty: Type, most: usize) -> Option<Location> {
        let count = ty.bytes().div_ceil(WORD);
        let first = assigned.integer_registers.next_multiple_of(count) as usize;
        assigned.integer_registers = (first as u32 + count).min(most as u32);
        (first < most)
            .then(|| Location::Register(if count == 1 { self.arguments[first] } else { self.pairs[first / 2].0 }))
    }

    /// Looking at the frame's record makes the function have one.
    fn record(&self, site: &mut Site<'_>, depth: u64) -> Result<Address> {
        site.mir.frame.has_calls = true;
        calls::walk_frames(site, depth)
    }
}

impl Abi for Musl {
    fn conventions(&self) -> &Conventions {
        &self.conventions
    }

    fn assign_arguments(&self, types: &Types, params: &[Param]) -> Result<Assignment> {
        let mut assigned = Assignment::default();
        for param in params {
            let location = if param.flags.contains(ParamFlags::BY_VALUE) {
                let (bytes, align) = pointee_layout(types, param);
                assigned.take_stack(bytes.max(PAIR.into()), align, 1)?
            } else if let Some(register) = self.take_register(&mut assigned, param.ty, self.arguments.len()) {
                register
            } else {
                assigned.take_stack(param.ty.bytes().into(), param.ty.bytes(), WORD)?
            };
            assigned.locations.push(location);
        }
        Ok(assigned)
    }

    fn assign_results(&self, results: &[Param]) -> Option<Assignment> {
        let mut assigned = Assignment::default();
        for result in results {
            let location = self.take_register(&mut assigned, result.ty, 2)?;
            assigned.locations.push(location);
        }
        Some(assigned)
    }

    fn variadic_registers(&self, named: &Assignment) -> Vec<(PhysReg, Type, i32)> {
        let registers = (0..).zip(&self.arguments).skip(named.integer_registers as usize);
        registers.map(|(number, &register)| (register, Type::I32, number * WORD as i32)).collect()
    }

    fn start_variadic_list(&self, site: &mut Site<'_>, list: Address, named: &Assignment) -> Result<()> {
        let stack = moves::incoming(site, named.stack_bytes.next_multiple_of(WORD) as i32, WORD.into());
        let area =
            site.mir.frame.register_save_area.ok_or_else(|| site.error("the frame has no register save area"))?;
        let places = [(area, named.integer_registers * WORD), (area, SAVE_AREA_BYTES), (stack, 0)];
        for (field, (slot, offset)) in LIST_FIELDS.into_iter().zip(places) {
            let address = site.temporary(Type::I32);
            self.address_of(site, address, Address::in_slot(slot, offset as i32))?;
            moves::store(site, advance(list, field), address.into(), Type::I32)?;
        }
        Ok(())
    }

    fn next_variadic_argument(&self, builder: &mut Builder<'_>, list: Value, ty: Type) -> Result<Value> {
        if !ty.is_ptr() && (!ty.is_int() && !ty.is_float() || ty.bits() > 64) {
            bail!("`va_arg` of type {ty} is not supported");
        }
        let bytes = i128::from(if !ty.is_ptr() && ty.bits() > 32 { PAIR } else { WORD });
        let [size, excess, mask] = [bytes, bytes - 1, -bytes].map(|number| builder.int(Type::I32, number as _));
        let fields = LIST_FIELDS.map(|field| {
            let field = builder.int(Type::I32, field.into());
            builder.binary(Op::PtrAdd, list, field)
        });
        let word = Access::aligned(WORD.into());
        let [saved, end, stack] = fields.map(|field| builder.load(Type::I32, field, word));
        let [(saved, next_saved), (on_stack, next_on_stack)] = [saved, stack].map(|start| {
            let beyond = builder.binary(Op::Add, start, excess);
            let aligned = builder.binary(Op::And, beyond, mask);
            (aligned, builder.binary(Op::Add, aligned, size))
        });
        let is_saved = builder.icmp(IntPredicate::Ule, next_saved, end);
        let (next_saved, next_on_stack) =
            (builder.select(is_saved, next_saved, end), builder.select(is_saved, stack, next_on_stack));
        builder.store(fields[0], next_saved, word);
        builder.store(fields[2], next_on_stack, word);
        let address = builder.select(is_saved, saved, on_stack);
        Ok(builder.cast(Op::IntToPtr, Type::PTR, address))
    }

    fn allocate(&self, site: &mut Site<'_>, result: VReg, bytes: Reg, align: u64) -> Result<()> {
        calls::allocate(site, result, bytes, align.max(ALLOCA_ALIGN))
    }

    fn frame_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        let record = self.record(site, depth)?;
        self.address_of(site, result, record)
    }

    fn return_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        let record = self.record(site, depth)?;
        moves::load(site, result, Type::I32, advance(record, WORD as i32))
    }

    fn find_global_table(&self, isa: &Isa, module: &Module, function: &mut Function, result: VReg) -> Result<Inst> {
        let Some(table) = module.find_symbol(GLOBAL_TABLE) else { bail!("internal error: no global offset table") };
        function.create(isa, self.opcodes.relative, &[result.into()], &[Input::Symbol(Anchor::Symbol(table), 0)], &[])
    }

    /// The general model's sequence serves the local one too.
    fn thread_local(&self, site: &mut Site<'_>, symbol: SymbolId, result: VReg) -> Result<()> {
        let (table, symbol) = (calls::global_table(site), Input::Symbol(Anchor::Symbol(symbol), 0));
        let index = moves::compute(site, self.opcodes.tls_index, Type::I32, &[Input::Reg(table.into()), symbol])?;
        let mut call = moves::create(site, self.opcodes.tls_call, &[], &[symbol])?;
        for operand in [
            moves::fixed(site, index, Type::I32, Role::Use, self.arguments[0])?,
            Operand::Clobbers(self.conventions.clobbered),
            moves::fixed(site, result.into(), Type::I32, Role::Def, self.arguments[0])?,
        ] {
            site.mir.add_operand(&mut call, operand);
        }
        site.push(call);
        Ok(())
    }

    fn constraint_letter(&self, _: &str) -> Option<Letter> {
        None
    }
}
