//! All that `explain` finds out. These types are the JSON that `docs/explain.md` describes, so a field may be added
//! but never renamed or removed.

use serde::Serialize;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub version: u32,
    pub file: String,
    pub target: String,
    pub functions: Vec<Function>,
    pub stats: Vec<Count>,
    pub why_not: Option<WhyNot>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Count {
    pub name: String,
    pub count: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct WhyNot {
    pub name: String,
    pub uses: usize,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Function {
    pub name: String,
    pub ir: Vec<Statement>,
    pub code: Vec<Instruction>,
    pub values: Vec<Value>,
    pub remarks: Vec<Remark>,
    pub near_misses: Vec<NearMiss>,
    #[serde(skip)]
    pub sought_uses: usize,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Statement {
    pub text: String,
    pub line: Option<u32>,
    pub block: String,
    /// Positions in [`Function::code`]: the instructions chosen for it, and those of others that do its work too.
    pub code: Vec<usize>,
    pub folded_into: Vec<usize>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Instruction {
    pub text: String,
    pub name: String,
    pub block: String,
    /// Equal for the instructions of one packet.
    pub packet: Option<usize>,
    /// A position in [`Function::ir`], as every field of this name is.
    pub ir: Option<usize>,
    pub rule: Option<Rule>,
    pub added_by: Option<&'static str>,
    pub accesses: Vec<Access>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rule {
    pub name: String,
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug, Serialize)]
pub struct Access {
    pub direction: &'static str,
    pub bytes: u32,
    pub address: Option<Address>,
    pub align: u64,
    pub volatile: bool,
    pub invariant: bool,
    pub ordering: Option<&'static str>,
    pub address_space: u32,
    pub object: Option<String>,
    pub spill: bool,
    pub ir: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Address {
    pub text: String,
    pub symbol: Option<String>,
    pub base: Option<String>,
    pub index: Option<String>,
    pub scale: i64,
    pub offset: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Value {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    pub ir: Option<usize>,
    pub registers: Vec<String>,
    pub slots: Vec<Slot>,
    pub flags: bool,
    pub addresses: Vec<Address>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Slot {
    pub address: Address,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    pub pass: &'static str,
    pub ir: Option<usize>,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct NearMiss {
    pub ir: usize,
    pub reasons: Vec<String>,
}
