//! Names the value that a variable has where a block begins, with a phi only where two meet.

use std::collections::{BTreeSet, HashMap};

use super::program::{Function, Var};

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Initial,
    Statement(usize),
    Phi(usize),
}

pub struct Names<'a> {
    function: &'a Function,
    /// One for each edge from a block that can be reached.
    predecessors: Vec<Vec<usize>>,
    /// For each variable, the blocks that assign it and the last statement of each that does.
    assignments: Vec<Vec<(usize, usize)>>,
    entries: HashMap<Var, Vec<Option<Source>>>,
    /// The blocks and variables of the phis that have been named.
    phis: BTreeSet<(usize, Var)>,
}

pub fn result_name(statement: usize, variable: Var) -> String {
    format!("%v{variable}.{statement}")
}

impl<'a> Names<'a> {
    pub fn new(function: &'a Function) -> Self {
        let (mut predecessors, mut pending) = (vec![Vec::new(); function.blocks.len()], vec![0]);
        let mut assignments = vec![Vec::new(); function.variables.len()];
        while let Some(block) = pending.pop() {
            for target in function.blocks[block].exit.targets() {
                pending.extend(predecessors[target].is_empty().then_some(target));
                predecessors[target].push(block);
            }
            for statement in &function.blocks[block].statements {
                statement.results.iter().for_each(|&result| assignments[result].push((block, statement.id)));
            }
        }
        Self { function, predecessors, assignments, entries: HashMap::new(), phis: BTreeSet::new() }
    }

    pub fn is_reached(&self, block: usize) -> bool {
        block == 0 || !self.predecessors[block].is_empty()
    }

    fn last_in(&self, block: usize, variable: Var) -> Option<Source> {
        self.assignments[variable].iter().rfind(|entry| entry.0 == block).map(|entry| Source::Statement(entry.1))
    }

    fn solve(&self, variable: Var) -> Vec<Option<Source>> {
        let mut entries = vec![None; self.predecessors.len()];
        entries[0] = Some(Source::Initial);
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for block in 1..entries.len() {
                let incoming = self.predecessors[block].iter();
                let mut incoming = incoming.filter_map(|&from| self.last_in(from, variable).or(entries[from]));
                let Some(first) = incoming.next() else { continue };
                let needs_phi = entries[block] == Some(Source::Phi(block)) || incoming.any(|other| other != first);
                let source = Some(if needs_phi { Source::Phi(block) } else { first });
                has_changed |= std::mem::replace(&mut entries[block], source) != source;
            }
        }
        entries
    }

    pub fn on_entry(&mut self, block: usize, variable: Var) -> String {
        if self.assignments[variable].is_empty() {
            return self.name(Source::Initial, variable);
        }
        if !self.entries.contains_key(&variable) {
            self.entries.insert(variable, self.solve(variable));
        }
        self.name(self.entries[&variable][block].unwrap_or(Source::Initial), variable)
    }

    fn name(&mut self, source: Source, variable: Var) -> String {
        match source {
            Source::Initial if self.function.params.iter().any(|param| param.0 == variable) => format!("%v{variable}"),
            Source::Initial => {
                let (ty, lanes) = &self.function.variables[variable];
                let mut lanes = lanes.iter();
                ty.constant(|| lanes.next().copied().unwrap_or(0))
            }
            Source::Statement(id) => result_name(id, variable),
            Source::Phi(block) => {
                self.phis.insert((block, variable));
                format!("%v{variable}.b{block}")
            }
        }
    }

    /// The text of each block's phis.
    pub fn finish(mut self) -> Vec<String> {
        let (mut texts, mut written) = (vec![String::new(); self.predecessors.len()], BTreeSet::new());
        while let Some((block, variable)) = self.phis.pop_first() {
            if !written.insert((block, variable)) {
                continue;
            }
            let entries = self.predecessors[block].clone().into_iter().map(|from| {
                let value = match self.last_in(from, variable) {
                    Some(source) => self.name(source, variable),
                    None => self.on_entry(from, variable),
                };
                format!("[{value}, %b{from}]")
            });
            let entries = entries.collect::<Vec<_>>().join(", ");
            texts[block] += &format!("  %v{variable}.b{block} = phi {} {entries}\n", self.function.ty(variable));
        }
        texts
    }
}
