//! On a machine with lanes, a pattern must suit the bank that its values are in.

use tenonc_ir::{Op, Type, Value};
use tenonc_isa::{Argument, Bank, OperandKind, Outcome, Pattern, PatternNode};

use super::Input;
use super::matcher::Matcher;
use crate::lanes::{Level, Uniformity, bank_of_pattern};

/// More than any pattern saves by doing in every lane what the whole wave could do once.
const NEEDLESS_LANES: i32 = 200;

/// What a match loses by being in the wrong bank, or `None` if it would be wrong.
pub(super) fn penalty(
    input: &Input,
    uniformity: &Uniformity,
    pattern: &Pattern,
    matcher: &Matcher,
    root: Value,
) -> Option<i32> {
    let (isa, inst) = (input.context.isa, &input.function[root]);
    let level = uniformity.level(if inst.op == Op::Branch { input.function.arg(root, 0) } else { root });
    // Any lane's copy of a uniform value will do, if there is no other way.
    let most = if inst.op == Op::Intrinsic { Level::Uniform } else { Level::Scalar };
    let mut copies = 0;
    for step in &pattern.steps {
        for (argument, index) in step.arguments.iter().zip(isa[step.opcode].inputs()) {
            if let (&Argument::Variable(variable), OperandKind::Register { class, .. }) =
                (argument, isa[step.opcode].operands[index].kind)
            {
                let leaf = matcher.leaves[usize::from(variable)].value;
                if !isa.classes[class].has_bank(Bank::Vector) {
                    (input.function.ty(leaf) == Type::I1 || uniformity.level(leaf) <= most).then_some(())?;
                } else if !isa.classes[class].has_bank(Bank::Scalar) && uniformity.level(leaf) == Level::Scalar {
                    copies += isa.words(class) as i32;
                }
            }
        }
    }
    let uses_flags = matches!(pattern.outcomes.first(), Some(Outcome::Condition(_)))
        || pattern.nodes.iter().any(|node| matches!(node, PatternNode::Condition { .. }));
    let is_on_masks = |node: &PatternNode| matches!(node, PatternNode::Register { ty: Type::I1, .. });
    let penalty = match bank_of_pattern(isa, pattern) {
        _ if inst.op == Op::Intrinsic || inst.ty == Type::VOID && !uses_flags => Some(0),
        Some(Bank::Scalar) if level == Level::Scalar => Some(0),
        Some(Bank::Scalar) => {
            (inst.ty == Type::I1 && !uses_flags && pattern.nodes.iter().any(is_on_masks)).then_some(0)
        }
        Some(Bank::Vector) if level == Level::Scalar => Some(NEEDLESS_LANES),
        _ => Some(0),
    };
    // A copy to a vector register is often shared, so it only breaks a tie.
    Some(penalty? + copies)
}
