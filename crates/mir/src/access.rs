//! Which memory an instruction touches. The answer follows from its semantics, so every instruction has one.

use std::fmt::{self, Display};

use tenonc_ir::{Module, Type};
use tenonc_isa::{AccessInfo, Direction, IndexExtension, Isa, RelocationId};

use crate::{Address, Anchor, Constraint, Function, Inst, MemoryReference, Object, Operand, Reg, SlotKind};

/// One access of one instruction.
#[derive(Clone, Copy, Debug)]
pub struct MemoryAccess {
    pub direction: Direction,
    pub ty: Type,
    /// `None` if its address is not a sum of that form.
    pub place: Option<Place>,
    pub reference: MemoryReference,
}

/// anchor + base + index * scale + offset, with the registers as they were before the instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub anchor: Anchor,
    /// How the anchor is referred to. One that stands for no reach names a table entry rather than the symbol.
    pub relocation: RelocationId,
    pub base: Reg,
    pub index: Reg,
    pub extension: IndexExtension,
    /// 0 with no index.
    pub scale: i64,
    /// In bytes.
    pub offset: i64,
}

impl From<Address> for Place {
    fn from(Address { base, index, scale, extension, relocation, displacement, anchor }: Address) -> Self {
        let scale = if index.is_none() { 0 } else { 1 << scale };
        Self { anchor, relocation, base, index, extension, scale, offset: displacement.into() }
    }
}

impl Place {
    fn add_register(&mut self, register: Reg, factor: i64, extension: IndexExtension) -> Option<()> {
        if register.is_none() {
            return Some(());
        }
        if self.base.is_none() && factor == 1 && extension == IndexExtension::None {
            self.base = register;
        } else {
            self.index.is_none().then_some(())?;
            (self.index, self.scale, self.extension) = (register, factor, extension);
        }
        Some(())
    }

    fn add(&mut self, term: Self, factor: i64) -> Option<()> {
        if term.anchor != Anchor::None {
            (self.anchor == Anchor::None && factor == 1).then_some(())?;
            (self.anchor, self.relocation) = (term.anchor, term.relocation);
        }
        self.offset = self.offset.checked_add(term.offset.checked_mul(factor)?)?;
        self.add_register(term.base, factor, IndexExtension::None)?;
        self.add_register(term.index, term.scale.checked_mul(factor)?, term.extension)
    }
}

impl Function {
    /// Whether the access is to a slot that allocation made.
    pub fn is_spill(&self, reference: &MemoryReference) -> bool {
        matches!(reference.object, Object::Slot(slot) if self.frame.slots[slot].kind == SlotKind::Spill)
    }

    /// Loads come before stores. A call or an opaque instruction touches more: see [`tenonc_isa::Effects::ANY_MEMORY`].
    pub fn accesses<'a>(&'a self, isa: &'a Isa, inst: &Inst) -> impl Iterator<Item = MemoryAccess> + use<'a> {
        let operands = self.operands(inst);
        isa[inst.opcode].accesses.iter().zip(self.references(inst)).map(move |(info, &reference)| MemoryAccess {
            direction: info.direction,
            ty: info.ty,
            place: place(info, operands),
            reference,
        })
    }
}

#[inline]
fn place(info: &AccessInfo, operands: &[Operand]) -> Option<Place> {
    match (&info.terms[..], info.register, info.offset) {
        (&[(index, 1)], None, 0)
            if let Operand::Address(address) = operands[usize::from(index)]
                && address.index.is_none() =>
        {
            let relocation = if address.anchor == Anchor::None { RelocationId::NONE } else { address.relocation };
            Some(Place { relocation, extension: IndexExtension::None, ..address.into() })
        }
        _ => sum_of_terms(info, operands),
    }
}

fn sum_of_terms(info: &AccessInfo, operands: &[Operand]) -> Option<Place> {
    (info.register.is_some() || !info.terms.is_empty()).then_some(())?;
    let mut sum = Place { base: info.register.map_or(Reg::NONE, Reg::from), offset: info.offset, ..Place::default() };
    for &(index, factor) in &info.terms {
        let term = match operands[usize::from(index)] {
            Operand::Address(address) => address.into(),
            Operand::Immediate(offset) => Place { offset, ..Place::default() },
            Operand::Symbol { anchor, offset, relocation } => {
                Place { anchor, relocation, offset: offset.into(), ..Place::default() }
            }
            // A register that is also updated has its old value in its tied use.
            Operand::Reg(own) => {
                let mut registers = operands.iter().filter_map(Operand::as_reg);
                let old = registers.find(|other| other.constraint == Constraint::Tied(index)).unwrap_or(&own);
                match info.extended == Some(index) {
                    true => Place { index: old.reg, scale: 1, extension: IndexExtension::Zero32, ..Place::default() },
                    false => Place { base: old.reg, ..Place::default() },
                }
            }
            _ => return None,
        };
        sum.add(term, factor)?;
    }
    Some(sum)
}

impl Place {
    /// A symbol goes by its own name, unless its relocation stands for something else.
    pub fn display_anchor<'a>(&'a self, isa: &'a Isa, module: &'a Module) -> impl Display + 'a {
        let anchor = self.anchor.display(Some(module));
        fmt::from_fn(move |f| match isa.relocations.get(self.relocation) {
            Some(relocation) if relocation.stands_for.is_empty() => write!(f, "{}({anchor})", relocation.name),
            _ => anchor.fmt(f),
        })
    }

    /// The same notation on every target: `[rdi+rcx*4-8]`.
    pub fn display<'a>(&'a self, isa: &'a Isa, module: &'a Module) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            let extension = match self.extension {
                IndexExtension::None => "",
                IndexExtension::Zero32 => ".zext",
                IndexExtension::Sign32 => ".sext",
            };
            let scale = if self.scale == 1 { String::new() } else { format!("*{}", self.scale) };
            let parts = [
                (self.anchor != Anchor::None).then(|| self.display_anchor(isa, module).to_string()),
                (!self.base.is_none()).then(|| self.base.display(isa).to_string()),
                (!self.index.is_none()).then(|| format!("{}{extension}{scale}", self.index.display(isa))),
            ];
            let sum = parts.into_iter().flatten().collect::<Vec<_>>().join("+");
            match self.offset {
                offset if sum.is_empty() => write!(f, "[{offset}]"),
                0 => write!(f, "[{sum}]"),
                offset => write!(f, "[{sum}{offset:+}]"),
            }
        })
    }
}
