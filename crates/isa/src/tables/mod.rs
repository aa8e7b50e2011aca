//! What a description compiles to.

mod encoding;
mod filed;
mod instruction;
mod lanes;
mod lazy;
mod lead;
mod model;
mod names;
mod operand;
mod outline;
mod packet;
mod pattern;
mod register;
mod semantics;
mod simulation;
mod transfer;

use std::ops::Index;

use serde::{Deserialize, Serialize};
use tenonc_ir::{Operation, Table, Type};

pub use encoding::*;
pub use filed::Filed;
pub use instruction::*;
pub use lanes::{Bank, Modifiers};
pub use lazy::{Lazy, LazyTable};
pub use lead::Lead;
pub use model::*;
pub use names::NameList;
pub use operand::*;
pub use outline::{Outline, glance};
pub use packet::*;
pub use pattern::*;
pub use register::*;
pub use semantics::*;
pub use simulation::*;
pub use transfer::{Datum, Transfer, Update, Widening};

/// Declares an index type that the tables can store.
macro_rules! id {
    ($(#[$meta:meta])* $name:ident($repr:ty), $prefix:literal) => {
        tenonc_ir::entity!($(#[$meta])* #[derive(serde::Serialize, serde::Deserialize)] $name($repr), $prefix);
    };
}
use id;

/// A set of [`Isa::features`], one bit each.
pub type Features = u64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Isa {
    pub name: String,
    /// LLVM's string, for modules that bring none.
    pub data_layout: String,
    pub elf_machine: u16,
    /// The integer that is as wide as an address.
    pub pointer: Type,
    /// Whether relative operands count from the end of the instruction rather than its start.
    pub relative_to_end: bool,
    pub allows_misalignment: bool,
    /// How many threads run each instruction together, under a mask. 0 for an ordinary processor.
    pub lanes: u32,
    pub passes_lone_lanes: bool,
    /// Calls pass vectors as the integers that have their bits.
    pub packs_vectors: bool,
    /// Padding, one entry for each length, shortest first.
    pub nops: Vec<Vec<u8>>,
    /// Words that may go before any instruction, with their bytes.
    pub prefixes: Vec<(String, Vec<u8>)>,
    /// A narrower type at which assembly may name an address's registers, and the prefix that says so.
    pub narrow_address: Option<(Type, Vec<u8>)>,
    /// Opcodes that no processor uses.
    pub free_opcodes: Vec<Vec<u8>>,
    /// How many of the highest bits of each of their bytes belong to operands.
    pub free_spare_bits: u8,
    pub loop_align_log2: u8,
    /// The letters by which inline assembly asks for a register's name at a type.
    pub modifiers: Vec<(String, Type)>,
    /// The first is the default.
    pub dialects: Vec<Dialect>,
    pub features: Vec<Feature>,
    pub cpus: Vec<Cpu>,
    /// Each with the processors that it serves. The first serves all others.
    pub models: Vec<(Vec<String>, Lazy<Model>)>,

    pub registers: Table<PhysReg, Register>,
    pub classes: Table<ClassId, Class>,
    /// For each two register files that hold the same type: from which, to which, and the instruction that copies
    /// that way, or `NONE` if it takes a store and a load.
    pub transfers: Vec<(ClassId, ClassId, Opcode)>,
    /// Named lists of registers, for a target's Rust: `c.preserved`, `c.integer_arguments`.
    pub register_lists: Vec<(String, Vec<PhysReg>)>,
    /// Likewise for numbers: `c.stack_align`.
    pub convention_numbers: Vec<(String, u32)>,
    /// The variants of the convention `c`, with the features that each needs.
    pub abis: Vec<(String, Features)>,
    /// The position of the one that has been chosen.
    pub abi: Option<usize>,
    pub states: Table<StateId, State>,
    /// The states that are condition flags: anything may clobber them, and calls do.
    pub flags: StateSet,
    pub conditions: Table<Condition, ConditionInfo>,
    pub relocations: Table<RelocationId, Relocation>,
    pub code_lists: Table<CodeListId, CodeList>,
    pub address_kinds: Table<AddressKindId, Lazy<AddressKind>>,

    /// The first few are the pseudo-instructions, such as [`Opcode::COPY`].
    pub instructions: LazyTable<Opcode, Instruction>,
    /// With the family's arguments: `add.rr<i32>`.
    pub instruction_names: NameList,
    /// For each dialect, each one's [`Template::plain_mnemonic`] in lower case, so that an assembler need not decode all.
    pub mnemonics: Vec<NameList>,
    pub semantics: LazyTable<Opcode, Semantics>,
    pub simulation: Lazy<Simulation>,
    /// How each encoding of each instruction starts.
    pub leads: Lazy<Vec<Lead>>,
    /// The unconditional direct jump.
    pub jump: Opcode,
    /// What goes in a delay slot that has no better use. `NONE` if no instruction has one.
    pub idle: Opcode,
    /// The last such jump, which may reach further.
    pub far_jump: Opcode,
    /// The instructions that do the work of two: see [`Transfer::is_compound`].
    pub compound_transfers: Vec<Opcode>,
    /// What every [`Instruction::successor`] needs, if there is any.
    pub successor_features: Option<Features>,
    /// For a machine that runs several instructions as one.
    pub packet: Option<PacketFormat>,
    /// Whether any instruction has [`Instruction::predicated_forms`].
    pub has_predicates: bool,
    /// Whether any has an [`Instruction::expansion`].
    pub has_expansions: bool,
    /// Those with bits whose expansion is two instructions that touch no memory.
    pub contractions: Vec<Opcode>,
    /// The innermost first.
    pub counted_loops: Vec<CountedLoop>,
    pub intrinsics: Vec<Intrinsic>,
    pub helpers: Vec<Helper>,
    pub functions: Vec<Lazy<DefinedFunction>>,
    pub function_names: NameList,

    pub rules: Lazy<Table<RuleId, RuleSource>>,
    /// Patterns that compute a value or have an effect, by the operation at their root, sorted by it.
    /// Within a list, the greatest [`Pattern::saving`] comes first, and of equals the one to prefer.
    ///
    /// Constants are filed under `Const`, whichever way the IR spells them. Anything with a constant address
    /// (`Symbol`, `Slot`, `BlockAddress`, a jump table) is filed under `Symbol`.
    pub patterns: Vec<(Operation, Lazy<Vec<Filed>>)>,
    /// Likewise, patterns that leave an `i1` in the flags, as [`Outcome::Condition`].
    pub condition_patterns: Vec<(Operation, Lazy<Vec<Filed>>)>,
    /// Condition patterns for any `i1` in a register.
    pub boolean_tests: Vec<Filed>,

    /// The formats and helpers that an extension may name.
    pub definitions: Lazy<crate::Definitions>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dialect {
    pub name: String,
    /// The directive that switches an assembler to it.
    pub directive: String,
    pub register_prefix: String,
    /// Goes before immediates and absolute symbol operands, but not before displacements or relative operands.
    pub immediate_prefix: String,
    /// The word that makes a symbol an immediate, where immediates have no prefix.
    pub symbol_prefix: String,
    pub comment: String,
    /// The bytes of a `.word`, if not 4.
    pub word_size: Option<u8>,
    /// Whether `.align` takes bytes rather than a power of two.
    pub aligns_in_bytes: bool,
    /// A symbol that has a register's name is not put in quotes.
    pub has_bare_symbols: bool,
    /// Directives that the assembler passes over.
    pub ignored: Vec<String>,
    /// Endings of mnemonics, and words among operands, that only give a size and may be left out where it is clear.
    pub size_suffixes: Vec<String>,
    pub size_words: Vec<String>,
    /// Mnemonics that the assembler reads as others: what is written, and what it may stand for.
    pub aliases: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    /// Itself, and all that it builds on.
    pub implies: Features,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cpu {
    pub name: String,
    pub features: Features,
}

impl Isa {
    pub fn instruction_name(&self, opcode: Opcode) -> &str {
        &self.instruction_names[opcode.index()]
    }

    /// Searches every name, so look once and keep the answer.
    pub fn find_instruction(&self, name: &str) -> Option<Opcode> {
        self.instruction_names.position(name).map(|index| Opcode(index as u16))
    }

    pub fn find_register(&self, name: &str) -> Option<PhysReg> {
        self.registers.iter().find(|(_, register)| register.name == name).map(|(id, _)| id)
    }

    pub fn find_relocation(&self, name: &str) -> Option<RelocationId> {
        self.relocations.iter().find(|(_, relocation)| relocation.name == name).map(|(id, _)| id)
    }

    pub fn register_list(&self, name: &str) -> Option<&[PhysReg]> {
        self.register_lists.iter().find(|list| list.0 == name).map(|list| list.1.as_slice())
    }

    pub fn convention_number(&self, name: &str) -> Option<u32> {
        self.convention_numbers.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    /// The ABI that has been chosen, or else the last one that these features allow.
    pub fn abi_for(&self, features: Features) -> Option<usize> {
        self.abi.or_else(|| self.abis.iter().rposition(|abi| abi.1 & !features == 0))
    }

    /// Lays an ABI's lists and numbers over those of `c`.
    pub fn choose_abi(&mut self, position: usize) {
        fn overlay<T: Clone>(entries: &mut Vec<(String, T)>, prefix: &str) {
            let renamed =
                |(name, value): &(String, T)| Some((format!("c.{}", name.strip_prefix(prefix)?), value.clone()));
            let own: Vec<_> = entries.iter().filter_map(renamed).collect();
            entries.splice(0..0, own);
        }
        let prefix = format!("{}.", self.abis[position].0);
        overlay(&mut self.register_lists, &prefix);
        overlay(&mut self.convention_numbers, &prefix);
        self.abi = Some(position);
    }

    /// The features after a change such as `+popcnt` or `-sse4.2`. One that no instruction needs changes nothing.
    pub fn change_features(&self, features: Features, change: &str) -> Features {
        let name = change.trim_start_matches(['+', '-']);
        let Some(bit) = self.features.iter().position(|feature| feature.name == name) else { return features };
        if !change.starts_with('-') {
            return features | self.features[bit].implies;
        }
        let dependents = self.features.iter().enumerate().filter(|(_, feature)| feature.implies >> bit & 1 != 0);
        dependents.fold(features, |features, (dependent, _)| features & !(1 << dependent))
    }

    /// Whether an immediate of this range may be `value`.
    #[inline]
    pub fn admits(&self, range: Range, value: i64) -> bool {
        range.contains(value) && range.list.is_none_or(|list| self.code_lists[list].code(value).is_some())
    }

    /// The class in which values of a type live.
    #[inline]
    pub fn class_of(&self, ty: Type) -> Option<ClassId> {
        self.classes.iter().find(|(_, class)| class.types.contains(&ty)).map(|(id, _)| id)
    }

    /// How many bits of its register an `i1` fills with 0 or 1: as many as it is extended to at no cost.
    pub fn truth_bits(&self) -> u32 {
        let extensions =
            self.patterns.iter().filter(|list| (list.0.op, list.0.from) == (tenonc_ir::Op::ZExt, Type::I1));
        let is_free = |pattern: &Filed| pattern.steps.is_empty();
        extensions.filter(|list| list.1.iter().any(is_free)).map(|list| list.0.ty.bits()).max().unwrap_or(1)
    }

    /// The tables as bytes, for a build script to embed.
    pub fn to_bytes(&self) -> Vec<u8> {
        lazy::encode(self)
    }

    /// Reads what [`Self::to_bytes`] wrote in this same build. Most of it is decoded only on first use.
    pub fn from_bytes(bytes: &'static [u8]) -> Self {
        lazy::decode(bytes)
    }
}

impl Index<Opcode> for Isa {
    type Output = Instruction;

    #[inline(always)]
    fn index(&self, opcode: Opcode) -> &Instruction {
        &self.instructions[opcode]
    }
}
