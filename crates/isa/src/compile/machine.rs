//! The declarations that say what a machine has: registers, state, conditions, symbols, features and dialects.

use tenonc_ir::{DataLayout, Type};

use super::Compiler;
use super::value::Value;
use crate::syntax::{Checked, Clause, Declaration, Expr, Place};
use crate::{
    Bank, Class, ConditionInfo, Cpu, Dialect, Feature, Features, NodeKind, PhysReg, RegUnit, Register, Relocation,
    State, UnitSet,
};

const TARGET_CLAUSES: &[&str] = &[
    "lanes",
    "loop_align",
    "narrow_address",
    "data_layout",
    "elf_machine",
    "relative_to_end",
    "allows_misalignment",
    "passes_lone_lanes",
    "packs_vectors",
    "padding",
    "free",
    "prefix",
    "modifier",
    "system_calls",
    "stack_gap",
    "idle_prefixes",
];
const DIALECT_CLAUSES: [&str; 12] = [
    "symbol_prefix",
    "word_size",
    "aligns_in_bytes",
    "bare_symbols",
    "ignores",
    "directive",
    "register_prefix",
    "immediate_prefix",
    "comment",
    "size_suffixes",
    "size_words",
    "alias",
];

/// The two sides of each value of a clause.
fn pairs<'a>(clause: &'a Clause, example: &str) -> Checked<Vec<(&'a Expr, &'a Expr)>> {
    let split =
        |expr: &'a Expr| expr.split("=").ok_or_else(|| expr.place.fault(format!("expected a pair, as in `{example}`")));
    clause.values.iter().map(split).collect()
}

impl Compiler {
    pub(super) fn machine_part(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        match declaration.keyword.text.as_str() {
            "target" => self.target(name, declaration),
            "dialect" => self.declare_dialect(name, declaration),
            "feature" | "cpu" => self.feature_or_cpu(name, declaration),
            "register" => self.declare_register(name, declaration),
            "class" => self.class(name, declaration),
            "convention" => self.convention(name, declaration),
            "state" | "flag" => self.declare_state(name, declaration),
            "condition" => self.declare_condition(name, declaration),
            "symbol" => self.symbol(name, declaration),
            "timing" => Err(declaration.keyword.place.fault("a timing belongs inside a `model`")),
            _ => Err(declaration.keyword.place.fault("a form belongs inside an `address`")),
        }
    }

    /// Checks that `name` is not among `taken`, of which there may be at most `limit`.
    pub(super) fn claim<'a>(
        &self,
        name: &str,
        mut taken: impl ExactSizeIterator<Item = &'a str>,
        limit: usize,
    ) -> Checked<()> {
        if taken.len() >= limit {
            return Err(self.place.fault(format!("a machine has at most {limit} of these")));
        }
        if taken.any(|other| other == name) {
            return Err(self.place.fault(format!("`{name}` is declared already")).help("choose another name"));
        }
        Ok(())
    }

    fn only_string(&mut self, clause: &Clause) -> Checked<String> {
        self.string(clause.only()?)
    }

    fn target(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        if !self.isa.name.is_empty() {
            let help = "write `extends` to add to it; a new target is the first declaration of the first file";
            return Err(self.place.fault(format!("the target is {} already", self.isa.name)).help(help));
        }
        self.isa.name = name;
        self.clauses(&declaration.body, |this, clause| {
            match clause.keyword.text.as_str() {
                "data_layout" => {
                    this.isa.data_layout = this.only_string(clause)?;
                    let layout = DataLayout::parse(&this.isa.data_layout);
                    this.isa.pointer =
                        layout.map_err(|error| clause.keyword.place.fault(error.message()))?.pointer_int();
                }
                "elf_machine" => this.isa.elf_machine = this.number(clause.only()?, 0..=0xffff)? as u16,
                "loop_align" => this.isa.loop_align_log2 = this.number(clause.only()?, 1..=4096)?.ilog2() as u8,
                "relative_to_end" => this.isa.relative_to_end = true,
                "lanes" => this.isa.lanes = this.number(clause.only()?, 2..=32)? as u32,
                "allows_misalignment" => this.isa.allows_misalignment = true,
                "passes_lone_lanes" => this.isa.passes_lone_lanes = true,
                "packs_vectors" => this.isa.packs_vectors = true,
                "system_calls" | "stack_gap" | "idle_prefixes" => this.simulation_clause(clause)?,
                "padding" => {
                    let bytes = this.bytes(clause.only()?)?;
                    this.isa.nops.push(bytes);
                }
                "free" => {
                    for expr in &clause.values {
                        let bytes = match this.evaluate(expr)? {
                            Value::Int(opcode, Some(width @ 1..8)) => {
                                this.isa.free_spare_bits = 8 - width as u8;
                                vec![opcode as u8]
                            }
                            _ => this.bytes(expr)?,
                        };
                        this.isa.free_opcodes.push(bytes);
                    }
                }
                "prefix" => {
                    for (name, bits) in pairs(clause, "lock = 0xf0")? {
                        let prefix = (this.string(name)?, this.bytes(bits)?);
                        this.isa.prefixes.push(prefix);
                    }
                }
                "narrow_address" => {
                    for (ty, bits) in pairs(clause, "i32 = 0x67")? {
                        let value = this.evaluate(ty)?;
                        this.isa.narrow_address = Some((this.as_type(&value, ty.place)?, this.bytes(bits)?));
                    }
                }
                "modifier" => {
                    for (letter, ty) in pairs(clause, "k = i32")? {
                        let Value::Type(ty) = this.evaluate(ty)? else { return Err(ty.place.fault("expected a type")) };
                        let letter = this.string(letter)?;
                        this.isa.modifiers.push((letter, ty));
                    }
                }
                _ => return Err(clause.unknown(TARGET_CLAUSES)),
            }
            Ok(())
        })?;
        if self.isa.data_layout.is_empty() {
            let help = "`data_layout \"e-p:32:32\"` is little-endian, with pointers of 32 bits";
            return Err(self.place.fault("a target needs a `data_layout`").help(help));
        }
        Ok(())
    }

    fn bytes(&mut self, expr: &Expr) -> Checked<Vec<u8>> {
        let chunks = super::bits::chunks(&self.bits(expr)?, expr.place)?;
        let words = super::bits::words(&chunks);
        let bytes = words.iter().flat_map(|word| word.byte_shifts().map(|shift| (word.constant >> shift) as u8));
        Some(bytes.collect::<Vec<u8>>())
            .filter(|bytes| !bytes.is_empty())
            .ok_or_else(|| expr.place.fault("expected bytes"))
    }

    fn strings(&mut self, clause: &Clause) -> Checked<Vec<String>> {
        clause.values.iter().map(|expr| self.string(expr)).collect()
    }

    fn declare_dialect(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        if self.isa.instructions.len() > crate::Opcode::PSEUDO_NAMES.len() || !self.isa.address_kinds.is_empty() {
            return Err(self.place.fault("dialects are declared before any address or instruction"));
        }
        let mut dialect = Dialect { name, ..Dialect::default() };
        self.clauses(&declaration.body, |this, clause| {
            match clause.keyword.text.as_str() {
                "directive" => dialect.directive = this.only_string(clause)?,
                "register_prefix" => dialect.register_prefix = this.only_string(clause)?,
                "immediate_prefix" => dialect.immediate_prefix = this.only_string(clause)?,
                "symbol_prefix" => dialect.symbol_prefix = this.only_string(clause)?,
                "word_size" => dialect.word_size = Some(this.number(clause.only()?, 1..=8)? as u8),
                "bare_symbols" => dialect.has_bare_symbols = true,
                "aligns_in_bytes" => dialect.aligns_in_bytes = true,
                "ignores" => dialect.ignored.extend(this.strings(clause)?),
                "comment" => dialect.comment = this.only_string(clause)?,
                "size_suffixes" => dialect.size_suffixes = this.strings(clause)?,
                "size_words" => dialect.size_words = this.strings(clause)?,
                "alias" => {
                    for (written, meant) in pairs(clause, "sal = shl")? {
                        dialect.aliases.push((this.string(written)?, this.string(meant)?));
                    }
                }
                _ => return Err(clause.unknown(&DIALECT_CLAUSES)),
            }
            Ok(())
        })?;
        self.isa.dialects.push(dialect);
        Ok(())
    }

    /// The named features, and those that they imply.
    pub(super) fn features(&mut self, names: &[Expr]) -> Checked<Features> {
        let mut features = 0;
        for expr in names {
            for value in self.list(std::slice::from_ref(expr))? {
                let name = value.spelling().unwrap_or_default();
                let Some(feature) = self.isa.features.iter().find(|feature| feature.name == name) else {
                    let known = self.isa.features.iter().map(|feature| feature.name.as_str());
                    return Err(expr.place.fault(format!("there is no feature named `{name}`")).suggest(&name, known));
                };
                features |= feature.implies;
            }
        }
        Ok(features)
    }

    fn feature_or_cpu(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        let features = self.features(declaration.value.as_slice())?;
        if declaration.keyword.text == "cpu" {
            self.isa.cpus.push(Cpu { name, features });
        } else {
            self.claim(&name, self.isa.features.iter().map(|feature| feature.name.as_str()), Features::BITS as usize)?;
            self.isa.features.push(Feature { name, implies: features | 1 << self.isa.features.len() });
        }
        Ok(())
    }

    pub(super) fn register(&self, name: &str, place: Place) -> Checked<PhysReg> {
        self.isa.find_register(name).ok_or_else(|| {
            let known = self.isa.registers.values().iter().map(|register| register.name.as_str());
            place.fault(format!("there is no register named `{name}`")).suggest(name, known)
        })
    }

    fn registers(&mut self, names: &[Expr]) -> Checked<Vec<PhysReg>> {
        let mut registers = Vec::new();
        for expr in names {
            for value in self.list(std::slice::from_ref(expr))? {
                registers.push(self.register(&value.spelling().unwrap_or_default(), expr.place)?);
            }
        }
        Ok(registers)
    }

    fn convention(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        if let Some(base) = &declaration.value {
            if self.string(base)? != "c" {
                return Err(base.place.fault("a convention can only be a variant of `c`"));
            }
            self.isa.abis.push((name.clone(), 0));
        }
        self.clauses(&declaration.body, |this, clause| {
            let key = format!("{name}.{}", clause.keyword.text);
            if clause.keyword.text == "requires" && declaration.value.is_some() {
                let features = this.features(&clause.values)?;
                this.isa.abis.last_mut().into_iter().for_each(|abi| abi.1 |= features);
            } else if let [Value::Int(..)] = this.list(&clause.values)?[..] {
                let number = this.number(clause.only()?, 0..=1 << 16)?;
                this.isa.convention_numbers.push((key, number as u32));
            } else {
                let registers = this.registers(&clause.values)?;
                this.isa.register_lists.push((key, registers));
            }
            Ok(())
        })
    }

    fn declare_register(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        self.claim(&name, self.isa.registers.values().iter().map(|register| register.name.as_str()), 4096)?;
        let mut register = Register { name, ..Register::default() };
        self.clauses(&declaration.body, |this, clause| {
            match clause.keyword.text.as_str() {
                "number" => register.number = this.number(clause.only()?, 0..=0xffff)? as u16,
                "dwarf" => register.dwarf_number = Some(this.number(clause.only()?, 0..=0xffff)? as u16),
                "reserved" => register.is_reserved = true,
                "per_lane" if this.isa.lanes != 0 => register.units = Bank::Vector.units(),
                "aliases" => register.aliases.extend(this.strings(clause)?),
                "modified" => {
                    for (letter, name) in pairs(clause, "h = ah")? {
                        register.modified_names.push((this.string(letter)?, this.string(name)?));
                    }
                }
                "parts" => register.parts.extend(this.registers(&clause.values)?),
                "names" => {
                    for expr in &clause.values {
                        let malformed = || expr.place.fault("expected a type and a name, as in `i8 = al`");
                        let (ty, name) = expr.split("=").ok_or_else(malformed)?;
                        let ty = this.evaluate(ty)?;
                        let ty = this.as_type(&ty, expr.place)?;
                        register.narrow_names.push((ty.bits(), this.string(name)?));
                        register.vector_name_bits = if ty.is_vector() { ty.bits() } else { register.vector_name_bits };
                    }
                    register.narrow_names.sort();
                }
                _ => {
                    return Err(
                        clause.unknown(&["number", "dwarf", "reserved", "parts", "names", "aliases", "modified"])
                    );
                }
            }
            Ok(())
        })?;
        for &part in &register.parts {
            register.units |= self.isa.registers[part].units;
            register.is_reserved |= self.isa.registers[part].is_reserved;
        }
        if self.isa.lanes != 0 {
            register.units = if register.units.is_empty() { Bank::Scalar.units() } else { register.units };
        } else if register.parts.is_empty() {
            let units = self.isa.registers.values().iter().filter(|register| register.parts.is_empty()).count();
            if units == UnitSet::CAPACITY {
                return Err(self.place.fault(format!("a machine has at most {units} registers, pairs aside")));
            }
            register.units = UnitSet::single(RegUnit(units as u16));
        }
        self.isa.registers.push(register);
        Ok(())
    }

    fn class(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        self.claim(&name, self.isa.classes.values().iter().map(|class| class.name.as_str()), 255)?;
        let mut class = Class { name, ..Class::default() };
        self.clauses(&declaration.body, |this, clause| {
            match clause.keyword.text.as_str() {
                "registers" => class.registers.extend(this.registers(&clause.values)?),
                "zero" => class.zero_register = this.registers(std::slice::from_ref(clause.only()?))?.pop(),
                "constants" => {
                    let name = this.only_string(clause)?;
                    let found = this.isa.code_lists.iter().find(|(_, list)| list.name == name).map(|(id, _)| id);
                    let unknown = || clause.keyword.place.fault(format!("there is no immediate named `{name}`"));
                    class.constants = Some(found.ok_or_else(unknown)?);
                }
                "literal" => class.literal = Some(this.number(clause.only()?, 0..=0xffff)? as u16),
                "modifiers" => {
                    for name in this.strings(clause)? {
                        let unknown = || clause.keyword.place.fault("expected negated, magnitude or high");
                        class.modifiers |= crate::Modifiers::from_name(&name.to_uppercase()).ok_or_else(unknown)?;
                    }
                }
                "clears_above" => class.clears_above = Some(this.number(clause.only()?, 1..=4096)? as u32),
                "types" => {
                    for value in this.list(&clause.values)? {
                        class.types.push(this.as_type(&value, clause.keyword.place)?);
                    }
                }
                _ => return Err(clause.unknown(&["registers", "types", "clears_above", "zero"])),
            }
            Ok(())
        })?;
        let has_single = class.registers.iter().any(|&register| self.isa.registers[register].parts.is_empty());
        if class.registers.is_empty() && class.literal.is_none() || class.types.is_empty() && has_single {
            return Err(self.place.fault("a class needs `registers`, and `types` unless they are pairs"));
        }
        let registers = class.registers.iter().map(|&register| &self.isa.registers[register]);
        let free = registers.filter(|register| !register.is_reserved);
        class.allocatable = free.fold(UnitSet::EMPTY, |units, register| units | register.units);
        self.isa.classes.push(class);
        Ok(())
    }

    fn declare_state(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        self.claim(&name, self.isa.states.values().iter().map(|state| state.name.as_str()), 64)?;
        let is_flag = declaration.keyword.text == "flag";
        let ty = match &declaration.value {
            Some(expr) if !is_flag => self.evaluate(expr)?,
            None if is_flag => Value::Type(Type::I1),
            _ => return Err(self.place.fault("write `state name: type` or `flag name`")),
        };
        let state = self.isa.states.push(State { name, ty: self.as_type(&ty, self.place)? });
        self.isa.flags |= u64::from(is_flag) << state.0;
        Ok(())
    }

    fn declare_condition(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        self.claim(&name, self.isa.conditions.values().iter().map(|info| info.names[0].as_str()), 255)?;
        let expr = declaration.value.as_ref().ok_or_else(|| self.place.fault("write `condition name: meaning`"))?;
        self.declare_operands(&[])?;
        let root = self.typed(expr, Type::I1)?;
        let meaning = super::graph::extract(&self.nodes, root);
        let states =
            meaning.iter().filter_map(|node| if let NodeKind::State(state) = node.kind { Some(state) } else { None });
        let reads = states.fold(0, |reads, state| reads | 1 << state.0);
        let mut info = ConditionInfo { names: vec![name], code: 0, negated: None, reads, meaning };
        self.clauses(&declaration.body, |this, clause| {
            match clause.keyword.text.as_str() {
                "code" => info.code = this.number(clause.only()?, 0..=255)? as u8,
                "aliases" => info.names.extend(this.list(&clause.values)?.iter().filter_map(Value::spelling)),
                _ => return Err(clause.unknown(&["code", "aliases"])),
            }
            Ok(())
        })?;
        self.isa.conditions.push(info);
        Ok(())
    }

    fn symbol(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        self.claim(&name, self.isa.relocations.values().iter().map(|relocation| relocation.name.as_str()), 255)?;
        let mut relocation = Relocation {
            name,
            elf_type: 0,
            is_relative: false,
            addend: None,
            stands_for: Vec::new(),
            prefix: String::new(),
            suffix: String::new(),
            keeps_symbol: false,
            is_implied: false,
            is_thread_local: false,
            is_rewritable: false,
            is_rounded: false,
            data_size: None,
            completes: None,
            loader: crate::Opcode::NONE,
            second: None,
            extender: None,
            align: 1,
        };
        self.clauses(&declaration.body, |this, clause| {
            match clause.keyword.text.as_str() {
                "relocation" => relocation.elf_type = this.number(clause.only()?, 0..=u32::MAX.into())? as u32,
                "rewritable" => relocation.is_rewritable = true,
                "rounded" => relocation.is_rounded = true,
                "relative" => relocation.is_relative = true,
                "addend" => relocation.addend = Some(this.number(clause.only()?, -256..=256)?),
                "keeps_symbol" => relocation.keeps_symbol = true,
                "implied" => relocation.is_implied = true,
                "thread_local" => relocation.is_thread_local = true,
                "prefix" => relocation.prefix = this.only_string(clause)?,
                "suffix" => relocation.suffix = this.only_string(clause)?,
                "data_size" => relocation.data_size = Some(this.number(clause.only()?, 1..=8)? as u8),
                "align" => relocation.align = this.number(clause.only()?, 1..=4096)? as u32,
                "second" => {
                    let [elf_type, offset] = &clause.values[..] else {
                        return Err(clause.keyword.place.fault("write `second RELOCATION, OFFSET`"));
                    };
                    let elf_type = this.number(elf_type, 0..=u32::MAX.into())? as u32;
                    relocation.second = Some((elf_type, this.number(offset, 1..=64)? as u8));
                }
                word @ ("completes" | "extended") => {
                    let high = this.only_string(clause)?;
                    let unknown = || clause.keyword.place.fault(format!("there is no symbol named `{high}`"));
                    let part = if word == "completes" { &mut relocation.completes } else { &mut relocation.extender };
                    *part = Some(this.isa.find_relocation(&high).ok_or_else(unknown)?);
                }
                "stands_for" => {
                    for value in this.list(&clause.values)? {
                        relocation.stands_for.push(this.reach(&value, clause.keyword.place)?);
                    }
                }
                _ => {
                    let known = [
                        "relocation",
                        "relative",
                        "addend",
                        "keeps_symbol",
                        "rewritable",
                        "rounded",
                        "implied",
                        "thread_local",
                        "prefix",
                        "suffix",
                        "data_size",
                        "stands_for",
                        "completes",
                        "extended",
                        "second",
                        "align",
                    ];
                    return Err(clause.unknown(&known));
                }
            }
            Ok(())
        })?;
        self.isa.relocations.push(relocation);
        Ok(())
    }
}
