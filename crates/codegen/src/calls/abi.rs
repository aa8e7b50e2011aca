//! What a target tells the generic code about its calling convention.

use smallvec::SmallVec;
use tenonc_ir::{
    Builder, Convention, Error, Module, Param, ParamFlags, Reach, Result, Symbol, SymbolId, Type, Types, Value,
};
use tenonc_isa::{AddressKindId, ClassId, Isa, Opcode, OperandKind, PhysReg, UnitSet};
use tenonc_mir::{Address, Function, Input, Inst, Operand, Reg, VReg};

use super::{Duty, Window, moves, sequences};
use crate::legalize::{Passing, Routine};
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

impl Assignment {
    /// Takes the next bytes of the stack, in a whole number of `word`s.
    pub fn take_stack(&mut self, bytes: u64, align: u32, word: u32) -> Result<Location> {
        let offset = u64::from(self.stack_bytes).next_multiple_of(align.max(word).into());
        let end = i32::try_from(offset + bytes.next_multiple_of(word.into()));
        self.stack_bytes = end.map_err(|_| Error::new("more than 2 GiB of arguments are not supported"))? as u32;
        self.stack_align = self.stack_align.max(align);
        Ok(Location::Stack(offset as u32))
    }
}

/// Finds what a target's Rust names in its description.
#[derive(Clone, Copy)]
pub struct Names<'a>(pub &'a Isa);

impl<'a> Names<'a> {
    fn found<T>(self, found: Option<T>, what: &str, name: &str) -> Result<T> {
        found.ok_or_else(|| Error::new(format!("the description of {} has no {what} `{name}`", self.0.name)))
    }

    pub fn opcode(self, name: &str) -> Result<Opcode> {
        self.found(self.0.find_instruction(name), "instruction", name)
    }

    pub fn register(self, name: &str) -> Result<PhysReg> {
        self.found(self.0.find_register(name), "register", name)
    }

    pub fn class(self, name: &str) -> Result<ClassId> {
        self.found(self.0.classes.iter().find(|(_, class)| class.name == name).map(|(id, _)| id), "class", name)
    }

    pub fn list(self, name: &str) -> Result<&'a [PhysReg]> {
        self.found(self.0.register_list(name).filter(|list| !list.is_empty()), "list", name)
    }

    /// The units of a list's registers; none if there is no such list.
    pub fn units(self, name: &str) -> UnitSet {
        let list = self.0.register_list(name).unwrap_or_default();
        list.iter().fold(UnitSet::EMPTY, |all, &id| all | self.0.registers[id].units)
    }
}

/// The plain facts of a convention.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    pub stack_pointer: PhysReg,
    pub frame_pointer: PhysReg,
    /// Points at the locals of a frame that is both realigned and dynamic.
    pub base_pointer: PhysReg,
    /// Holds the target of an indirect tail call, so it is neither preserved nor used for arguments.
    /// Without one, no call becomes a jump.
    pub tail_target: PhysReg,
    /// Where a function hands back the address of a result in memory, if it must.
    pub result_address: Option<PhysReg>,
    /// Where a call leaves the return address. It is both preserved and clobbered, so whatever calls saves it.
    pub link_register: Option<PhysReg>,
    pub preserved: UnitSet,
    /// Those of `preserved` that keep only so many bytes.
    pub partly_preserved: (UnitSet, u32),
    pub clobbered: UnitSet,
    pub stack_align: u32,
    /// How much the stack pointer is less than the address that it stands for.
    pub stack_bias: i32,
    /// What any frame keeps at its stack pointer, however little its calls pass there.
    pub least_outgoing: u32,
    pub window: Option<Window>,
    /// The target's own names for functions of the runtime library.
    pub routines: &'static [Routine],
    /// The size and the alignment of a variadic function's copy of its argument registers.
    pub register_save_area: (u32, u32),
    /// That copy lies right below the arguments on the stack, so that all are in a row.
    pub saves_below_arguments: bool,
    /// Arguments and results are extended to the whole of a register.
    pub extends_fully: bool,
    pub passing: Option<Passing>,
    /// The size of a `va_list`.
    pub variadic_list_bytes: u32,
    /// Computes an address, and may write the stack pointer.
    pub address_of: Opcode,
    /// The kind of address that it takes. So do plain loads and stores, if the displacement is small.
    pub address_kind: AddressKindId,
    pub call: Transfer,
    pub tail_call: Transfer,
    pub ret: Opcode,
}

impl Conventions {
    /// Takes the registers from the description's `convention c`, and the instructions by what they do. The
    /// sizes are those of a convention that has one word for a `va_list`.
    pub fn described(isa: &Isa, address_of: &str) -> Result<Self> {
        let names = Names(isa);
        let role = |name: &str| names.list(name).map(|list| list[0]);
        let allocatable = isa.classes.values().iter().fold(UnitSet::EMPTY, |all, class| all | class.allocatable);
        let (preserved, address_of) = (names.units("c.preserved"), names.doing(Duty::AddressOf, address_of)?);
        let kinds = isa[address_of].operands.iter().map(|operand| operand.kind);
        let mut address_kind =
            kinds.filter_map(|kind| if let OperandKind::Address(kind) = kind { Some(kind) } else { None });
        let tail = |duty, name| role("c.tail_target").map_or(Ok(Opcode::NONE), |_| names.doing(duty, name));
        Ok(Self {
            stack_pointer: role("c.stack_pointer")?,
            frame_pointer: role("c.frame_pointer")?,
            base_pointer: role("c.base_pointer").unwrap_or(PhysReg::NONE),
            tail_target: role("c.tail_target").unwrap_or(PhysReg::NONE),
            result_address: role("c.returned_address").ok(),
            link_register: role("c.link_register").ok(),
            preserved: (preserved | names.units("c.link_register")) & allocatable,
            partly_preserved: (UnitSet::EMPTY, 0),
            clobbered: allocatable & !preserved,
            stack_align: 2 * isa.pointer.bytes(),
            stack_bias: 0,
            least_outgoing: 0,
            window: None,
            routines: &[],
            register_save_area: (0, 1),
            saves_below_arguments: false,
            extends_fully: false,
            passing: None,
            variadic_list_bytes: isa.pointer.bytes(),
            address_of,
            address_kind: names.found(address_kind.next_back(), "address in", isa.instruction_name(address_of))?,
            call: Transfer {
                direct: names.doing(Duty::Call, "call.direct")?,
                indirect: names.doing(Duty::IndirectCall, "call.r")?,
            },
            tail_call: Transfer {
                direct: tail(Duty::TailCall, "tail.direct")?,
                indirect: tail(Duty::IndirectTailCall, "tail.r")?,
            },
            ret: names.doing(Duty::Return, "ret")?,
        })
    }
}

/// The instructions that go to a function, by its symbol and by a register.
#[derive(Clone, Copy, Debug, Default)]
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
    Memory,
    /// Registers that the allocator knows nothing of.
    Unallocatable,
}

/// A calling convention: where values go, and the few sequences that no description can give.
pub trait Abi: Sync {
    fn conventions(&self) -> &Conventions;

    /// The rest of the target, if its description has `lanes`.
    fn lanes(&self) -> Option<&dyn crate::lanes::Lanes> {
        None
    }

    /// Looks at the whole module before any function is compiled. `cpu` and `features` are the options'.
    fn survey(
        &mut self,
        _: &Isa,
        _: &mut tenonc_ir::Module,
        _: &dyn tenonc_ir::Bodies,
        _cpu: &str,
        _features: &str,
    ) -> Result<()> {
        Ok(())
    }

    /// A function is compiled after all that have a lower stage, and so may depend on their code.
    fn stage(&self, _: SymbolId) -> u8 {
        0
    }

    /// Gives variables their [`tenonc_ir::Module::late_contents`], once every function is compiled.
    fn conclude(&self, _: &tenonc_ir::Module) -> Result<()> {
        Ok(())
    }

    fn supports(&self, convention: Convention) -> bool {
        matches!(convention, Convention::C | Convention::Fast | Convention::Cold)
    }

    fn assign_arguments(&self, types: &Types, params: &[Param]) -> Result<Assignment>;

    /// None if they do not fit in registers.
    fn assign_results(&self, results: &[Param]) -> Option<Assignment>;

    fn returns_in_registers(&self, results: &[Param]) -> bool {
        self.assign_results(results).is_some()
    }

    /// The type at which a part lies on the stack.
    fn stack_type(&self, param: &Param) -> Type {
        param.ty
    }

    /// The type to which narrower integers are extended, if their attributes ask for that.
    fn extended_type(&self) -> Type {
        Type::I32
    }

    /// Widens a value as its `ZERO_EXTEND` or `SIGN_EXTEND` asks, and gives the type that it then has.
    fn extend(&self, site: &mut Site<'_>, value: Value, flags: ParamFlags) -> Result<(Reg, Type)> {
        sequences::extend(site, value, flags, self.extended_type())
    }

    /// Whether a caller may rely on the extension of a narrow result.
    fn extends_results(&self) -> bool {
        true
    }

    /// How far below the top the register of this name is, if it is one of a stack.
    fn depth_in_register_stack(&self, _name: &str) -> Option<usize> {
        None
    }

    fn push_on_register_stack(&self, site: &mut Site<'_>, _value: Reg, _ty: Type) -> Result<()> {
        Err(site.error("this target has no stack of registers"))
    }

    fn pop_from_register_stack(&self, site: &mut Site<'_>, _result: Option<VReg>) -> Result<()> {
        Err(site.error("this target has no stack of registers"))
    }

    /// An operand that a call to a variadic function has beyond its arguments.
    fn variadic_operand(&self, _site: &mut Site<'_>, _arguments: &Assignment) -> Result<Option<Operand>> {
        Ok(None)
    }

    /// The instructions that make a call with these parameters, and a last input if they take one.
    fn call_for(&self, _types: &Types, _params: &[Param]) -> (Transfer, Option<Input>) {
        (self.conventions().call, None)
    }

    /// The instruction that returns from a function with these parameters.
    fn return_for(&self, _params: &[Param]) -> Opcode {
        self.conventions().ret
    }

    /// How code gets at a symbol, if not in the way that the relocation model would allow.
    fn reach(&self, _symbol: &Symbol, allowed: Reach) -> Reach {
        allowed
    }

    /// Makes the instruction that puts the address of the global offset table in `result`.
    fn find_global_table(&self, _isa: &Isa, _module: &Module, _function: &mut Function, _result: VReg) -> Result<Inst> {
        Err(Error::new("this target has no way to find the global offset table"))
    }

    /// The registers that may hold variadic arguments, each with its type and its offset in the save area.
    fn variadic_registers(&self, named: &Assignment) -> Vec<(PhysReg, Type, i32)>;

    fn start_variadic_list(&self, site: &mut Site<'_>, list: Address, named: &Assignment) -> Result<()>;

    /// Advances the list, and gives the address of the argument that it was at.
    fn next_variadic_argument(&self, builder: &mut Builder<'_>, list: Value, ty: Type) -> Result<Value>;

    fn copy_variadic_list(&self, site: &mut Site<'_>, to: Address, from: Address) -> Result<()> {
        let word = site.context.isa.pointer.bytes();
        sequences::copy_memory(site, to, from, self.conventions().variadic_list_bytes.into(), word)
    }

    /// Copies memory without a call, which would disturb the outgoing arguments.
    fn copy_memory(&self, site: &mut Site<'_>, to: Address, from: Address, bytes: u64) -> Result<()> {
        sequences::copy_memory(site, to, from, bytes, 1)
    }

    fn address_of(&self, site: &mut Site<'_>, result: VReg, address: Address) -> Result<()> {
        moves::emit(site, self.conventions().address_of, &[result.into()], &[Input::Address(address)])
    }

    /// Makes room above the outgoing arguments, and moves the stack pointer down to match.
    fn allocate(&self, site: &mut Site<'_>, result: VReg, bytes: Reg, align: u64) -> Result<()> {
        sequences::allocate(site, result, bytes, align)
    }

    fn frame_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        let frame = sequences::walk_frames(site, depth)?;
        self.address_of(site, result, frame)
    }

    /// By default, it is in the word after the one that the frame pointer points at.
    fn return_address(&self, site: &mut Site<'_>, result: VReg, depth: u64) -> Result<()> {
        let (frame, pointer) = (sequences::walk_frames(site, depth)?, site.context.isa.pointer);
        moves::load(site, result, pointer, moves::advance(frame, pointer.bytes() as i32))
    }

    /// Asks the dynamic linker for the address of this thread's copy of `symbol`.
    fn thread_local(&self, site: &mut Site<'_>, symbol: SymbolId, result: VReg) -> Result<()>;

    /// The instruction that takes the place of the call to this intrinsic, and follows the same convention.
    fn builtin(&self, _name: &[u8]) -> Option<Opcode> {
        None
    }

    /// A letter of a constraint, or several after `^`, other than those that mean the same on every target.
    fn constraint_letter(&self, letter: &str) -> Option<Letter>;
}
