//! Lists the connected pieces of dataflow that one instruction could compute, and adds up those of the same shape.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use tenonc_ir::Type;

use super::Search;
use super::flow::Flow;
use super::shape::{self, Shape};

/// There are exponentially many pieces. The hottest blocks come first, so these limits drop the least.
const MOST_FROM_ONE_ROOT: usize = 1500;
const MOST_IN_ALL: usize = 200_000;
/// A piece with too many inputs may yet grow to where they meet.
const SPARE_INPUTS: usize = 3;
/// Selection looks no further for an instruction's other results.
const RESULT_DISTANCE: usize = 16;

pub struct Budget<'a> {
    pub search: &'a Search,
    /// How many operands an encoding has room for.
    pub fields: usize,
}

/// Some nodes of a flow. Each list is sorted.
pub struct Cut {
    pub members: Vec<usize>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

#[derive(Default)]
struct Tally {
    hope: f64,
    operations: usize,
    /// The last flow that had the shape, and the nodes that it has claimed there.
    claimed: (usize, Vec<usize>),
}

/// Each shape with the instructions that it might save, the most first. `flows` has the hottest first.
pub fn candidates(flows: &[Flow], budget: &Budget<'_>) -> Vec<(Shape, f64)> {
    let (mut tallies, mut effort) = (FxHashMap::<Shape, Tally>::default(), 0);
    for (number, flow) in flows.iter().enumerate() {
        for root in (0..flow.nodes.len()).filter(|&root| flow.nodes[root].is_open && !flow.nodes[root].is_folded()) {
            if effort > MOST_IN_ALL {
                break;
            }
            effort += grow(flow, root, budget.search, |cut| {
                for (shape, copies) in shape::all(flow, cut, budget.fields) {
                    let tally = tallies.entry(shape).or_default();
                    if tally.claimed.0 != number {
                        tally.claimed = (number, Vec::new());
                    }
                    if !cut.members.iter().any(|member| tally.claimed.1.contains(member)) {
                        tally.claimed.1.extend(&cut.members);
                        tally.hope += flow.runs * (cut.saving(flow) - copies).max(0) as f64;
                        tally.operations = cut.members.len();
                    }
                }
            });
        }
    }
    let mut ranked: Vec<_> = tallies.into_iter().collect();
    ranked.sort_by(|(first, a), (second, b)| {
        let simplicity = |shape: &Shape, tally: &Tally| (shape.operands.len(), tally.operations);
        b.hope.total_cmp(&a.hope).then(simplicity(first, a).cmp(&simplicity(second, b))).then_with(|| first.cmp(second))
    });
    ranked.into_iter().map(|(shape, tally)| (shape, tally.hope)).collect()
}

/// Visits the useful cuts whose last node is `root`, and returns how many cuts it has looked at.
fn grow(flow: &Flow, root: usize, search: &Search, mut visit: impl FnMut(&Cut)) -> usize {
    let (nodes, most_inputs, most_outputs) = (&flow.nodes, usize::from(search.inputs), usize::from(search.outputs));
    let (mut queue, mut seen) = (VecDeque::from([vec![root]]), FxHashSet::default());
    while let Some(members) = queue.pop_front() {
        let cut = Cut::new(flow, members);
        let stays_output = |&&output: &&usize| {
            let users = &nodes[output].users;
            users.len() < nodes[output].fate.uses as usize
                || users.iter().any(|&user| user > root || !nodes[user].is_open)
        };
        if cut.inputs.len() > most_inputs + SPARE_INPUTS
            || cut.outputs.iter().filter(stays_output).count() > most_outputs
        {
            continue;
        }
        if (1..=most_inputs).contains(&cut.inputs.len()) && cut.outputs.len() <= most_outputs && cut.is_useful(flow) {
            visit(&cut);
        }
        if cut.members.len() == usize::from(search.operations) || seen.len() > MOST_FROM_ONE_ROOT {
            continue;
        }
        let shared = cut.inputs.iter().chain(&cut.members).filter(|_| most_outputs > 1);
        let siblings =
            shared.flat_map(|&node| &nodes[node].users).filter(|&&user| user < root && root - user <= RESULT_DISTANCE);
        for &next in cut.inputs.iter().chain(siblings).filter(|&&next| nodes[next].is_open) {
            let Err(position) = cut.members.binary_search(&next) else { continue };
            let mut larger = cut.members.clone();
            larger.insert(position, next);
            if seen.insert(larger.clone()) {
                queue.push_back(larger);
            }
        }
    }
    seen.len()
}

impl Cut {
    fn new(flow: &Flow, members: Vec<usize>) -> Self {
        let args = members.iter().flat_map(|&member| flow.nodes[member].args.iter().copied());
        let mut inputs: Vec<_> = args.filter(|arg| !members.contains(arg) && !flow.nodes[*arg].is_number()).collect();
        inputs.sort_unstable();
        inputs.dedup();
        // What is folded into its other users needs no register for them.
        let is_output = |&member: &usize| {
            let (node, inner) = (&flow.nodes[member], uses_within(flow, &members, member));
            inner < node.fate.uses && (inner == 0 || !node.is_folded())
        };
        Self { inputs, outputs: members.iter().copied().filter(is_output).collect(), members }
    }

    /// Whether nothing else needs an input.
    pub fn consumes(&self, flow: &Flow, input: usize) -> bool {
        uses_within(flow, &self.members, input) == flow.nodes[input].fate.uses
    }

    fn saving(&self, flow: &Flow) -> i64 {
        let replaced: u32 = self.members.iter().filter_map(|&member| flow.nodes[member].fate.size).sum();
        i64::from(replaced) - 1 - self.inputs.iter().filter(|&&input| flow.nodes[input].is_folded()).count() as i64
    }

    /// Truth values may live in flags, and so are no operands. An input that comes after a result may depend on it.
    fn is_useful(&self, flow: &Flow) -> bool {
        let is_late = |&input: &usize| input > self.outputs[0] && !flow.nodes[input].args.is_empty();
        self.saving(flow) > 0
            && !self.outputs.is_empty()
            && self.inputs.iter().chain(&self.outputs).all(|&operand| flow.nodes[operand].ty != Type::I1)
            && !self.outputs.iter().any(|&output| flow.nodes[output].is_folded())
            && !self.inputs.iter().any(is_late)
    }
}

fn uses_within(flow: &Flow, members: &[usize], node: usize) -> u32 {
    members.iter().flat_map(|&member| &flow.nodes[member].args).filter(|&&arg| arg == node).count() as u32
}
