//! The memory that an instruction touches.

use std::fmt;

use tenonc_mir::{Anchor, MemoryAccess, Place};

use super::{Instruction, Register};
use crate::ir::Type;

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// A load.
    Read,
    /// A store.
    Write,
    /// An atomic read-modify-write. A plain one is two accesses.
    ReadWrite,
}

/// One access to memory.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    instruction: Instruction<'a>,
    inner: MemoryAccess,
}

/// A sum: (a frame slot or a symbol) + base + index * scale + offset, of which any part may be missing.
/// It displays in brackets: `[rsp-4]`.
///
/// Registers are as they were before the instruction, so a `push` writes below its base.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    instruction: Instruction<'a>,
    place: Place,
}

impl<'a> Instruction<'a> {
    /// Its loads, then its stores.
    ///
    /// ```
    /// # let mut options = tenonc::Options::default();
    /// # options.triple = Some("x86_64-linux-gnu".to_owned());
    /// options.add_machine_pass("look", tenonc::mir::Point::AfterFraming, |function| {
    ///     let load = function.instructions().next().unwrap();
    ///     let access = load.accesses().next().unwrap();
    ///     let address = access.address().unwrap();
    ///     assert_eq!(function.register_name(address.base().unwrap()), "rdi");
    ///     assert_eq!((address.offset(), access.width()), (12, 4));
    ///     Ok(())
    /// });
    /// let source = "define i32 @f(ptr %p) { %q = getelementptr i32, ptr %p, i64 3 %x = load i32, ptr %q ret i32 %x }";
    /// tenonc::compile("f.ll", source.into(), &options, &mut std::io::stderr())?;
    /// # Ok::<(), tenonc::Error>(())
    /// ```
    pub fn accesses(&self) -> impl Iterator<Item = Access<'a>> + use<'a> {
        let instruction = *self;
        self.code.accesses(self.context.isa, self.inst()).map(move |inner| Access { instruction, inner })
    }
}

impl<'a> Access<'a> {
    /// Whether it reads or writes.
    pub fn direction(&self) -> Direction {
        match self.inner.direction {
            tenonc_isa::Direction::Read => Direction::Read,
            tenonc_isa::Direction::Write => Direction::Write,
            tenonc_isa::Direction::Both => Direction::ReadWrite,
        }
    }

    /// Where it is. `None` if the instruction computes that in a way that an [`Address`] cannot say.
    pub fn address(&self) -> Option<Address<'a>> {
        Some(Address::new(self.instruction, self.inner.place?))
    }

    /// What it reads or writes.
    pub fn ty(&self) -> Type {
        Type(self.inner.ty)
    }

    /// How many bytes it touches.
    pub fn width(&self) -> u32 {
        self.inner.reference.bytes
    }

    /// The alignment that its address is known to have, in bytes.
    pub fn align(&self) -> u64 {
        self.inner.reference.access.align()
    }

    /// Whether it is volatile.
    pub fn is_volatile(&self) -> bool {
        self.inner.reference.access.is_volatile()
    }

    /// Whether it is atomic.
    pub fn is_atomic(&self) -> bool {
        self.inner.reference.access.ordering() != tenonc_ir::Ordering::NotAtomic
    }

    /// Whether it saves or reloads a value for which allocation had no register.
    pub fn is_spill(&self) -> bool {
        self.instruction.code.is_spill(&self.inner.reference)
    }
}

impl<'a> Address<'a> {
    pub(super) fn new(instruction: Instruction<'a>, place: Place) -> Self {
        Self { instruction, place }
    }

    /// The base register.
    pub fn base(&self) -> Option<Register> {
        Register::new(self.place.base)
    }

    /// The number of the frame slot. Framing turns it into a base and an offset.
    pub fn slot(&self) -> Option<u32> {
        if let Anchor::Slot(slot) = self.place.anchor { Some(slot.0) } else { None }
    }

    /// The function or variable, as `@name`. For anything else that the linker places, it is a text with no leading
    /// `@`: one of the function's constants or tables, or a table entry under the name of its relocation.
    pub fn symbol(&self) -> Option<String> {
        let is_symbolic = !matches!(self.place.anchor, Anchor::None | Anchor::Slot(_));
        let context = self.instruction.context;
        is_symbolic.then(|| self.place.display_anchor(context.isa, context.module).to_string())
    }

    /// The index register, and what it is multiplied by.
    pub fn index(&self) -> Option<(Register, i64)> {
        Some((Register::new(self.place.index)?, self.place.scale))
    }

    /// In bytes.
    pub fn offset(&self) -> i64 {
        self.place.offset
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let context = self.instruction.context;
        self.place.display(context.isa, context.module).fmt(f)
    }
}
