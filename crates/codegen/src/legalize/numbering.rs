//! Finds an earlier value that is the same operation on the same arguments.

use tenonc_ir::{Function, Op, Type, Value};

/// An open-addressed set of values, which are their own keys.
#[derive(Default)]
pub(super) struct Numbering {
    buckets: Vec<Value>,
    len: usize,
}

impl Numbering {
    pub fn reset(&mut self, expected: usize) {
        self.buckets.clear();
        self.buckets.resize((expected + expected / 2).next_power_of_two().max(64), Value::NONE);
        self.len = 0;
    }

    /// The bucket for this operation, and the value in it, which may be `NONE`.
    #[inline(always)]
    pub fn find(&self, function: &Function, op: Op, ty: Type, args: &[Value], imm: u64) -> (usize, Value) {
        let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let head = mix(mix(0, u64::from(ty.to_bits()) << 8 | op as u64), imm);
        let hash = args.iter().fold(head, |hash, arg| mix(hash, arg.0.into()));
        let mut bucket = (hash >> (64 - self.buckets.len().trailing_zeros())) as usize;
        loop {
            let Some(value) = self.buckets[bucket].get() else { return (bucket, Value::NONE) };
            let inst = &function[value];
            if inst.op == op && inst.imm == imm && inst.ty == ty && function.args(value) == args {
                return (bucket, value);
            }
            bucket = (bucket + 1) & (self.buckets.len() - 1);
        }
    }

    /// Puts `value` in the bucket that [`Self::find`] has just given for it, in place of any other.
    #[inline]
    pub fn set(&mut self, function: &Function, bucket: usize, value: Value) {
        self.len += usize::from(self.buckets[bucket].is_none());
        self.buckets[bucket] = value;
        if 2 * self.len > self.buckets.len() {
            self.grow(function);
        }
    }

    #[cold]
    fn grow(&mut self, function: &Function) {
        let larger = vec![Value::NONE; 4 * self.buckets.len()];
        for value in std::mem::replace(&mut self.buckets, larger).into_iter().filter_map(Value::get) {
            let inst = &function[value];
            let (bucket, _) = self.find(function, inst.op, inst.ty, function.args(value), inst.imm);
            self.buckets[bucket] = value;
        }
    }
}
