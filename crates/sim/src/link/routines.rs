//! The few functions of C's library that the simulator has for objects that lack them.
//!
//! Each becomes one more instruction of the machine, with no bits. It takes its arguments where the description's
//! convention puts them, asks the host, and returns.

use tenonc_ir::{Error, Op, Result, Type};
use tenonc_isa::{
    Effects, Instruction, Isa, Node, NodeId, NodeKind, Opcode, PhysReg, Piece, Semantics, Service, Statement, Template,
};

use crate::memory::PAGE;
use crate::{Image, Memory, Refusal, Region, Segment, Symbol};

/// The numbers by which they ask the host are far from any system call's.
const FIRST_NUMBER: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Routine {
    Read,
    Write,
    Exit,
    Abort,
    PutChar,
    PutString,
    Copy,
    Fill,
    Compare,
    Length,
}

/// Each with its number of arguments.
const FUNCTIONS: [(&str, Routine, usize); 13] = [
    ("exit", Routine::Exit, 1),
    ("_exit", Routine::Exit, 1),
    ("abort", Routine::Abort, 0),
    ("read", Routine::Read, 3),
    ("write", Routine::Write, 3),
    ("putchar", Routine::PutChar, 1),
    ("puts", Routine::PutString, 1),
    ("memcpy", Routine::Copy, 3),
    ("memmove", Routine::Copy, 3),
    ("memset", Routine::Fill, 3),
    ("memcmp", Routine::Compare, 3),
    ("bcmp", Routine::Compare, 3),
    ("strlen", Routine::Length, 1),
];

impl Routine {
    pub fn numbered(number: u64) -> Option<Self> {
        Some(FUNCTIONS.get(usize::try_from(number.checked_sub(FIRST_NUMBER)?).ok()?)?.1)
    }
}

/// Page by page, so that a wild count faults before it takes much memory.
pub(crate) fn read_bytes(memory: &mut Memory, address: u64, count: u64) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    for done in (0..count).step_by(PAGE as usize) {
        bytes.resize((done + PAGE.min(count - done)) as usize, 0);
        memory.read(address.wrapping_add(done), &mut bytes[done as usize..])?;
    }
    Ok(bytes)
}

pub(crate) fn read_string(memory: &mut Memory, address: u64) -> Result<Vec<u8>, Refusal> {
    let bytes = (0..).map(|offset| read_bytes(memory, address.wrapping_add(offset), 1).map(|byte| byte[0]));
    bytes.take_while(|byte| *byte != Ok(0)).collect()
}

/// The routines that a program has asked for.
pub(super) struct Library<'a> {
    isa: &'a mut Isa,
    start: u64,
    entries: Vec<(&'static str, Opcode)>,
    semantics: Semantics,
}

impl<'a> Library<'a> {
    pub fn new(isa: &'a mut Isa, start: u64) -> Self {
        Self { isa, start, entries: Vec::new(), semantics: Semantics::default() }
    }

    /// The address of the function that has this name, if there is one.
    pub fn function(&mut self, name: &[u8]) -> Result<Option<u64>> {
        let Some(number) = FUNCTIONS.iter().position(|it| it.0.as_bytes() == name) else { return Ok(None) };
        let (name, _, count) = FUNCTIONS[number];
        if let Some(position) = self.entries.iter().position(|entry| entry.0 == name) {
            return Ok(Some(self.address(position)));
        }
        let arguments = (0..count).map(|position| self.argument(position)).collect::<Result<Vec<_>>>()?;
        let answer = self.ask(number, &arguments);
        self.semantics.statements = vec![Statement::SetRegister(self.register("results")?, answer), Statement::Return];
        Ok(Some(self.finish(name, Effects::RETURN)))
    }

    /// The address of code that calls the constructors and `main`, and exits with its result.
    pub fn start(&mut self, constructors: &[u64], main: u64) -> Result<u64> {
        if self.address(self.entries.len() + constructors.len() + 2) > self.start + PAGE {
            return Err(Error::new(format!("{} constructors are more than the simulator runs", constructors.len())));
        }
        let start = self.address(self.entries.len());
        for &function in constructors.iter().chain([&main]) {
            self.call_with_arguments(function)?;
        }
        let status = self.node(NodeKind::Register(self.register("results")?), self.isa.pointer, &[]);
        let exit = self.ask(0, &[status]);
        self.semantics.statements = vec![Statement::Perform(exit)];
        self.finish("_finish", Effects::empty());
        Ok(start)
    }

    /// It passes `argc` and `argv`.
    fn call_with_arguments(&mut self, function: u64) -> Result<()> {
        let (word, gap) = (self.isa.pointer, self.isa.simulation.stack_gap);
        let (count, list) = (self.on_stack(gap)?, self.on_stack(gap + word.bytes())?);
        let values = [self.node(NodeKind::Op(Op::Load, 0), word, &[count]), list];
        let function = self.node(NodeKind::Constant(function.into()), word, &[]);
        let registers = self.isa.register_list("c.arguments").unwrap_or_default().iter().zip(values);
        let passed = registers.map(|(&register, value)| Statement::SetRegister(register, value));
        self.semantics.statements = passed.chain([Statement::Call(function)]).collect();
        self.finish("_start", Effects::CALL);
        Ok(())
    }

    pub fn add_to(self, image: &mut Image) {
        let region = Region { addresses: self.start..self.start + PAGE, is_writable: false, is_executable: false };
        image.segments.push(Segment { region, bytes: Vec::new() });
        for (position, &(name, opcode)) in self.entries.iter().enumerate() {
            let address = self.address(position);
            image.symbols.push(Symbol { address, name: name.to_owned(), bytes: 0 });
            image.routines.push((address..self.address(position + 1), opcode));
        }
    }

    /// They are as aligned as any machine's code needs to be.
    fn address(&self, position: usize) -> u64 {
        self.start + 16 * position as u64
    }

    fn register(&self, list: &str) -> Result<PhysReg> {
        let first = self.isa.register_list(&format!("c.{list}")).and_then(|list| list.first().copied());
        first.ok_or_else(|| Error::new(format!("`convention c` has no `{list}`")))
    }

    fn node(&mut self, kind: NodeKind, ty: Type, args: &[NodeId]) -> NodeId {
        self.semantics.nodes.push(Node { kind, ty, args: args.into() });
        NodeId(self.semantics.nodes.len() as u16 - 1)
    }

    fn on_stack(&mut self, offset: u32) -> Result<NodeId> {
        let word = self.isa.pointer;
        let terms = [NodeKind::Register(self.register("stack_pointer")?), NodeKind::Constant(offset.into())];
        let terms = terms.map(|kind| self.node(kind, word, &[]));
        Ok(self.node(NodeKind::Op(Op::Add, 0), word, &terms))
    }

    fn argument(&mut self, position: usize) -> Result<NodeId> {
        let (word, registers) = (self.isa.pointer, self.isa.register_list("c.arguments").unwrap_or_default());
        if let Some(&register) = registers.get(position) {
            return Ok(self.node(NodeKind::Register(register), word, &[]));
        }
        let words = position - registers.len() + usize::from(self.register("link_register").is_err());
        let address = self.on_stack(words as u32 * word.bytes())?;
        Ok(self.node(NodeKind::Op(Op::Load, 0), word, &[address]))
    }

    /// `number` is a position in [`FUNCTIONS`].
    fn ask(&mut self, number: usize, arguments: &[NodeId]) -> NodeId {
        let number = self.node(NodeKind::Constant((FIRST_NUMBER + number as u64).into()), Type::I64, &[]);
        self.node(NodeKind::Service(Service::SystemCall), self.isa.pointer, &[&[number], arguments].concat())
    }

    /// Makes an instruction of the semantics so far, and gives its address.
    fn finish(&mut self, name: &'static str, effects: Effects) -> u64 {
        let (shown, mut text) = (format!("({name})"), Template::default());
        text.push(Piece::Text(&shown));
        let syntax = std::iter::repeat_n(text, self.isa.dialects.len()).collect();
        let opcode = self.isa.instructions.push(Instruction { effects, syntax, ..Instruction::default() });
        self.isa.semantics.push(std::mem::take(&mut self.semantics));
        self.isa.instruction_names.push(&shown);
        self.entries.push((name, opcode));
        self.address(self.entries.len() - 1)
    }
}
