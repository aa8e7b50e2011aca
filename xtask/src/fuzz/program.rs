//! Random programs, in a form that is easy to run and to cut down.
//!
//! They are not in SSA form. Each variable starts as a constant, and every operation has a result for all operands, so
//! a program stays well defined whatever is deleted from it.

pub use crate::sweep::types::{Element, Type, ones};

/// The bits of each lane. A scalar has one.
pub type Lanes = Vec<u128>;

/// A position in [`Function::variables`].
pub type Var = usize;

/// The global `@memory` begins with this many bytes of input, and a function's local array is a copy of them.
pub const INPUT_BYTES: usize = 512;
/// The rest of it takes the results.
pub const MEMORY_BYTES: usize = 2048;
/// Where bases point, so that an index of either sign stays in bounds.
pub const CENTER: usize = 192;
/// An index is taken modulo this, keeping its sign.
pub const INDEX_BOUND: i128 = 16;
/// The size of a block operation is taken modulo this.
pub const SIZE_BOUND: u128 = 128;

#[derive(Clone)]
pub struct Program {
    /// Each calls only earlier ones, and the last takes no values.
    pub functions: Vec<Function>,
    /// How far the pointer `%q` is above `%p`.
    pub distance: usize,
}

#[derive(Clone, Default)]
pub struct Function {
    pub variables: Vec<(Type, Lanes)>,
    /// After the two pointers. Each has an attribute, which may be empty.
    pub params: Vec<(Var, &'static str)>,
    pub results: Vec<Var>,
    pub blocks: Vec<Block>,
    /// Picks one of those that the target has.
    pub convention: usize,
    pub local: Local,
    /// The intrinsic that stands for it, if it is the meaning of an extension's instruction.
    pub intrinsic: Option<String>,
}

/// Where a function's local array is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Local {
    #[default]
    Plain,
    OverAligned,
    /// In the middle of twice this many bytes.
    Far(usize),
    Dynamic,
    /// Its caller passes it by value.
    Passed,
}

#[derive(Clone)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub exit: Exit,
}

#[derive(Clone)]
pub enum Exit {
    Jump(usize),
    /// The first target is for true.
    Branch(Var, [usize; 2]),
    Switch(Var, Vec<(u128, usize)>, usize),
    Return,
}

#[derive(Clone)]
pub struct Statement {
    /// Unique in its program.
    pub id: usize,
    pub op: Op,
    pub args: Vec<Var>,
    pub results: Vec<Var>,
    /// Whether its text claims all that is true of it, such as `nsw` or an alignment.
    pub boasts: bool,
}

/// The names are LLVM's.
#[derive(Clone)]
pub enum Op {
    Move,
    Binary(&'static str),
    /// One whose operands and result have one type.
    Intrinsic(&'static str),
    Overflow(&'static str),
    Compare(&'static str),
    Select,
    Cast(&'static str),
    Extract,
    Insert,
    Shuffle(Vec<u128>),
    Reduce(&'static str),
    /// The first argument of each of these is the address's index.
    Load(Address),
    Store(Address),
    /// Then the operand, and for `cmpxchg` the new value. It gives the old one, and is atomic where it can be.
    Update(&'static str, Address),
    /// Then the size. The source has no index.
    Copy(Address, Address),
    /// Then the size and the byte.
    Fill(Address),
    Call(usize),
}

#[derive(Clone, Copy)]
pub struct Address {
    pub base: Base,
    pub scale: usize,
    pub offset: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    P,
    Q,
    Global,
    Local,
}

impl Function {
    pub fn ty(&self, variable: Var) -> Type {
        self.variables[variable].0
    }

    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.blocks.iter().flat_map(|block| &block.statements)
    }

    pub fn uses(&self, base: Base) -> bool {
        self.statements().any(|statement| match statement.op {
            Op::Load(address) | Op::Store(address) | Op::Fill(address) | Op::Update(_, address) => address.base == base,
            Op::Copy(to, from) => to.base == base || from.base == base,
            _ => false,
        })
    }
}

impl Exit {
    /// With one entry for each edge.
    pub fn targets(&self) -> Vec<usize> {
        match self {
            Self::Jump(target) => vec![*target],
            Self::Branch(_, targets) => targets.to_vec(),
            Self::Switch(_, cases, default) => cases.iter().map(|case| case.1).chain([*default]).collect(),
            Self::Return => Vec::new(),
        }
    }
}

/// What happened at a statement in any of a program's runs. Its text needs a guard only if one was met.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    /// An operand was one for which LLVM's own operation has no result, or no certain one.
    pub needs_guard: bool,
    pub wraps_unsigned: bool,
    pub wraps_signed: bool,
    /// `exact`, `disjoint`, `nneg` or `samesign` would be untrue, or a copy's ends overlap.
    pub is_irregular: bool,
    /// All the addresses, ored together.
    pub address_bits: usize,
}
