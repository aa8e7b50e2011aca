//! Runs a function of values up to 128 bits, before or after legalization. Integers are computed by `eval`, and
//! floats by the host.

use std::num::FpCategory;
use std::sync::LazyLock;

use tenonc_ir::*;

static MEMORY: LazyLock<Vec<u8>> = LazyLock::new(|| (0..4096).map(|index| (index * 37 % 251) as u8).collect());
/// Tests own the memory below, and stack slots go above.
pub const STACK: usize = 1024;

pub struct Machine<'a> {
    pub module: &'a Module,
    pub memory: Vec<u8>,
    /// Whether something undefined was computed.
    pub is_undefined: bool,
}

fn float(ty: Type, bits: u128) -> f64 {
    if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
}

pub fn float_bits(ty: Type, number: f64) -> u128 {
    if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits().into() }
}

pub fn is_nan(ty: Type, bits: u128) -> bool {
    ty.is_float() && float(ty, bits).is_nan()
}

/// `from` is the type of the first argument.
fn compute(op: Op, ty: Type, from: Type, imm: u64, args: &[u128]) -> Option<u128> {
    use Op::*;
    let [a, b, c] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
    let (width, x, y) = (from.bits(), float(from, a), float(from, b));
    let sign = 1 << (width - 1);
    let number = match op {
        FAdd => x + y,
        FSub => x - y,
        FMul => x * y,
        FDiv => x / y,
        FpExt | FpTrunc => x,
        FMinNum | FMaxNum if x == y && a != b => return None,
        FMinNum | FMaxNum if x.is_nan() || y.is_nan() => [x, y][usize::from(x.is_nan())],
        FMinimum | FMaximum if x.is_nan() || y.is_nan() => f64::NAN,
        FMinNum | FMinimum => std::cmp::min_by(x, y, f64::total_cmp),
        FMaxNum | FMaximum => std::cmp::max_by(x, y, f64::total_cmp),
        SiToFp if ty == Type::F32 => (eval::signed(a, width) as f32).into(),
        UiToFp if ty == Type::F32 => (a as f32).into(),
        SiToFp => eval::signed(a, width) as f64,
        UiToFp => a as f64,
        FpToSi | FpToSiSat => {
            let most = (eval::mask(ty.bits()) >> 1) as i128;
            let fits = (-2f64.powi(ty.bits() as i32 - 1)..2f64.powi(ty.bits() as i32 - 1)).contains(&x.trunc());
            return (fits || op == FpToSiSat).then(|| (x as i128).clamp(!most, most) as u128 & eval::mask(ty.bits()));
        }
        FpToUi | FpToUiSat => {
            let fits = (0.0..2f64.powi(ty.bits() as i32)).contains(&x.trunc());
            return (fits || op == FpToUiSat).then(|| (x as u128).min(eval::mask(ty.bits())));
        }
        FNeg => return Some(a ^ sign),
        FAbs => return Some(a & !sign),
        CopySign => return Some(a & !sign | b & sign),
        FCmp => {
            return Some(
                (imm >> x.partial_cmp(&y).map_or(3, |order| [2, 0, 1][(order as i8 + 1) as usize]) & 1).into(),
            );
        }
        IsFpClass => {
            let (class, quiet) =
                if from == Type::F32 { (f32::from_bits(a as u32).classify(), 22) } else { (x.classify(), 51) };
            let rank = [FpCategory::Zero, FpCategory::Subnormal, FpCategory::Normal, FpCategory::Infinite];
            let bit = match rank.iter().position(|&other| other == class) {
                None => (a >> quiet & 1) as usize,
                Some(rank) if a & sign == 0 => 6 + rank,
                Some(rank) => 5 - rank,
            };
            return Some((imm >> bit & 1).into());
        }
        ICmp => return Some(eval::compare(IntPredicate::ALL[imm as usize], width, a, b).into()),
        Select => return Some(if a != 0 { b } else { c }),
        FunnelLeft | FunnelRight => return Some(eval::funnel(op, width, a, b, c)),
        SCompare => {
            return Some(eval::signed(a, width).cmp(&eval::signed(b, width)) as i128 as u128 & eval::mask(ty.bits()));
        }
        UCompare => return Some(a.cmp(&b) as i128 as u128 & eval::mask(ty.bits())),
        SShlSat | UShlSat => {
            let add = if op == SShlSat { SAddSat } else { UAddSat };
            return (b < width.into()).then(|| (0..b).fold(a, |a, _| eval::binary(add, width, a, a).unwrap()));
        }
        PtrAdd => return eval::binary(Add, width, a, b),
        _ if op.is_cast() => return Some(eval::cast(op, width, ty.bits(), a).unwrap()),
        _ if args.len() == 1 => return Some(eval::unary(op, width, a).unwrap()),
        _ => return eval::binary(op, width, a, b),
    };
    Some(float_bits(ty, number))
}

fn updated(rmw: RmwOp, ty: Type, old: u128, operand: u128) -> u128 {
    let op = match rmw {
        RmwOp::Exchange => return operand,
        RmwOp::Nand => return !(old & operand),
        RmwOp::IncrementWrap => return if old >= operand { 0 } else { old + 1 },
        RmwOp::DecrementWrap => return if old == 0 || old > operand { operand } else { old - 1 },
        RmwOp::SubIfNoWrap => return old.checked_sub(operand).unwrap_or(old),
        RmwOp::SubSaturate => Op::USubSat,
        RmwOp::SMax => Op::SMax,
        RmwOp::SMin => Op::SMin,
        _ => Op::from_name(rmw.name()).unwrap(),
    };
    compute(op, ty, ty, 0, &[old, operand]).unwrap()
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self { module, memory: MEMORY.clone(), is_undefined: false }
    }

    /// Puts parts in order of significance, or back.
    pub fn ordered<T>(&self, mut parts: Vec<T>) -> Vec<T> {
        if self.module.types.layout.big_endian {
            parts.reverse();
        }
        parts
    }

    pub fn load(&self, address: u128, size: u32) -> u128 {
        let bytes = self.ordered(self.memory[address as usize..][..size as usize].to_vec());
        bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
    }

    fn store(&mut self, address: u128, size: u32, bits: u128) {
        let bytes = self.ordered(bits.to_le_bytes()[..size as usize].to_vec());
        self.memory[address as usize..][..size as usize].copy_from_slice(&bytes);
    }

    pub fn join(&self, parts: &[u128], width: u32) -> u128 {
        self.ordered(parts.to_vec()).iter().zip(0..).map(|(part, index)| part << (index * width)).sum()
    }

    fn defined(&mut self, result: Option<u128>) -> u128 {
        self.is_undefined |= result.is_none();
        result.unwrap_or(0x5a5a_5a5a_5a5a_5a5b)
    }

    pub fn run(&mut self, function: &Function, args: &[u128]) -> Vec<u128> {
        let ty = |value: Value| self.module.types.layout.without_pointers(function.ty(value));
        let mut values: Vec<u128> = vec![0; function.values.len()];
        for (value, inst) in function.values.iter() {
            values[value.index()] = match inst.op {
                Op::Const | Op::WideConst => {
                    function.words(value).iter().rev().fold(0, |bits, &word| bits << 64 | word as u128)
                }
                Op::Slot => (STACK + 64 * inst.slot().index()) as u128,
                Op::Symbol => (64 * inst.symbol().0.0 as i32 + inst.symbol().1) as u128,
                Op::BlockAddress => inst.block_address().1.0.into(),
                Op::Vector => function.args(value).iter().fold(0, |bits, lane| bits << 8 | values[lane.index()]),
                _ => 0x1234_5678_9abc_def1 & eval::mask(ty(value).bits().clamp(1, 128)),
            };
        }
        let (mut block, mut incoming, mut results) = (Block::ENTRY, args.to_vec(), Vec::new());
        loop {
            assert_eq!(function.params(block).len(), incoming.len());
            function.params(block).iter().zip(&incoming).for_each(|(param, &arg)| values[param.index()] = arg);
            let (edges, mut taken) = (function.edges(block), 0);
            for value in function.insts(block) {
                let inst = function[value];
                let args: Vec<u128> = function.args(value).iter().map(|arg| values[arg.index()]).collect();
                let size = ty(if inst.op == Op::Store { function.arg(value, 1) } else { value }).bytes();
                let mut result = 0;
                match inst.op {
                    Op::Return => return args,
                    Op::Jump | Op::Fence => {}
                    Op::Branch => taken = usize::from(args[0] == 0),
                    Op::Switch => taken = (1..args.len()).find(|&case| args[case] == args[0]).unwrap_or(0),
                    Op::IndirectBranch => {
                        let label = Some(Label(args[0] as u32));
                        taken = edges.iter().position(|edge| function.label(edge.target) == label).unwrap();
                    }
                    Op::Load | Op::Store | Op::AtomicRmw | Op::CmpXchg => {
                        assert_eq!(args[0] % u128::from(inst.access().align()), 0, "a false claim of alignment");
                        result = self.load(args[0], size);
                        let stored = match inst.op {
                            Op::Store => args[1],
                            Op::AtomicRmw => updated(inst.access().rmw_op(), ty(value), result, args[1]),
                            Op::CmpXchg if result == args[1] => args[2],
                            _ => result,
                        };
                        self.store(args[0], size, stored);
                    }
                    Op::MemCopy | Op::MemMove | Op::MemSet => drop(self.library(inst.op.name(), &args)),
                    Op::Call => results = self.call(function, value, &args[1..]),
                    Op::Result => result = results[inst.imm as usize],
                    Op::Ctlz | Op::Cttz if args[0] == 0 && inst.flags.contains(Flags::ZERO_UNDEFINED) => {
                        result = self.defined(None);
                    }
                    Op::SDiv | Op::UDiv if inst.flags.contains(Flags::EXACT) => {
                        let remainder = if inst.op == Op::SDiv { Op::SRem } else { Op::URem };
                        let [quotient, remainder] =
                            [inst.op, remainder].map(|op| compute(op, inst.ty, inst.ty, 0, &args));
                        result = self.defined(quotient.filter(|_| remainder == Some(0)));
                    }
                    op => result = self.defined(compute(op, ty(value), ty(function.arg(value, 0)), inst.imm, &args)),
                }
                values[value.index()] = result & eval::mask(ty(value).bits().max(1));
            }
            incoming = function.edge_args(&edges[taken]).iter().map(|arg| values[arg.index()]).collect();
            block = edges[taken].target;
        }
    }

    /// A call in legal form, of a library function.
    fn call(&mut self, function: &Function, call: Value, parts: &[u128]) -> Vec<u128> {
        let site = function.call_site(call);
        let (mut args, mut start) = (Vec::new(), 0);
        for (index, param) in function.call_params[site.params.range()].iter().enumerate() {
            if !param.flags.contains(ParamFlags::CONTINUED) {
                args.push(self.join(&parts[start..=index], param.ty.bits()));
                start = index + 1;
            }
        }
        let buffer = function.call_params[site.params.range()][0]
            .flags
            .contains(ParamFlags::STRUCT_RETURN)
            .then(|| args.remove(0));
        let name = self.module.symbols[function[function.arg(call, 0)].symbol().0].name.to_string();
        let result = self.library(&name, &args);
        if let Some(buffer) = buffer {
            self.store(buffer, 16, result);
        }
        let parts = function.call_params[site.results.range()].iter().zip(0..);
        self.ordered(parts.map(|(part, index)| result >> (index * part.ty.bits())).collect())
    }

    fn library(&mut self, name: &str, args: &[u128]) -> u128 {
        let [a, b, c, d] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0) as usize);
        match name {
            "memcpy" | "memmove" => self.memory.copy_within(b..b + c, a),
            "memset" => self.memory[a..a + c].fill(b as u8),
            "__atomic_load" => self.memory.copy_within(b..b + a, c),
            "__atomic_store" => self.memory.copy_within(c..c + a, b),
            "__atomic_exchange" | "__atomic_compare_exchange" => {
                let old = self.load(args[1], a as u32);
                let (new, old_place) = if name == "__atomic_exchange" { (c, d) } else { (d, c) };
                if name == "__atomic_exchange" || old == self.load(args[2], a as u32) {
                    self.memory.copy_within(new..new + a, b);
                }
                self.store(old_place as u128, a as u32, old);
            }
            _ => return self.defined(arithmetic(name, args)),
        }
        0
    }
}

/// libgcc's functions, whose names are an operation and one or two types.
fn arithmetic(name: &str, args: &[u128]) -> Option<u128> {
    let modes = [("si", Type::I32), ("di", Type::I64), ("ti", Type::I128), ("sf", Type::F32), ("df", Type::F64)];
    let (mut stem, mut types) = (name[2..].trim_end_matches(['2', '3']), Vec::new());
    while let Some((mode, ty)) = modes.iter().find(|mode| stem.ends_with(mode.0)) {
        stem = stem.strip_suffix(mode).unwrap();
        types.push(*ty);
    }
    let (ty, from) = (types[0], types[types.len() - 1]);
    let order = |unordered: i32| {
        let order = float(ty, args[0]).partial_cmp(&float(ty, args[1]));
        Some((order.map_or(unordered, |order| if stem == "unord" { 0 } else { order as i32 }) as u32).into())
    };
    let op = match stem {
        "eq" | "lt" | "le" | "unord" => return order(1),
        "gt" | "ge" => return order(-1),
        "extend" | "trunc" => Op::FpExt,
        "fix" => Op::FpToSi,
        "fixuns" => Op::FpToUi,
        "float" => Op::SiToFp,
        "floatun" => Op::UiToFp,
        _ if ty.is_float() => Op::from_name(&format!("f{stem}")).unwrap(),
        "div" => Op::SDiv,
        "mod" => Op::SRem,
        "umod" => Op::URem,
        _ => Op::from_name(stem).unwrap(),
    };
    compute(op, ty, from, 0, args)
}
