//! An `inst` declaration: its clauses are read and checked here, and the rest is derived.

use tenonc_ir::{Op, Type};

use super::value::{Kind, Value};
use super::{Compiler, bits, derive, graph, job};
use crate::syntax::{Checked, Clause, Declaration, Expr, Place};
use crate::{
    Chunk, Delay, Effects, Encoding, Guard, Instruction, NodeKind, Opcode, OperandInfo, OperandKind, Piece, Semantics,
    Source, Statement, Template,
};

const CLAUSES: &[&str] = &[
    "pseudo",
    "does",
    "runs",
    "delay_slot",
    "effects",
    "distinct",
    "only_if",
    "likely",
    "becomes",
    "intrinsic",
    "syntax",
    "shows",
    "names",
    "encoding",
    "requires",
    "cost",
    "latency",
    "manual",
    "shorthand",
    "alias",
    "replaces",
];

#[derive(Default)]
struct Draft {
    instruction: Instruction,
    semantics: Semantics,
    has_semantics: bool,
    runs: Option<Semantics>,
    is_pseudo: bool,
    distinct: Vec<(Vec<u8>, Place)>,
    intrinsics: Vec<(String, Place)>,
    encoding_places: Vec<Place>,
    replaced: Vec<(String, Place)>,
}

impl Compiler {
    pub(super) fn instruction(&mut self, name: String, declaration: &Declaration, is_selected: bool) -> Checked<()> {
        let place = self.place;
        if self.opcodes.contains_key(name.as_str()) {
            return Err(place
                .fault(format!("there is an instruction named `{name}` already"))
                .help("choose another name"));
        }
        self.declare_operands(&declaration.params)?;
        let mut draft = Draft::default();
        (draft.instruction.cost, draft.instruction.latency) = (10, 1);
        for operand in &self.operands {
            let Kind::Operand(kind) = operand.kind else {
                return Err(operand.name.place.fault("only a rule can have a variable of this kind"));
            };
            let name = operand.name.text.clone();
            draft.instruction.operands.push(OperandInfo {
                name,
                kind,
                is_read: false,
                is_written: false,
                is_early: false,
                shown_as: None,
            });
        }
        self.is_exact = super::simulation::has_runs(&declaration.body);
        self.clauses(&declaration.body, |this, clause| this.instruction_clause(clause, &mut draft))?;
        self.is_exact = false;
        if let Some(runs) = draft.runs.take() {
            self.keep_runs(runs);
        }

        if !is_selected {
            draft.instruction.is_manual = true;
            draft.intrinsics.clear();
        }

        // With effects alone, it does something undescribed with all its operands.
        if !draft.has_semantics && !draft.instruction.effects.is_empty() {
            let operands = (0..self.operands.len() as u8).map(Value::Operand).collect();
            let work = self.function_meaning("opaque", &[], operands, place)?;
            self.add_statements(work, &mut draft.semantics, place)?;
            draft.has_semantics = true;
        }
        let is_replaced = !draft.instruction.expansion.is_empty();
        let has_no_text = is_replaced || draft.is_pseudo;
        let has_no_bits = has_no_text || draft.instruction.packing.mark.is_some();
        for (is_present, clause, help) in [
            (
                draft.has_semantics,
                "does",
                "say what it does, or write `does d = opaque<i32>(a, b)` or `effects ordered`",
            ),
            (
                has_no_text || !draft.instruction.syntax.is_empty(),
                "syntax",
                "add a line such as `syntax \"name {a}, {b}\"`",
            ),
            (has_no_bits || !draft.instruction.encodings.is_empty(), "encoding", "add a line with its bits"),
        ] {
            if !is_present {
                return Err(place.fault(format!("`{name}` has no `{clause}`")).help(help));
            }
        }
        let Draft { mut instruction, mut semantics, .. } = draft;
        semantics.nodes = std::mem::take(&mut self.nodes);
        graph::drop_unused(&mut semantics);
        self.check_abstract(&semantics, place)?;
        derive::derive(&self.isa, &semantics, &mut instruction);
        if let Some(predicate) = instruction.predicate {
            if let Some((_, place)) = draft.intrinsics.first() {
                return Err(place.fault("a predicated instruction has no intrinsic").help("give it to the plain one"));
            }
            instruction.operands[usize::from(predicate.operand)].is_read = true;
            instruction.effects -= Effects::NO_FALL_THROUGH;
            instruction.is_manual = true;
        } else {
            super::variants::derive_test(&semantics, &mut instruction);
        }
        self.complete_packing(&mut instruction)?;
        self.check_expansion(&instruction, place)?;
        self.isa.has_expansions |= is_replaced;
        self.check_operands(&instruction)?;
        for (operands, place) in &draft.distinct {
            mark_distinct(&mut instruction, operands, *place)?;
        }

        let rule = self.new_rule(&name)?;
        let opcode = Opcode(self.isa.instructions.len() as u16);
        let obstacle = job::obstacle(&self.isa, &instruction, &semantics);
        if !instruction.is_manual && obstacle.is_none() {
            let jobs = job::instruction_jobs(&self.isa, opcode, &instruction, &semantics, rule);
            self.jobs.extend(jobs.into_iter().flat_map(job::Job::spellings));
        }
        if !instruction.is_manual && draft.intrinsics.is_empty() {
            self.expectations.push(super::Expectation { rule, opcode: Some(opcode), place, obstacle });
        }
        for (name, place) in draft.intrinsics {
            if !name.starts_with("llvm.") || self.isa.intrinsics.iter().any(|other| other.name == name) {
                return Err(place.fault("an intrinsic needs a name of its own that starts with `llvm.`"));
            }
            let intrinsic = job::intrinsic(&self.isa, name, opcode, &instruction, &semantics, rule);
            let unfit =
                || place.fault("an intrinsic's operands are registers, immediates and addresses, and it cannot branch");
            self.isa.intrinsics.push(intrinsic.ok_or_else(unfit)?);
        }
        for (old, place) in draft.replaced.iter().filter(|_| is_selected) {
            self.replace(old, opcode, &instruction, *place)?;
        }
        instruction.transfer = super::transfer::transfer(&self.isa, &semantics, &instruction);
        instruction.groups = super::model::groups(&self.isa, &semantics, &instruction);
        // No pass may take one of these for the plain instruction.
        if instruction.predicate.is_some() || instruction.packing.new != 0 || instruction.packing.is_joined {
            (instruction.summary, instruction.transfer) = Default::default();
        }
        if instruction.transfer.as_ref().is_some_and(crate::Transfer::is_compound) {
            self.isa.compound_transfers.push(opcode);
        }
        if let [result, OperandInfo { kind: OperandKind::Symbol(relocation), .. }] = &instruction.operands[..]
            && !result.is_read
            && self.isa.relocations[*relocation].loader.is_none()
        {
            self.isa.relocations[*relocation].loader = opcode;
        }
        self.isa.instructions.push(instruction);
        self.isa.semantics.push(semantics);
        self.isa.instruction_names.push(&name);
        self.opcodes.insert(name, opcode);
        self.claim_encodings(opcode, &draft.encoding_places)
    }

    fn replace(&mut self, name: &str, opcode: Opcode, new: &Instruction, place: Place) -> Checked<()> {
        let unknown = || place.fault(format!("there is no instruction named `{name}`"));
        let old = &mut self.isa.instructions[*self.opcodes.get(name).ok_or_else(unknown)?];
        let outline = |it: &Instruction| {
            let kind = |index: usize| match it.operands[index].kind {
                OperandKind::Register { class, ty, .. } => OperandKind::Register { class, ty, fixed: None },
                kind => kind,
            };
            let operands: [Vec<_>; 2] = [it.inputs().map(kind).collect(), it.results().map(kind).collect()];
            (operands, it.accesses.len(), it.effects, it.reads, it.writes)
        };
        let is_free = |operand: &OperandInfo| {
            let is_fixed = matches!(operand.kind, OperandKind::Register { fixed: Some(_), .. });
            let is_bound = is_fixed || operand.is_early || operand.is_read && operand.is_written;
            !is_bound || old.operands.contains(operand)
        };
        if outline(old) != outline(new) || !new.operands.iter().all(is_free) {
            let help = "it needs the same inputs, results and effects, and no more constraints on their registers";
            return Err(place.fault(format!("this instruction cannot take the place of `{name}`")).help(help));
        }
        old.successor = Some(opcode);
        self.isa.successor_features = Some(self.isa.successor_features.unwrap_or(!0) & new.features);
        Ok(())
    }

    fn instruction_clause(&mut self, clause: &Clause, draft: &mut Draft) -> Checked<()> {
        let place = clause.keyword.place;
        let instruction = &mut draft.instruction;
        match clause.keyword.text.as_str() {
            "does" => {
                draft.has_semantics = true;
                for expr in &clause.values {
                    let value = self.evaluate(expr)?;
                    self.add_statements(value, &mut draft.semantics, expr.place)?;
                }
            }
            "runs" => self.runs_clause(clause, draft.runs.get_or_insert_default())?,
            "effects" => {
                for expr in &clause.values {
                    instruction.effects |= match self.string(expr)?.as_str() {
                        "reads_memory" => Effects::READS_MEMORY | Effects::ANY_MEMORY,
                        "writes_memory" => Effects::WRITES_MEMORY | Effects::ANY_MEMORY,
                        "ordered" => Effects::ORDERED,
                        "may_trap" => Effects::MAY_TRAP,
                        _ => return Err(expr.place.fault("expected reads_memory, writes_memory, ordered or may_trap")),
                    };
                }
            }
            "distinct" => {
                let mut operands = Vec::new();
                for value in self.list(&clause.values)? {
                    match value {
                        Value::Operand(index) => operands.push(index),
                        Value::Pair { parts, .. } => operands.extend(parts),
                        _ => return Err(self.unexpected(&value, "an operand", place)),
                    }
                }
                draft.distinct.push((operands, place));
            }
            "intrinsic" => draft.intrinsics.push((self.string(clause.only()?)?, clause.only()?.place)),
            "syntax" => {
                instruction.syntax = self.syntax(clause.only()?)?;
                self.check_syntax(instruction, clause.only()?.place)?;
            }
            "names" => self.number_names(clause, instruction)?,
            "shows" => {
                for expr in &clause.values {
                    let malformed = || expr.place.fault("expected an operand and a type, as in `d = i32`");
                    let (operand, ty) = expr.split("=").ok_or_else(malformed)?;
                    let (Value::Operand(index), Value::Type(ty)) = (self.evaluate(operand)?, self.evaluate(ty)?) else {
                        return Err(malformed());
                    };
                    instruction.operands[usize::from(index)].shown_as = Some(ty);
                }
            }
            "encoding" => {
                instruction.encodings.extend(self.encoding(clause.only()?)?);
                draft.encoding_places.resize(instruction.encodings.len(), clause.only()?.place);
            }
            "requires" => instruction.features |= self.features(&clause.values)?,
            "cost" => instruction.cost = self.cost(clause.only()?)?,
            "latency" => {
                instruction.latency = self.number(clause.only()?, 0..=10_000)? as u16;
                instruction.overrules_models = self.definitions.files > 0;
            }
            "delay_slot" => instruction.delay = self.delay(clause)?,
            "replaces" => draft.replaced.push((self.string(clause.only()?)?, clause.only()?.place)),
            "only_if" => instruction.predicate = Some(self.predicate(clause.only()?)?),
            "likely" => (instruction.is_likely, instruction.is_manual) = (true, true),
            "becomes" => {
                for expr in &clause.values {
                    instruction.expansion.push(self.expansion_step(expr)?);
                }
            }
            word if super::packet::CLAUSES.contains(&word) => self.packing_clause(clause, instruction)?,
            "pseudo" if self.isa.lanes == 0 => return Err(place.fault("only a machine with `lanes` has these")),
            "pseudo" => {
                draft.is_pseudo = true;
                if let Some(expr) = clause.values.first() {
                    let name = self.string(expr)?;
                    let unknown = || expr.place.fault(format!("there is no instruction named `{name}`"));
                    instruction.stands_for = Some(*self.opcodes.get(name.as_str()).ok_or_else(unknown)?);
                }
            }
            "manual" => instruction.is_manual = true,
            "shorthand" => instruction.reading = crate::Reading::Shorthand,
            "alias" => instruction.reading = crate::Reading::Alias,
            _ => return Err(clause.unknown(&[CLAUSES, &super::packet::CLAUSES].concat())),
        }
        Ok(())
    }

    fn delay(&mut self, clause: &Clause) -> Checked<Delay> {
        let is_idle = |opcode: &Opcode| {
            let instruction = &self.isa[*opcode];
            !opcode.is_pseudo() && instruction.operands.is_empty() && self.isa.semantics[*opcode].statements.is_empty()
        };
        let missing = || clause.keyword.place.fault("a delay slot needs an earlier instruction that `does nothing`");
        self.isa.idle = self.isa.instructions.keys().find(is_idle).ok_or_else(missing)?;
        match &clause.values[..] {
            [] => Ok(Delay::Always),
            [word] if self.string(word)? == "if_taken" => Ok(Delay::IfTaken),
            _ => Err(clause.keyword.place.fault("write `delay_slot` or `delay_slot if_taken`")),
        }
    }

    /// In tenths.
    pub(super) fn cost(&mut self, expr: &Expr) -> Checked<u16> {
        match self.evaluate(expr)? {
            Value::Int(cost @ 0..=1000, _) => Ok(cost as u16 * 10),
            Value::Float(cost) if (0.0..=1000.0).contains(&cost) => Ok((cost * 10.0).round() as u16),
            value => Err(self.unexpected(&value, "a cost from 0 to 1000", expr.place)),
        }
    }

    pub(super) fn add_statements(&mut self, value: Value, semantics: &mut Semantics, place: Place) -> Checked<()> {
        let statement = match value {
            Value::Tuple(values) => {
                return values.into_iter().try_for_each(|value| self.add_statements(value, semantics, place));
            }
            Value::Fact(condition, node) => {
                semantics.facts.push((condition, node));
                return Ok(());
            }
            Value::Statement(statement) => statement,
            Value::Name(name) if name == "nothing" => return Ok(()),
            Value::Name(name) if name == "return" => Statement::Return,
            Value::Name(name) if name == "trap" || name == "debugtrap" => {
                let op = if name == "trap" { Op::Trap } else { Op::DebugTrap };
                Statement::Perform(self.node(NodeKind::Op(op, 0), Type::VOID, &[])?)
            }
            Value::Node(node) if self.nodes[node.index()].kind == NodeKind::Opaque => Statement::Perform(node),
            Value::Node(node) if matches!(self.nodes[node.index()].kind, NodeKind::Op(op, _) if !op.is_pure()) => {
                Statement::Perform(node)
            }
            _ => {
                let fault = self.unexpected(&value, "a statement", place);
                return Err(if fault.help.is_some() {
                    fault
                } else {
                    fault.help("assign the value, as in `d = a + b`")
                });
            }
        };
        let same_target = |other: &Statement| match (other, &statement) {
            (Statement::SetOperand(a, _), Statement::SetOperand(b, _)) => a == b,
            (Statement::SetState(a, _), Statement::SetState(b, _)) => a == b,
            (Statement::SetRegister(a, _), Statement::SetRegister(b, _)) => a == b,
            (Statement::Branch { .. }, Statement::Branch { .. }) => true,
            _ => false,
        };
        if semantics.statements.iter().any(same_target) {
            let help = "statements happen at once, not in turn; name a value in between with `let`";
            return Err(place.fault("this writes what another statement writes").help(help));
        }
        semantics.statements.push(statement);
        Ok(())
    }

    /// The text for each dialect.
    pub(super) fn syntax(&mut self, expr: &Expr) -> Checked<Vec<Template>> {
        let dialects: Vec<String> = self.isa.dialects.iter().map(|dialect| dialect.name.clone()).collect();
        let template = |dialect: String| {
            self.dialect = dialect;
            match self.evaluate(expr)? {
                Value::Text(template) => Ok(template),
                value => Err(self.unexpected(&value, "text between quotes", expr.place)),
            }
        };
        dialects.into_iter().map(template).collect()
    }

    fn check_syntax(&self, instruction: &Instruction, place: Place) -> Checked<()> {
        for (index, operand) in (0..).zip(&instruction.operands) {
            let is_fixed = matches!(operand.kind, OperandKind::Register { fixed: Some(_), .. });
            let shows = |template: &Template| template.pieces().any(|piece| piece == Piece::Operand(index));
            if !is_fixed && !instruction.syntax.iter().all(shows) {
                let fault = place.fault(format!("`{}` is missing from the syntax", operand.name));
                return Err(fault.help(format!("write `{{{}}}` where it goes", operand.name)));
            }
        }
        Ok(())
    }

    fn encoding(&mut self, expr: &Expr) -> Checked<Vec<Encoding>> {
        self.reads_bits = true;
        let encoding = self.guarded_bits(expr);
        self.reads_bits = false;
        self.sums.clear();
        self.guarded_features = 0;
        encoding
    }

    fn guarded_bits(&mut self, expr: &Expr) -> Checked<Vec<Encoding>> {
        let (string, condition) = expr.guarded();
        let mut guards = Vec::new();
        if let Some(condition) = condition
            && !self.guards(condition, &mut guards)?
        {
            return Ok(Vec::new());
        }
        let alternatives = self.list(std::slice::from_ref(string))?;
        alternatives.iter().filter_map(|bits| self.one_encoding(bits, guards.clone(), string).transpose()).collect()
    }

    fn one_encoding(&self, bits: &Value, mut guards: Vec<Guard>, string: &Expr) -> Checked<Option<Encoding>> {
        let mut bits = self.as_bits(bits, string.place)?;
        let Some(clear_parts) = bits::take_conditions(&mut bits, &mut guards, string.place)? else { return Ok(None) };
        let chunks = bits::chunks(&bits, string.place)?;
        if chunks.is_empty() {
            return Err(string.place.fault("an encoding needs at least one byte"));
        }
        let words = bits::words(&chunks);
        self.require_room(&words, &mut guards, string.place)?;
        let mut short_part = None;
        for (operand, declared) in (0..).zip(&self.operands) {
            let Kind::Operand(OperandKind::Address(kind)) = declared.kind else { continue };
            let is_placed = |part: u8| {
                let mut fields = words.iter().flat_map(|word| &word.fields);
                fields.any(|field| field.source == Source::Part { operand, part } && field.to.is_some())
                    || chunks.contains(&Chunk::Part { operand, part })
                    || clear_parts.contains(&(operand, part))
            };
            let mut parts = (0..).zip(&self.definitions.address_parts[kind.index()]);
            // A part that only some forms have stands for the whole address.
            if let Some((part, _)) = parts.clone().find(|(part, info)| !info.2 && is_placed(*part)) {
                if short_part.replace((operand, part)).is_some() {
                    return Err(string.place.fault("only one address of an encoding can be in a short form"));
                }
            } else if let Some((_, (name, ..))) = parts.find(|(part, info)| info.2 && !is_placed(*part)) {
                let fault =
                    string.place.fault(format!("`{}.{name}` is missing from this encoding", declared.name.text));
                return Err(fault.help("every part of an address needs its bits; the target's formats place them all"));
            }
        }
        Ok(Some(Encoding {
            guards,
            chunks,
            sums: self.sums.clone(),
            features: self.guarded_features,
            short_part,
            clear_parts,
        }))
    }

    fn check_operands(&self, instruction: &Instruction) -> Checked<()> {
        for ((index, operand), declared) in (0..).zip(&instruction.operands).zip(&self.operands) {
            let place = declared.name.place;
            if !operand.is_read && !operand.is_written {
                let fault = place.fault(format!("`does` neither reads nor writes `{}`", operand.name));
                return Err(fault.help("use it, or remove it; `opaque<T>(...)` reads its arguments"));
            }
            // The last encoding is the one that must take whatever the others do not.
            let guards = instruction.encodings.last().into_iter().flat_map(|encoding| &encoding.guards);
            for guard in guards {
                if let (&Guard::Fits { operand: other, range }, OperandKind::Immediate(whole)) = (guard, operand.kind)
                    && other == index
                {
                    let fault = place.fault(format!("`{}` is {whole}, but its bits hold only {range}", operand.name));
                    return Err(fault.help("narrow the operand, or give it more bits"));
                }
            }
        }
        Ok(())
    }
}

/// Results never share a register with each other, so only a result and an input need keeping apart.
fn mark_distinct(instruction: &mut Instruction, operands: &[u8], place: Place) -> Checked<()> {
    let operand = |index: &u8| &instruction.operands[usize::from(*index)];
    if !operands.iter().map(operand).any(|operand| operand.is_written) {
        return Err(place.fault("`distinct` needs a result among its operands"));
    }
    if operands.iter().map(operand).filter(|operand| !operand.is_written).count() > 1 {
        let fault = place.fault("two inputs cannot be kept apart, since they may be the same value");
        return Err(fault.help("write one `distinct` for each input, with the result"));
    }
    for &index in operands {
        let operand = &mut instruction.operands[usize::from(index)];
        operand.is_early = operand.is_written;
    }
    Ok(())
}
