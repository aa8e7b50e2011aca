//! What is known about one memory access, packed to fit an instruction's immediate.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Ordering {
    #[default]
    NotAtomic,
    /// LLVM's `unordered` and `monotonic`.
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
    Sequential,
}

impl Ordering {
    pub const ALL: [Self; 6] =
        [Self::NotAtomic, Self::Relaxed, Self::Acquire, Self::Release, Self::AcquireRelease, Self::Sequential];

    pub fn name(self) -> &'static str {
        ["plain", "relaxed", "acquire", "release", "acq_rel", "seq_cst"][self as usize]
    }
}

/// From the widest to the narrowest. Treating one as a wider one is always safe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    System,
    Device,
    Group,
    /// The lanes that run together.
    Wave,
}

impl Scope {
    pub const ALL: [Self; 4] = [Self::System, Self::Device, Self::Group, Self::Wave];

    /// From LLVM's `syncscope`.
    pub fn from_name(name: &[u8]) -> Self {
        match name.strip_suffix(b"-one-as").unwrap_or(name) {
            b"agent" => Self::Device,
            b"workgroup" => Self::Group,
            b"wavefront" | b"singlethread" => Self::Wave,
            _ => Self::System,
        }
    }
}

crate::op::named_enum! {
    /// What an atomic read-modify-write stores.
    RmwOp {
        Exchange "xchg", Add "add", Sub "sub", And "and", Nand "nand", Or "or", Xor "xor",
        SMax "max", SMin "min", UMax "umax", UMin "umin",
        FAdd "fadd", FSub "fsub", FMax "fmax", FMin "fmin", FMaximum "fmaximum", FMinimum "fminimum",
        IncrementWrap "uinc_wrap", DecrementWrap "udec_wrap", SubIfNoWrap "usub_cond", SubSaturate "usub_sat",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access(pub u64);

macro_rules! fields {
    ($($(#[$meta:meta])* $get:ident, $with:ident: $ty:ty = $shift:literal, $width:literal, $decode:expr;)*) => {$(
        $(#[$meta])*
        #[inline]
        pub fn $get(self) -> $ty {
            ($decode)(self.0 >> $shift & ((1 << $width) - 1))
        }

        #[inline]
        #[must_use]
        pub fn $with(self, value: $ty) -> Self {
            let mask: u64 = ((1 << $width) - 1) << $shift;
            Self(self.0 & !mask | (value as u64) << $shift & mask)
        }
    )*};
}

impl Access {
    fields! {
        align_log2, with_align_log2: u32 = 0, 6, |bits| bits as u32;
        is_volatile, with_volatile: bool = 6, 1, |bits| bits != 0;
        /// The memory never changes while it can be read.
        is_invariant, with_invariant: bool = 7, 1, |bits| bits != 0;
        /// For a compare-and-exchange, one that is as strong as both of its orderings.
        ordering, with_ordering: Ordering = 8, 3, |bits| Ordering::ALL[bits as usize];
        /// Atomic only against signal handlers on the same thread.
        is_single_thread, with_single_thread: bool = 11, 1, |bits| bits != 0;
        rmw_op, with_rmw_op: RmwOp = 12, 5, |bits| RmwOp::ALL[bits as usize];
        /// For a block copy, whose `align_log2` is the destination's.
        source_align_log2, with_source_align_log2: u32 = 17, 6, |bits| bits as u32;
        /// A block copy or fill that may not become a call.
        is_always_inline, with_always_inline: bool = 23, 1, |bits| bits != 0;
        address_space, with_address_space: u32 = 24, 17, |bits| bits as u32;
        /// The threads that an atomic access or a fence synchronizes with, unless it is for a single one.
        scope, with_scope: Scope = 41, 2, |bits| Scope::ALL[bits as usize];
        /// Numbers one of the function's [`crate::AliasTags`]. 0 promises nothing.
        alias_tag, with_alias_tag: u32 = 44, 20, |bits| bits as u32;
    }

    pub const MAX_ALIAS_TAG: u32 = (1 << 20) - 1;

    /// A plain access; `align` is a power of two.
    pub fn aligned(align: u64) -> Self {
        Self(0).with_align_log2(align.trailing_zeros())
    }

    pub fn align(self) -> u64 {
        1 << self.align_log2()
    }

    /// The same access, `offset` bytes further on.
    #[must_use]
    pub fn at_offset(self, offset: u64) -> Self {
        self.with_align_log2(self.align_log2().min(offset.trailing_zeros()))
    }

    /// Neither volatile nor atomic, so it may be moved, merged or dropped.
    #[inline]
    pub fn is_plain(self) -> bool {
        self.with_volatile(false).with_ordering(Ordering::NotAtomic) == self
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "align {}", self.align())?;
        for (set, word) in [
            (self.is_volatile(), "volatile"),
            (self.is_invariant(), "invariant"),
            (self.ordering() != Ordering::NotAtomic, self.ordering().name()),
        ] {
            if set {
                write!(f, " {word}")?;
            }
        }
        match self.address_space() {
            0 => Ok(()),
            space => write!(f, " addrspace({space})"),
        }
    }
}
