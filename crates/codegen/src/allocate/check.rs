//! Proves an allocation by running the function symbolically, before and after.
//!
//! The state says which values each register and spill slot is sure to hold. Inserted instructions move that
//! knowledge about; an original instruction must find each of its inputs where its operand says. The checker uses
//! none of the allocator's analyses: it recognizes an original instruction by where its operands are stored.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tenonc_ir::{Block, Error, Result, SlotId, Table};
use tenonc_isa::{Isa, Opcode, PhysReg, UnitSet};
use tenonc_mir::{Anchor, Constraint, Function, Inst, Operand, Reg, RegOperand, Role, SlotKind, VReg};

use super::survey::is_repeatable;

/// The states of all blocks together may hold this many values. A function that needs more is not checked further.
const MAX_FACTS: usize = 4_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Location {
    Register(PhysReg),
    Slot(SlotId),
}

/// Values, each with how many of its bytes are there.
type Contents = SmallVec<[(VReg, u32); 2]>;
type State = FxHashMap<Location, Contents>;

struct Checker<'a> {
    isa: &'a Isa,
    before: &'a Function,
    after: &'a Function,
    /// Copies of a value, and equal constants, go by one name. An undefined value has none.
    names: Table<VReg, VReg>,
    /// How many bytes of each value are defined.
    widths: Table<VReg, u32>,
    constants: FxHashMap<(Opcode, Vec<Operand>), VReg>,
}

pub fn check(isa: &Isa, before: &Function, after: &Function) -> Result<()> {
    let names = before.vregs.keys().collect();
    let widths = before.vregs.values().iter().map(|info| info.ty.bytes()).collect();
    let mut checker = Checker { isa, before, after, names, widths, constants: Default::default() };
    checker.name_values();
    checker.run().map_err(|message| Error::new(format!("internal error: register allocation is wrong: {message}")))
}

/// What an instruction without inputs computes.
fn meaning(function: &Function, inst: &Inst) -> (Opcode, Vec<Operand>) {
    (inst.opcode, function.operands(inst).iter().filter(|operand| operand.as_reg().is_none()).copied().collect())
}

fn registers<'a>(function: &'a Function, inst: &Inst) -> impl Iterator<Item = &'a RegOperand> + use<'a> {
    function.operands[inst.operands.range()].iter().filter_map(Operand::as_reg)
}

impl Checker<'_> {
    fn name_values(&mut self) {
        let before = self.before;
        let placed = before.blocks.values().iter().flat_map(|block| &block.insts).map(|inst| (inst, None));
        let unplaced = before
            .vregs
            .iter()
            .filter_map(|(value, info)| Some((&before.unplaced[info.unplaced? as usize], Some(value))));
        for (inst, value) in unplaced.chain(placed) {
            let mut regs = registers(before, inst).map(|operand| operand.reg);
            let Some(result) = value.or(regs.next().and_then(Reg::as_virtual)) else { continue };
            let input = regs.next().unwrap_or_default();
            if inst.opcode == Opcode::UNDEFINED || inst.opcode == Opcode::COPY && input.is_none() {
                self.names[result] = VReg::NONE;
            } else if inst.opcode == Opcode::COPY {
                self.names[result] = input.as_virtual().unwrap_or(result);
            } else if value.is_some() || is_repeatable(self.isa, before, inst) {
                self.names[result] = *self.constants.entry(meaning(before, inst)).or_insert(result);
            }
        }
        for value in before.vregs.keys() {
            while let Some(name) = self.names[value].get() {
                self.widths[value] = self.widths[value].min(self.widths[name]);
                if self.names[name] == name {
                    break;
                }
                self.names[value] = self.names[name];
            }
        }
    }

    fn run(&self) -> Result<(), String> {
        let mut states = vec![None::<State>; self.before.blocks.len()];
        states[0] = Some(State::default());
        let mut queue = BTreeSet::from([Block(0)]);
        let (mut facts, mut block) = (0, Block(0));
        // States only shrink, so an input that is missing on any visit is missing in the end.
        // Going on to the end before going back spares inner loops a fresh start for each change in an outer one.
        while let Some(&next) = queue.range(block..).next().or(queue.first()).filter(|_| facts < MAX_FACTS) {
            block = next;
            queue.remove(&block);
            let mut state = states[block.index()].clone().unwrap_or_default();
            self.run_block(block, &mut state).map_err(|message| format!("in {block}, {message}"))?;
            for (old, new) in self.before.edges(block).iter().zip(self.after.edges(block)) {
                let mut state = state.clone();
                facts += state.values().map(Contents::len).sum::<usize>().saturating_sub(128);
                let mut target = new.target;
                if target != old.target {
                    self.after.blocks[target].insts.iter().try_for_each(|inst| self.run_inserted(inst, &mut state))?;
                    target = self.after.edges(target)[0].target;
                }
                if target != old.target {
                    return Err(format!("an edge of {block} leads elsewhere"));
                }
                self.pass_arguments(self.before.edge_args(old), self.before.params(target), &mut state);
                if meet(&mut states[target.index()], state) {
                    queue.insert(target);
                }
            }
        }
        Ok(())
    }

    fn pass_arguments(&self, arguments: &[VReg], parameters: &[VReg], state: &mut State) {
        if parameters.is_empty() {
            return;
        }
        let mut receivers = FxHashMap::<VReg, SmallVec<[(VReg, u32); 2]>>::default();
        for (argument, &parameter) in arguments.iter().zip(parameters) {
            let (name, width) = argument.get().map_or((VReg::NONE, 0), |value| (self.names[value], self.widths[value]));
            receivers.entry(name).or_default().push((parameter, width));
        }
        let replaced: FxHashSet<VReg> = parameters.iter().copied().collect();
        let undefined = state.remove(&ANYWHERE).unwrap_or_default();
        let rename = |contents: &Contents| -> Contents {
            let passed = contents.iter().flat_map(|&(value, bytes)| {
                receivers
                    .get(&value)
                    .into_iter()
                    .flatten()
                    .map(move |&(parameter, width)| (parameter, if bytes >= width { u32::MAX } else { bytes }))
            });
            contents
                .iter()
                .copied()
                .filter(|held| !replaced.contains(&VReg(held.0.0 % FIRST_PART)))
                .chain(passed)
                .collect()
        };
        state.values_mut().for_each(|contents| *contents = rename(contents));
        let mut undefined = rename(&undefined);
        undefined.extend(receivers.get(&VReg::NONE).into_iter().flatten().map(|&(parameter, _)| (parameter, u32::MAX)));
        state.insert(ANYWHERE, undefined);
        state.retain(|_, contents| !contents.is_empty());
    }

    fn run_block(&self, block: Block, state: &mut State) -> Result<(), String> {
        let mut rest = &self.after.blocks[block].insts[..];
        let is_inserted =
            |inst: &Inst| inst.operands.start as usize >= self.before.operands.len() && inst.operands.len > 0;
        for old in &self.before.blocks[block].insts {
            // The allocator rewrites operands where they are, even those of the instructions that it removes.
            if old.opcode == Opcode::ENTRY {
                self.run_original(old, old, state)?;
                continue;
            }
            let next = rest.iter().position(|inst| !is_inserted(inst));
            let Some(next) = next.filter(|&next| rest[next].operands == old.operands) else {
                if old.opcode == Opcode::COPY {
                    self.run_reserved_copy(old, &mut rest, state)?;
                } else if old.opcode != Opcode::UNDEFINED && !is_repeatable(self.isa, self.before, old) {
                    return Err(format!("`{}` is gone", self.isa.instruction_name(old.opcode)));
                }
                continue;
            };
            rest[..next].iter().try_for_each(|inst| self.run_inserted(inst, state))?;
            self.run_original(old, &rest[next], state)
                .map_err(|message| format!("`{}` {message}", self.isa.instruction_name(old.opcode)))?;
            rest = &rest[next + 1..];
        }
        rest.iter().try_for_each(|inst| self.run_inserted(inst, state))
    }

    /// A copy from or to a reserved register must have become a move.
    fn run_reserved_copy(&self, old: &Inst, rest: &mut &[Inst], state: &mut State) -> Result<(), String> {
        let regs = |function, inst| registers(function, inst).map(|operand| operand.reg).collect::<Vec<_>>();
        let original = regs(self.before, old);
        if original.iter().all(|reg| reg.as_physical().is_none())
            || original.contains(&Reg::NONE)
            || original[0] == original[1]
        {
            return Ok(());
        }
        let wanted = regs(self.after, old);
        let index = rest.iter().position(|inst| regs(self.after, inst) == wanted).ok_or("a copy is gone")?;
        rest[..index].iter().try_for_each(|inst| self.run_inserted(inst, state))?;
        *rest = &rest[index + 1..];
        self.run_original(old, old, state)
    }

    fn spill_slot(&self, operand: &Operand) -> Option<Location> {
        let Anchor::Slot(slot) = operand.as_address()?.anchor else { return None };
        (self.after.frame.slots[slot].kind == SlotKind::Spill).then_some(Location::Slot(slot))
    }

    fn destroy(&self, units: UnitSet, state: &mut State) {
        for (register, _) in self.isa.registers.iter().filter(|(_, register)| register.units.overlaps(units)) {
            state.remove(&Location::Register(register));
        }
    }

    fn write(&self, to: Location, contents: Contents, state: &mut State) -> Result<(), String> {
        if let Location::Register(register) = to {
            let units = self.isa.registers[register].units;
            if units.overlaps(!self.after.frame.written) {
                return Err(format!("{register} is not recorded as written"));
            }
            self.destroy(units, state);
        }
        state.insert(to, contents);
        Ok(())
    }

    fn run_inserted(&self, inst: &Inst, state: &mut State) -> Result<(), String> {
        let regs: Vec<_> =
            registers(self.after, inst).filter_map(|at| at.reg.as_physical()).map(Location::Register).collect();
        let slot = self.after.operands(inst).iter().find_map(|operand| self.spill_slot(operand));
        let read = |from: Location, bytes: u32, state: &State| -> Contents {
            state.get(&from).into_iter().flatten().map(|&(value, known)| (value, known.min(bytes))).collect()
        };
        for class in self.isa.classes.values() {
            if class.exchange == Some(inst.opcode) {
                let (a, b) = (read(regs[0], u32::MAX, state), read(regs[1], u32::MAX, state));
                return self.write(regs[0], b, state).and_then(|()| self.write(regs[1], a, state));
            }
            for moves in class.moves.iter().rev() {
                let (from, to) = match slot {
                    None if inst.opcode == moves.copy => (regs[1], regs[0]),
                    Some(slot) if inst.opcode == moves.load => (slot, regs[0]),
                    Some(slot) if inst.opcode == moves.store => (regs[0], slot),
                    _ => continue,
                };
                if matches!(slot, Some(Location::Slot(slot)) if self.after.frame.slots[slot].size < moves.bytes.into())
                {
                    return Err("a spill slot is too small".into());
                }
                if class.moves.last().is_some_and(|widest| widest.bytes == moves.bytes) {
                    self.take_apart(from, moves.bytes, state);
                }
                self.write(to, read(from, moves.bytes, state), state)?;
                self.reassemble(to, state);
                return Ok(());
            }
        }
        if self.isa.transfers.iter().any(|transfer| transfer.2 == inst.opcode) {
            let to = usize::from(self.isa[inst.opcode].operands[1].is_written);
            return self.write(regs[to], read(regs[1 - to], u32::MAX, state), state);
        }
        let value = self.constants.get(&meaning(self.after, inst)).ok_or("an unknown instruction was inserted")?;
        self.write(regs[0], Contents::from_elem((*value, u32::MAX), 1), state)
    }

    /// The tuples that a register is a part of.
    fn tuples_with(&self, location: Location) -> impl Iterator<Item = PhysReg> {
        let has = move |tuple: &PhysReg| {
            self.isa.registers[*tuple].parts.iter().any(|&part| Location::Register(part) == location)
        };
        self.isa.registers.keys().filter(has)
    }

    /// Notes what each part of a tuple holds, when one of them is about to be saved.
    fn take_apart(&self, location: Location, part_bytes: u32, state: &mut State) {
        for tuple in self.tuples_with(location) {
            let whole = state.get(&Location::Register(tuple)).cloned().unwrap_or_default();
            for (index, &part) in self.isa.registers[tuple].parts.iter().enumerate().filter(|_| !whole.is_empty()) {
                let share = |bytes: u32| bytes.saturating_sub(index as u32 * part_bytes).min(part_bytes);
                let held = whole.iter().map(|&(value, bytes)| (part_of(value, index), share(bytes)));
                // Where each path left one of them undefined, a tuple and its part both hold a value.
                let contents = state.entry(Location::Register(part)).or_default();
                contents.retain(|old| !held.clone().any(|new| new.0 == old.0));
                contents.extend(held);
            }
        }
    }

    /// A tuple holds a value again once all its parts are back.
    fn reassemble(&self, location: Location, state: &mut State) {
        for tuple in self.tuples_with(location) {
            let parts = &self.isa.registers[tuple].parts;
            let contents = |part: PhysReg| state.get(&Location::Register(part)).into_iter().flatten().copied();
            let total = |value: VReg| -> Option<u32> {
                let held = |(index, &part)| contents(part).find(|held| held.0 == part_of(value, index));
                parts.iter().enumerate().map(|part| held(part).map(|held| held.1)).sum()
            };
            let values = contents(parts[0]).map(|(part, _)| VReg(part.0 % FIRST_PART));
            let whole: Contents = values.filter_map(|value| Some((value, total(value)?))).collect();
            state.insert(Location::Register(tuple), whole);
        }
    }

    /// Whether the operand `new`, or the register in it, gives `bytes` of the value `old`.
    fn supplies(&self, old: Reg, new: Option<Location>, bytes: u32, state: &State) -> bool {
        let Some(value) = old.as_virtual() else {
            return old.as_physical().is_none_or(|register| new == Some(Location::Register(register)));
        };
        let Some(name) = self.names[value].get() else { return true };
        let bytes = bytes.min(self.widths[value]);
        let holds =
            |location| state.get(&location).is_some_and(|all| all.iter().any(|held| held.0 == name && held.1 >= bytes));
        new.is_some_and(holds) || holds(ANYWHERE)
    }

    fn check_inputs(&self, old: &[Operand], new: &[Operand], state: &State) -> Result<(), String> {
        let at = |reg: Reg| reg.as_physical().map(Location::Register);
        for (index, pair) in old.iter().zip(new).enumerate() {
            let is_right = match pair {
                (Operand::Reg(old), _) if old.role != Role::Use => true,
                (Operand::Reg(old), Operand::Reg(new)) => self.supplies(old.reg, at(new.reg), old.ty.bytes(), state),
                (Operand::Reg(old), folded) => match self.spill_slot(folded) {
                    Some(slot) => self.supplies(old.reg, Some(slot), old.ty.bytes(), state),
                    None => self.constants.iter().any(|(meaning, &name)| {
                        meaning.1 == [*folded] && old.reg.as_virtual().is_some_and(|value| self.names[value] == name)
                    }),
                },
                (Operand::Address(old), Operand::Address(new)) => [(old.base, new.base), (old.index, new.index)]
                    .iter()
                    .all(|&(old, new)| self.supplies(old, at(new), u32::MAX, state)),
                (old, new) => old == new,
            };
            if !is_right {
                return Err(format!("does not find operand {index}, {:?}, in {:?}", pair.0, pair.1));
            }
        }
        Ok(())
    }

    fn check_constraints(&self, opcode: Opcode, old: &[Operand], new: &[Operand]) -> Result<(), String> {
        let units = |reg: Reg| reg.as_physical().map_or(UnitSet::EMPTY, |register| self.isa.registers[register].units);
        for (index, (old, operand)) in old.iter().zip(new).enumerate() {
            let (Operand::Reg(old), Operand::Reg(operand)) = (old, operand) else { continue };
            let register = operand.reg.as_physical().ok_or("has an operand with no register")?;
            let class = &self.isa.classes[operand.class];
            let mut is_right = match operand.constraint {
                _ if old.reg.as_physical().is_some() => old.reg == operand.reg,
                Constraint::Any => {
                    (class.registers.contains(&register) || opcode == Opcode::COPY)
                        && !self.isa.registers[register].is_reserved
                        && !units(operand.reg).overlaps(self.after.frame.reserved)
                }
                Constraint::Fixed(fixed) => register == fixed,
                Constraint::Tied(to) => new[usize::from(to)].as_reg().is_some_and(|def| def.reg == operand.reg),
            };
            for (_, other) in new.iter().enumerate().filter(|other| other.0 != index && operand.role != Role::Use) {
                let is_tied = other.as_reg().is_some_and(|other| other.constraint == Constraint::Tied(index as u8));
                other.for_each_reg(|reg, is_written| {
                    let must_differ = is_written || operand.role == Role::EarlyDef && !is_tied;
                    is_right &= !(must_differ && units(reg).overlaps(units(operand.reg)));
                });
            }
            if !is_right {
                return Err(format!("breaks the constraint on operand {index}"));
            }
        }
        Ok(())
    }

    fn run_original(&self, inst: &Inst, rewritten: &Inst, state: &mut State) -> Result<(), String> {
        let (old, new) = (self.before.operands(inst), self.after.operands(rewritten));
        self.check_constraints(inst.opcode, old, new)?;
        self.check_inputs(old, new, state).or_else(|message| {
            let input = |index: u8| {
                let is_tied =
                    |operand: &Operand| operand.as_reg().is_some_and(|at| at.constraint == Constraint::Tied(index));
                old.iter().position(is_tied).unwrap_or(index.into())
            };
            let (a, b) = self.isa[inst.opcode].commutes.ok_or_else(|| message.clone())?;
            let mut swapped = old.to_vec();
            swapped.swap(input(a), input(b));
            self.check_inputs(&swapped, new, state).map_err(|_| message)
        })?;
        for operand in old {
            if let Operand::Clobbers(units) = operand {
                self.destroy(*units, state);
            }
        }
        for (old, new) in old.iter().zip(new) {
            let (Operand::Reg(old), Operand::Reg(new)) = (old, new) else { continue };
            let Some(register) = new.reg.as_physical().filter(|_| old.role != Role::Use) else { continue };
            let name = old.reg.as_virtual().map(|value| self.names[value]);
            // No stale copy from an earlier trip around a loop can remain: the first trip arrives without one.
            let contents = name.into_iter().map(|name| (name, u32::MAX)).collect();
            if inst.opcode == Opcode::ENTRY {
                state.insert(Location::Register(register), contents);
                continue;
            }
            self.write(Location::Register(register), contents, state)?;
        }
        Ok(())
    }
}

const FIRST_PART: u32 = 1 << 26;

/// A name for what one register of a tuple holds of a value.
fn part_of(value: VReg, index: usize) -> VReg {
    VReg(value.0 + FIRST_PART * (index as u32 + 1))
}

/// Holds the parameters that are undefined on every path so far, which any location will do for.
const ANYWHERE: Location = Location::Slot(SlotId::NONE);

/// Keeps in `known` only what `arriving` agrees with, and returns whether that changed it.
fn meet(known: &mut Option<State>, arriving: State) -> bool {
    let Some(old) = known else {
        *known = Some(arriving);
        return true;
    };
    let bytes = |state: &State, location: Location, value: VReg| {
        let held = [location, ANYWHERE].into_iter().filter_map(|location| state.get(&location)).flatten();
        held.filter(|held| held.0 == value).map(|held| held.1).max()
    };
    let mut new = State::default();
    let mut has_changed = false;
    for (&location, contents) in old.iter().chain(&arriving) {
        for &(value, _) in contents {
            let (before, now) = (bytes(old, location, value), bytes(&arriving, location, value));
            has_changed |= now < before;
            if let Some(common) = before.min(now) {
                let contents = new.entry(location).or_default();
                if !contents.contains(&(value, common)) {
                    contents.push((value, common));
                }
            }
        }
    }
    *old = new;
    has_changed
}
