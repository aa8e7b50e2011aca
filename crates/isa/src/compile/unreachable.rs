//! Finds the instructions and rules that selection can never use.

use rustc_hash::FxHashSet;

use super::Compiler;
use crate::syntax::{Fault, Place};
use crate::{Effects, Opcode, Pattern, RuleId, Summary};

/// A rule, or an instruction that nothing but selection is known to reach.
pub struct Expectation {
    pub rule: RuleId,
    pub opcode: Option<Opcode>,
    pub place: Place,
    /// Why it has no patterns, if that is plain from its semantics.
    pub obstacle: Option<&'static str>,
}

impl Compiler {
    pub(super) fn unreachable(&self, patterns: &[Pattern]) -> Vec<Fault> {
        let rules: FxHashSet<RuleId> = patterns.iter().map(|pattern| pattern.rule).collect();
        let opcodes: FxHashSet<Opcode> =
            patterns.iter().flat_map(|pattern| &pattern.steps).map(|step| step.opcode).collect();
        // A new target's own copies, jumps, calls and returns are found by what they do.
        let is_essential = |opcode: Opcode| {
            self.first_new_opcode == Opcode::PSEUDO_NAMES.len()
                && (self.isa[opcode].summary == Summary::Copy
                    || self.isa[opcode].effects.intersects(Effects::CALL | Effects::RETURN)
                    || [self.isa.jump, self.isa.far_jump].contains(&opcode))
        };
        let is_used = |expected: &Expectation| {
            rules.contains(&expected.rule)
                || expected.opcode.is_some_and(|it| opcodes.contains(&it) || is_essential(it))
        };
        let fault = |expected: &Expectation| {
            let name = &self.isa.rules[expected.rule].name;
            let reason = expected.obstacle.map_or_else(|| self.reason(expected.rule), str::to_owned);
            expected.place.fault(format!("`{name}` can never match: {reason}")).help(match expected.opcode {
                Some(_) => "give it an `intrinsic` or use it in a rule, or mark it `manual` to keep it for assembly",
                None => "write the pattern with the IR's operations, at types that registers hold",
            })
        };
        self.expectations.iter().filter(|expected| !is_used(expected)).map(fault).collect()
    }

    fn reason(&self, rule: RuleId) -> String {
        let mut nodes = self.jobs.iter().filter(|job| job.pattern.rule == rule).flat_map(|job| &job.semantics.nodes);
        match nodes.find(|node| node.ty.bits() > 0 && self.isa.class_of(node.ty).is_none()) {
            Some(node) => format!("no register holds its {}, so legal IR never has one", node.ty),
            None => "no piece of IR has all of its operands and accesses, and nothing else".to_owned(),
        }
    }
}
