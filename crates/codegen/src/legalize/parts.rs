//! Values whose types no register holds.
//!
//! Such a value is a *composite*: a [`Value`] that is not in the output, and stands for others.
//! - An integer of several whole words is *split* into them.
//! - Any other integer is *promoted*: it is the low bits of its container, the next register type or, beyond those,
//!   the next whole number of words. So on a 64-bit target `i100` is promoted to `i128`, which is split.
//! - A float is promoted to the integer of its width.

use tenonc_ir::{Flags, Op, Span, Type, TypeKind, Value};

use super::build::Node;
use super::{Legalizer, Rebuilder, Tables, Values};

/// Set in the number of a composite, whose other bits index the table of them.
const COMPOSITE: u32 = 1 << 31;

#[inline]
pub(super) fn is_composite(value: Value) -> bool {
    value.0 >= COMPOSITE && !value.is_none()
}

/// What a container holds above the bits of a narrower integer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Upper {
    Garbage,
    Zero,
    Sign,
}

impl Upper {
    /// A `Trunc` says by its flags what it cuts off.
    fn of_truncation(flags: Flags) -> Self {
        match flags {
            _ if flags.contains(Flags::NO_UNSIGNED_WRAP) => Self::Zero,
            _ if flags.contains(Flags::NO_SIGNED_WRAP) => Self::Sign,
            _ => Self::Garbage,
        }
    }

    fn truncation_flags(self) -> Flags {
        match self {
            Self::Garbage => Flags::empty(),
            Self::Zero => Flags::NO_UNSIGNED_WRAP,
            Self::Sign => Flags::NO_SIGNED_WRAP,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Composite {
    ty: Type,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    Promoted(Value, Upper),
    /// Lowest first.
    Split(Span),
}

impl Legalizer {
    /// The values of the last output that hold `value` of the last input, lowest part first.
    pub(crate) fn counterparts(&self, value: Value) -> Vec<Value> {
        self.tables.values.get(value).map_or_else(Vec::new, |&value| self.tables.leaves(value))
    }
}

impl Tables {
    fn leaves(&self, value: Value) -> Vec<Value> {
        if !is_composite(value) {
            return Vec::from_iter(value.get());
        }
        match self.composites[(value.0 & !COMPOSITE) as usize].form {
            Form::Promoted(container, _) => self.leaves(container),
            Form::Split(parts) => self.parts[parts.range()].iter().flat_map(|&part| self.leaves(part)).collect(),
        }
    }
}

/// The integer register types of up to 64 bits: bit `n` is set for a width of `n + 1`.
#[derive(Clone, Copy)]
pub(super) struct IntTypes(u64);

impl IntTypes {
    pub fn new(register_types: &[Type]) -> Self {
        let ints = register_types.iter().filter(|ty| ty.is_int() && ty.bits() <= 64);
        Self(ints.fold(1, |set, ty| set | 1 << (ty.bits() - 1)))
    }

    #[inline]
    fn has(self, width: u32) -> bool {
        width.wrapping_sub(1) < 64 && self.0 >> (width - 1) & 1 != 0
    }

    /// The widest.
    pub fn word(self) -> Type {
        Type::int(self.0.ilog2() + 1)
    }

    /// Narrowest first.
    pub fn wider_than(self, width: u32) -> impl Iterator<Item = Type> {
        let next = move |width: u32| {
            let rest = self.0.checked_shr(width).filter(|&rest| rest != 0)?;
            Some(width + rest.trailing_zeros() + 1)
        };
        std::iter::successors(next(width), move |&width| next(width)).map(Type::int)
    }
}

impl Rebuilder<'_> {
    #[inline]
    pub(super) fn is_register(&self, ty: Type) -> bool {
        match ty.is_int() {
            true => self.ints.has(ty.element_bits()),
            false => ty.is_vector() || self.context.target.register_types().contains(&ty),
        }
    }

    pub(super) fn is_split(&self, ty: Type) -> bool {
        let word = self.ints.word().bits();
        ty.is_int() && ty.bits() > word && ty.bits().is_multiple_of(word)
    }

    /// An integer that is neither a register type nor split.
    pub(super) fn is_promoted(&self, ty: Type) -> bool {
        ty.is_int() && !self.is_register(ty) && !self.is_split(ty)
    }

    /// The next wider register type, or else the integer of whole words that holds `ty`.
    pub(super) fn container(&self, ty: Type) -> Type {
        let whole_words = Type::int(ty.bits().next_multiple_of(self.ints.word().bits()));
        self.ints.wider_than(ty.bits()).next().unwrap_or(whole_words)
    }

    /// The type and number of the registers that hold a `ty`.
    #[inline]
    pub(super) fn parts_of(&self, ty: Type) -> (Type, usize) {
        if self.is_register(ty) { (ty, 1) } else { self.parts_of_composite(ty) }
    }

    fn parts_of_composite(&self, ty: Type) -> (Type, usize) {
        let word = self.ints.word();
        match ty {
            _ if ty.is_float() => self.parts_of(ty.as_int()),
            _ if ty.bits() < word.bits() => (self.container(ty), 1),
            _ => (word, ty.bits().div_ceil(word.bits()) as usize),
        }
    }

    /// The type that a value of the input has here. Only numbers and pointers have one.
    #[inline]
    pub(super) fn plain_type(&mut self, ty: Type) -> Type {
        let ty = std::hint::select_unpredictable(ty == Type::PTR, self.pointer, ty);
        if matches!(ty.kind(), TypeKind::Int | TypeKind::Float | TypeKind::Void) {
            ty
        } else {
            self.unusual_plain_type(ty)
        }
    }

    #[cold]
    fn unusual_plain_type(&mut self, ty: Type) -> Type {
        match ty.kind() {
            TypeKind::Ptr => self.context.module.types.layout.without_pointers(ty),
            _ => {
                self.fail(ty, "a value that is not a number, a pointer or a vector is not supported here".into());
                self.pointer
            }
        }
    }

    #[inline]
    pub(super) fn ty(&self, value: Value) -> Type {
        match is_composite(value) {
            true => self.tables.composites[(value.0 - COMPOSITE) as usize].ty,
            false => self.output.ty(value),
        }
    }

    fn form(&self, value: Value) -> Option<Form> {
        is_composite(value).then(|| self.tables.composites[(value.0 - COMPOSITE) as usize].form)
    }

    fn composite(&mut self, ty: Type, form: Form) -> Value {
        self.tables.composites.push(Composite { ty, form });
        Value(COMPOSITE + self.tables.composites.len() as u32 - 1)
    }

    /// The bits of a `Const` of the output.
    #[inline]
    pub(super) fn literal(&self, value: Value) -> Option<u64> {
        self.output.values.get(value).filter(|inst| inst.op == Op::Const).map(|inst| inst.imm)
    }

    /// The bits of a constant integer of any type, if they fit.
    pub(super) fn known_bits(&self, value: Value) -> Option<u128> {
        let (ty, mut bits) = (self.ty(value), 0);
        for (index, &part) in self.parts(value).iter().enumerate() {
            let (start, part) = (index as u32 * self.ty(part).bits(), u128::from(self.literal(part)?));
            bits |= part.checked_shl(start).or((part == 0).then_some(0))?;
        }
        Some(bits & tenonc_ir::eval::mask(ty.bits().min(128)))
    }

    /// The registers that hold `value`, lowest first.
    pub(super) fn parts(&self, value: Value) -> Values {
        match self.form(value) {
            None => smallvec::smallvec![value],
            Some(Form::Promoted(container, _)) => self.parts(container),
            Some(Form::Split(parts)) => Values::from_slice(&self.tables.parts[parts.range()]),
        }
    }

    /// The value of type `ty` that `parts` hold, as [`Self::parts_of`] lays it out.
    pub(super) fn assemble(&mut self, ty: Type, parts: &[Value], upper: Upper) -> Value {
        let form = match ty {
            _ if self.is_register(ty) => return parts[0],
            _ if self.is_split(ty) => Form::Split(Span::append(&mut self.tables.parts, parts.iter().copied())),
            _ if ty.is_float() => Form::Promoted(self.assemble(ty.as_int(), parts, upper), Upper::Garbage),
            _ => Form::Promoted(self.assemble(self.container(ty), parts, upper), upper),
        };
        self.composite(ty, form)
    }

    /// The integer in which a float that no register holds lives.
    pub(super) fn soft_float_bits(&self, value: Value) -> Option<Value> {
        match self.form(value)? {
            Form::Promoted(bits, _) if self.ty(value).is_float() => Some(bits),
            _ => None,
        }
    }

    pub(super) fn soft_float(&mut self, ty: Type, bits: Value) -> Value {
        self.composite(ty, Form::Promoted(bits, Upper::Garbage))
    }

    /// The wider value that `value` is the low bits of, and what the rest of that holds.
    fn truncated_from(&self, value: Value) -> Option<(Value, Upper)> {
        match self.form(value) {
            Some(Form::Promoted(container, upper)) => Some((container, upper)),
            None if self.output[value].op == Op::Trunc => {
                Some((self.output.arg(value, 0), Upper::of_truncation(self.output[value].flags)))
            }
            _ => None,
        }
    }

    /// The extension of `value` that costs nothing.
    pub(super) fn known_upper(&self, value: Value) -> Upper {
        self.truncated_from(value).map_or(Upper::Garbage, |(_, upper)| upper)
    }

    /// `value` in the low bits of a `wider`, with `upper` above it.
    pub(super) fn widen(&mut self, value: Value, wider: Type, upper: Upper) -> Value {
        match (upper, self.truncated_from(value)) {
            (Upper::Garbage, Some((source, _))) => self.resize(Op::ZExt, wider, source),
            // Small negative numbers make better immediates than large positive ones.
            (Upper::Garbage, None) if self.literal(value).is_some() && self.ty(value) != Type::I1 => {
                self.cast(Op::SExt, wider, value)
            }
            (Upper::Sign, _) => self.cast(Op::SExt, wider, value),
            _ => self.cast(Op::ZExt, wider, value),
        }
    }

    /// The low bits of `value`, of which the rest are known to be `upper`.
    pub(super) fn narrow(&mut self, value: Value, ty: Type, upper: Upper) -> Value {
        if self.ty(value) == ty {
            return value;
        }
        self.build(Node::new(Op::Trunc, ty, &[value]).with_flags(upper.truncation_flags()))
    }

    /// A value that is the same for all its users even if it was poison, when promises about it may be false.
    pub(super) fn freeze(&mut self, value: Value) -> Value {
        match self.form(value) {
            Some(Form::Promoted(container, _)) => {
                let container = self.freeze(container);
                self.composite(self.ty(value), Form::Promoted(container, Upper::Garbage))
            }
            Some(Form::Split(_)) => value,
            None if self.output[value].op == Op::Undef => self.int(self.ty(value), 0),
            None => {
                self.output[value].flags &= Flags::POINTER | Flags::LOW_HALF;
                value
            }
        }
    }

    /// `Trunc`, `ZExt` or `SExt` from or to a composite.
    pub(super) fn resize_composite(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, ..], .. } = node;
        let wanted = match op {
            Op::Trunc => Upper::Garbage,
            Op::ZExt => Upper::Zero,
            _ => Upper::Sign,
        };
        if let Some(Form::Promoted(container, upper)) = self.form(a) {
            let spare = self.ty(container).bits() - self.ty(a).bits();
            let container = match wanted {
                _ if wanted == upper => container,
                Upper::Garbage => container,
                Upper::Zero => {
                    let ones = self.int(self.ty(container), -1);
                    let mask = self.shift(Op::LShr, ones, spare);
                    self.binary(Op::And, container, mask)
                }
                Upper::Sign => {
                    let at_top = self.shift(Op::Shl, container, spare);
                    self.shift(Op::AShr, at_top, spare)
                }
            };
            return match ty.bits() <= self.ty(container).bits() {
                true => self.narrow(container, ty, wanted),
                false => self.cast(op, ty, container),
            };
        }
        if self.is_promoted(ty) {
            let container = self.cast(op, self.container(ty), a);
            let upper = if op == Op::Trunc { Upper::of_truncation(node.flags) } else { wanted };
            return self.composite(ty, Form::Promoted(container, upper));
        }
        let mut parts = self.parts(a);
        if self.is_register(ty) {
            return self.cast(Op::Trunc, ty, parts[0]);
        }
        let (word, count) = self.parts_of(ty);
        parts[0] = self.cast(op, word, parts[0]);
        let fill = if op == Op::SExt { self.sign_fill(parts[parts.len() - 1]) } else { self.int(word, 0) };
        parts.resize(count, fill);
        self.assemble(ty, &parts, Upper::Garbage)
    }
}
