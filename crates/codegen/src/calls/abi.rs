//! What a target tells the generic code about its calling convention.

use smallvec::SmallVec;
use tenonc_ir::{Builder, Convention, Param, ParamFlags, Result, SymbolId, Type, Types, Value};
use tenonc_isa::{AddressKindId, ClassId, Opcode, PhysReg, UnitSet};
use tenonc_mir::{Address, Operand, Reg, VReg};

use crate::select::Site;

/// Where one part of an argument or a result travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Register(PhysReg),
    /// At this offset among the arguments on the stack. For a `BY_VALUE` pointer, what it points to is there.
    Stack(u32),
    /// For a result: on a stack of registers that the allocator knows nothing of.
    RegisterStack,
}

#[derive(Clone, Debug, Default)]
pub struct Assignment {
    /// One for each part.
    pub locations: SmallVec<[Location; 8]>,
    pub stack_bytes: u32,
    pub stack_align: u32,
    /// How many of the argument registers of each kind are taken.
    pub integer_registers: u32,
    pub vector_registers: u32,
}

/// The plain facts of a convention.
#[derive(Clone, Debug)]
pub struct Conventions {
    pub stack_pointer: PhysReg,
    pub frame_pointer: PhysReg,
    /// Points at the locals of a frame that is both realigned and dynamic.
    pub base_pointer: PhysReg,
    /// Holds the target of an indirect tail call, so it is neither preserved nor used for arguments.
    pub tail_target: PhysReg,
    /// Where a function hands back the address of a result in memory, if it must.
    pub result_address: Option<PhysReg>,
    pub preserved: UnitSet,
    pub clobbered: UnitSet,
    pub stack_align: u32,
    /// The size and the alignment of a variadic function's copy of its argument registers.
    pub register_save_area: (u32, u32),
    /// The kind of address that plain loads and stores take.
    pub address_kind: AddressKindId,
    pub call: Transfer,
    pub tail_call: Transfer,
    pub ret: Opcode,
}

/// The instructions that go to a function, by its symbol and by a register.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub direct: Opcode,
    pub indirect: Opcode,
}

/// What a target's own letter asks for in a constraint of inline assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Letter {
    Class(ClassId),
    /// One for each part of the value.
    Registers(PhysReg, Option<PhysReg>),
    /// A constant from the first number to the second.
    Immediate(i64, i64),
    /// Registers that the allocator knows nothing of.
    Unallocatable,
}

/// A calling convention: where values go, and the few sequences that no description can give.
pub trait Abi: Sync {
    fn conventions(&self) -> &Conventions;

    fn supports(&self, convention: Convention) -> bool;

    fn assign_arguments(&self, types: &Types, params: &[Param]) -> Result<Assignment>;

    /// None if they do not fit in registers.
    fn assign_results(&self, results: &[Param]) -> Option<Assignment>;

    fn returns_in_registers(&self, results: &[Param]) -> bool {
        self.assign_results(results).is_some()
    }

    /// Widens a value as its `ZERO_EXTEND` or `SIGN_EXTEND` asks, and gives the type that it then has.
    fn extend(&self, site: &mut Site<'_>, value: Value, flags: ParamFlags) -> Result<(Reg, Type)>;

    fn push_on_register_stack(&self, site: &mut Site<'_>, value: Reg) -> Result<()>;

    fn pop_from_register_stack(&self, site: &mut Site<'_>, result: Option<VReg>) -> Result<()>;

    /// An operand that a call to a variadic function has beyond its arguments.
    fn variadic_operand(&self, site: &mut Site<'_>, arguments: &Assignment) -> Result<Option<Operand>>;

    /// The registers that may hold variadic arguments, each with its type and its offset in the save area.
    fn variadic_registers(&self, named: &Assignment) -> Vec<(PhysReg, Type, i32)>;

    fn start_variadic_list(&self, site: &mut Site<'_>, list: Address, named: &Assignment) -> Result<()>;

    /// Advances the list, and gives the address of the argument that it was at.
    fn next_variadic_argument(&self, builder: &mut Builder<'_>, list: Value, ty: Type) -> Result<Value>;

    fn copy_variadic_list(&self, site: &mut Site<'_>, to: Address, from: Address) -> Result<()>;

    /// Copies memory without a call, which would disturb the outgoing arguments.
    fn copy_memory(&self, site: &mut Site<'_>, to: Address, from: Address, bytes: u64) -> Result<()>;

    fn address_of(&self, site: &mut Site<'_>, result: VReg, address: Address) -> Result<()>;

    /// Makes room above the outgoing arguments, and moves the stack pointer down to match.
    fn allocate(&self, site: &mut Site<'_>, result: VReg, bytes: Reg, align: u64) -> Result<()>;

    fn frame_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()>;

    fn return_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()>;

    /// Asks the dynamic linker for the address of this thread's copy of `symbol`.
    fn thread_local(&self, site: &mut Site<'_>, symbol: SymbolId, result: VReg) -> Result<()>;

    /// The instruction that takes the place of the call to this intrinsic, and follows the same convention.
    fn builtin(&self, _name: &[u8]) -> Option<Opcode> {
        None
    }

    /// A letter of a constraint, or several after `^`, other than those that mean the same on every target.
    fn constraint_letter(&self, letter: &str) -> Option<Letter>;
}
