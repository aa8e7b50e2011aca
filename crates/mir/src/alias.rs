//! Whether two accesses may touch the same byte, and so whether two instructions may change places.
//!
//! Every pass asks [`may_overlap`], before selection and after.

use tenonc_ir::{Access, AliasTags, Module, Ordering, SymbolKind};
use tenonc_isa::{Direction, Effects, Isa, Opcode};

use crate::{Anchor, Function, Inst, MemoryAccess, Object, Place, SlotKind};

/// What is known of the memory that one access touches.
#[derive(Clone, Copy, Debug)]
pub struct Footprint<Base> {
    /// Something that is equal only where it is the same address, and the distance from that.
    pub start: Option<(Base, i64)>,
    pub bytes: u32,
    pub object: Object,
    pub access: Access,
}

/// Whether two accesses, of which at least one writes, may touch the same byte.
#[inline]
pub fn may_overlap<Base: PartialEq>(
    module: &Module,
    tags: &AliasTags,
    a: &Footprint<Base>,
    b: &Footprint<Base>,
) -> bool {
    if a.access.address_space() != b.access.address_space() {
        return true;
    }
    if let (Some((base, from)), Some((other, to))) = (&a.start, &b.start)
        && base == other
    {
        let distance = to.wrapping_sub(*from);
        return -i64::from(b.bytes) < distance && distance < a.bytes.into();
    }
    let variable = |symbol| match &module.symbols[symbol].kind {
        SymbolKind::Variable(variable) => Some(variable),
        _ => None,
    };
    let may_share = match (a.object, b.object) {
        _ if a.access.is_invariant() || b.access.is_invariant() => false,
        (Object::Unknown, _) | (_, Object::Unknown) => true,
        // An alias is another name for a part of some variable.
        (Object::Symbol(a), Object::Symbol(b)) => a == b || variable(a).is_none() || variable(b).is_none(),
        (Object::Argument, Object::Symbol(_)) | (Object::Symbol(_), Object::Argument) => true,
        (a, b) => a == b,
    };
    may_share && !tags.keep_apart(a.access, b.access)
}

impl Function {
    /// Whether no access may be moved past the instruction.
    #[inline]
    pub fn is_barrier(&self, isa: &Isa, inst: &Inst) -> bool {
        const BARRIERS: Effects = Effects::ANY_MEMORY.union(Effects::ORDERED).union(Effects::BRANCH);
        match inst.opcode {
            Opcode::COPY | Opcode::UNDEFINED => false,
            opcode => opcode.is_pseudo() || isa[opcode].effects.intersects(BARRIERS | Effects::RETURN),
        }
    }

    /// Once registers are allocated, the caller sees to it that none in the address changes between the two accesses
    /// that it compares.
    #[inline]
    pub fn footprint(&self, found: &MemoryAccess) -> Footprint<Place> {
        let start = found.place.map(|place| (Place { offset: 0, ..place }, place.offset));
        // A symbol's offset may be cut down to the bits that a relocation keeps.
        let start =
            start.filter(|(place, _)| matches!(place.anchor, Anchor::None | Anchor::Slot(_)) || place.base.is_none());
        let (mut object, mut access) = (found.reference.object, found.reference.access);
        match object {
            // A tail call overwrites the arguments that came on the stack, under several names.
            Object::Slot(slot) if matches!(self.frame.slots[slot].kind, SlotKind::Incoming(_)) => {
                object = Object::Unknown
            }
            Object::Slot(_) if self.frame.shares_slots => object = Object::Stack,
            _ => {}
        }
        // Variables of different types may now have the same memory, and only lifetimes kept them apart.
        if self.frame.shares_slots && matches!(object, Object::Unknown | Object::Stack) {
            access = access.with_alias_tag(0).with_invariant(false);
        }
        Footprint { start, bytes: found.reference.bytes, object, access }
    }

    /// Whether two accesses of this function must stay in order. See [`Self::footprint`].
    #[inline]
    pub fn accesses_conflict(&self, module: &Module, a: &MemoryAccess, b: &MemoryAccess) -> bool {
        let (first, second) = (a.reference.access, b.reference.access);
        if first.ordering().max(second.ordering()) != Ordering::NotAtomic || first.is_volatile() && second.is_volatile()
        {
            return true;
        }
        // Only the allocator knows the address of a spill slot.
        let is_spill = |access: &MemoryAccess| self.is_spill(&access.reference);
        (a.direction != Direction::Read || b.direction != Direction::Read)
            && is_spill(a) == is_spill(b)
            && may_overlap(module, &self.alias_tags, &self.footprint(a), &self.footprint(b))
    }

    /// Whether what two instructions do to memory keeps them in order. Registers and state are the caller's concern.
    pub fn memory_conflict(&self, isa: &Isa, module: &Module, first: &Inst, second: &Inst) -> bool {
        let effects = [first, second].map(|inst| isa[inst.opcode].effects);
        let touches = |effects: Effects| effects.intersects(Effects::READS_MEMORY | Effects::WRITES_MEMORY);
        // A trap shows whatever has been stored before it.
        let shows = |a: Effects, b: Effects| a.contains(Effects::MAY_TRAP) && b.contains(Effects::WRITES_MEMORY);
        touches(effects[0]) && self.is_barrier(isa, second)
            || touches(effects[1]) && self.is_barrier(isa, first)
            || shows(effects[0], effects[1])
            || shows(effects[1], effects[0])
            || self
                .accesses(isa, first)
                .any(|a| self.accesses(isa, second).any(|b| self.accesses_conflict(module, &a, &b)))
    }
}
