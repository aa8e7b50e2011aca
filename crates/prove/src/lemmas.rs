//! What is true of quotients and products of different widths, for the solver to use in place of their circuits.
//!
//! Comparing a 32-bit divider with a 64-bit one bit by bit does not end. Comparing their arguments does.

use tenonc_ir::IntPredicate::Ne;
use tenonc_ir::{Flags, Op};

use crate::term::{Kind, Term, Terms};

impl Terms {
    /// `truth` together with the lemmas, and the terms that those stand in for.
    pub fn with_lemmas(&mut self, truth: Term) -> (Term, Vec<Term>) {
        let mut hard = Vec::new();
        for term in self.beneath(&[truth]) {
            if let Kind::Apply(op @ (Op::Mul | Op::SDiv | Op::UDiv), _, ty, ref args) = *self.kind(term) {
                hard.push((term, op, ty, args.clone()));
            }
        }
        if hard.iter().all(|operation| operation.1 == Op::Mul) {
            return (truth, Vec::new());
        }
        let mut all = truth;
        for &(narrow, op, ty, ref narrow_args) in &hard {
            let others = hard.iter().filter(|other| other.1 == op && (other.2.bits(), other.0) > (ty.bits(), narrow));
            for &(wide, _, _, ref wide_args) in others {
                for first in 0..1 + usize::from(op == Op::Mul) {
                    let mut escapes = vec![self.has_no_result(op, Flags::empty(), ty, narrow_args)];
                    escapes.extend([0, 1].map(|side| self.differ(op, narrow_args[side].1, wide_args[side ^ first].1)));
                    let results_differ = self.differ(op, narrow, wide);
                    escapes.push(self.not(results_differ));
                    let lemma = self.either(&escapes);
                    all = self.binary(Op::And, all, lemma);
                }
            }
        }
        (all, hard.into_iter().map(|operation| operation.0).collect())
    }

    /// A product's low bits depend only on its factors' low bits. A quotient depends only on its arguments' values.
    fn differ(&mut self, op: Op, narrow: Term, wide: Term) -> Term {
        let width = self.width(if op == Op::Mul { narrow } else { wide });
        let [a, b] = [narrow, wide].map(|side| self.resize(side, width, op == Op::SDiv));
        self.compare(Ne, a, b)
    }
}
