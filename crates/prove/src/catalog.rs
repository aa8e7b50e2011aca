//! Small functions that lead the legalizer through each of its expansions and normalizations of integers.
//!
//! Those are Rust, so what can be proved is what they make of these: each operation at each of a few widths, for all
//! values of its variables, and with a few constants.

use tenonc_ir::{Block, Builder, Flags, Function, IntPredicate, Op, Type, Value, eval};

/// A function's inputs are the parameters of this block, and its result is passed on to the next.
pub const BODY: Block = Block(1);

/// The usual ones, one that is held in a wider register, and one that is split.
const WIDTHS: [u32; 7] = [1, 8, 16, 24, 32, 64, 128];

/// Functions that differ in their constants, and stand or fall together.
pub struct Expansion {
    pub name: String,
    /// It is about a constant or a second operation, rather than one operation that a target may lack.
    pub is_normalization: bool,
    pub functions: Vec<Function>,
}

fn function(params: &[Type], body: impl FnOnce(&mut Builder, &[Value]) -> Value) -> Function {
    let mut function = Function::default();
    let [entry, _, exit] = [(); 3].map(|()| function.add_block());
    let inputs: Vec<Value> = params.iter().map(|&ty| function.add_param(BODY, ty)).collect();
    let unknowns: Vec<Value> = params.iter().map(|&ty| function.create(Op::Undef, ty, &[], 0)).collect();
    let mut builder = Builder::at_end(&mut function, entry);
    builder.jump(BODY, &unknowns);
    builder.move_to_end(BODY);
    let result = body(&mut builder, &inputs);
    builder.jump(exit, &[result]);
    builder.move_to_end(exit);
    builder.inst(Op::Unreachable, Type::VOID, &[], 0);
    function.add_param(exit, function.ty(result));
    function
}

fn constant(builder: &mut Builder, ty: Type, number: i128) -> Value {
    let bits = number as u128 & eval::mask(ty.bits());
    builder.function.wide_constant(ty, &[bits as u64, (bits >> 64) as u64])
}

fn flagged(builder: &mut Builder, op: Op, flags: Flags, ty: Type, args: &[Value]) -> Value {
    let value = builder.inst(op, ty, args, 0);
    builder.function[value].flags = flags;
    value
}

struct Catalog(Vec<Expansion>);

pub fn expansions() -> Vec<Expansion> {
    let mut catalog = Catalog(Vec::new());
    for ty in WIDTHS.map(Type::int) {
        catalog.operations(ty);
        catalog.comparisons(ty);
        catalog.casts(ty);
        catalog.choices(ty);
    }
    catalog.0
}

impl Catalog {
    fn expansion(&mut self, name: String, function: Function) {
        self.0.push(Expansion { name, is_normalization: false, functions: vec![function] });
    }

    fn normalization(&mut self, name: String, functions: impl IntoIterator<Item = Function>) {
        self.0.push(Expansion { name, is_normalization: true, functions: functions.into_iter().collect() });
    }

    fn operations(&mut self, ty: Type) {
        let width = i128::from(ty.bits());
        for &op in Op::ALL.iter().filter(|op| (Op::Add..=Op::UMulOverflow).contains(op)) {
            let is_high = matches!(op, Op::SMulHigh | Op::UMulHigh);
            if op == Op::Bswap && width % 16 != 0 || is_high && width > 64 {
                continue;
            }
            let arity = match op {
                Op::FunnelLeft | Op::FunnelRight => 3,
                _ => 2 - usize::from((Op::Abs..=Op::BitReverse).contains(&op)),
            };
            let (result, params) = (if op.is_overflow_test() { Type::I1 } else { ty }, vec![ty; arity]);
            self.expansion(format!("{op} {ty}"), function(&params, |builder, args| builder.inst(op, result, args, 0)));
            if matches!(op, Op::Ctlz | Op::Cttz) {
                let count = function(&params, |builder, args| flagged(builder, op, Flags::ZERO_UNDEFINED, ty, args));
                self.expansion(format!("{op} {ty}, not of 0"), count);
            }
            if arity == 1 || width == 1 {
                continue;
            }
            let with = |number: i128| {
                function(&params[1..], |builder, args| {
                    let last = constant(builder, ty, number);
                    builder.inst(op, result, &[args, &[last]].concat(), 0)
                })
            };
            if op.may_trap() {
                self.normalization(format!("{op} {ty} by a power of two"), [1, 2, 8, 1 << (width - 1)].map(with));
                self.normalization(format!("{op} {ty} by a constant"), [-1, 7, 10, -3].map(with));
            } else if op.is_shift() || (Op::RotateLeft..=Op::FunnelRight).contains(&op) {
                self.normalization(
                    format!("{op} {ty} by a constant"),
                    [0, 1, width / 2, width - 1, width + 3].map(with),
                );
            } else {
                self.normalization(format!("{op} {ty} with a constant"), [0, 1, -1, 8].map(with));
            }
        }
        for op in [Op::Add, Op::Sub, Op::And, Op::Or, Op::Xor] {
            let twice = |numbers: [i128; 2]| {
                function(&[ty], |builder, args| {
                    numbers.into_iter().fold(args[0], |value, number| {
                        let number = constant(builder, ty, number);
                        builder.binary(op, value, number)
                    })
                })
            };
            let same = function(&[ty], |builder, args| builder.binary(op, args[0], args[0]));
            self.normalization(format!("{op} {ty} repeated"), [twice([5, -5]), twice([-77, 100]), same]);
        }
        for op in [Op::SCompare, Op::UCompare] {
            self.expansion(
                format!("{op} {ty}"),
                function(&[ty, ty], |builder, args| builder.inst(op, Type::I8, args, 0)),
            );
        }
    }

    fn comparisons(&mut self, ty: Type) {
        for &predicate in IntPredicate::ALL {
            let plain = function(&[ty, ty], |builder, args| builder.icmp(predicate, args[0], args[1]));
            self.expansion(format!("icmp {predicate} {ty}"), plain);
            let with = |number: i128| {
                function(&[ty], |builder, args| {
                    let number = constant(builder, ty, number);
                    builder.icmp(predicate, number, args[0])
                })
            };
            self.normalization(format!("icmp {predicate} {ty} with a constant"), [0, 1, -1].map(with));
            for extension in [Op::ZExt, Op::SExt].into_iter().filter(|_| ty.bits() <= 32) {
                let extended = |number: Option<i128>| {
                    function(&[ty, ty], |builder, args| {
                        let [x, y] = [0, 1].map(|side| builder.cast(extension, Type::I64, args[side]));
                        let y = number.map_or(y, |number| constant(builder, Type::I64, number));
                        let (holds, one) = (builder.icmp(predicate, x, y), constant(builder, Type::I1, 1));
                        builder.binary(Op::Xor, holds, one)
                    })
                };
                self.normalization(
                    format!("negated icmp {predicate} of {extension} {ty}"),
                    [None, Some(200), Some(-1)].map(extended),
                );
            }
        }
    }

    fn casts(&mut self, from: Type) {
        let casts = |from: Type| {
            let others = WIDTHS.map(Type::int).into_iter().filter(move |&to| to != from);
            others.flat_map(move |to| match to.bits() < from.bits() {
                true => {
                    [Flags::empty(), Flags::NO_SIGNED_WRAP, Flags::NO_UNSIGNED_WRAP].map(|flags| (Op::Trunc, flags, to))
                }
                false => [
                    (Op::ZExt, Flags::empty(), to),
                    (Op::SExt, Flags::empty(), to),
                    (Op::ZExt, Flags::NON_NEGATIVE, to),
                ],
            })
        };
        for (op, flags, to) in casts(from) {
            let first = |builder: &mut Builder, args: &[Value]| flagged(builder, op, flags, to, args);
            let promise: String = flags.iter_names().map(|flag| format!(" ({})", flag.0.to_lowercase())).collect();
            if flags.is_empty() {
                self.expansion(format!("{op} {from} to {to}"), function(&[from], first));
            }
            let seconds = casts(to).filter(|second| second.1.is_empty() && [8, 32, 64].contains(&second.2.bits()));
            let both = seconds.map(|(second, _, last)| {
                function(&[from], |builder, args| {
                    let middle = first(builder, args);
                    builder.cast(second, last, middle)
                })
            });
            self.normalization(format!("a cast of {op}{promise} {from} to {to}"), both);
        }
    }

    fn choices(&mut self, ty: Type) {
        let params = [Type::I1, ty, ty];
        self.expansion(
            format!("select {ty}"),
            function(&params, |builder, args| builder.select(args[0], args[1], args[2])),
        );
        let sides = [None, Some(0), Some(1), Some(-1)];
        let with = |(yes, no): (Option<i128>, Option<i128>)| {
            function(&params, |builder, args| {
                let one = constant(builder, Type::I1, 1);
                let fails = builder.binary(Op::Xor, args[0], one);
                let [yes, no] =
                    [(yes, 1), (no, 2)].map(|(side, arg)| side.map_or(args[arg], |it| constant(builder, ty, it)));
                builder.select(fails, yes, no)
            })
        };
        let pairs = sides.into_iter().flat_map(|yes| sides.map(|no| (yes, no)));
        self.normalization(format!("select {ty} with constants"), pairs.map(with));
    }
}
