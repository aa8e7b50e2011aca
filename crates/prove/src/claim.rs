//! What is to be shown, and how it is decided.

use tenonc_ir::{IntPredicate, Op, Result, Type};
use tenonc_isa::Isa;

use crate::smt::Query;
use crate::solver::{Answer, Solver};
use crate::term::{Domain, Kind, Term, Terms, Typed};
use crate::trial::Trial;

/// From best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Proved,
    /// It held on edge and random values. The text says why there is no proof.
    Tested(String),
    Unchecked(String),
    /// A counterexample: the values, and then what goes wrong for them.
    Refuted(String, String),
}

#[derive(Default)]
pub struct Claim {
    pub terms: Terms,
    assumptions: Vec<Term>,
    checks: Vec<Check>,
}

/// Two terms are equal, wherever `applies` is true.
pub struct Check {
    /// What they are; if `ty` is `VOID`, what it means that they differ.
    pub subject: String,
    pub ty: Type,
    pub wanted: Term,
    pub got: Term,
    pub applies: Term,
}

impl Claim {
    pub fn assume(&mut self, truth: Term) {
        self.assumptions.push(truth);
    }

    pub fn assume_not(&mut self, truth: Term) {
        let opposite = self.terms.not(truth);
        self.assume(opposite);
    }

    pub fn expect(&mut self, subject: impl Into<String>, (ty, wanted): Typed, got: Term) {
        if wanted != got {
            self.checks.push(Check { subject: subject.into(), ty, wanted, got, applies: wanted });
        }
    }

    pub fn forbid(&mut self, complaint: impl Into<String>, truth: Term) {
        let never = self.terms.truth(false);
        self.expect(complaint, (Type::VOID, never), truth);
    }
}

/// Decides claims about one machine, with one solver.
pub struct Prover<'a> {
    pub(crate) isa: &'a Isa,
    solver: Solver,
}

impl<'a> Prover<'a> {
    /// Fails if the solver is not installed.
    pub fn new(isa: &'a Isa) -> Result<Self> {
        Ok(Self { isa, solver: Solver::start()? })
    }

    pub(crate) fn decide(&mut self, Claim { mut terms, assumptions, checks }: Claim) -> Result<Verdict> {
        let always = terms.truth(true);
        let applies = assumptions.iter().fold(always, |all, &one| terms.binary(Op::And, all, one));
        let mut worst = Verdict::Proved;
        for check in checks {
            worst = worst.max(self.check(&mut terms, &Check { applies, ..check })?);
            if matches!(worst, Verdict::Refuted(..)) {
                break;
            }
        }
        Ok(worst)
    }

    fn check(&mut self, terms: &mut Terms, check: &Check) -> Result<Verdict> {
        let differs = terms.compare(IntPredicate::Ne, check.wanted, check.got);
        let fails = terms.binary(Op::And, check.applies, differs);
        if terms.as_constant(fails) == Some(0) {
            return Ok(Verdict::Proved);
        }
        // Dividers and lists of immediates are large, and seldom what a proof rests on, so it is tried without them.
        let (may_fail, mut left_out) = terms.with_lemmas(fails);
        let (terms, involved) = (&*terms, terms.beneath(&[fails]));
        left_out.extend(involved.iter().filter(|&&term| matches!(terms.kind(term), Kind::Listed(..))));
        let mut answer = self.solver.ask(Query::new(self.isa, terms, may_fail, &left_out))?;
        if answer != Answer::Never && !left_out.is_empty() {
            answer = self.solver.ask(Query::new(self.isa, terms, fails, &[]))?;
        }
        let trial = Trial::new(self.isa, terms, check);
        let opaque = involved.iter().find_map(|&term| match *terms.kind(term) {
            Kind::Unknown(number) => Some(&terms.unknowns[number]).filter(|it| it.domain == Domain::Opaque),
            _ => None,
        });
        Ok(match (answer, opaque) {
            (Answer::Never, _) => Verdict::Proved,
            (_, Some(opaque)) => Verdict::Unchecked(format!("it depends on {}, which is not described", opaque.name)),
            (Answer::When(values), _) => match trial.run(&values) {
                Some(Err(refutation)) => refutation,
                _ => trial.sample("the solver is not told what all of its operations mean"),
            },
            (Answer::GaveUp, _) => trial.sample("the solver ran out of time"),
        })
    }
}
