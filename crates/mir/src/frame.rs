//! A function's stack frame: what selection and allocation ask of it, and how to unwind it.

use tenonc_ir::{SlotId, Table};
use tenonc_isa::{PhysReg, UnitSet};

use crate::VReg;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    /// A variable of the IR's (these come first, with the IR's numbers), or scratch space.
    Local,
    Spill,
    /// An argument, at this offset in the area where the caller put them.
    Incoming(i32),
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub size: u64,
    pub align: u64,
    pub kind: SlotKind,
}

#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub slots: Table<SlotId, Slot>,

    // Selection fills these in.
    /// The most that a call passes on the stack. The area lies at the stack pointer for the whole function, so
    /// dynamic allocations go above it.
    pub outgoing_bytes: u32,
    pub outgoing_align: u32,
    /// Tail calls do not count.
    pub has_calls: bool,
    pub has_dynamic_allocas: bool,
    /// It calls something like `setjmp`: no two slots may share memory, and the second return finds only what the
    /// first one had in memory and has not changed.
    pub returns_twice: bool,
    /// The function's attributes, the options or its own instructions ask for a frame pointer.
    pub keeps_frame_pointer: bool,
    /// Registers that the frame needs, such as the frame pointer, and that allocation must leave alone.
    pub reserved: UnitSet,
    /// Registers that the function's convention gives back to its caller unchanged.
    pub preserved: UnitSet,
    /// Preserved registers that calls are taken to clobber, because they keep only a part of them.
    pub partly_preserved: UnitSet,
    /// Where a variadic function keeps the arguments that came in registers, if it ever looks at them.
    pub register_save_area: Option<SlotId>,
    /// The stack protector's slot, which lies above all other locals.
    pub guard: Option<SlotId>,
    /// What holds the address of a result that goes back through memory.
    pub result_address: Option<VReg>,
    /// Parameters and results that the convention extends to a whole register: from how many bits, and if by the sign.
    pub extended: Vec<(VReg, u32, bool)>,
    /// What holds the address of the global offset table, if anything needs that.
    pub global_table: Option<VReg>,
    /// A tail call puts its own arguments where the function's came in.
    pub overwrites_arguments: bool,
    /// The registers that may have brought variadic arguments, as operands of a tail call that passes them on.
    pub forwarded: Vec<crate::Operand>,
    /// How many bytes of arguments it removes from the stack, if that is not left to its caller. Each way out then has
    /// a last operand that says how far above its place on entry the stack pointer must be.
    pub popped_bytes: Option<u32>,
    /// How much more a tail call passes on the stack than the function received.
    pub tail_room: u32,

    // Allocation fills this in.
    /// Every register that the function's own instructions write, clobbers included.
    pub written: UnitSet,

    /// The frame is large enough to step over a guard page, and the function asks that it never does.
    pub is_probed: bool,
    /// The return address is signed while the frame exists.
    pub signs_return: bool,

    /// Set once slots whose lifetimes do not overlap have been given the same memory.
    pub shares_slots: bool,
}

/// A change to the rule for finding the caller's frame. The canonical frame address, CFA, is DWARF's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindOp {
    /// The CFA is this register plus this offset.
    Cfa(PhysReg, i32),
    CfaOffset(i32),
    CfaRegister(PhysReg),
    /// The register's old value is at this offset from the CFA.
    Saved(PhysReg, i32),
    /// The register holds its old value again.
    Restored(PhysReg),
    /// The return address becomes signed, or ceases to be.
    ToggleSigned,
    /// A new register window has been entered, and the return address has gone from one register to the other.
    Window(PhysReg, PhysReg),
    RememberState,
    RestoreState,
}
