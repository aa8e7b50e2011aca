//! The dominator tree, by Georgiadis's Semi-NCA algorithm. Blocks go by their depth-first numbers here.
//!
//! Each vertex also points to a far ancestor (Myers's skew-binary jump pointers). That makes every climb logarithmic,
//! and so removes Semi-NCA's quadratic worst case.

use super::{Node, Predecessor};
use crate::{Block, Table};

#[derive(Clone, Copy, Debug, Default)]
struct Vertex {
    block: Block,
    /// At first, the parent in the search.
    idom: u32,
    jump: u32,
    depth: u32,
    /// The vertices that this one dominates have their `start` in `start..start + size`.
    start: u32,
    size: u32,
}

/// A vertex in the forest through which semidominators are found.
#[derive(Clone, Copy, Debug)]
struct Link {
    ancestor: u32,
    semidominator: u32,
    /// The least semidominator on the path from here up to, but without, `ancestor`.
    least: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tree {
    vertices: Vec<Vertex>,
    links: Vec<Link>,
    path: Vec<u32>,
}

impl Tree {
    pub fn compute(&mut self, preorder: &[(Block, u32)], nodes: &Table<Block, Node>, predecessors: &[Predecessor]) {
        self.vertices.clear();
        self.vertices.extend(preorder.iter().map(|&(block, idom)| Vertex {
            block,
            idom,
            size: 1,
            ..Vertex::default()
        }));
        self.links.clear();
        self.links.extend(preorder.iter().map(|&(_, parent)| Link {
            ancestor: parent,
            semidominator: parent,
            least: parent,
        }));
        let count = self.vertices.len();
        for (number, &(block, parent)) in preorder.iter().enumerate().skip(1).rev() {
            if let incoming @ [_, _, ..] = &predecessors[nodes[block].predecessors.range()] {
                let offers = incoming.iter().map(|from| self.least_above(nodes[from.block].number, number as u32));
                let least = offers.fold(parent, u32::min);
                (self.links[number].semidominator, self.links[number].least) = (least, least);
            }
        }
        for number in 1..count {
            let semidominator = self.links[number].semidominator;
            let idom = self.climb(self.vertices[number].idom, |ancestor| ancestor <= semidominator);
            let parent = self.vertex(idom);
            let far = self.vertex(parent.jump);
            let doubles = parent.depth - far.depth == far.depth - self.vertex(far.jump).depth;
            let (jump, depth) = (if doubles { far.jump } else { idom }, parent.depth + 1);
            let vertex = &mut self.vertices[number];
            (vertex.idom, vertex.jump, vertex.depth) = (idom, jump, depth);
        }
        // A start is first an offset from the immediate dominator's.
        for number in (1..count).rev() {
            let Vertex { idom, size, .. } = self.vertices[number];
            self.vertices[number].start = self.vertex(idom).size;
            self.vertices[idom as usize].size += size;
        }
        for number in 1..count {
            self.vertices[number].start += self.vertex(self.vertices[number].idom).start;
        }
    }

    /// The best semidominator that a path through `from` offers to `current`. Compresses the path that it walks.
    #[inline]
    fn least_above(&mut self, from: u32, current: u32) -> u32 {
        if from <= current {
            return from;
        }
        let mut top = from;
        while self.links[top as usize].ancestor > current {
            self.path.push(top);
            top = self.links[top as usize].ancestor;
        }
        let Link { ancestor, mut least, .. } = self.links[top as usize];
        while let Some(below) = self.path.pop() {
            let link = &mut self.links[below as usize];
            least = least.min(link.least);
            (link.ancestor, link.least) = (ancestor, least);
        }
        least
    }

    /// The deepest dominator of `number` that is `high_enough`, which must then hold for all above it.
    #[inline]
    fn climb(&self, mut number: u32, high_enough: impl Fn(u32) -> bool) -> u32 {
        while !high_enough(number) {
            let vertex = self.vertex(number);
            number = if high_enough(vertex.jump) { vertex.idom } else { vertex.jump };
        }
        number
    }

    #[inline]
    fn vertex(&self, number: u32) -> &Vertex {
        &self.vertices[number as usize]
    }

    #[inline]
    pub fn idom(&self, number: u32) -> Block {
        self.vertex(self.vertex(number).idom).block
    }

    #[inline]
    pub fn depth(&self, number: u32) -> u32 {
        self.vertex(number).depth
    }

    #[inline]
    pub fn dominates(&self, a: u32, b: u32) -> bool {
        self.vertex(b).start.wrapping_sub(self.vertex(a).start) < self.vertex(a).size
    }

    pub fn common_dominator(&self, a: u32, b: u32) -> Block {
        self.vertex(self.climb(a, |ancestor| self.dominates(ancestor, b))).block
    }
}
