//! Where SPARC passes values. Every argument has its place in a row of words on the stack, and those whose places
//! come first travel in registers instead.

use tenonc_codegen::calls::{
    self, Abi, Assignment, Conventions, GLOBAL_TABLE, Letter, Location, Transfer, moves, pointee_layout,
};
use tenonc_codegen::select::Site;
use tenonc_ir::{
    Access, Builder, Error, Linkage, Module, Op, Param, ParamFlags, Reach, Result, Symbol, SymbolId, Type, Types,
    Value, bail,
};
use tenonc_isa::{Isa, Opcode, PhysReg};
use tenonc_mir::{Address, Anchor, Function, Input, Inst, Operand, Role, VReg};

use super::{ARGUMENT_REGISTERS, Sparc, WINDOW_WORDS};

/// Of each kind, in V8.
const FLOAT_RESULTS: usize = 4;
/// The bits of a structure's size that follow a V8 call.
const SIZE_MASK: u64 = 0xfff;
/// A window's frame pointer and return address are the last of its words.
const SAVED_FRAME_POINTER: u32 = 14;
const SAVED_RETURN_ADDRESS: u32 = 15;

fn is_result_address(param: &Param) -> bool {
    param.flags.contains(ParamFlags::STRUCT_RETURN)
}

impl Sparc {
    fn is_wide(&self) -> bool {
        self.word == Type::I64
    }

    /// The offset of the row of arguments in the caller's frame.
    fn row_start(&self) -> u32 {
        self.conventions.least_outgoing - ARGUMENT_REGISTERS * self.word.bytes()
    }

    /// `integer_registers` becomes the number of words in the row.
    fn assign_row(&self, params: &[Param], are_results: bool) -> Result<Assignment> {
        let (word, mut assigned, mut end, mut starts_value) = (self.word.bytes(), Assignment::default(), 0u32, true);
        for param in params {
            if param.flags.contains(ParamFlags::NEST) {
                assigned.locations.push(Location::Register(self.static_chain));
                continue;
            }
            if is_result_address(param) && !self.is_wide() {
                assigned.locations.push(Location::Stack(WINDOW_WORDS * word));
                assigned.stack_bytes = self.row_start();
                continue;
            }
            let is_field =
                param.flags.contains(ParamFlags::IN_REGISTER) && matches!(param.whole, Type::I32 | Type::F32);
            let size = if is_field || are_results && param.ty == Type::F32 { 4 } else { word };
            let is_quad = matches!(param.whole, Type::F128 | Type::I128) && starts_value && self.is_wide();
            let start = end.next_multiple_of(if is_quad { 16 } else { size });
            (end, starts_value) = (start + size, !param.flags.contains(ParamFlags::CONTINUED));
            // A narrow value lies at the end of its place, and the upper field of a word comes as the whole word.
            let own = end - param.ty.bytes().min(size);
            let register = match param.ty {
                Type::F32 => self.singles.get(own as usize / 4),
                Type::F64 => self.doubles.get(own as usize / 8),
                _ => self.outs.get((own / word) as usize),
            };
            let location = register.map_or(Location::Stack(self.row_start() + own), |&it| Location::Register(it));
            if register.is_some() && assigned.locations.last() == Some(&location) {
                bail!("two `inreg` integers in one word are not supported");
            }
            assigned.locations.push(location);
        }
        assigned.integer_registers = end.div_ceil(word);
        if assigned.integer_registers > ARGUMENT_REGISTERS {
            assigned.stack_bytes = self.row_start() + assigned.integer_registers * word;
        }
        Ok(assigned)
    }

    fn assign_v8_results(&self, results: &[Param]) -> Option<Assignment> {
        let (mut assigned, mut integers, mut singles) = (Assignment::default(), self.outs.iter(), 0usize);
        for result in results {
            if result.whole == Type::F128 && !result.flags.contains(ParamFlags::IN_REGISTER) {
                return None;
            }
            let halves = result.ty.bytes() as usize / 4;
            let register = if result.ty.is_float() {
                let number = singles.div_ceil(halves);
                singles = (number + 1) * halves;
                (if halves == 1 { &self.singles } else { &self.doubles })[..FLOAT_RESULTS].get(number)
            } else {
                integers.next()
            };
            assigned.locations.push(Location::Register(*register?));
        }
        Some(assigned)
    }

    /// The window of the function so many calls up, which is put on the stack first. That of this function's caller
    /// is at its frame pointer.
    fn callers_window(&self, site: &mut Site<'_>, depth: u64) -> Result<Address> {
        if depth > u16::MAX.into() {
            return Err(site.error(format!("looking {depth} frames up the stack is not supported")));
        }
        let mut window = Address::based(self.conventions.frame_pointer, self.conventions.stack_bias);
        for _ in 0..depth {
            let above = site.temporary(self.word);
            moves::load(site, above, self.word, self.word_in(window, SAVED_FRAME_POINTER))?;
            window.base = above.into();
        }
        Ok(window)
    }

    fn word_in(&self, window: Address, number: u32) -> Address {
        moves::advance(window, (number * self.word.bytes()) as i32)
    }
}

impl Abi for Sparc {
    fn conventions(&self) -> &Conventions {
        &self.conventions
    }

    fn assign_arguments(&self, _: &Types, params: &[Param]) -> Result<Assignment> {
        self.assign_row(params, false)
    }

    fn assign_results(&self, results: &[Param]) -> Option<Assignment> {
        if !self.is_wide() {
            return self.assign_v8_results(results);
        }
        let assigned = self.assign_row(results, true).ok()?;
        assigned.locations.iter().all(|location| matches!(location, Location::Register(_))).then_some(assigned)
    }

    fn extended_type(&self) -> Type {
        self.word
    }

    fn call_for(&self, types: &Types, params: &[Param]) -> (Transfer, Option<Input>) {
        let Some(((calls, _), result)) = self.structures.zip(params.iter().find(|param| is_result_address(param)))
        else {
            return (self.conventions.call, None);
        };
        (calls, Some(Input::Immediate((pointee_layout(types, result).0 & SIZE_MASK) as i64)))
    }

    fn return_for(&self, params: &[Param]) -> Opcode {
        self.structures.filter(|_| params.iter().any(is_result_address)).map_or(self.conventions.ret, |both| both.1)
    }

    /// An entry of the global offset table has no room for an offset. Linkers need none for a file's own symbols.
    fn reach(&self, symbol: &Symbol, allowed: Reach) -> Reach {
        let is_own = matches!(symbol.linkage, Linkage::Internal | Linkage::Private);
        if allowed == Reach::Relative && !is_own { Reach::Indirect } else { allowed }
    }

    fn find_global_table(&self, isa: &Isa, module: &Module, function: &mut Function, result: VReg) -> Result<Inst> {
        let table =
            module.find_symbol(GLOBAL_TABLE).ok_or_else(|| Error::new("internal error: no global offset table"))?;
        let spare = function.add_vreg(self.word, function.vregs[result].class);
        let inputs = [4, 8].map(|offset| Input::Symbol(Anchor::Symbol(table), offset));
        function.create(isa, self.opcodes.find_table, &[result.into(), spare.into()], &inputs, &[])
    }

    fn variadic_registers(&self, named: &Assignment) -> Vec<(PhysReg, Type, i32)> {
        let unnamed = (0..).zip(&self.ins).skip(named.integer_registers as usize);
        unnamed.map(|(number, &it)| (it, self.word, (self.row_start() + number * self.word.bytes()) as i32)).collect()
    }

    fn start_variadic_list(&self, site: &mut Site<'_>, list: Address, named: &Assignment) -> Result<()> {
        let area =
            site.mir.frame.register_save_area.ok_or_else(|| site.error("the frame has no register save area"))?;
        let row = Address::in_slot(area, self.row_start() as i32);
        let first = site.temporary(self.word);
        self.address_of(site, first, self.word_in(row, named.integer_registers))?;
        moves::store(site, list, first.into(), self.word)
    }

    fn next_variadic_argument(&self, builder: &mut Builder<'_>, list: Value, ty: Type) -> Result<Value> {
        let (word, bytes) = (self.word.bytes(), if ty.is_ptr() { self.word.bytes() } else { ty.bytes() });
        if !(ty.is_ptr() || ty.is_int() || ty.is_float()) || bytes > 16 {
            bail!("`va_arg` of type {ty} is not supported");
        }
        // V8 passes sixteen bytes by their address, and V9 aligns them.
        let (is_indirect, access) = (bytes > 8 && !self.is_wide(), Access::aligned(word.into()));
        let bytes = if is_indirect { word } else { bytes };
        let mut place = builder.load(Type::PTR, list, access);
        if bytes > 8 {
            let (address, half) = (builder.cast(Op::PtrToInt, self.word, place), builder.int(self.word, 8));
            let padding = builder.binary(Op::And, address, half);
            place = builder.binary(Op::PtrAdd, place, padding);
        }
        let size = bytes.next_multiple_of(word);
        let [next, own] = [size, size - bytes].map(|offset| {
            let offset = builder.int(self.word, offset.into());
            builder.binary(Op::PtrAdd, place, offset)
        });
        builder.store(list, next, access);
        Ok(if is_indirect { builder.load(Type::PTR, own, access) } else { own })
    }

    fn frame_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        if depth > 0 {
            moves::emit(site, self.opcodes.flush_windows, &[], &[])?;
        }
        let frame = self.callers_window(site, depth)?;
        self.address_of(site, result, frame)
    }

    fn return_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        let Some(depth) = depth.checked_sub(1) else {
            return self.address_of(site, result, Address::based(self.link[1], 0));
        };
        moves::emit(site, self.opcodes.flush_windows, &[], &[])?;
        let window = self.callers_window(site, depth)?;
        moves::load(site, result, self.word, self.word_in(window, SAVED_RETURN_ADDRESS))
    }

    /// The general model's sequence serves the local one too.
    fn thread_local(&self, site: &mut Site<'_>, symbol: SymbolId, result: VReg) -> Result<()> {
        let (table, symbol) = (calls::global_table(site), Input::Symbol(Anchor::Symbol(symbol), 0));
        let high = moves::compute(site, self.opcodes.tls_high, self.word, &[symbol])?;
        let offset = moves::compute(site, self.opcodes.tls_low, self.word, &[Input::Reg(high), symbol])?;
        let inputs = [Input::Reg(table.into()), Input::Reg(offset), symbol, symbol];
        let mut call = moves::create(site, self.opcodes.tls_address, &[], &inputs)?;
        let found = moves::fixed(site, result.into(), self.word, Role::Def, self.outs[0])?;
        site.mir.add_operand(&mut call, Operand::Clobbers(self.conventions.clobbered));
        site.mir.add_operand(&mut call, found);
        site.push(call);
        Ok(())
    }

    fn constraint_letter(&self, letter: &str) -> Option<Letter> {
        self.letters.iter().find(|entry| entry.0 == letter).map(|entry| entry.1)
    }
}
