//! The claim that the legal form of a small function computes what the function does.

use tenonc_ir::cfg::Cfg;
use tenonc_ir::{Block, Function, Op, Result, Type, Value};

use crate::catalog::BODY;
use crate::claim::{Claim, Prover, Verdict};
use crate::operation::{Partial, typed};
use crate::term::Term;

impl Prover<'_> {
    /// `legal` is what the legalizer makes of one of an [`crate::Expansion`]'s functions. There is no verdict if it
    /// is the same, or calls a library.
    pub fn expansion(&mut self, function: &Function, legal: &Function) -> Result<Option<Verdict>> {
        let shape = |function: &Function| -> Vec<_> {
            let values = function.blocks().flat_map(|block| function.insts(block));
            values.map(|value| (function[value].op, function[value].ty, function[value].imm)).collect()
        };
        let legal_shape = shape(legal);
        if legal_shape == shape(function) || legal_shape.iter().any(|inst| inst.0 == Op::Call) {
            return Ok(None);
        }
        let mut claim = Claim::default();
        let inputs = function.params(BODY).iter().zip(["x", "y", "z"]);
        let inputs: Vec<Term> = inputs.map(|(&param, name)| claim.terms.any(name, function.ty(param))).collect();
        let parts = split(&mut claim, &inputs, legal);
        let [Some(wanted), Some(got)] =
            [(function, &inputs, false), (legal, &parts, true)].map(|(function, inputs, is_legal)| {
                Run { claim: &mut claim, function, is_legal, values: Vec::new() }.result(inputs)
            })
        else {
            return Ok(Some(Verdict::Unchecked("it has a loop or uses memory".to_owned())));
        };
        let got = claim.terms.slice(got.bits, 0, wanted.ty.bits());
        claim.assume_not(wanted.is_missing);
        claim.expect("the result", (wanted.ty, wanted.bits), got);
        self.decide(claim).map(Some)
    }
}

/// The inputs as the legal form receives them: lowest part first, with anything above the last bit.
fn split(claim: &mut Claim, inputs: &[Term], legal: &Function) -> Vec<Term> {
    let (terms, mut params, mut parts) = (&mut claim.terms, legal.params(BODY).iter(), Vec::new());
    for &input in inputs {
        let (width, mut done) = (terms.width(input), 0);
        while done < width
            && let Some(&param) = params.next()
        {
            let room = legal.ty(param).bits();
            let mut part = terms.slice(input, done, room.min(width - done));
            done += room;
            if done > width {
                let above = terms.any("the bits above an input", Type::int(done - width));
                part = terms.join(above, part);
            }
            parts.push(part);
        }
    }
    parts
}

struct Run<'a> {
    claim: &'a mut Claim,
    function: &'a Function,
    /// Where an operation has no result, the legal form gets any value or traps. The original promises nothing.
    is_legal: bool,
    values: Vec<Option<Partial>>,
}

impl Run<'_> {
    /// The last block's parameters, joined.
    fn result(mut self, inputs: &[Term]) -> Option<Partial> {
        let (function, mut cfg) = (self.function, Cfg::default());
        cfg.compute_order(function);
        self.values.resize(function.values.len(), None);
        for (&param, &bits) in function.params(BODY).iter().zip(inputs) {
            self.values[param.index()] = Some(self.claim.terms.certain(function.ty(param), bits));
        }
        let (mut is_reached, mut exit) = (vec![self.claim.terms.truth(false); function.block_count()], Block::NONE);
        is_reached[BODY.index()] = self.claim.terms.truth(true);
        for (position, &block) in cfg.order().iter().enumerate().skip(1) {
            let (last, is_here) = (function.last(block)?, is_reached[block.index()]);
            for value in function.insts(block).filter(|&value| value != last) {
                self.values[value.index()] = Some(self.compute(value, is_here)?);
            }
            let conditions = match function[last].op {
                Op::Unreachable => {
                    exit = block;
                    continue;
                }
                Op::Jump => vec![is_here],
                Op::Branch => {
                    let (holds, terms) = (self.value(function.arg(last, 0))?.bits, &mut self.claim.terms);
                    [holds, terms.not(holds)].map(|side| terms.binary(Op::And, is_here, side)).into()
                }
                _ => return None,
            };
            for (edge, is_taken) in function.edges(block).iter().zip(conditions) {
                if cfg.order()[..=position].contains(&edge.target) {
                    return None;
                }
                is_reached[edge.target.index()] = self.claim.terms.either(&[is_reached[edge.target.index()], is_taken]);
                for (param, &arg) in function.params(edge.target).iter().zip(function.edge_args(edge)) {
                    let (mut new, terms) = (self.value(arg)?, &mut self.claim.terms);
                    new.bits =
                        self.values[param.index()].map_or(new.bits, |old| terms.select(is_taken, new.bits, old.bits));
                    self.values[param.index()] = Some(new);
                }
            }
        }
        let parts: Vec<Partial> =
            function.params(exit.get()?).iter().map(|&param| self.value(param)).collect::<Option<_>>()?;
        let bits = self.claim.terms.join_all(&parts.iter().map(|part| part.bits).collect::<Vec<_>>());
        Some(Partial { bits, ..parts[0] })
    }

    fn value(&mut self, value: Value) -> Option<Partial> {
        let (inst, terms) = (&self.function[value], &mut self.claim.terms);
        let bits = match inst.op {
            Op::Const => terms.constant(inst.ty.bits(), inst.imm.into()),
            Op::WideConst => {
                let words = self.function.words(value).iter().rev();
                terms.constant(inst.ty.bits(), words.fold(0, |bits, &word| bits << 64 | u128::from(word)))
            }
            Op::Undef => terms.any("undefined", inst.ty),
            _ => return self.values[value.index()],
        };
        Some(terms.certain(inst.ty, bits))
    }

    fn compute(&mut self, value: Value, is_here: Term) -> Option<Partial> {
        let tenonc_ir::Inst { op, flags, ty, imm, .. } = self.function[value];
        let args: Vec<Partial> = self.function.args(value).iter().map(|&arg| self.value(arg)).collect::<Option<_>>()?;
        let terms = Some(&mut self.claim.terms).filter(|_| op.is_pure())?;
        if !self.is_legal {
            return Some(terms.partial(op, imm, flags, ty, &args));
        }
        let (mut bits, fails) =
            (terms.apply(op, imm, ty, &typed(&args)), terms.has_no_result(op, flags, ty, &typed(&args)));
        if op.may_trap() {
            let traps = terms.binary(Op::And, is_here, fails);
            self.claim.forbid(format!("its `{op}` traps"), traps);
        } else {
            let anything = terms.any(format!("an undefined `{op}`"), ty);
            bits = terms.select(fails, anything, bits);
        }
        Some(self.claim.terms.certain(ty, bits))
    }
}
