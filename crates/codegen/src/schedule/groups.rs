//! Finds the instructions that are to stay side by side: accesses off one base, and pairs that the processor fuses.
//!
//! Each node has a *seat*, at first its own position, and a group is the nodes with one seat. A node only changes
//! seats if its predecessors stay before it and its successors after, so seats always give a valid order.

use tenonc_isa::Direction;
use tenonc_mir::{Function, Inst, Place};

use super::Context;
use super::graph::{Graph, Node};

/// How far apart two instructions may be. This also bounds how many more values are live for their sake.
const MAX_DISTANCE: usize = 12;

#[derive(Clone, Copy)]
struct Member {
    seat: Node,
    /// The access with the same base that comes before it, or the instruction that it fuses with.
    partner: Option<Node>,
    /// For an instruction whose accesses are plain and go one way, the place of the first.
    cluster: Option<(Direction, Place)>,
    is_fused: bool,
}

#[derive(Default)]
pub(super) struct Groups {
    members: Vec<Member>,
    order: Vec<Node>,
}

impl Groups {
    /// Finds who would like to be next to whom, and says whether any of them are not yet.
    pub fn survey(&mut self, context: Context<'_>, function: &Function, region: &[Inst]) -> bool {
        let clusters = context.coverage.model().cluster_limit > 1;
        let mut is_apart = false;
        self.members.clear();
        for (node, inst) in region.iter().enumerate() {
            let mut nearby = (node.saturating_sub(MAX_DISTANCE)..node).rev();
            let mut member = Member { seat: node, partner: None, cluster: None, is_fused: false };
            let ends = context.coverage.timing(inst.opcode).ends;
            if ends != 0 {
                member.partner = nearby.clone().find(|&other| {
                    context.coverage.timing(region[other].opcode).starts & ends != 0
                        && feeds(context, function, &region[other], inst)
                });
            }
            if let Some(partner) = member.partner {
                (member.is_fused, self.members[partner].cluster) = (true, None);
                is_apart |= partner + 1 != node;
            } else if clusters && let Some((direction, place)) = cluster_of(context, function, inst) {
                member.cluster = Some((direction, place));
                let offset_of = |other: Node| {
                    let (own_direction, own) = self.members[other].cluster?;
                    let is_same = own_direction == direction && Place { offset: place.offset, ..own } == place;
                    is_same.then_some((other, own.offset))
                };
                if let Some((partner, offset)) = nearby.find_map(offset_of) {
                    member.partner = Some(partner);
                    is_apart |= partner + 1 != node || offset > place.offset;
                }
            }
            self.members.push(member);
        }
        is_apart
    }

    pub fn form(&mut self, context: Context<'_>, graph: &Graph) {
        let limit = usize::from(context.coverage.model().cluster_limit);
        for node in 0..self.members.len() {
            let Member { partner: Some(partner), cluster, is_fused, .. } = self.members[node] else { continue };
            let seat = self.members[partner].seat;
            let nearby = partner.saturating_sub(MAX_DISTANCE * limit)..node;
            let group: smallvec::SmallVec<[Node; 8]> =
                nearby.filter(|&other| self.members[other].seat == seat).collect();
            let seat_of = |other: Node| self.members[other].seat;
            let is_welcome = match is_fused {
                true => group.len() == 1,
                false => {
                    group.len() < limit
                        && cluster.is_some()
                        && group.iter().all(|&other| self.members[other].cluster.is_some())
                        && graph.incoming(node).iter().all(|edge| seat_of(edge.earlier()) != seat)
                }
            };
            if !is_welcome {
                continue;
            }
            let can_rise = graph.incoming(node).iter().all(|edge| seat_of(edge.earlier()) <= seat);
            let mut successors = group.iter().flat_map(|&other| graph.outgoing(other));
            let can_sink = successors.all(|edge| edge.later() == node || seat_of(edge.later()) > node);
            // Loads are better early, and anything else keeps fewer values alive late.
            if can_rise && (!can_sink || matches!(cluster, Some((Direction::Read, _)))) {
                self.members[node].seat = seat;
            } else if can_sink {
                group.iter().for_each(|&other| self.members[other].seat = node);
            }
        }
        self.order.clear();
        self.order.extend(0..self.members.len());
        let members = &self.members;
        self.order.sort_by_key(|&node| (members[node].seat, members[node].cluster.map(|cluster| cluster.1.offset)));
    }

    /// The nodes by their seats, and a cluster's by their offsets.
    pub fn order(&self) -> &[Node] {
        &self.order
    }

    #[inline]
    pub fn seat(&self, node: Node) -> Node {
        self.members[node].seat
    }
}

#[inline]
fn cluster_of(context: Context<'_>, function: &Function, inst: &Inst) -> Option<(Direction, Place)> {
    (inst.references.len != 0 && !function.is_barrier(context.isa, inst)).then_some(())?;
    let first = function.accesses(context.isa, inst).next()?;
    let goes_one_way = context.isa[inst.opcode].accesses.iter().all(|access| access.direction == first.direction);
    let is_plain = function.references(inst).iter().all(|reference| reference.access.is_plain());
    (goes_one_way && is_plain).then_some((first.direction, first.place?))
}

/// Whether `second` reads a register or a flag that `first` writes.
fn feeds(context: Context<'_>, function: &Function, first: &Inst, second: &Inst) -> bool {
    let mut is_read = context.isa[first.opcode].writes & context.isa[second.opcode].reads != 0;
    for result in function.operands(first).iter().filter_map(|operand| operand.as_reg()) {
        if result.role != tenonc_mir::Role::Use {
            for operand in function.operands(second) {
                operand.for_each_reg(|reg, is_written| is_read |= !is_written && reg == result.reg);
            }
        }
    }
    is_read
}
