//! Casts of vectors: conversions lane by lane, and reinterpretations, which may regroup the bits.

use tenonc_ir::{Flags, Inst, Op, Operation, Result, Type, Value, bail, eval};

use super::Rewriter;
use super::emit::{Mask, Values};
use super::forms::is_mask;
use super::ranges::{signed_range, unsigned_range};

impl Rewriter<'_> {
    pub fn convert(&mut self, inst: Inst, source: Value) -> Option<Values> {
        let from = self.emit.ty(source);
        if is_mask(from) {
            return self.convert_mask(inst, source);
        }
        let from_part = self.register_for(from)?;
        if is_mask(inst.ty) {
            let parts = (inst.op == Op::Trunc).then(|| self.parts(source, from_part))?;
            return parts.into_iter().map(|part| self.emit.mask_from_low_bits(part)).collect();
        }
        let to_part = self.register_for(inst.ty)?;
        if let Some(packed) = (inst.op == Op::Trunc).then(|| self.saturate(source, from_part, to_part)).flatten() {
            return Some(packed);
        }
        if let Some(narrow) = (inst.op == Op::Trunc).then(|| self.without_widening(source, inst.ty, to_part)).flatten()
        {
            return Some(narrow);
        }
        if let Some(packed) = self.narrow_by_packing(inst, source, from_part, to_part) {
            return Some(packed);
        }
        let is_signed = inst.op == Op::UiToFp && inst.flags.contains(Flags::NON_NEGATIVE);
        let op = if is_signed && from.element_bits() >= inst.ty.element_bits() { Op::SiToFp } else { inst.op };
        let parts = self.parts(source, from_part);
        self.emit.convert(op, &parts, from.lanes(), to_part)
    }

    /// A conversion by instructions that have a narrow register on one side and a wide one on the other.
    pub fn across_widths(&mut self, value: Value) -> Option<Values> {
        let Inst { op, ty, .. } = Some(self.inst(value)).filter(|inst| inst.op.is_cast())?;
        let source = self.arg(value, 0);
        let from = self.emit.ty(source);
        let (narrow_from, narrow_to) = (self.register_for(from)?, self.register_for(ty)?);
        if narrow_from.lanes() <= narrow_to.lanes() {
            let wide = self.emit.wide_for(from).filter(|wide| wide.lanes() == narrow_to.lanes())?;
            self.emit.target.covers(Operation::new(op, narrow_to, 0, |_| wide)).then_some(())?;
            return self
                .parts(source, wide)
                .into_iter()
                .map(|part| self.emit.covered(op, narrow_to, &[part], 0))
                .collect();
        }
        let to = self.emit.wide_for(ty)?;
        let parts = self.parts(source, narrow_from);
        let extension = if matches!(op, Op::SExt | Op::SiToFp) { Op::SExtLow } else { Op::ZExtLow };
        match op {
            Op::ZExt | Op::SExt => self.emit.extend_lows(extension, &parts, ty.lanes(), to),
            Op::SiToFp | Op::UiToFp if to.element() == Type::F32 => {
                let ints = self.emit.extend_lows(extension, &parts, ty.lanes(), to.as_int())?;
                ints.into_iter().map(|part| self.emit.covered(Op::SiToFp, to, &[part], 0)).collect()
            }
            _ if narrow_from.lanes() == to.lanes() => {
                parts.into_iter().map(|part| self.emit.covered(op, to, &[part], 0)).collect()
            }
            _ => None,
        }
    }

    /// The mean of two vectors of type `ty`, or the upper half of their product, which C computes in wider lanes.
    fn without_widening(&mut self, shifted: Value, ty: Type, part: Type) -> Option<Values> {
        let count = matches!(self.inst(shifted).op, Op::LShr | Op::AShr)
            .then(|| self.emit.splat_number(self.arg(shifted, 1)))??;
        let (whole, bits) = (self.arg(shifted, 0), u64::from(ty.element_bits()));
        let op = Some(self.inst(whole).op).filter(|op| matches!(op, Op::Add | Op::Mul))?;
        let mut terms = self.args(whole);
        if let Some(inner) = terms.iter().position(|&term| op == Op::Add && self.inst(term).op == Op::Add) {
            let inner = terms.swap_remove(inner);
            terms.extend(self.args(inner));
        }
        let one = terms.iter().position(|&term| op == Op::Add && self.emit.splat_number(term) == Some(1));
        let rounds = one.map(|position| terms.swap_remove(position)).is_some();
        let &[first, second] = &terms[..] else { return None };
        let extension = Some(self.inst(first).op).filter(|op| matches!(op, Op::ZExt | Op::SExt))?;
        let source = |term: Value| {
            (self.inst(term).op == extension).then(|| self.arg(term, 0)).filter(|&it| self.emit.ty(it) == ty)
        };
        let (sources, is_signed) = ([source(first)?, source(second)?], extension == Op::SExt);
        if op == Op::Mul {
            let high = if is_signed { Op::SMulHigh } else { Op::UMulHigh };
            (count == bits && u64::from(self.emit.ty(whole).element_bits()) >= 2 * bits).then_some(())?;
            return self.partwise(part, &sources, |emit, args| emit.native(high, args));
        }
        (count == 1).then_some(())?;
        self.partwise(part, &sources, |emit, args| {
            let (shared, combine) = if rounds { (Op::Or, Op::Sub) } else { (Op::And, Op::Add) };
            let (shared, differing) = (emit.arithmetic(shared, args)?, emit.arithmetic(Op::Xor, args)?);
            let halved = emit.shift_by(if is_signed { Op::AShr } else { Op::LShr }, differing, 1)?;
            emit.binary(combine, shared, halved)
        })
    }

    /// Truncates a number that was clamped to the narrower range, as packing does by itself.
    fn saturate(&mut self, clamped: Value, from: Type, to: Type) -> Option<Values> {
        let bounded = |op: Op, value: Value| {
            let bound = (self.inst(value).op == op).then(|| self.emit.splat_number(self.arg(value, 1)))??;
            Some((self.arg(value, 0), eval::signed(bound.into(), from.element_bits())))
        };
        let (inner, outer_bound, inner_op) = [(Op::SMin, Op::SMax), (Op::UMin, Op::SMax), (Op::SMax, Op::SMin)]
            .into_iter()
            .find_map(|(outer, inner)| bounded(outer, clamped).map(|(value, bound)| (value, bound, inner)))?;
        let (source, inner_bound) = bounded(inner_op, inner)?;
        let range = if inner_op == Op::SMax { (inner_bound, outer_bound) } else { (outer_bound, inner_bound) };
        let span = 1i128 << to.element_bits();
        let op = match range {
            _ if range == (0, span - 1) => Op::PackUnsigned,
            _ if range == (-span / 2, span / 2 - 1) && self.inst(clamped).op != Op::UMin => Op::PackSigned,
            _ => return None,
        };
        let parts = self.parts(source, from);
        self.pack_down(parts, op, to)
    }

    /// Halves the lanes, with saturation, until they are those of `to`. The last step is `last`.
    fn pack_down(&mut self, mut parts: Values, last: Op, to: Type) -> Option<Values> {
        loop {
            let bits = self.emit.ty(parts[0]).element_bits() / 2;
            let ty = self.emit.registers.ints(bits).filter(|_| bits >= to.element_bits())?;
            let op = if ty == to { last } else { Op::PackSigned };
            let pack = |pair: &[Value]| self.emit.covered(op, ty, &[pair[0], pair[pair.len() - 1]], 0);
            parts = parts.chunks(2).map(pack).collect::<Option<_>>()?;
            if ty == to {
                return Some(parts);
            }
        }
    }

    /// Packing keeps a number that fits. That is the way to truncate where no one shuffle takes every other lane.
    fn narrow_by_packing(&mut self, inst: Inst, source: Value, from: Type, to: Type) -> Option<Values> {
        let (bits, wide_bits) = (to.element_bits(), from.element_bits());
        (matches!(inst.op, Op::Trunc | Op::FpToSi | Op::FpToUi) && bits < wide_bits && wide_bits <= 32).then_some(())?;
        let even_lanes: Mask = (0..to.lanes()).map(|lane| 2 * lane).collect();
        self.emit.target.shuffle_cost(to, &even_lanes).is_none_or(|cost| cost >= 20).then_some(())?;
        let mut parts = self.parts(source, from);
        if inst.op != Op::Trunc {
            // A result that does not fit is poison.
            let ints = parts.iter().map(|&part| self.emit.covered(Op::FpToSi, from.as_int(), &[part], 0));
            let ints = ints.collect::<Option<_>>()?;
            return self.pack_down(ints, if inst.op == Op::FpToSi { Op::PackSigned } else { Op::PackUnsigned }, to);
        }
        let bounds = (self.emit.ty(source).element_bits() == wide_bits).then(|| self.bounds(source))?;
        if inst.flags.contains(Flags::NO_SIGNED_WRAP) || bounds.lie_in(signed_range(bits)) {
            return self.pack_down(parts, Op::PackSigned, to);
        }
        if !inst.flags.contains(Flags::NO_UNSIGNED_WRAP) && !bounds.lie_in(unsigned_range(bits)) {
            (wide_bits > 2 * bits).then_some(())?;
            parts = parts.iter().map(|&part| self.emit.with(Op::And, part, (1 << bits) - 1)).collect::<Option<_>>()?;
        }
        self.pack_down(parts, Op::PackUnsigned, to)
    }

    fn convert_mask(&mut self, inst: Inst, mask: Value) -> Option<Values> {
        let to = self.register_for(inst.ty)?;
        let mut ints = self.parts(mask, to.as_int());
        if matches!(inst.op, Op::ZExt | Op::UiToFp | Op::IntToPtr) {
            ints = ints.into_iter().map(|part| self.emit.with(Op::And, part, 1)).collect::<Option<_>>()?;
        }
        if to.element().is_int() { Some(ints) } else { self.emit.convert(Op::SiToFp, &ints, inst.ty.lanes(), to) }
    }

    pub fn rewrite_bitcast(&mut self, value: Value) -> Result<()> {
        let source = self.arg(value, 0);
        let (from, to) = (self.emit.ty(source), self.emit.ty(value));
        // A scalar is the first lane of a register.
        let registers = match [from, to].map(|ty| self.emit.wide_for(ty)) {
            wide @ [Some(_), Some(_)] if !self.is_held_narrow(source) => wide,
            _ => [from, to].map(|ty| self.emit.registers.of(self.element(ty))),
        };
        let parts: Values = match registers {
            [Some(from_part), Some(to_part)] if from.lanes() > 1 || to.lanes() > 1 => {
                let parts =
                    if from.is_vector() { self.parts(source, from_part) } else { self.gather(&[source], from_part) };
                let parts: Values = parts.into_iter().map(|part| self.emit.bitcast(part, to_part)).collect();
                if to.lanes() > 1 { parts } else { self.scatter(&parts, to) }
            }
            _ if from.lanes() == to.lanes() => {
                let lanes =
                    if from.is_vector() { self.lanes(source) } else { Values::from_elem(self.as_lane(source), 1) };
                lanes.into_iter().map(|lane| self.emit.cast(Op::Bitcast, self.element(to), lane)).collect()
            }
            _ => {
                let whole = self.whole_int(from)?;
                let bits = if from.is_vector() {
                    self.join(source, whole)
                } else {
                    self.emit.cast(Op::Bitcast, whole, source)
                };
                self.split(bits, to)
            }
        };
        if to.is_vector() {
            self.define(value, &parts)
        } else {
            self.replace(value, parts[0])
        }
        Ok(())
    }

    /// The integer type with all the bits of `ty`.
    pub fn whole_int(&self, ty: Type) -> Result<Type> {
        let bits = self.emit.layout.without_pointers(ty).bits();
        if bits > Type::MAX_INT_BITS {
            bail!("regrouping the {bits} bits of `{ty}` is unsupported: the limit is {}", Type::MAX_INT_BITS);
        }
        Ok(Type::int(bits))
    }

    /// The widest integers, in a register, of which `bits` bits are a whole number.
    pub fn pieces_of(&self, bits: u32) -> Option<Type> {
        let ints = self.emit.registers.types.iter().copied().filter(|ty| ty.element().is_int());
        ints.filter(|ty| bits.is_multiple_of(ty.element_bits())).max_by_key(|ty| ty.element_bits())
    }

    /// Where in the whole a piece lies, in bits from the least significant.
    fn piece_offset(&self, whole: Type, piece: Type, position: u32) -> u64 {
        let offset = position * piece.bits();
        u64::from(if self.emit.layout.big_endian { whole.bits() - piece.bits() - offset } else { offset })
    }

    /// A vector's bits as one integer of type `whole`.
    pub fn join(&mut self, vector: Value, whole: Type) -> Value {
        let ty = self.emit.ty(vector);
        if is_mask(ty)
            && let Some(bits) = self.sign_bits(vector)
        {
            return bits;
        }
        let pieces = match self
            .held_as(vector)
            .filter(|part| part.is_vector() && !is_mask(ty))
            .map(|part| self.emit.narrowed(part))
            .zip(self.pieces_of(whole.bits()))
        {
            Some((part, wide)) => {
                let parts: Values =
                    self.parts(vector, part).into_iter().map(|part| self.emit.bitcast(part, wide)).collect();
                self.scatter(&parts, wide.by(whole.bits() / wide.element_bits()))
            }
            None => self.lanes(vector),
        };
        let piece_ty = self.emit.ty(pieces[0]).as_int();
        let mut joined = None;
        for (position, piece) in (0..).zip(pieces) {
            // An undefined lane must not spoil the others.
            let piece = if self.emit.is_undef(piece) {
                self.emit.int(piece_ty, 0)
            } else {
                self.emit.cast(Op::Bitcast, piece_ty, piece)
            };
            joined = Some(self.place(joined, piece, whole, self.piece_offset(whole, piece_ty, position)));
        }
        joined.unwrap_or_default()
    }

    /// Adds `piece` to `joined`, at bit `offset`.
    fn place(&mut self, joined: Option<Value>, piece: Value, whole: Type, offset: u64) -> Value {
        let wide = self.emit.resize_int(piece, whole);
        let placed = self.emit.scalar_with(Op::Shl, wide, offset);
        joined.map_or(placed, |joined| self.emit.inst(Op::Or, whole, &[joined, placed], 0))
    }

    /// The parts of the `ty` that has the bits of an integer.
    pub fn split(&mut self, bits: Value, ty: Type) -> Values {
        let whole = self.emit.ty(bits);
        let registers = self.register_for(ty).zip(self.pieces_of(whole.bits()));
        let piece_ty = registers.map_or(self.element(ty), |(_, wide)| wide.element());
        let piece = |position: u32| {
            let lowered = self.emit.scalar_with(Op::LShr, bits, self.piece_offset(whole, piece_ty, position));
            let piece = self.emit.resize_int(lowered, piece_ty.as_int());
            self.emit.cast(Op::Bitcast, piece_ty, piece)
        };
        let pieces: Values = (0..whole.bits() / piece_ty.bits()).map(piece).collect();
        let Some((part, wide)) = registers else { return pieces };
        self.gather(&pieces, wide).into_iter().map(|register| self.emit.bitcast(register, part)).collect()
    }

    /// An integer with a bit for each lane of a mask, if it is in registers and the target can gather them.
    pub fn sign_bits(&mut self, mask: Value) -> Option<Value> {
        let wide = self.is_held_wide(mask).then(|| self.at_width(true, |this| this.gather_signs(mask)));
        wide.flatten().or_else(|| self.gather_signs(mask))
    }

    fn gather_signs(&mut self, mask: Value) -> Option<Value> {
        let lanes = self.emit.ty(mask).lanes();
        let held = self.held_as(mask).filter(|part| part.is_vector())?;
        let gathers = |ty: &Type| {
            let operation = Operation::new(Op::SignBits, Type::I32, 0, |_| *ty);
            ty.lanes() <= Type::I32.bits() && self.emit.target.covers(operation)
        };
        // Padding a wide register takes more than gathering from narrow ones.
        let is_filled = |ty: &Type| !self.emit.is_wide(*ty) || lanes.is_multiple_of(ty.lanes());
        let candidates = self.emit.registers.types.iter().copied().filter(gathers).filter(is_filled);
        let ty = candidates.min_by_key(|ty| (lanes.div_ceil(ty.lanes()), ty.lanes().abs_diff(held.lanes())))?;
        let mut joined = None;
        for (position, part) in (0..).zip(self.parts(mask, ty.as_int())) {
            let part = self.emit.bitcast(part, ty);
            let bits = self.emit.covered(Op::SignBits, Type::I32, &[part], 0)?;
            joined = Some(self.place(joined, bits, Type::int(lanes), u64::from(position * ty.lanes())));
        }
        joined
    }
}
