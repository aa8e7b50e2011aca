//! Compiles descriptions into an [`Isa`]. A built-in target and a user's extension take the same path.

mod address;
mod bits;
mod collisions;
mod derive;
mod evaluate;
mod expansion;
mod filing;
mod function;
mod graph;
mod immediates;
mod instruction;
mod job;
mod legal;
mod machine;
mod meaning;
mod model;
mod packet;
mod pairs;
mod relate;
mod respell;
mod rule;
mod simulation;
mod subject;
mod transfer;
mod tree;
mod unreachable;
mod value;
mod variants;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tenonc_ir::{Error, Function, Result};

pub use self::subject::Subject;
use self::unreachable::Expectation;
use self::value::{Kind, Value};
use crate::syntax::{self, Binder, Checked, Clause, Declaration, Def, Expr, ExprKind, Fault, Item, Place, Word};
use crate::{Instruction, Isa, Node, Opcode, RuleId, RuleSource, Semantics, Step};

/// The newest version of the language that this compiler reads.
pub const LANGUAGE_VERSION: i64 = 1;

const MAX_INCLUDE_DEPTH: u32 = 16;

/// Gives the legal form of each function under some tables, or `None` for one that has none.
pub type Legalize = dyn Fn(&Isa, &[Function]) -> Vec<Option<Function>>;

/// What a description defines for later ones to use, beyond what the tables show.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Definitions {
    defs: BTreeMap<String, Arc<Def>>,
    /// For each kind of address, its parts: a name, the width if that is always the same, and whether all forms have it.
    address_parts: Vec<Vec<(String, Option<u8>, bool)>>,
    /// How many files have been compiled so far.
    files: u32,
    /// Encodings for suggested instructions, with `$` for an operand and `?` for a bit that tells them apart.
    pub spare_encodings: Vec<String>,
}

struct SourceFile {
    path: String,
    text: String,
}

struct Operand {
    name: Word,
    kind: Kind,
}

/// Adds files, one after another, to a machine's tables.
pub struct Compiler {
    isa: Isa,
    definitions: Definitions,
    /// The files of this compilation. Earlier ones have the numbers below `definitions.files`.
    sources: Vec<SourceFile>,
    opcodes: FxHashMap<String, Opcode>,
    first_new_opcode: usize,
    /// What waits to become patterns.
    jobs: Vec<job::Job>,
    expectations: Vec<Expectation>,
    include_depth: u32,
    warnings: Vec<Fault>,
    /// It reads only until it has found the `subject`.
    seeks_subject: bool,
    subject: Option<Subject>,

    // The state of evaluation.
    scope: Vec<(String, Value)>,
    /// Bindings below this belong to the callers of the `def` being expanded.
    visible: usize,
    call_depth: u32,
    spent: u32,
    dialect: String,

    // The declaration being compiled.
    place: Place,
    operands: Vec<Operand>,
    nodes: Vec<Node>,
    /// The registers chosen for the pair operands that are still to be declared, last first.
    tuples: Vec<crate::PhysReg>,
    /// Inside an encoding, where a pair stands for its number.
    reads_bits: bool,
    /// Inside an instruction that has a `runs` clause.
    is_exact: bool,
    is_function: bool,
    /// The arithmetic on operands that the encoding has done so far.
    sums: Vec<crate::OperandSum>,
    /// The features that its guard has asked for.
    guarded_features: crate::Features,
    /// The operand whose bits hold the distance to its producer.
    counted_operand: Option<u8>,
    /// Set on the right side of a rule.
    steps: Option<Vec<Step>>,
}

impl Default for Compiler {
    /// Starts a machine from nothing.
    fn default() -> Self {
        let mut isa = Isa { jump: Opcode::NONE, loop_align_log2: 4, ..Isa::default() };
        isa.models.push((vec!["generic".to_owned()], crate::Lazy::default()));
        for (name, opcode) in Opcode::PSEUDO_NAMES.into_iter().zip((0..).map(Opcode)) {
            let effects = if opcode == Opcode::UNWINDS_TO { crate::Effects::BRANCH } else { crate::Effects::empty() };
            isa.instructions.push(Instruction { effects, ..Instruction::default() });
            isa.semantics.push(Semantics::default());
            isa.instruction_names.push(name);
        }
        Self::extending(isa)
    }
}

impl Compiler {
    pub fn extending(mut isa: Isa) -> Self {
        Self {
            definitions: std::mem::take(&mut *isa.definitions),
            sources: Vec::new(),
            opcodes: isa.instruction_names.iter().map(String::from).zip(isa.instructions.keys()).collect(),
            first_new_opcode: isa.instructions.len(),
            jobs: Vec::new(),
            expectations: Vec::new(),
            include_depth: 0,
            warnings: Vec::new(),
            seeks_subject: false,
            subject: None,
            scope: Vec::new(),
            visible: 0,
            call_depth: 0,
            spent: 0,
            dialect: String::new(),
            place: Place::default(),
            operands: Vec::new(),
            nodes: Vec::new(),
            tuples: Vec::new(),
            reads_bits: false,
            is_exact: false,
            is_function: false,
            sums: Vec::new(),
            guarded_features: 0,
            counted_operand: None,
            steps: None,
            isa,
        }
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let text = read(path).map_err(Error::new)?;
        self.add_source(&path.to_string_lossy(), text)
    }

    /// `path` names the text in messages, and is where `include` starts from.
    pub fn add_source(&mut self, path: &str, text: String) -> Result<()> {
        self.file(path, text).map_err(|fault| self.report(fault))
    }

    /// The paths of the files read so far, included ones too.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|source| source.path.as_str())
    }

    /// The tables of a target whose own rules cover whatever its instructions' semantics are made of.
    pub fn finish(self) -> Isa {
        self.finish_with(None).0
    }

    /// The tables, and warnings of what selection can never use.
    pub fn finish_with(mut self, legalize: Option<&Legalize>) -> (Isa, Vec<Error>) {
        relate::relate(&mut self.isa, self.first_new_opcode);
        list_mnemonics(&mut self.isa);
        if self.isa.lanes != 0 {
            let plain: Vec<_> = self.jobs.iter().filter_map(job::Job::without_displacement).collect();
            self.jobs.extend(plain);
        }
        let mut patterns: Vec<_> = self.jobs.iter().flat_map(|job| job.patterns(&self.isa)).collect();
        // The members of a family share their text, and so their warnings.
        let mut seen = rustc_hash::FxHashSet::default();
        let distinct = self.warnings.iter().filter(|fault| seen.insert((fault.place, &fault.message)));
        let mut warnings: Vec<_> = distinct.map(|fault| self.report(fault.clone())).collect();
        if let Some(legalize) = legalize {
            // What is legal depends on the new patterns too.
            filing::file(&mut self.isa, patterns.clone());
            let trips = self.jobs.iter().filter_map(|job| {
                legal::Trip::new(&self.isa, &job.semantics).map(|(trip, function)| ((job, trip), function))
            });
            let (trips, functions): (Vec<_>, Vec<_>) = trips.unzip();
            let filed = patterns.len();
            for ((job, trip), function) in trips.into_iter().zip(legalize(&self.isa, &functions)) {
                let semantics = function.and_then(|function| trip.finish(&job.semantics, &function));
                if let Some(semantics) = semantics.filter(|new| !graph::is_same_text(new, &job.semantics)) {
                    let tidied =
                        respell::tidied(&semantics, &job.kinds).filter(|new| !graph::is_same_text(new, &semantics));
                    for semantics in tidied.into_iter().chain([semantics]) {
                        patterns.extend(job::Job { semantics, ..job.clone() }.patterns(&self.isa));
                    }
                }
            }
            filing::file(&mut self.isa, patterns[filed..].to_vec());
            warnings.extend(self.unreachable(&patterns).into_iter().map(|fault| self.report(fault)));
        } else {
            filing::file(&mut self.isa, patterns);
        }
        self.definitions.files += self.sources.len() as u32;
        self.isa.definitions = self.definitions.into();
        (self.isa, warnings)
    }

    fn source(&self, place: Place) -> Option<&SourceFile> {
        self.sources.get(place.file.checked_sub(self.definitions.files)? as usize)
    }

    fn report(&self, fault: Fault) -> Error {
        let mut error = Error::new(fault.message);
        if let Some(SourceFile { path, text }) = self.source(fault.place) {
            error = error.in_source(path, text.as_bytes(), fault.place.start as usize..fault.place.end as usize);
        }
        fault.help.into_iter().fold(error, Error::with_help)
    }

    fn file(&mut self, path: &str, text: String) -> Checked<()> {
        let number = self.definitions.files + self.sources.len() as u32;
        let items = syntax::parse(&text, number);
        self.sources.push(SourceFile { path: path.to_owned(), text });
        self.walk(&items?, &mut |this, item| match item {
            _ if this.seeks_subject && this.settles_subject(item)? => Err(this.place.fault("the subject is known")),
            Item::Def(name, def) => match this.definitions.defs.insert(name.text.clone(), Arc::new(def.clone())) {
                // A user's name wins over a built-in one, so that a new built-in name breaks no file.
                Some(old) if old.body.place.file == number => {
                    Err(name.place.fault(format!("`{}` is defined twice", name.text)))
                }
                _ => Ok(()),
            },
            Item::Declaration(declaration) => this.declaration(declaration),
            Item::Clause(clause) => this.directive(clause),
            _ => Ok(()),
        })
    }

    /// Visits the declarations, definitions and clauses of `items`, running their `for`, `if` and `let`.
    fn walk(&mut self, items: &[Item], visit: &mut dyn FnMut(&mut Self, &Item) -> Checked<()>) -> Checked<()> {
        let outer = self.scope.len();
        for item in items {
            match item {
                Item::For(binder, body) => {
                    self.for_each(std::slice::from_ref(binder), &mut Vec::new(), &mut |this, _| {
                        this.walk(body, visit)
                    })?;
                }
                Item::If(condition, body, otherwise) => {
                    let holds = self.number(condition, 0..=1)? == 1;
                    self.walk(if holds { body } else { otherwise }, visit)?;
                }
                Item::Let(names, value) => {
                    let value = self.evaluate(value)?;
                    self.bind(names, value)?;
                }
                _ => visit(self, item)?,
            }
        }
        self.scope.truncate(outer);
        Ok(())
    }

    /// Visits the clauses of a declaration that holds nothing else.
    fn clauses(&mut self, items: &[Item], mut visit: impl FnMut(&mut Self, &Clause) -> Checked<()>) -> Checked<()> {
        self.walk(items, &mut |this, item| match item {
            Item::Clause(clause) => visit(this, clause),
            Item::Def(name, _) => {
                Err(name.place.fault("a `def` belongs outside any declaration").help("use `let` here"))
            }
            Item::Declaration(inner) => {
                Err(inner.keyword.place.fault("a declaration cannot stand here").help("is a `}` missing above?"))
            }
            _ => Ok(()),
        })
    }

    /// Runs `body` once for each combination of the binders' values, which it is given.
    fn for_each(
        &mut self,
        binders: &[Binder],
        chosen: &mut Vec<Value>,
        body: &mut dyn FnMut(&mut Self, &[Value]) -> Checked<()>,
    ) -> Checked<()> {
        let Some((binder, inner)) = binders.split_first() else { return body(self, chosen) };
        for value in self.list(&binder.values)? {
            let outer = self.scope.len();
            self.spend(binder.values[0].place)?;
            chosen.push(value.clone());
            self.bind(&binder.names, value)?;
            self.for_each(inner, chosen, body)?;
            chosen.pop();
            self.scope.truncate(outer);
        }
        Ok(())
    }

    fn declaration(&mut self, declaration: &Declaration) -> Checked<()> {
        self.for_each(&declaration.family, &mut Vec::new(), &mut |this, family| {
            let outer = this.scope.len();
            this.place = declaration.name.place;
            let name = family_name(&this.declared_name(&declaration.name)?, family);
            if matches!(declaration.keyword.text.as_str(), "inst" | "address") && this.isa.dialects.is_empty() {
                let (name, comment) = (this.isa.name.clone(), "#".to_owned());
                this.isa.dialects.push(crate::Dialect { name, comment, ..crate::Dialect::default() });
            }
            match declaration.keyword.text.as_str() {
                "inst" => this.instructions(name, declaration),
                "rule" => this.rule(name, declaration),
                "model" => this.model(name, declaration),
                "function" => this.function(name, declaration),
                "helper" => this.helper(name, declaration),
                "packet" => this.packet_format(declaration),
                "immediate" => this.code_list(name, declaration),
                "address" => this.address_kind(name, declaration),
                _ => this.machine_part(name, declaration),
            }?;
            this.scope.truncate(outer);
            Ok(())
        })
    }

    fn declared_name(&mut self, name: &Expr) -> Checked<String> {
        if let ExprKind::Name(name) = &name.kind { Ok(self.paste(name)) } else { self.string(name) }
    }

    fn directive(&mut self, clause: &Clause) -> Checked<()> {
        let place = clause.keyword.place;
        match clause.keyword.text.as_str() {
            "version" => {
                let version = self.number(clause.only()?, 1..=i64::MAX)?;
                if version > LANGUAGE_VERSION {
                    let fault = place.fault(format!("this file is in version {version} of the language"));
                    return Err(fault.help(format!("this tenonc reads up to version {LANGUAGE_VERSION}; update it")));
                }
            }
            "extends" => {
                let names = clause.values.iter().map(|name| self.string(name)).collect::<Checked<Vec<_>>>()?;
                if !names.contains(&self.isa.name) {
                    let message =
                        format!("this file extends {}, but the target is {}", names.join(", "), self.isa.name);
                    return Err(place.fault(message).help("choose the target with -mtriple"));
                }
            }
            "spare" => {
                for expr in &clause.values {
                    let encoding = self.string(expr)?;
                    self.definitions.spare_encodings.push(encoding);
                }
            }
            "include" => {
                let name = self.string(clause.only()?)?;
                let path = Path::new(self.source(place).map_or("", |source| &source.path)).with_file_name(name);
                if self.include_depth == MAX_INCLUDE_DEPTH {
                    return Err(place.fault(format!("includes are nested more than {MAX_INCLUDE_DEPTH} deep")));
                }
                self.include_depth += 1;
                self.file(&path.to_string_lossy(), read(&path).map_err(|message| place.fault(message))?)?;
                self.include_depth -= 1;
            }
            _ => return Err(clause.unknown(&["inst", "rule", "state", "def", "for", "extends", "include", "version"])),
        }
        Ok(())
    }

    /// Records where the patterns about to be made come from.
    fn new_rule(&mut self, name: &str) -> Checked<RuleId> {
        if self.isa.rules.len() >= RuleId::NONE.index() {
            return Err(self
                .place
                .fault(format!("there are more than {} instructions and rules", self.isa.rules.len())));
        }
        let (file, line) = self.source(self.place).map_or((String::new(), 0), |SourceFile { path, text }| {
            let file = Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned();
            (file, text.as_bytes()[..self.place.start as usize].iter().filter(|&&byte| byte == b'\n').count() + 1)
        });
        Ok(self.isa.rules.push(RuleSource { name: name.to_owned(), file, line: line as u32, variables: None }))
    }
}

fn read(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// `add.rr<i32>`.
fn family_name(name: &str, family: &[Value]) -> String {
    let flat =
        family.iter().flat_map(|value| if let Value::Tuple(all) = value { all } else { std::slice::from_ref(value) });
    let arguments: Vec<String> = flat.filter_map(Value::spelling).collect();
    if arguments.is_empty() { name.to_owned() } else { format!("{name}<{}>", arguments.join(",")) }
}

fn list_mnemonics(isa: &mut Isa) {
    isa.mnemonics.resize(isa.dialects.len(), Default::default());
    for (dialect, list) in isa.mnemonics.iter_mut().enumerate() {
        for opcode in isa.instructions.keys().skip(list.count()) {
            let syntax = isa.instructions[opcode].syntax.get(dialect);
            list.push(&syntax.map_or("", crate::Template::plain_mnemonic).to_ascii_lowercase());
        }
    }
}
