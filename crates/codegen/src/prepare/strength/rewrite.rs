//! Carries out a plan: makes the chosen variables, and computes from them what each site needs.
//!
//! Sums are written in the shape of an address, `(base + variable * scale) + displacement`, for selection to fold.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::{Block, Builder, Function, Op, Span, Value};

use super::Shape;
use super::linear::{Invariants, Linear, wrapped};
use super::needs::{Needs, Site};
use super::plan::{Formula, Plan, Variable};
use super::recurrences::Recurrences;
use crate::prepare::replacements::Replacements;
use crate::prepare::terminator;

#[derive(Default)]
pub struct Rewrite {
    /// For the uses after loops.
    pub replacements: Replacements,
    /// For each candidate, its parameter and its increment, if it was chosen.
    variables: Vec<Option<[Value; 2]>>,
    /// By need and block: the sum without any constant, and with each one.
    sums: FxHashMap<(usize, Block, i64), Value>,
}

impl Rewrite {
    pub fn apply(
        &mut self,
        shape: &Shape<'_>,
        function: &mut Function,
        invariants: &mut Invariants,
        needs: &Needs,
        plan: &Plan,
    ) {
        let end = terminator(function, shape.latch);
        if let Some(test) = needs.latch_test {
            function.remove(test);
            function.insert_before(end, test);
        }
        let top = function.first(shape.header).unwrap_or(end);
        let bottom = needs.latch_test.unwrap_or(end);
        self.variables.clear();
        self.variables.resize(plan.candidates.len(), None);
        for &(candidate, _) in &plan.choices {
            let variable = &plan.candidates[candidate];
            let position = if variable.is_early { top } else { bottom };
            self.variables[candidate]
                .get_or_insert_with(|| add_variable(shape, function, invariants, variable, position));
        }

        self.sums.clear();
        // Uses after the loop go first, because their sums, at the top of the header, then serve that block too.
        let after = needs.sites.iter().filter(|site| matches!(site.0, Site::After(_)));
        for &(site, index, offset) in after.chain(needs.sites.iter().filter(|site| !matches!(site.0, Site::After(_)))) {
            let (need, (candidate, formula)) = (&needs.needs[index], plan.choices[index]);
            let (variable, Some(values)) = (&plan.candidates[candidate], self.variables[candidate]) else { continue };
            let value = values[usize::from(variable.is_stepped_for(need))];
            let position = match site {
                _ if need.is_late => bottom,
                Site::Operand { user, .. } | Site::Test(user) => user,
                Site::After(_) => top,
            };
            let result = match formula {
                Formula::Sum { base, scale, displacement } => {
                    let block = function[position].block;
                    let core = *self
                        .sums
                        .entry((index, block, 0))
                        .or_insert_with(|| scaled_sum(function, invariants, position, &base, value, scale));
                    let displacement = wrapped(need.ty, displacement.wrapping_add(offset));
                    *self.sums.entry((index, block, displacement)).or_insert_with(|| {
                        let displacement = function.constant(need.ty, displacement as u64);
                        Builder::before(function, position).binary(Op::Add, core, displacement)
                    })
                }
                Formula::Limit(limit) => invariants.build(function, variable.ty, &limit),
                Formula::WideLimit { start, factor, distance } => {
                    let distance = invariants.extend(function, Op::ZExt, need.ty, variable.ty, &distance);
                    let limit = start.plus(&distance, factor).or_else(|| {
                        Linear::value(invariants.build(function, variable.ty, &start)).plus(&distance, factor)
                    });
                    invariants.build(function, variable.ty, &limit.expect("two terms fit a sum"))
                }
            };
            match site {
                Site::Operand { slot, .. } => function.operands[slot] = result,
                Site::After(old) => self.replacements.add(old, result),
                Site::Test(test) => {
                    function.args_mut(test).copy_from_slice(&[value, result]);
                }
            }
        }
    }

    /// Removes the old recurrences, which nothing in the loop uses any more, and lists the new parameters.
    pub fn exchange_variables(
        &self,
        shape: &Shape<'_>,
        function: &mut Function,
        invariants: &mut Invariants,
        recurrences: &Recurrences,
        plan: &Plan,
    ) {
        let mut edges = function.edge_ids(shape.preheader).chain([shape.back_edge]);
        let [entrance, back] = [(); 2].map(|()| edges.next().expect("a preheader has one edge"));
        let params = function.params(shape.header).iter();
        let incoming = function.edge_args(&function[entrance]).iter().zip(function.edge_args(&function[back]));
        let mut rows: SmallVec<[[Value; 3]; 8]> = params
            .zip(incoming)
            .map(|(&param, (&first, &next))| [param, first, next])
            .filter(|row| !recurrences.varies(row[0]))
            .collect();
        for (variable, values) in plan.candidates.iter().zip(&self.variables) {
            if let &Some([param, increment]) = values {
                // Each is credited to an old value that it equals, or else to the loop's branch.
                for (new, trips) in [(param, 0), (increment, 1)] {
                    let sequence = variable.recurrence.shifted(trips);
                    let mut olds = recurrences.found.iter().filter(|old| Some(old.recurrence) == sequence);
                    let old = olds.find(|old| function.ty(old.value) == variable.ty);
                    let model = old.map_or_else(|| terminator(function, shape.latch), |old| old.value);
                    function[new].origin = function[model].origin;
                }
                rows.push([param, invariants.build(function, variable.ty, &variable.recurrence.start), increment]);
            }
        }
        function.set_params(shape.header, &rows.iter().map(|row| row[0]).collect::<SmallVec<[Value; 8]>>());
        for (edge, column) in [(entrance, 1), (back, 2)] {
            function[edge].args = Span::append(&mut function.operands, rows.iter().map(|row| row[column]));
        }
        for found in recurrences.found.iter().filter(|found| found.recurrence.varies()) {
            match function[found.value].op {
                Op::Param => function[found.value].block = Block::NONE,
                _ => function.remove(found.value),
            }
        }
    }
}

/// Returns the variable's parameter, which the header does not list yet, and its increment.
fn add_variable(
    shape: &Shape<'_>,
    function: &mut Function,
    invariants: &mut Invariants,
    variable: &Variable,
    position: Value,
) -> [Value; 2] {
    let param = function.create(Op::Param, variable.ty, &[], 0);
    function[param].block = shape.header;
    let step = invariants.build(function, variable.ty, &Linear::term(variable.recurrence.step));
    [param, Builder::before(function, position).binary(Op::Add, param, step)]
}

/// `base + value * scale`.
fn scaled_sum(
    function: &mut Function,
    invariants: &mut Invariants,
    position: Value,
    base: &Linear,
    value: Value,
    scale: i64,
) -> Value {
    let ty = function.ty(value);
    let base = (*base != Linear::default() || scale < 0).then(|| invariants.build(function, ty, base));
    let mut builder = Builder::before(function, position);
    let product = match scale.unsigned_abs() {
        1 => value,
        size if size.is_power_of_two() => {
            let count = builder.int(invariants.count_type(ty), size.ilog2().into());
            builder.binary(Op::Shl, value, count)
        }
        size => {
            let factor = builder.int(ty, size as i64);
            builder.binary(Op::Mul, value, factor)
        }
    };
    match base {
        None => product,
        Some(base) if scale < 0 => builder.binary(Op::Sub, base, product),
        Some(base) if builder.function[base].op == Op::Const => builder.binary(Op::Add, product, base),
        Some(base) => builder.binary(Op::Add, base, product),
    }
}
