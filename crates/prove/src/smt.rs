//! Writes terms in SMT-LIB's theory of bit vectors.
//!
//! An operation that has no text here, as floating-point arithmetic has none, is one more unknown. That can only make a
//! proof fail.

use rustc_hash::FxHashMap;
use tenonc_ir::{IntPredicate, Op, eval};
use tenonc_isa::Isa;

use crate::term::{Kind, Term, Terms};

pub struct Query {
    /// Declarations, and the assertion.
    pub text: String,
    /// The number and the name of each.
    pub unknowns: Vec<(usize, String)>,
}

/// The text of a term, and its width.
#[derive(Clone, Copy)]
struct Bits<'a>(&'a str, u32);

impl Query {
    /// Asks whether `truth` can hold. The terms that are `left_out` may have any value.
    pub fn new(isa: &Isa, terms: &Terms, truth: Term, left_out: &[Term]) -> Self {
        let involved = terms.beneath(&[truth]);
        let names: FxHashMap<Term, String> =
            involved.iter().zip(0..).map(|(&term, n)| (term, format!("t{n}"))).collect();
        let (mut declarations, mut body, mut depth, mut unknowns) = (String::new(), String::new(), 0, Vec::new());
        for &term in &involved {
            let (name, width) = (&names[&term], terms.width(term));
            let text = match *terms.kind(term) {
                _ if left_out.contains(&term) => None,
                Kind::Constant(bits) => Some(number(bits, width)),
                Kind::Slice(whole, from) => Some(slice(&names[&whole], from, width)),
                Kind::Join(high, low) => Some(format!("(concat {} {})", names[&high], names[&low])),
                Kind::Listed(list, value) => {
                    let is_one = |code: &(i64, u32)| format!(" (= {} #x{:016x})", names[&value], code.0);
                    Some(bit(&format!(
                        "(or false{})",
                        isa.code_lists[list].codes.iter().map(is_one).collect::<String>()
                    )))
                }
                Kind::Apply(op, imm, ty, ref args) if ty.is_int() && args.iter().all(|arg| arg.0.is_int()) => {
                    let args: Vec<Bits> = args.iter().map(|arg| Bits(&names[&arg.1], arg.0.bits())).collect();
                    operation(op, imm, width, &args)
                }
                Kind::Apply(..) | Kind::Open(_) => None,
                Kind::Unknown(number) => {
                    unknowns.push((number, name.clone()));
                    None
                }
            };
            match text {
                Some(text) => (body, depth) = (body + &format!("(let (({name} {text}))"), depth + 1),
                None => declarations += &format!("(declare-const {name} (_ BitVec {width}))"),
            }
        }
        Self { text: format!("{declarations}(assert {body}(= {} #b1){})", names[&truth], ")".repeat(depth)), unknowns }
    }
}

fn number(bits: u128, width: u32) -> String {
    format!("(_ bv{bits} {width})")
}

fn bit(holds: &str) -> String {
    format!("(ite {holds} #b1 #b0)")
}

fn slice(text: &str, from: u32, width: u32) -> String {
    format!("((_ extract {} {from}) {text})", from + width - 1)
}

fn resize(Bits(text, from): Bits, width: u32, is_signed: bool) -> String {
    let extension = if is_signed { "sign_extend" } else { "zero_extend" };
    if width < from { slice(text, 0, width) } else { format!("((_ {extension} {}) {text})", width - from) }
}

fn operation(op: Op, imm: u64, to: u32, args: &[Bits]) -> Option<String> {
    use Op::*;
    let (Bits(a, width), Bits(b, _), last) = (args[0], args[args.len().min(2) - 1], args[args.len() - 1]);
    let is_signed = op.name().starts_with('s') && op != Shl || op == AShr;
    let less = if is_signed { "bvslt" } else { "bvult" };
    let arithmetic = match op {
        Add | SAddSat | UAddSat | SAddOverflow | UAddOverflow => "bvadd",
        Sub | SSubSat | USubSat | SSubOverflow | USubOverflow => "bvsub",
        _ => "bvmul",
    };
    let room = if arithmetic == "bvmul" { 2 * width } else { width + 1 };
    let exact = || format!("({arithmetic} {} {})", resize(args[0], room, is_signed), resize(last, room, is_signed));
    let wrapped = || format!("({arithmetic} {a} {b})");
    let overflows =
        || format!("(distinct {} {})", exact(), resize(Bits(&slice(&exact(), 0, width), width), room, is_signed));
    let (zero, most) = (number(0, width), eval::mask(width.min(128)));
    let limit = || match is_signed {
        true => format!("(ite (bvslt {a} {zero}) {} {})", number(most / 2 + 1, width), number(most / 2, width)),
        false => number(if op == USubSat { 0 } else { most }, width),
    };
    let pieces = |size: u32| (0..width / size).map(move |piece| slice(a, piece * size, size));
    let count_to_first = |order: &mut dyn Iterator<Item = (u32, u32)>| {
        order.fold(number(width.into(), width), |rest, (position, count)| {
            format!("(ite (= {} #b1) {} {rest})", slice(a, position, 1), number(count.into(), width))
        })
    };
    Some(match op {
        Select => format!("(ite (= {a} #b1) {b} {})", last.0),
        ICmp => match IntPredicate::ALL[imm as usize] {
            IntPredicate::Eq => bit(&format!("(= {a} {b})")),
            IntPredicate::Ne => bit(&format!("(distinct {a} {b})")),
            predicate => bit(&format!("(bv{predicate} {a} {b})")),
        },
        _ if width > 128 => return None,
        Add | Sub | Mul | And | Or | Xor | SDiv | UDiv => format!("(bv{op} {a} {b})"),
        SExt => resize(args[0], to, true),
        Shl | LShr | AShr => {
            let room = width.max(last.1);
            slice(&format!("(bv{op} {} {})", resize(args[0], room, is_signed), resize(last, room, false)), 0, width)
        }
        RotateLeft | RotateRight | FunnelLeft | FunnelRight => {
            let room = last.1.max(8);
            let (remainder, modulus) = if width.is_power_of_two() { ("bvand", width - 1) } else { ("bvurem", width) };
            let count = format!("({remainder} {} {})", resize(last, room, false), number(modulus.into(), room));
            let (count, low) = (resize(Bits(&count, room), 2 * width, false), args[args.len() - 2].0);
            match op {
                RotateLeft | FunnelLeft => slice(&format!("(bvshl (concat {a} {low}) {count})"), width, width),
                _ => slice(&format!("(bvlshr (concat {a} {low}) {count})"), 0, width),
            }
        }
        SMulHigh | UMulHigh => slice(&exact(), width, width),
        SMin | UMin => format!("(ite ({less} {a} {b}) {a} {b})"),
        SMax | UMax => format!("(ite ({less} {a} {b}) {b} {a})"),
        _ if op.is_overflow_test() => bit(&overflows()),
        SAddSat | UAddSat | SSubSat | USubSat => format!("(ite {} {} {})", overflows(), limit(), wrapped()),
        SShlSat | UShlSat if last.1 == width => {
            let (shifted, back) = (format!("(bvshl {a} {b})"), if is_signed { "bvashr" } else { "bvlshr" });
            format!("(ite (= ({back} {shifted} {b}) {a}) {shifted} {})", limit())
        }
        SCompare | UCompare => {
            let [below, same, above] = [eval::mask(to), 0, 1].map(|bits| number(bits, to));
            format!("(ite ({less} {a} {b}) {below} (ite (= {a} {b}) {same} {above}))")
        }
        Abs => format!("(ite (bvslt {a} {zero}) (bvneg {a}) {a})"),
        Ctpop => resize(Bits(&count_ones(a, 0, width), width.ilog2() + 1), width, false),
        Ctlz => count_to_first(&mut (0..width).zip((0..width).rev())),
        Cttz => count_to_first(&mut (0..width).rev().map(|position| (position, position))),
        Bswap | BitReverse => {
            pieces(if op == Bswap { 8 } else { 1 }).reduce(|high, low| format!("(concat {high} {low})"))?
        }
        _ => return None,
    })
}

/// By halves, each sum in as few bits as it needs.
fn count_ones(text: &str, from: u32, width: u32) -> String {
    if width == 1 {
        return slice(text, from, 1);
    }
    let half =
        |from, size: u32| resize(Bits(&count_ones(text, from, size), size.ilog2() + 1), width.ilog2() + 1, false);
    format!("(bvadd {} {})", half(from, width / 2), half(from + width / 2, width - width / 2))
}
