//! How the vectors of the function as read are held.
//!
//! A form is a list of parts of one type: registers, or a scalar for each lane. Pointers are held as integers. In
//! registers, a vector of `i1` is a mask, with lanes of any width that are all ones or all zeros.
//!
//! A vector starts in the form that its instruction gave. Other forms are made when first asked for, right after the
//! definition, so that they serve every use and stay out of inner loops.

use std::cmp::Ordering;

use tenonc_ir::{Flags, Op, Span, Table, Type, Value, entity};

use super::Rewriter;
use super::emit::{Extension, Values};

entity!(FormId(u32), "form");

#[derive(Clone, Copy)]
struct Form {
    part: Type,
    parts: Span,
    next: FormId,
}

#[derive(Default)]
pub(super) struct Forms {
    /// Each vector's first form, and the instruction before which further ones go.
    definitions: Table<Value, (FormId, Value)>,
    forms: Table<FormId, Form>,
    parts: Vec<Value>,
    /// That instruction, for the vectors now being defined.
    pub continuation: Value,
}

impl Forms {
    pub fn reset(&mut self, value_count: usize) {
        self.definitions.reset(value_count, (FormId::NONE, Value::NONE));
        self.forms.clear();
        self.parts.clear();
    }

    fn of(&self, value: Value) -> impl Iterator<Item = Form> {
        let first = self.definitions.get(value).and_then(|definition| definition.0.get());
        std::iter::successors(first, |&id| self.forms[id].next.get()).map(|id| self.forms[id])
    }

    fn parts(&self, form: Form) -> Values {
        Values::from_slice(&self.parts[form.parts.range()])
    }
}

pub(super) fn is_mask(ty: Type) -> bool {
    ty.element() == Type::I1
}

pub(super) fn part_count(ty: Type, part: Type) -> u32 {
    ty.lanes().div_ceil(part.lanes())
}

impl Rewriter<'_> {
    /// The type of a lane as a scalar part.
    pub fn element(&self, ty: Type) -> Type {
        self.emit.layout.without_pointers(ty.element())
    }

    /// The register type that holds the lanes of `ty` as they lie in memory.
    pub fn register_for(&self, ty: Type) -> Option<Type> {
        self.emit.registers.of(self.element(ty)).filter(|_| ty.lanes() > 1)
    }

    /// The type of the parts that `value` was defined with. Constants have none.
    pub fn held_as(&self, value: Value) -> Option<Type> {
        self.state.forms.of(value).next().map(|form| form.part)
    }

    /// Whether its lanes are at hand as scalars, and no register has been filled with them.
    pub fn is_scattered(&self, value: Value) -> bool {
        self.state.forms.of(value).all(|form| !form.part.is_vector())
    }

    pub fn is_held_wide(&self, value: Value) -> bool {
        self.held_as(value).is_some_and(|part| self.emit.is_wide(part))
    }

    /// Whether it came about in narrow registers, so that a wide one would have to be put together.
    pub fn is_held_narrow(&self, value: Value) -> bool {
        self.held_as(value).is_some_and(|part| part.is_vector() && !self.emit.is_wide(part))
    }

    /// Whether the vectors among `values` fill wide registers. Masks follow the others, or else the way they are held.
    pub fn suit_wide(&self, values: &[Value]) -> bool {
        let types = values.iter().map(|&value| self.emit.ty(value));
        let mut others = types.filter(|&ty| ty.is_vector() && !is_mask(ty)).peekable();
        match others.peek() {
            Some(_) => others.all(|ty| self.emit.wide_for(ty).is_some()),
            None => values.iter().any(|&value| self.is_held_wide(value)),
        }
    }

    pub fn at_width<T>(&mut self, is_wide: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let was_wide = self.emit.use_width(is_wide);
        let result = work(self);
        self.emit.use_width(was_wide);
        result
    }

    /// The best type of part for a vector of type `ty` that meets `others`.
    pub fn common_part(&self, ty: Type, others: &[Value]) -> Type {
        let register = if is_mask(ty) && ty.lanes() > 1 {
            let held = others.iter().filter_map(|&other| self.held_as(other)).filter(|part| part.is_vector());
            let held = held.filter_map(|part| self.emit.registers.of(part.element()));
            held.max_by_key(|part| part.lanes()).or_else(|| self.emit.registers.mask(ty.lanes()))
        } else {
            self.register_for(ty)
        };
        register.unwrap_or_else(|| self.element(ty))
    }

    pub fn define(&mut self, value: Value, parts: &[Value]) {
        let fitted = self.fit(value, parts);
        let form = self.add_form(value, fitted.as_ref().map_or(parts, std::slice::from_ref), FormId::NONE);
        self.state.forms.definitions[value] = (form, self.state.forms.continuation);
    }

    /// The type with no padding in place of `part`, if the target has one for a `ty`.
    pub fn fitted(&self, ty: Type, part: Type) -> Type {
        self.emit.short(part, ty.lanes()).unwrap_or(part)
    }

    /// For a vector that has such a type: a whole register that is a view of one of those.
    fn fit(&mut self, value: Value, parts: &[Value]) -> Option<Value> {
        let (&[part], lanes) = (parts, self.emit.ty(value).lanes()) else { return None };
        let whole = self.emit.whole(self.emit.ty(part)).unwrap_or(self.emit.ty(part));
        let short = self.emit.short(whole, lanes)?;
        let is_short = self.emit.ty(part) == short;
        let part = if is_short { part } else { self.emit.shorten(part, short, self.first_fresh) };
        Some(self.emit.view(part, whole))
    }

    /// Gives a scalar instruction its result, which is an integer if it stands for a pointer.
    pub fn replace(&mut self, value: Value, scalar: Value) {
        self.state.replacements[value] = self.emit.cast(Op::IntToPtr, self.emit.ty(value), scalar);
    }

    fn add_form(&mut self, value: Value, parts: &[Value], next: FormId) -> FormId {
        let part = self.emit.ty(parts[0]);
        debug_assert_eq!(parts.len() as u32, part_count(self.emit.ty(value), part));
        if 2 * self.emit.ty(value).lanes() <= part.lanes() {
            let is_bitcast = self.inst(parts[0]).op == Op::Bitcast;
            let register = if is_bitcast { self.emit.function.arg(parts[0], 0) } else { parts[0] };
            let inst = &mut self.emit.function[register];
            if register.index() >= self.first_fresh && (inst.op == Op::Param || !inst.block.is_none()) {
                inst.flags |= Flags::LOW_HALF;
            }
        }
        let forms = &mut self.state.forms;
        forms.forms.push(Form { part, parts: Span::append(&mut forms.parts, parts.iter().copied()), next })
    }

    /// A scalar for each lane.
    pub fn lanes(&mut self, value: Value) -> Values {
        self.parts(value, self.element(self.emit.ty(value)))
    }

    /// The vector `value` as parts of type `part`.
    pub fn parts(&mut self, value: Value, part: Type) -> Values {
        if let Some(whole) = self.emit.whole(part) {
            let register = self.parts(value, whole)[0];
            return Values::from_elem(self.emit.view(register, part), 1);
        }
        let forms = &self.state.forms;
        if let Some(form) = forms.of(value).find(|form| form.part == part) {
            return forms.parts(form);
        }
        let Some(first) = forms.of(value).next() else {
            let lanes = self.constant_lanes(value);
            return self.gather(&lanes, part);
        };
        let (first_id, position) = forms.definitions[value];
        let resumed = (self.emit.position, self.emit.origin, self.emit.use_width(false));
        self.move_to(position);
        self.emit.origin = self.inst(value).origin;
        let parts = self.new_form(value, first.part, part);
        let parts = self.fit(value, &parts).map_or(parts, |fitted| Values::from_elem(fitted, 1));
        self.state.forms.forms[first_id].next = self.add_form(value, &parts, self.state.forms.forms[first_id].next);
        (self.emit.position, self.emit.origin) = (resumed.0, resumed.1);
        self.emit.use_width(resumed.2);
        self.first_fresh = self.emit.function.values.len();
        parts
    }

    /// Makes parts of type `to` from those of type `from`, which `value` has.
    fn new_form(&mut self, value: Value, from: Type, to: Type) -> Values {
        let (ty, source) = (self.emit.ty(value), self.parts(value, from));
        let (narrow_from, narrow_to) = (self.emit.narrowed(from), self.emit.narrowed(to));
        if !from.is_vector() {
            return self.gather(&source, to);
        }
        if from != narrow_from && to == narrow_from {
            return self.emit.halves(&source, ty.lanes());
        }
        if to != narrow_to {
            let direct = match from.element_bits().cmp(&to.element_bits()) {
                Ordering::Less => {
                    let source = self.parts(value, narrow_from);
                    self.emit.extend_lows(Op::SExtLow, &source, ty.lanes(), to)
                }
                Ordering::Greater if from != narrow_from => {
                    self.emit.at_width(true, |emit| emit.resize(&source, ty.lanes(), to, Extension::Mask))
                }
                _ => None,
            };
            return direct.unwrap_or_else(|| {
                let halves = self.parts(value, narrow_to);
                self.emit.joined(&halves)
            });
        }
        let source = self.parts(value, narrow_from);
        let resized = to.is_vector().then(|| self.emit.resize(&source, ty.lanes(), to, Extension::Mask));
        resized.flatten().unwrap_or_else(|| {
            let lanes = self.scatter(&source, ty);
            self.gather(&lanes, to)
        })
    }

    fn constant_lanes(&mut self, constant: Value) -> Values {
        let ty = self.emit.ty(constant);
        let lane = match self.inst(constant).op {
            Op::Vector => return self.args(constant).into_iter().map(|lane| self.as_lane(lane)).collect(),
            // Even an undefined mask is all ones or all zeros in each lane.
            Op::Undef if !is_mask(ty) => self.emit.undef(self.element(ty)),
            _ => self.emit.int(self.element(ty), 0),
        };
        Values::from_elem(lane, ty.lanes() as usize)
    }

    /// A scalar, as an integer if it is a pointer.
    pub fn as_lane(&mut self, scalar: Value) -> Value {
        let inst = self.inst(scalar);
        let element = self.element(inst.ty);
        match inst.op {
            Op::Const | Op::Undef if inst.ty != element => self.emit.function.create(inst.op, element, &[], inst.imm),
            _ => self.emit.cast(Op::PtrToInt, element, scalar),
        }
    }

    /// Puts lanes into parts of type `part`. Any that are narrower than its lanes are sign-extended.
    pub fn gather(&mut self, lanes: &[Value], part: Type) -> Values {
        if !part.is_vector() {
            return lanes.into();
        }
        let mut parts = Values::new();
        let mut previous: &[Value] = &[];
        for chunk in lanes.chunks(part.lanes() as usize) {
            if chunk == previous {
                parts.push(parts[parts.len() - 1]);
                continue;
            }
            let mut wide = Values::new();
            for &lane in chunk {
                wide.push(match chunk[..wide.len()].iter().position(|&earlier| earlier == lane) {
                    Some(earlier) => wide[earlier],
                    None if self.emit.is_undef(lane) => self.emit.undef(part.element()),
                    None => self.emit.cast(Op::SExt, part.element(), lane),
                });
            }
            parts.push(self.emit.build(part, &wide));
            previous = chunk;
        }
        parts
    }

    /// The lanes of a vector of type `ty`, from its parts. Any that are wider than its lanes are truncated.
    pub fn scatter(&mut self, parts: &[Value], ty: Type) -> Values {
        let part = self.emit.ty(parts[0]);
        if !part.is_vector() {
            return parts.into();
        }
        if self.emit.is_wide(part) {
            let halves = self.emit.halves(parts, ty.lanes());
            return self.scatter(&halves, ty);
        }
        let mut lanes = Values::new();
        for &register in parts {
            let wide = self.emit.extract_all(register, part.lanes().min(ty.lanes() - lanes.len() as u32));
            lanes.extend(wide.into_iter().map(|lane| self.emit.cast(Op::Trunc, self.element(ty), lane)));
        }
        lanes
    }

    /// One lane, extracted here rather than at the definition.
    pub fn lane(&mut self, value: Value, lane: u32) -> Value {
        let Some(part) = self.held_as(value) else { return self.lanes(value)[lane as usize] };
        let part = self.emit.narrowed(part);
        let holder = self.parts(value, part)[(lane / part.lanes()) as usize];
        if !part.is_vector() {
            return holder;
        }
        let wide = self.emit.at_width(false, |emit| emit.extract(holder, lane % part.lanes()));
        self.emit.cast(Op::Trunc, self.element(self.emit.ty(value)), wide)
    }
}
