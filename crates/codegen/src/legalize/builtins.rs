//! Calls of C library functions whose work is cheaper done in place.

use tenonc_ir::{Access, CallFlags, CallSite, FloatPredicate, FunctionFlags, IntPredicate, Op, SymbolId, Type, Value};

use super::build::Node;
use super::{Rebuilder, Values};

/// How many pairs of loads may take the place of a call that finds a difference, and of one that orders.
const MAX_CHUNKS_FOR_EQUALITY: usize = 6;
const MAX_CHUNKS_FOR_ORDER: usize = 2;

impl Rebuilder<'_> {
    /// The result of `call`, if its callee is such a function.
    #[inline]
    pub(super) fn builtin(&mut self, call: Value, callee: SymbolId, args: &[Value]) -> Option<Value> {
        let symbol = &self.context.module.symbols[callee];
        let expand = match &*symbol.name.0 {
            b"bcmp" => Self::blocks_differ,
            b"memcmp" => Self::order_of_blocks,
            b"sqrt" | b"sqrtf" => Self::square_root,
            _ => return None,
        };
        let site = self.input.call_site(call);
        let own_flags = self.context.module.symbols[self.input.symbol].function()?.flags;
        let is_allowed = !site.flags.intersects(CallFlags::NO_BUILTIN | CallFlags::MUST_TAIL)
            && !own_flags.intersects(FunctionFlags::OPTIMIZE_SIZE | FunctionFlags::STRICT_FLOAT)
            && site.handler.is_none()
            && !symbol.function()?.has_body;
        let [result] = self.input.call_params[site.results.range()] else { return None };
        is_allowed.then(|| expand(self, call, result.ty, args))?
    }

    fn blocks_differ(&mut self, _: Value, ty: Type, args: &[Value]) -> Option<Value> {
        let pairs = self.load_blocks(ty, args, MAX_CHUNKS_FOR_EQUALITY)?;
        let differs = if let [a, b] = pairs[..] {
            self.icmp(IntPredicate::Ne, a, b)
        } else {
            let widest = self.ty(pairs[0]);
            let mut differences = self.int(widest, 0);
            for pair in pairs.chunks(2) {
                let difference = self.binary(Op::Xor, pair[0], pair[1]);
                let difference = self.resize(Op::ZExt, widest, difference);
                differences = self.binary(Op::Or, differences, difference);
            }
            self.icmp_int(IntPredicate::Ne, differences, 0)
        };
        Some(self.cast(Op::ZExt, ty, differs))
    }

    /// The first chunks that differ decide, read as big-endian numbers.
    fn order_of_blocks(&mut self, _: Value, ty: Type, args: &[Value]) -> Option<Value> {
        let swaps = !self.context.module.types.layout.big_endian;
        (!swaps || self.covers_uniform(Op::Bswap, self.pointer)).then_some(())?;
        let pairs = self.load_blocks(ty, args, MAX_CHUNKS_FOR_ORDER)?;
        let widest = self.ty(pairs[0]);
        let pairs: Values = pairs.iter().map(|&chunk| self.resize(Op::ZExt, widest, chunk)).collect();
        let mut deciding = [pairs[0], pairs[1]];
        if let [a, b, later_a, later_b] = pairs[..] {
            let differs = self.icmp(IntPredicate::Ne, a, b);
            deciding = [self.select(differs, a, later_a), self.select(differs, b, later_b)];
        }
        let [a, b] =
            deciding.map(|chunk| if swaps && widest != Type::I8 { self.unary(Op::Bswap, chunk) } else { chunk });
        Some(self.build(Node::new(Op::UCompare, ty, &[a, b])))
    }

    /// Both blocks' chunks in turn, the widest first, if the arguments are two pointers and a small size.
    fn load_blocks(&mut self, result: Type, args: &[Value], limit: usize) -> Option<Values> {
        let &[a, b, size] = args else { return None };
        (result.is_int() && result.bits() >= 8 && args.iter().all(|&arg| self.ty(arg) == self.pointer)).then_some(())?;
        let chunks = self.chunks(self.literal(size).filter(|&size| size > 0)?, 1, false, true, limit)?;
        let places = chunks.iter().flat_map(|&(ty, offset)| [(ty, a, offset), (ty, b, offset)]);
        let load = |(ty, base, offset): (Type, Value, u64)| {
            let address = self.offset_address(base, offset as i64);
            self.load(ty, address, Access::aligned(1))
        };
        Some(places.map(load).collect())
    }

    /// The library is needed only to set `errno`.
    fn square_root(&mut self, call: Value, ty: Type, args: &[Value]) -> Option<Value> {
        let &[a] = args else { return None };
        (self.ty(a) == ty && ty.is_float() && self.covers_uniform(Op::Sqrt, ty)).then_some(())?;
        let (input, zero) = (self.input, self.int(ty, 0));
        let is_negative = self.fcmp(FloatPredicate::Olt, a, zero);
        let (site, callee) = (*input.call_site(call), self.operand(input.arg(call, 0)));
        let (params, results) = (&input.call_params[site.params.range()], &input.call_params[site.results.range()]);
        let skip = self.begin_if(is_negative);
        let flags = (site.flags | CallFlags::COLD) - CallFlags::TAIL;
        self.call(Some(callee), CallSite { flags, ..site }, args, params, results);
        self.end_if(skip);
        Some(self.unary(Op::Sqrt, a))
    }
}
