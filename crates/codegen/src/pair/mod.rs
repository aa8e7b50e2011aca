//! Merges two instructions wherever a third is described as doing exactly what both do: two accesses off one base
//! become a pair, and an access and a step of its base become a pre- or post-increment.
//!
//! It runs twice. Before allocation it pairs accesses off virtual registers. Once the frame is built it pairs those
//! off physical ones, which spills and saved registers are among, and folds steps, since by then it is plain
//! whether a step happens in place.

mod job;
mod load;

use smallvec::SmallVec;
use tenonc_ir::Result;
use tenonc_isa::{Direction, Features, Isa, Opcode, OperandKind};
use tenonc_mir::{Function, Inst, Place, Reg, Stage};

use self::job::{Job, Solution, overlap};
use self::load::Load;
use crate::schedule::Context;
use crate::schedule::graph::writes_reserved;

/// How many instructions apart the two may be.
const MAX_DISTANCE: usize = 16;
/// In tenths of a simple instruction.
const STEP_COST: u16 = 10;

/// What an instruction must be like to do a job: whether it stores, the size and number of its accesses, and whether
/// it has an update.
type Key = (bool, u32, usize, bool);

#[derive(Clone, Copy)]
struct Form {
    key: Key,
    opcode: Opcode,
    /// The distance between its two accesses, if operands have no say in it.
    gap: Option<u64>,
}

/// Enough of an access to tell which others it might pair with.
#[derive(Clone, Copy)]
struct Single {
    position: usize,
    base: Reg,
    offset: i64,
    stores: bool,
    bytes: u32,
}

impl Single {
    #[inline]
    fn of(isa: &Isa, function: &Function, inst: &Inst, position: usize) -> Option<Self> {
        let access = function.accesses(isa, inst).next()?;
        let Place { base, offset, .. } = access.place?;
        let (stores, bytes) = (access.direction == Direction::Write, access.reference.bytes);
        (base.as_virtual().is_some() || is_fixed(isa, function, base)).then_some(Self {
            position,
            base,
            offset,
            stores,
            bytes,
        })
    }
}

#[derive(Default)]
pub struct Pairing {
    /// Sorted by key, and the latest first, so that a user's wins. They are for `features`.
    forms: Vec<Form>,
    features: Option<Features>,
    /// The instructions that add a constant to a register, once they have been looked for.
    steps: Option<Vec<Opcode>>,
    /// The most that the two accesses of any of them can be apart.
    widest_gap: u64,
    /// The block's accesses so far that have no partner.
    singles: Vec<Single>,
    /// Instructions to put before a position.
    additions: Vec<(usize, Inst)>,
    /// The bases that those make: each with its position, the old base and its distance from that.
    bases: Vec<(usize, Reg, i64, Reg)>,
    /// The block's, once it has been asked for.
    load: Option<Load>,
}

impl Pairing {
    pub fn run(&mut self, context: Context<'_>, function: &mut Function) -> Result<()> {
        self.list_forms(context);
        let folds_steps = function.stage != Stage::Selected && self.forms.iter().any(|form| form.key.3);
        for block in function.blocks.keys() {
            let mut insts = std::mem::take(&mut function.blocks[block].insts);
            self.load = None;
            let mut has_changed = self.pair(context, function, &mut insts)?;
            if folds_steps {
                has_changed |= self.fold_steps(context, function, &mut insts)?;
            }
            if has_changed {
                self.additions.sort_by_key(|addition| addition.0);
                self.additions.drain(..).rev().for_each(|(position, inst)| insts.insert(position, inst));
                insts.retain(|inst| !inst.opcode.is_none());
            }
            function.blocks[block].insts = insts;
        }
        Ok(())
    }

    fn list_forms(&mut self, Context { isa, coverage, .. }: Context<'_>) {
        let features = coverage.features();
        if self.features.replace(features) == Some(features) {
            return;
        }
        let allowed = isa.compound_transfers.iter().rev().filter(|&&opcode| isa[opcode].features & !features == 0);
        self.forms.clear();
        self.forms.extend(allowed.filter_map(|&opcode| {
            let (accesses, has_update) = (&isa[opcode].accesses, isa[opcode].transfer.as_ref()?.update.is_some());
            let gap = match &accesses[..] {
                [a, b] if a.terms == b.terms => Some(a.offset.abs_diff(b.offset)),
                _ => None,
            };
            let key = (accesses[0].direction == Direction::Write, accesses[0].ty.bytes(), accesses.len(), has_update);
            Some(Form { key, opcode, gap })
        }));
        self.forms.sort_by_key(|form| form.key);
        let pairs = self.forms.iter().filter(|form| form.key.2 == 2);
        self.widest_gap = pairs.map(|form| form.gap.unwrap_or(u64::MAX)).max().unwrap_or(0);
        self.steps = None;
    }

    /// The instructions of a kind whose two accesses can be `gap` apart.
    fn forms_for(&self, key: Key, gap: u64) -> impl Iterator<Item = Opcode> {
        let forms = self.forms[self.forms.partition_point(|form| form.key < key)..].iter();
        let fits = move |form: &&Form| form.gap.is_none_or(|own| own == gap);
        forms.take_while(move |form| form.key == key).filter(fits).map(|form| form.opcode)
    }

    /// The cheapest way to do the job for at most `budget`.
    fn solve(&self, isa: &Isa, job: &Job, budget: u16) -> Option<Solution> {
        let solve = |opcode: Opcode| {
            let reversed = || Job { pieces: job.pieces.iter().rev().copied().collect(), ..job.clone() };
            job.solve(isa, opcode).or_else(|| reversed().solve(isa, opcode))
        };
        let (first, last) = (job.pieces[0], job.pieces[job.pieces.len() - 1]);
        let key = (job.direction == Direction::Write, first.reference.bytes, job.pieces.len(), job.update.is_some());
        let affordable =
            self.forms_for(key, first.offset.abs_diff(last.offset)).filter(|&opcode| isa[opcode].cost <= budget);
        affordable.filter_map(solve).min_by_key(|solution| isa[solution.opcode].cost)
    }

    fn pair(&mut self, context: Context<'_>, function: &mut Function, insts: &mut [Inst]) -> Result<bool> {
        let (isa, mut has_changed) = (context.isa, false);
        self.singles.clear();
        self.bases.clear();
        for later in 0..insts.len() {
            let [reference] = function.references(&insts[later]) else { continue };
            let Some(single) = Single::of(isa, function, &insts[later], later).filter(|_| reference.access.is_plain())
            else {
                continue;
            };
            let mut partner = None;
            for index in (0..self.singles.len()).rev() {
                let other = self.singles[index];
                if other.position + MAX_DISTANCE < later {
                    break;
                }
                let gap = other.offset.abs_diff(single.offset);
                if (other.base, other.stores, other.bytes) != (single.base, single.stores, single.bytes)
                    || gap < single.bytes.into()
                    || gap > self.widest_gap
                    || self.forms_for((single.stores, single.bytes, 2, false), gap).next().is_none()
                {
                    continue;
                }
                let positions = [other.position, later];
                if let Some(job) = Job::of_both(isa, function, positions.map(|position| &insts[position]))
                    && self.merge_pair(context, function, insts, positions, job)?
                {
                    partner = Some(index);
                    break;
                }
            }
            match partner {
                Some(index) => drop(self.singles.remove(index)),
                None => self.singles.push(single),
            }
            has_changed |= partner.is_some();
        }
        Ok(has_changed)
    }

    fn merge_pair(
        &mut self,
        context: Context<'_>,
        function: &mut Function,
        insts: &mut [Inst],
        [earlier, later]: [usize; 2],
        job: Job,
    ) -> Result<bool> {
        let (isa, first, second) = (context.isa, insts[earlier], insts[later]);
        let budget = isa[first.opcode].cost + isa[second.opcode].cost;
        let found = self.solve(isa, &job, budget).map(|solution| (None, solution));
        let found = found.or_else(|| Some((None, self.off_earlier_step(isa, &job, earlier, budget)?)));
        let Some((step, solution)) = found.or_else(|| self.rebase(context, function, &job, budget)) else {
            return Ok(false);
        };
        let between = || insts[earlier + 1..later].iter().filter(|inst| !inst.opcode.is_none());
        let stops_rising =
            || between().find(|other| other.opcode != Opcode::UNWIND && conflict(context, function, &second, other));
        let stops_sinking = || between().find(|other| conflict(context, function, &first, other));
        let position = match (stops_rising(), stops_sinking()) {
            _ if shares_register(isa, function, &first, &second) => return Ok(false),
            (None, None) if job.direction == Direction::Write => later,
            (None, _) => earlier,
            (_, None) => later,
            (Some(obstacle), Some(_)) => {
                let name = isa.instruction_name(obstacle.opcode);
                let text = format_args!("not paired: neither access can move past the `{name}` between them");
                function.remarks.add("pair", second.origin, text);
                return Ok(false);
            }
        };
        if !self.pays(context, function, insts, [earlier, later], solution.opcode) {
            return Ok(false);
        }
        if let Some(step) = step {
            self.additions.push((position, Inst { origin: first.origin, ..step.create(isa, function)? }));
            // Only a machine with lanes has registers to spare for keeping them.
            let base = Reg::from(tenonc_mir::VReg(function.vregs.len() as u32 - 1));
            self.bases.extend((isa.lanes != 0).then_some((position, job.base, job.pieces[0].offset, base)));
        }
        (insts[earlier].opcode, insts[later].opcode) = (Opcode::NONE, Opcode::NONE);
        insts[position] = Inst { origin: first.origin, ..solution.create(isa, function)? };
        let name = isa.instruction_name(solution.opcode);
        function.remarks.add("pair", second.origin, format_args!("paired with its neighbour in `{name}`"));
        Ok(true)
    }

    /// The pair off a base that one of the last steps before `position` has made.
    fn off_earlier_step(&mut self, isa: &Isa, job: &Job, position: usize, budget: u16) -> Option<Solution> {
        (0..self.bases.len()).rev().take(4).find_map(|index| {
            let (place, old, distance, base) = self.bases[index];
            (place <= position && old == job.base).then_some(())?;
            let pieces = job.pieces.iter().map(|piece| job::Piece { offset: piece.offset - distance, ..*piece });
            self.solve(isa, &Job { base, pieces: pieces.collect(), ..*job }, budget)
        })
    }

    /// Where offsets are out of a pair's reach: a step to a new base, and the pair off that, if that is still cheaper.
    fn rebase(
        &mut self,
        Context { isa, coverage, .. }: Context<'_>,
        function: &mut Function,
        job: &Job,
        budget: u16,
    ) -> Option<(Option<Solution>, Solution)> {
        let (old, distance) = (job.base.as_virtual()?, job.pieces[0].offset);
        let base = Reg::from(tenonc_mir::VReg(function.vregs.len() as u32));
        let pieces = job.pieces.iter().map(|piece| job::Piece { offset: piece.offset - distance, ..*piece }).collect();
        let pair = self.solve(isa, &Job { base, pieces, ..*job }, budget.checked_sub(STEP_COST + 1)?)?;
        let class = function.vregs[old].class;
        let is_step = |&opcode: &Opcode| {
            let description = &isa[opcode];
            description.transfer.as_ref().is_some_and(|transfer| transfer.data.is_empty())
                && description.writes | description.features & !coverage.features() == 0
        };
        let steps = self.steps.get_or_insert_with(|| isa.instructions.keys().filter(is_step).collect());
        let stays_in_class = |opcode: &&Opcode| {
            isa[**opcode].operands.iter().all(|operand| match operand.kind {
                OperandKind::Register { class: own, .. } => {
                    isa.classes[own].allocatable.overlaps(isa.classes[class].allocatable)
                }
                _ => true,
            })
        };
        let step = Job { pieces: SmallVec::new(), update: Some((base, distance)), ..*job };
        let step = steps.iter().filter(stays_in_class).find_map(|&opcode| step.solve(isa, opcode))?;
        function.add_vreg(function.vregs[old].ty, class);
        Some((Some(step), pair))
    }

    /// Whether `merged` in place of the two leaves the block's busiest resource no busier.
    fn pays(
        &mut self,
        Context { isa, coverage, .. }: Context<'_>,
        function: &mut Function,
        insts: &[Inst],
        positions: [usize; 2],
        merged: Opcode,
    ) -> bool {
        let change = Load::default().with(coverage, merged, 1);
        let change = positions.iter().fold(change, |load, &position| load.with(coverage, insts[position].opcode, -1));
        if change.adds_work() {
            let load = *self.load.get_or_insert_with(|| Load::of(coverage, insts));
            let [(_, before), (unit, after)] = [load, load.plus(change)].map(|load| load.critical(coverage.model()));
            if after > before {
                let (name, model) = (isa.instruction_name(merged), &isa.models[coverage.model_position()].0[0]);
                let text = format_args!(
                    "pair suppressed: on {model}, `{name}` would lengthen the block's critical resource, `{unit}`, \
                     from {before} to {after} cycles"
                );
                function.remarks.add("pair", insts[positions[1]].origin, text);
                return false;
            }
        }
        self.load = self.load.map(|load| load.plus(change));
        true
    }

    /// Folds each step of a register into the nearest instruction that touches it, before the step or after.
    fn fold_steps(&mut self, context: Context<'_>, function: &mut Function, insts: &mut [Inst]) -> Result<bool> {
        let (isa, mut has_changed) = (context.isa, false);
        for position in 0..insts.len() {
            let step = insts[position];
            if step.opcode.is_none() || step.references.len != 0 {
                continue;
            }
            let Some(Job { base, update: Some((result, distance)), .. }) = Job::of(isa, function, &step) else {
                continue;
            };
            if result != base {
                continue;
            }
            // The stack must cover whatever is accessed, and the unwind table follows its steps.
            let stays = is_fixed(isa, function, base);
            let stops = |&other: &usize| {
                let inst = &insts[other];
                !(inst.opcode.is_none() || inst.opcode == Opcode::UNWIND && stays && other > position)
                    && (stays || function.is_barrier(isa, inst) || shares_register(isa, function, &step, inst))
            };
            let before = (position.saturating_sub(MAX_DISTANCE)..position).rev().find(stops);
            let after = (position + 1..insts.len().min(position + MAX_DISTANCE)).find(stops);
            for other in before.into_iter().chain(after) {
                let access = insts[other];
                let is_apart = |piece: &job::Piece| piece.register.is_none_or(|data| !overlap(isa, data.0, base));
                let fits = |job: &Job| job.base == base && job.update.is_none() && job.pieces.iter().all(is_apart);
                let Some(mut job) = Job::of(isa, function, &access).filter(fits) else { continue };
                job.update = Some((base, distance));
                job.pieces.iter_mut().for_each(|piece| piece.offset += if other > position { distance } else { 0 });
                let budget = isa[access.opcode].cost + isa[step.opcode].cost;
                if let Some(solution) = self.solve(isa, &job, budget)
                    && self.pays(context, function, insts, [position, other], solution.opcode)
                {
                    (insts[position].opcode, insts[other].opcode) = (Opcode::NONE, Opcode::NONE);
                    let merged = Inst { origin: access.origin, ..solution.create(isa, function)? };
                    insts[if stays { position } else { other }] = merged;
                    has_changed = true;
                    break;
                }
            }
        }
        Ok(has_changed)
    }
}

/// Whether it is a register such as the stack pointer, in a function whose frame has been built.
fn is_fixed(isa: &Isa, function: &Function, reg: Reg) -> bool {
    let register = reg.as_physical().filter(|_| function.stage != Stage::Selected).map(|id| &isa.registers[id]);
    register.is_some_and(|register| register.is_reserved || register.units.overlaps(function.frame.reserved))
}

/// Whether either instruction writes a register that the other names.
fn shares_register(isa: &Isa, function: &Function, first: &Inst, second: &Inst) -> bool {
    let mut is_shared = false;
    for operand in function.operands(first) {
        operand.for_each_reg(|a, writes_a| {
            for other in function.operands(second) {
                other.for_each_reg(|b, writes_b| is_shared |= (writes_a || writes_b) && overlap(isa, a, b));
            }
        });
    }
    is_shared
}

/// Whether an access and another instruction must stay in order.
fn conflict(Context { isa, module, .. }: Context<'_>, function: &Function, access: &Inst, other: &Inst) -> bool {
    shares_register(isa, function, access, other)
        || writes_reserved(isa, function, other)
        || function.memory_conflict(isa, module, access, other)
}
