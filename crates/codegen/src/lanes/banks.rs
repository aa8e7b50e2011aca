//! Gives each operand its words in a form that it can take: a constant, a part of a register, or a copy in the right
//! bank. It also ends the single assignment: edges and fixed registers get copies of single words, for allocation to
//! remove. Since each goes to a new register, they are right in any order.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::cfg::Loops;
use tenonc_ir::{Block, Error, Result, Span, Table, Type, Value};
use tenonc_isa::{Bank, ClassId, Effects, Isa, Modifiers, Opcode, Statement};
use tenonc_mir::{Constraint, Function, Input, Inst, Operand, Reg, RegOperand, Role, VReg};

use super::Lanes;
use super::words::{self, Part, Parts, Word, Words};

/// What one instruction reads that is not in vector registers.
struct Budget {
    most: usize,
    taken: SmallVec<[Words; 3]>,
    literal: Option<u32>,
}

impl Budget {
    fn take(&mut self, words: &Words) -> bool {
        if !self.taken.contains(words) && self.taken.len() < self.most {
            self.taken.push(words.clone());
        }
        self.taken.contains(words)
    }
}

struct Pass<'a> {
    isa: &'a Isa,
    target: &'a dyn Lanes,
    loops: &'a Loops,
    function: &'a mut Function,
    parts: Parts,
    /// For the registers that no instruction writes any more. It may be short.
    forwarded: Table<VReg, Option<Words>>,
    homes: FxHashMap<VReg, Block>,
    /// Copies, by the block that makes them.
    copies: FxHashMap<(Block, Bank, Words), VReg>,
    block: Block,
    origin: Value,
    insts: Vec<Inst>,
}

pub(super) fn run(isa: &Isa, target: &dyn Lanes, loops: &Loops, function: &mut Function) -> Result<Parts> {
    let roots = function.vregs.iter().map(|(root, info)| Part {
        root,
        first: 0,
        words: isa.words(info.class) as u8,
        bank: if isa.classes[info.class].has_bank(Bank::Vector) { Bank::Vector } else { Bank::Scalar },
        modifiers: Modifiers::empty(),
        fixed: None,
    });
    let (parts, forwarded) = (Parts(roots.collect()), function.vregs.keys().map(|_| None).collect());
    let (homes, copies, insts) = Default::default();
    let (block, origin) = (Block::ENTRY, Value::NONE);
    let mut pass = Pass { isa, target, loops, function, parts, forwarded, homes, copies, block, origin, insts };
    for inst in std::mem::take(&mut pass.function.unplaced) {
        pass.forward(&inst).ok_or_else(|| Error::new("the address of a symbol cannot be passed along this edge"))?;
    }
    let params: Vec<VReg> =
        pass.function.blocks.keys().flat_map(|block| pass.function.params(block)).copied().collect();
    let carriers = params.into_iter().map(|param| (param, pass.like(param))).collect();
    for block in pass.function.blocks.keys() {
        pass.rewrite_block(block, &carriers)?;
    }
    pass.function.blocks.values_mut().iter_mut().for_each(|block| block.params = Span::default());
    pass.function.edges.iter_mut().for_each(|edge| edge.args = Span::default());
    Ok(pass.parts)
}

impl Pass<'_> {
    /// `carriers` has for each parameter the register that its arguments are copied to.
    fn rewrite_block(&mut self, block: Block, carriers: &FxHashMap<VReg, VReg>) -> Result<()> {
        let isa = self.isa;
        (self.block, self.origin) = (block, Value::NONE);
        for param in self.function.params(block).to_vec() {
            self.fill(param, &self.words(carriers[&param].into()));
        }
        let mut insts = std::mem::take(&mut self.function.blocks[block].insts);
        let branch = insts.pop_if(|last| isa[last.opcode].effects.contains(Effects::BRANCH));
        let next_on_flags = |rest: &[Inst]| {
            let described = rest.iter().chain(&branch).map(|inst| &isa[inst.opcode]);
            described.map(|it| (it.reads, it.writes)).find(|(reads, writes)| reads | writes != 0)
        };
        for (position, inst) in insts.iter().enumerate() {
            self.origin = inst.origin;
            let sets_flags =
                isa[inst.opcode].writes != 0 && next_on_flags(&insts[position + 1..]).is_some_and(|it| it.0 != 0);
            if sets_flags || self.forward(inst).is_none() {
                self.rewrite(*inst)?;
            }
        }
        for edge in self.function.edges(block).to_vec() {
            for (arg, param) in edge.args.range().zip(self.function.blocks[edge.target].params.range()) {
                let [arg, param] = [arg, param].map(|place| self.function.block_regs[place]);
                self.fill(carriers[&param], &self.words(arg.get().map_or(Reg::NONE, Reg::from)));
            }
        }
        branch.map_or(Ok(()), |branch| self.rewrite(branch))?;
        self.function.blocks[block].insts = std::mem::take(&mut self.insts);
        Ok(())
    }

    fn words(&self, reg: Reg) -> Words {
        let Some(vreg) = reg.as_virtual() else { return Words::new() };
        let own = || (0..self.parts.0[vreg].words).map(|index| Word::Of(vreg, index, Modifiers::empty())).collect();
        self.forwarded.get(vreg).cloned().flatten().unwrap_or_else(own)
    }

    fn words_for(&self, operand: &RegOperand, count: usize) -> Words {
        let mut words = self.words(operand.reg);
        words.resize(count, Word::Undefined);
        words
    }

    fn like(&mut self, other: VReg) -> VReg {
        let (Part { bank, words, .. }, ty) = (self.parts.0[other], self.function.vregs[other].ty);
        self.parts.add_root(self.isa, self.function, bank, words.into(), ty)
    }

    /// Does without the instruction, if its result is words that exist already.
    fn forward(&mut self, inst: &Inst) -> Option<()> {
        let (isa, operands) = (self.isa, self.function.operands(inst));
        let (result, words) = match (inst.opcode, operands) {
            (Opcode::UNDEFINED, [Operand::Reg(result)]) => (result.reg, Words::new()),
            (Opcode::COPY, &[Operand::Reg(result), Operand::Reg(source)]) => {
                let Part { bank, words, .. } = self.parts.0[result.reg.as_virtual()?];
                let words = self.words_for(&source, words.into());
                let is_there = |word: &Word| !matches!(*word, Word::Of(root, ..) if self.parts.0[root].bank != bank);
                if !words.iter().all(is_there) {
                    self.fill(result.reg.as_virtual()?, &words);
                    return Some(());
                }
                (result.reg, words)
            }
            (opcode, _) if opcode.is_pseudo() || !isa[opcode].effects.is_empty() => return None,
            (opcode, _) => {
                let semantics = &isa.semantics[opcode];
                let is_flag =
                    |it: &&Statement| matches!(it, Statement::SetState(state, _) if isa.flags >> state.0 & 1 != 0);
                let mut statements = semantics.statements.iter().filter(|it| !is_flag(it));
                let (&Statement::SetOperand(index, node), None) = (statements.next()?, statements.next()) else {
                    return None;
                };
                let operand = |index: u8, ty: Type| match operands[usize::from(index)] {
                    Operand::Reg(ref it) if it.role == Role::Use => {
                        Some(self.words_for(it, ty.bits().div_ceil(32) as usize))
                    }
                    Operand::Immediate(value) => Some(words::constant(value, ty)),
                    _ => None,
                };
                (operands[usize::from(index)].as_reg()?.reg, words::evaluate(semantics, node, &operand)?)
            }
        };
        self.forwarded[result.as_virtual()?] = Some(words);
        Some(())
    }

    fn rewrite(&mut self, mut inst: Inst) -> Result<()> {
        let isa = self.isa;
        if let Some(real) = isa[inst.opcode].stands_for {
            inst = self.replace(&inst, real)?;
        }
        let is_limited = !inst.opcode.is_pseudo() && isa.bank_of(inst.opcode) == Bank::Vector;
        let most = if is_limited { self.target.scalar_inputs(inst.opcode) } else { usize::MAX };
        let mut budget = Budget { most, taken: SmallVec::new(), literal: None };
        let mut registers: SmallVec<[(usize, RegOperand); 6]> = SmallVec::new();
        for place in inst.operands.range() {
            match self.function.operands[place] {
                Operand::Reg(operand) => registers.push((place, operand)),
                Operand::Immediate(value) if !inst.opcode.is_pseudo() => {
                    let declared = isa[inst.opcode].operands.get(place - inst.operands.start as usize);
                    if declared.is_some_and(|it| matches!(it.kind, tenonc_isa::OperandKind::Register { .. })) {
                        budget.take(&words::constant(value, Type::I32));
                    }
                }
                _ => {}
            }
        }
        // Those that have no choice of bank take from the budget first, and fixed registers are held the least long.
        registers
            .sort_by_key(|(_, it)| (it.constraint != Constraint::Any, isa.classes[it.class].has_bank(Bank::Vector)));
        for (_, operand) in registers.iter().filter(|it| it.1.role == Role::Use && it.1.constraint != Constraint::Any) {
            if !isa.classes[operand.class].has_bank(Bank::Vector) {
                budget.most -= 1;
            }
        }
        let mut fetched = SmallVec::<[(VReg, VReg); 4]>::new();
        for (place, operand) in registers {
            let with = |reg: VReg| Operand::Reg(RegOperand { reg: reg.into(), ..operand });
            self.function.operands[place] = match (operand.constraint, operand.reg.as_virtual()) {
                (Constraint::Fixed(register), own) => {
                    let (info, ty) = (&isa.registers[register], operand.ty);
                    let held = self.parts.add_root(isa, self.function, info.bank(), info.words(), ty);
                    self.parts.0[held].fixed = Some(info.number);
                    self.homes.insert(held, self.block);
                    match own.filter(|_| operand.role != Role::Use) {
                        Some(own) => fetched.push((own, held)),
                        None => self.fill(held, &self.words(operand.reg)),
                    }
                    with(held)
                }
                (Constraint::Tied(index), _) => {
                    let result = self.parts.of(&self.function.operands(&inst)[usize::from(index)]);
                    let result = result.ok_or_else(|| Error::new("internal error: an operand is tied to no result"))?;
                    self.fill(result.root, &self.words(operand.reg));
                    with(result.root)
                }
                _ if operand.role == Role::Use => self.input(operand, &mut budget),
                (_, own) => {
                    self.homes.extend(own.map(|own| (own, self.block)));
                    continue;
                }
            };
        }
        self.insts.push(inst);
        for (own, held) in fetched {
            let Part { bank, fixed, .. } = self.parts.0[held];
            if fixed == Some(self.target.registers().stack_pointer) {
                self.forwarded[own] = Some(self.words(held.into()));
            } else {
                self.parts.0[own].bank = bank;
                self.fill(own, &self.words(held.into()));
            }
        }
        Ok(())
    }

    /// The instruction that a pseudo-instruction stands for, whose one result has the other's side by side.
    fn replace(&mut self, inst: &Inst, real: Opcode) -> Result<Inst> {
        let (mut results, mut inputs) = (SmallVec::<[VReg; 2]>::new(), SmallVec::<[Input; 4]>::new());
        for operand in self.function.operands(inst) {
            match *operand {
                Operand::Reg(it) if it.role == Role::Use => inputs.push(Input::Reg(it.reg)),
                Operand::Reg(it) => results.extend(it.reg.as_virtual()),
                Operand::Immediate(value) => inputs.push(Input::Immediate(value)),
                _ => {}
            }
        }
        let count: u8 = results.iter().map(|&result| self.parts.0[result].words).sum();
        let whole =
            self.parts.add_root(self.isa, self.function, Bank::Vector, count.into(), Type::int(32 * u32::from(count)));
        let mut words = self.words(whole.into()).into_iter();
        for result in results {
            self.forwarded[result] = Some(words.by_ref().take(self.parts.0[result].words.into()).collect());
        }
        let references = self.function.references(inst).to_vec();
        let new = self.function.create(self.isa, real, &[whole.into()], &inputs, &references)?;
        Ok(Inst { rule: inst.rule, origin: inst.origin, ..new })
    }

    fn input(&mut self, operand: RegOperand, budget: &mut Budget) -> Operand {
        let (isa, class) = (self.isa, &self.isa.classes[operand.class]);
        let words = self.words_for(&operand, isa.words(operand.class));
        if let Some(value) = self.as_constant(&words, operand.class, operand.ty, budget) {
            return Operand::Immediate(value);
        }
        let signs = if operand.ty.bits() as usize == 32 * words.len() { class.modifiers } else { Modifiers::empty() };
        let is_scalar = |word: &Word| match *word {
            Word::Of(root, _, modifiers) => {
                self.parts.0[root].bank == Bank::Scalar && (modifiers.is_empty() || words.len() == 1)
            }
            _ => true,
        };
        let is_signed_copy = |word: &Word| matches!(*word, Word::Of(_, _, modifiers) if !signs.contains(modifiers));
        let may_be_scalar =
            class.has_bank(Bank::Scalar) && words.iter().all(is_scalar) && !words.iter().any(is_signed_copy);
        let is_forced = !class.has_bank(Bank::Vector);
        let is_affordable = (is_forced || may_be_scalar) && budget.take(&words);
        let bank = if is_forced || is_affordable { Bank::Scalar } else { Bank::Vector };
        let reg = self.as_part(&words, bank, signs).unwrap_or_else(|| self.copy(words, bank, operand.ty));
        Operand::Reg(RegOperand { reg: reg.into(), ..operand })
    }

    fn as_constant(&self, words: &Words, class: ClassId, ty: Type, budget: &mut Budget) -> Option<i64> {
        let bits = |word: &Word| match *word {
            Word::Constant(bits) => Some(bits),
            Word::Undefined => Some(0),
            Word::Of(..) => None,
        };
        let value = match &words[..] {
            _ if self.isa.classes[class].modifiers.contains(Modifiers::HIGH) => return None,
            [only] => i64::from(bits(only)? as i32),
            [lower, upper] => i64::from(bits(lower)?) | i64::from(bits(upper)?) << 32,
            _ => return None,
        };
        if let Some(literal) = self.isa.constant_code(class, ty, value)?.1 {
            (budget.literal.is_none_or(|other| other == literal) && budget.take(words)).then_some(())?;
            budget.literal = Some(literal);
        }
        Some(value)
    }

    /// The words as they are, if they are side by side in the bank.
    fn as_part(&mut self, words: &Words, bank: Bank, signs: Modifiers) -> Option<VReg> {
        let (&Word::Of(root, last, modifiers), lower) = words.split_last()? else { return None };
        let first = last.checked_sub(lower.len() as u8)?;
        let is_in_order = (first..).zip(lower).all(|(index, &word)| word == Word::Of(root, index, Modifiers::empty()));
        let is_aligned = u16::from(first) % self.target.registers().alignment(bank, words.len()) == 0;
        (is_in_order && is_aligned && self.parts.0[root].bank == bank && signs.contains(modifiers))
            .then(|| self.parts.add_part(self.function, root, first, words.len(), modifiers))
    }

    /// A register with these words. It is made before the loop if they are all there by then.
    fn copy(&mut self, words: Words, bank: Bank, ty: Type) -> VReg {
        let header =
            self.loops.innermost(self.loops.order()[self.block.index()]).map(|id| self.loops.range(id).start as u32);
        let is_ready = |header: &u32| {
            words.iter().all(
                |word| !matches!(word, Word::Of(root, ..) if self.homes.get(root).is_none_or(|home| home.0 >= *header)),
            )
        };
        // A loop's only way in is the block before it.
        let home = header.filter(is_ready).map_or(self.block, |header| Block(header - 1));
        if let Some(&copy) = self.copies.get(&(home, bank, words.clone())) {
            return copy;
        }
        let (copy, start) = (self.parts.add_root(self.isa, self.function, bank, words.len(), ty), self.insts.len());
        self.fill(copy, &words);
        if home != self.block {
            self.function.blocks[home].insts.extend(self.insts.drain(start..));
        }
        self.homes.insert(copy, home);
        self.copies.insert((home, bank, words), copy);
        copy
    }

    /// Writes every word of a root.
    fn fill(&mut self, root: VReg, words: &[Word]) {
        self.homes.insert(root, self.block);
        for index in 0..self.parts.0[root].words {
            let source = match words.get(usize::from(index)).copied().unwrap_or(Word::Undefined) {
                Word::Undefined => None,
                Word::Constant(bits) => Some(Operand::Immediate((bits as i32).into())),
                // Only a vector instruction changes a sign and leaves the flags alone.
                word @ Word::Of(_, _, modifiers)
                    if !modifiers.is_empty() && self.parts.0[root].bank == Bank::Scalar =>
                {
                    let signed = self.copy(Words::from_slice(&[word]), Bank::Vector, Type::I32);
                    Some(self.word(signed, 0, Modifiers::empty(), Role::Use))
                }
                Word::Of(other, index, modifiers) => Some(self.word(other, index, modifiers, Role::Use)),
            };
            let result = self.word(root, index, Modifiers::empty(), Role::Def);
            let inst = match source {
                Some(source) => self.function.create_pseudo(Opcode::COPY, &[result, source]),
                None => self.function.create_pseudo(Opcode::UNDEFINED, &[result]),
            };
            self.insts.push(Inst { origin: self.origin, ..inst });
        }
    }

    fn word(&mut self, root: VReg, index: u8, modifiers: Modifiers, role: Role) -> Operand {
        let (reg, class) =
            (self.parts.add_part(self.function, root, index, 1, modifiers).into(), self.function.vregs[root].class);
        let ty = if self.function.vregs[root].ty == Type::I1 { Type::I1 } else { Type::I32 };
        Operand::Reg(RegOperand { reg, ty, class, role, constraint: Constraint::Any })
    }
}
