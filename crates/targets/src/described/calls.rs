//! Values take the next register of their kind while there is one, and then the stack. Variadic arguments travel as
//! integers do, so a function that saves its argument registers below those on the stack finds all in one row.

use tenonc_codegen::calls::moves::{self, advance};
use tenonc_codegen::calls::{Abi, Assignment, Conventions, Letter, Location, pointee_layout};
use tenonc_codegen::select::Site;
use tenonc_ir::{Access, Builder, Op, Param, ParamFlags, Result, SymbolId, Type, Types, Value, bail};
use tenonc_isa::PhysReg;
use tenonc_mir::{Address, Anchor, Input, Operand, Role, VReg};

use super::{Carriers, Described};

impl Carriers {
    fn take(&self, assigned: &mut Assignment, ty: Type) -> Option<Location> {
        let (list, taken) = match ty {
            _ if !ty.is_int() && self.float_types.contains(&ty) => (&self.floats, &mut assigned.vector_registers),
            _ if ty.is_int() || self.general_types.contains(&ty) => (&self.general, &mut assigned.integer_registers),
            _ => return None,
        };
        let register = *list.get(*taken as usize)?;
        *taken += 1;
        Some(Location::Register(register))
    }
}

impl Described {
    /// Where the frame pointer of the function so many calls up points: just above its return address.
    fn frame_record(&self, site: &mut Site<'_>, depth: u64) -> Result<Address> {
        if depth > u16::MAX.into() {
            return Err(site.error(format!("looking {depth} frames up the stack is not supported")));
        }
        let mut frame = Address::based(self.conventions.frame_pointer, 0);
        for _ in 0..depth {
            let above = site.temporary(self.word);
            moves::load(site, above, self.word, advance(frame, -2 * self.word.bytes() as i32))?;
            frame = Address::based(above, 0);
        }
        Ok(frame)
    }
}

impl Abi for Described {
    fn conventions(&self) -> &Conventions {
        &self.conventions
    }

    fn extended_type(&self) -> Type {
        self.word
    }

    fn assign_arguments(&self, types: &Types, params: &[Param]) -> Result<Assignment> {
        let (mut assigned, word) = (Assignment::default(), self.word.bytes());
        for parts in params.split_inclusive(|param| !param.flags.contains(ParamFlags::CONTINUED)) {
            let first = &parts[0];
            let bytes = first.ty.bytes().next_power_of_two();
            let mut align = if parts.len() == 2 { types.align(first.whole).max(bytes) } else { bytes };
            if first.flags.contains(ParamFlags::NEST) {
                let Some(register) = self.static_chain else { bail!("`nest` parameters are not supported") };
                assigned.locations.push(Location::Register(register));
                continue;
            }
            if first.flags.contains(ParamFlags::BY_VALUE) {
                let (bytes, align) = pointee_layout(types, first);
                let location = assigned.take_stack(bytes.max(1), align, word)?;
                assigned.locations.push(location);
                continue;
            }
            if first.flags.contains(ParamFlags::UNNAMED) && align == 2 * word {
                let left = self.arguments.general.len() as u32 - assigned.integer_registers;
                assigned.integer_registers += left % 2;
            }
            for part in parts {
                let location = match self.arguments.take(&mut assigned, part.ty) {
                    Some(register) => register,
                    None => assigned.take_stack(bytes.into(), align.min(self.conventions.stack_align), word)?,
                };
                assigned.locations.push(match location {
                    Location::Stack(start) if types.layout.big_endian && bytes < word => {
                        Location::Stack(start + word - bytes)
                    }
                    _ => location,
                });
                align = bytes;
            }
        }
        Ok(assigned)
    }

    fn assign_results(&self, results: &[Param]) -> Option<Assignment> {
        let mut assigned = Assignment::default();
        for part in results {
            let location = self.results.take(&mut assigned, part.ty)?;
            assigned.locations.push(location);
        }
        Some(assigned)
    }

    fn variadic_registers(&self, named: &Assignment) -> Vec<(PhysReg, Type, i32)> {
        let offsets = (0..).step_by(self.word.bytes() as usize);
        let all = self.arguments.general.iter().zip(offsets).map(|(&register, offset)| (register, self.word, offset));
        all.skip(named.integer_registers as usize).collect()
    }

    fn start_variadic_list(&self, site: &mut Site<'_>, list: Address, named: &Assignment) -> Result<()> {
        let word = self.word.bytes();
        let left = self.arguments.general.len() as u32 - named.integer_registers;
        if self.pushed > 0 {
            bail!("a variadic function needs a `link_register` in `convention c`");
        }
        let first = match site.mir.frame.register_save_area.filter(|_| left > 0) {
            Some(_) if named.stack_bytes > 0 => bail!("a `byval` parameter of a variadic function is not supported"),
            Some(area) => Address::in_slot(area, (named.integer_registers * word) as i32),
            None => Address::in_slot(moves::incoming(site, named.stack_bytes as i32, word.into()), 0),
        };
        let address = site.temporary(self.word);
        self.address_of(site, address, first)?;
        moves::store(site, list, address.into(), self.word)
    }

    fn next_variadic_argument(&self, builder: &mut Builder<'_>, list: Value, ty: Type) -> Result<Value> {
        let word = self.word.bytes();
        let bytes = if ty.is_ptr() { word } else { ty.bytes().next_multiple_of(word) };
        if !(ty.is_ptr() || ty.is_int() || ty.is_float()) {
            bail!("`va_arg` of type {ty} is not supported");
        }
        let (access, is_indirect) = (Access::aligned(word.into()), bytes > 2 * word);
        let mut address = builder.load(self.word, list, access);
        if bytes == 2 * word {
            let [less, mask] = [i64::from(bytes) - 1, -i64::from(bytes)].map(|number| builder.int(self.word, number));
            let beyond = builder.binary(Op::Add, address, less);
            address = builder.binary(Op::And, beyond, mask);
        }
        let step = builder.int(self.word, if is_indirect { word } else { bytes }.into());
        let next = builder.binary(Op::Add, address, step);
        builder.store(list, next, access);
        let address = builder.cast(Op::IntToPtr, Type::PTR, address);
        Ok(if is_indirect { builder.load(Type::PTR, address, access) } else { address })
    }

    fn frame_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        let frame = self.frame_record(site, depth)?;
        self.address_of(site, result, frame)
    }

    fn return_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        if depth == 0 && self.pushed > 0 {
            let slot = moves::incoming(site, -self.pushed, self.pushed as u64);
            return moves::load(site, result, self.word, Address::in_slot(slot, 0));
        }
        let frame = self.frame_record(site, depth)?;
        moves::load(site, result, self.word, advance(frame, -(self.word.bytes() as i32)))
    }

    fn thread_local(&self, site: &mut Site<'_>, symbol: SymbolId, result: VReg) -> Result<()> {
        let helper = site.context.module.find_symbol("__tls_get_addr").zip(self.tls_argument);
        let (helper, opcode) = helper.ok_or_else(|| site.error("this target has no dynamic thread-local storage"))?;
        let [symbol, helper] = [symbol, helper].map(|symbol| [Input::Symbol(Anchor::Symbol(symbol), 0)]);
        let argument = moves::compute(site, opcode, self.word, &symbol)?;
        let mut call = moves::create(site, self.conventions.call.direct, &[], &helper)?;
        for operand in [
            moves::fixed(site, argument, self.word, Role::Use, self.arguments.general[0])?,
            Operand::Clobbers(self.conventions.clobbered),
            moves::fixed(site, result.into(), self.word, Role::Def, self.results.general[0])?,
        ] {
            site.mir.add_operand(&mut call, operand);
        }
        site.push(call);
        Ok(())
    }

    fn constraint_letter(&self, letter: &str) -> Option<Letter> {
        self.letters.iter().find(|entry| entry.0 == letter).map(|entry| entry.1)
    }
}
