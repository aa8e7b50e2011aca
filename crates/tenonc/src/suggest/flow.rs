//! One block's dataflow in legal form, with what selection paid for each operation.

use rustc_hash::FxHashMap;
use tenonc_ir::{Block, Function, Op, Table, Type, Value};

/// What selection made of a value.
#[derive(Clone, Copy, Default)]
pub struct Fate {
    pub uses: u32,
    /// How many machine instructions were emitted for it, unless it is only part of others.
    pub size: Option<u32>,
    /// A suggested instruction does its work.
    pub is_taken: bool,
}

pub struct Node {
    pub op: Op,
    pub ty: Type,
    pub imm: u64,
    pub args: Vec<usize>,
    /// Those in the block, once for each use.
    pub users: Vec<usize>,
    pub fate: Fate,
    /// A new instruction could do it.
    pub is_open: bool,
}

/// Arguments come before their users. A value from elsewhere is a `Param`.
pub struct Flow {
    pub runs: f64,
    pub nodes: Vec<Node>,
}

impl Flow {
    pub fn new(function: &Function, block: Block, fates: &Table<Value, Fate>, runs: f64) -> Self {
        let (mut nodes, mut numbers) = (Vec::<Node>::new(), FxHashMap::default());
        let node = |op, value: Value| {
            let (ty, imm, fate) = (function.ty(value), function[value].imm, fates[value]);
            Node { op, ty, imm, args: Vec::new(), users: Vec::new(), fate, is_open: false }
        };
        for value in function.insts(block) {
            let mut number = |&arg: &Value| {
                *numbers.entry(arg).or_insert_with(|| {
                    nodes.push(node(if function.as_signed(arg).is_some() { Op::Const } else { Op::Param }, arg));
                    nodes.len() - 1
                })
            };
            let args: Vec<usize> = function.args(value).iter().map(&mut number).collect();
            let (own, op) = (nodes.len(), function[value].op);
            args.iter().for_each(|&arg| nodes[arg].users.push(own));
            let is_scalar = |&value: &Value| !function.ty(value).is_vector();
            let is_open = is_plain(op) && !fates[value].is_taken && function.args(value).iter().all(is_scalar);
            nodes.push(Node { args, is_open, ..node(op, value) });
            numbers.insert(value, own);
        }
        Self { runs, nodes }
    }
}

impl Node {
    /// Whether it is a number that an instruction can have built in.
    pub fn is_number(&self) -> bool {
        self.op == Op::Const && self.ty.is_int()
    }

    /// Whether it has no register today, and would take an instruction to get one.
    pub fn is_folded(&self) -> bool {
        self.fate.size.is_none() && !self.args.is_empty() && (self.op.is_pure() || self.op == Op::Load)
    }
}

/// Whether semantics can say it, and it cannot trap.
fn is_plain(op: Op) -> bool {
    use Op::*;
    let is_arithmetic = (Add..=Sqrt).contains(&op) && !op.may_trap() && !matches!(op, SCompare | UCompare | FRem);
    is_arithmetic || matches!(op, Fma | FMinNum | FMaxNum | Trunc | ZExt | SExt | FpTrunc | FpExt | SiToFp | Bitcast)
}
