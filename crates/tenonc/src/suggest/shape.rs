//! Spells a piece of dataflow as an instruction, so that pieces which differ only in their order get the same text.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use tenonc_ir::{FloatPredicate, IntPredicate, Op, eval};

use super::cuts::Cut;
use super::flow::{Flow, Node};

const INPUT_NAMES: &str = "abcpqrstuvw";
const OUTPUT_NAMES: &str = "defgh";
/// An immediate takes the place of a register's number.
const IMMEDIATE_BITS: u32 = 5;
const MOST_WORDS_IN_A_NAME: usize = 3;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape {
    /// Names and kinds, results first.
    pub operands: Vec<(String, String)>,
    /// The lines that say what it does.
    semantics: String,
    /// A name, from its operations.
    pub stem: String,
}

impl Shape {
    pub fn declaration(&self, name: &str, encoding: &str) -> String {
        let list = |spell: fn(&(String, String)) -> String| Vec::from_iter(self.operands.iter().map(spell)).join(", ");
        let (operands, text) =
            (list(|(name, kind)| format!("{name}: {kind}")), list(|(name, _)| format!("{{{name}}}")));
        format!(
            "inst {name}({operands}) {{\n{}  syntax   \"{name} {text}\"\n  encoding {encoding}\n}}\n",
            self.semantics
        )
    }
}

/// The cut with its numbers built in, and with each small one as an immediate. Each fits so many fields, and comes
/// with the copies that it needs because a result has to overwrite an input.
pub fn all(flow: &Flow, cut: &Cut, fields: usize) -> Vec<(Shape, i64)> {
    let args = cut.members.iter().flat_map(|&member| &flow.nodes[member].args).map(|&arg| &flow.nodes[arg]);
    let has_room = cut.inputs.len() + cut.outputs.len() < fields;
    let mut small: Vec<_> = args.filter(|arg| has_room && is_small(arg)).map(|arg| Some(arg.imm)).collect();
    small.sort_unstable();
    small.dedup();
    let spell =
        |immediate| Speller { flow, cut, immediate, names: FxHashMap::default(), lets: String::new() }.shape(fields);
    [None].into_iter().chain(small).filter_map(spell).collect()
}

fn is_small(node: &Node) -> bool {
    node.is_number() && node.ty.bits() > IMMEDIATE_BITS && (1..1 << IMMEDIATE_BITS).contains(&node.imm)
}

struct Speller<'a> {
    flow: &'a Flow,
    cut: &'a Cut,
    /// The number that the operand `n` stands for.
    immediate: Option<u64>,
    /// Of inputs, and of members that are used twice.
    names: FxHashMap<usize, String>,
    lets: String,
}

/// An expression, and the operator at its top unless it needs no parentheses.
type Text = (String, Option<&'static str>);

impl Speller<'_> {
    fn shape(mut self, fields: usize) -> Option<(Shape, i64)> {
        let (nodes, cut) = (&self.flow.nodes, self.cut);
        let (mut outputs, mut order) = (cut.outputs.clone(), Vec::new());
        outputs.sort_by_key(|&output| self.outline(output));
        outputs.iter().for_each(|&output| self.walk(output, &mut order));
        let mut inputs: Vec<_> = order.iter().copied().filter(|node| cut.inputs.contains(node)).collect();
        (inputs.len() <= INPUT_NAMES.len() && outputs.len() <= OUTPUT_NAMES.len()).then_some(())?;

        let (mut operands, mut copies) = (Vec::new(), 0);
        for (&output, name) in outputs.iter().zip(OUTPUT_NAMES.chars()) {
            operands.push((name.to_string(), nodes[output].ty.to_string()));
            let alike = (0..inputs.len()).filter(|&n| nodes[inputs[n]].ty == nodes[output].ty);
            let tied = alike.min_by_key(|&n| !cut.consumes(self.flow, inputs[n]));
            if let Some(input) = tied.filter(|_| inputs.len() + outputs.len() > fields).map(|n| inputs.remove(n)) {
                copies += i64::from(!cut.consumes(self.flow, input));
                self.names.insert(input, name.to_string());
            }
        }
        for (&input, name) in inputs.iter().zip(INPUT_NAMES.chars()) {
            operands.push((name.to_string(), nodes[input].ty.to_string()));
            self.names.insert(input, name.to_string());
        }
        operands.extend(self.immediate.map(|_| ("n".to_owned(), format!("uimm<{IMMEDIATE_BITS}>"))));
        (operands.len() <= fields).then_some(())?;

        let results =
            outputs.iter().zip(OUTPUT_NAMES.chars()).map(|(&it, name)| format!("{name} = {}", self.text(it).0));
        let does = results.collect::<Vec<_>>().join(", ");
        let mut words = Vec::new();
        for op in order.iter().filter(|node| cut.members.contains(node)).map(|&member| nodes[member].op) {
            if !words.contains(&op.name()) && !matches!(op, Op::Trunc | Op::ICmp | Op::FCmp) {
                words.push(op.name());
            }
        }
        let stem = words[words.len().saturating_sub(MOST_WORDS_IN_A_NAME)..].join("_");
        let stem = if stem.is_empty() { "test".to_owned() } else { stem };
        // At the usual cost it would also be chosen for just one of its results, in place of a plain instruction.
        let cost = if outputs.len() > 1 { "  cost     1.1\n" } else { "" };
        Some((Shape { operands, semantics: format!("{}  does     {does}\n{cost}", self.lets), stem }, copies))
    }

    /// A digest of what a node computes, in which all inputs are alike. Sharing is not followed beyond a few levels.
    fn outline(&self, node: usize) -> u64 {
        self.outline_to(node, 4)
    }

    fn outline_to(&self, number: usize, depth: u32) -> u64 {
        let node = &self.flow.nodes[number];
        if depth == 0 || !self.cut.members.contains(&number) {
            return digest((
                node.ty,
                node.is_number().then(|| Some(node.imm).filter(|_| Some(node.imm) != self.immediate)),
            ));
        }
        let mut args: Vec<_> = node.args.iter().map(|&arg| self.outline_to(arg, depth - 1)).collect();
        if node.op.is_commutative() {
            args[..2].sort_unstable();
        }
        digest((node.op, node.imm, args))
    }

    /// Operations first, then inputs, then numbers, where the order does not matter.
    fn args(&self, member: usize) -> Vec<usize> {
        let mut args = self.flow.nodes[member].args.clone();
        if self.flow.nodes[member].op.is_commutative() {
            args[..2].sort_by_key(|&arg| {
                (self.flow.nodes[arg].is_number(), self.cut.inputs.contains(&arg), self.outline(arg))
            });
        }
        args
    }

    fn walk(&self, node: usize, order: &mut Vec<usize>) {
        if !order.contains(&node) {
            if self.cut.members.contains(&node) {
                self.args(node).into_iter().for_each(|arg| self.walk(arg, order));
            }
            order.push(node);
        }
    }

    fn text(&mut self, number: usize) -> Text {
        if let Some(name) = self.names.get(&number) {
            return (name.clone(), None);
        }
        let text = self.operation(number);
        let users = self.flow.nodes[number].users.iter().filter(|user| self.cut.members.contains(user));
        if users.count() + usize::from(self.cut.outputs.contains(&number)) < 2 {
            return text;
        }
        let name = format!("v{}", self.lets.lines().count() + 1);
        self.lets += &format!("  let {name} = {}\n", text.0);
        self.names.insert(number, name.clone());
        (name, None)
    }

    fn operation(&mut self, number: usize) -> Text {
        let Node { op, ty, imm, .. } = self.flow.nodes[number];
        let args = self.args(number);
        let texts: Vec<Text> = (0..args.len()).map(|position| self.argument(number, &args, position)).collect();
        let plain = |text: &Text| if text.1.is_some() { format!("({})", text.0) } else { text.0.clone() };
        let operator = match op {
            Op::Xor if texts[1].0 == "-1" => return (format!("~{}", plain(&texts[0])), None),
            Op::Sub if texts[0].0 == "0" => return (format!("-{}", plain(&texts[1])), Some("-")),
            Op::Select => {
                return (format!("if {} then {} else {}", texts[0].0, plain(&texts[1]), plain(&texts[2])), Some("if"));
            }
            Op::Add | Op::FAdd => "+",
            Op::Sub | Op::FSub => "-",
            Op::Mul | Op::FMul => "*",
            Op::FDiv => "/",
            Op::And => "&",
            Op::Or => "|",
            Op::Xor => "^",
            Op::Shl => "<<",
            _ => {
                let name = match op {
                    Op::ICmp => IntPredicate::ALL[imm as usize].to_string(),
                    Op::FCmp => format!("f{}", FloatPredicate::ALL[imm as usize]),
                    _ if op.is_cast() => format!("{op}<{ty}>"),
                    _ => op.to_string(),
                };
                return (format!("{name}({})", Vec::from_iter(texts.into_iter().map(|text| text.0)).join(", ")), None);
            }
        };
        let left =
            if texts[0].1 == Some(operator) && op.is_associative() { texts[0].0.clone() } else { plain(&texts[0]) };
        (format!("{left} {operator} {}", plain(&texts[1])), Some(operator))
    }

    fn argument(&mut self, user: usize, args: &[usize], position: usize) -> Text {
        let (user, node) = (&self.flow.nodes[user], &self.flow.nodes[args[position]]);
        let is_count = position == 1 && (Op::Shl..=Op::RotateRight).contains(&user.op);
        if !node.is_number() {
            let text = self.text(args[position]);
            let cast = if node.ty.bits() < user.ty.bits() { "zext" } else { "trunc" };
            return if is_count && node.ty != user.ty {
                (format!("{cast}<{}>({})", user.ty, text.0), None)
            } else {
                text
            };
        }
        let (signed, width) = (eval::signed(node.imm.into(), node.ty.bits()), u64::from(user.ty.bits()));
        let text = match self.immediate {
            Some(n) if n == node.imm && is_small(node) => "n".to_owned(),
            // The other half of a rotation.
            Some(n) if is_count && n + node.imm == width => return (format!("{width} - n"), Some("-")),
            _ if signed.abs() <= 64 => signed.to_string(),
            _ if signed < 0 && !matches!(user.op, Op::And | Op::Or | Op::Xor | Op::Mul) => format!("-{:#x}", -signed),
            _ => format!("{:#x}", node.imm),
        };
        // A number takes its type from what it meets.
        let mut peers = args.iter().skip(usize::from(user.op == Op::Select));
        let is_typed = is_count || !user.op.is_shift() && peers.any(|&arg| !self.flow.nodes[arg].is_number());
        (if is_typed { text } else { format!("{}({text})", node.ty) }, None)
    }
}

fn digest(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}
