//! How fast a processor runs each instruction. A model guides choices, and never changes what code means.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Direction, Isa, Opcode};

/// A kind of work. Every instruction's groups follow from its semantics, so a model need not know it by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Group {
    Integer,
    /// Integer work whose results include the flags.
    Compare,
    Multiply,
    Divide,
    Branch,
    Float,
    FloatMultiply,
    FloatDivide,
    Vector,
    Load,
    FloatLoad,
    LoadPair,
    Store,
    FloatStore,
    StorePair,
    /// A store of two floating-point registers of at most 64 bits each.
    NarrowFloatStorePair,
}

impl Group {
    pub const NAMED: [(&str, Self); 16] = [
        ("integer", Self::Integer),
        ("compare", Self::Compare),
        ("multiply", Self::Multiply),
        ("divide", Self::Divide),
        ("branch", Self::Branch),
        ("float", Self::Float),
        ("float_multiply", Self::FloatMultiply),
        ("float_divide", Self::FloatDivide),
        ("vector", Self::Vector),
        ("load", Self::Load),
        ("float_load", Self::FloatLoad),
        ("load_pair", Self::LoadPair),
        ("store", Self::Store),
        ("float_store", Self::FloatStore),
        ("store_pair", Self::StorePair),
        ("narrow_float_store_pair", Self::NarrowFloatStorePair),
    ];

    /// The group whose timing it takes where a model gives none.
    fn fallback(self) -> Option<Self> {
        match self {
            Self::Compare => Some(Self::Integer),
            Self::FloatMultiply | Self::Vector => Some(Self::Float),
            Self::FloatLoad | Self::LoadPair => Some(Self::Load),
            Self::FloatStore | Self::StorePair => Some(Self::Store),
            Self::NarrowFloatStorePair => Some(Self::StorePair),
            _ => None,
        }
    }

    /// The latency to assume where neither a model nor the instruction states one.
    pub fn usual_latency(self) -> u16 {
        match self {
            Self::Integer | Self::Compare | Self::Branch => 1,
            Self::Vector => 2,
            Self::Multiply | Self::Float => 3,
            Self::FloatMultiply | Self::Load | Self::FloatLoad | Self::LoadPair => 4,
            Self::Divide | Self::FloatDivide => 15,
            Self::Store | Self::FloatStore | Self::StorePair | Self::NarrowFloatStorePair => 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Selector {
    Group(Group),
    /// Sorted.
    Opcodes(Vec<Opcode>),
}

impl Selector {
    #[inline]
    fn includes(&self, isa: &Isa, opcode: Opcode) -> bool {
        match self {
            Self::Group(group) => isa[opcode].groups.contains(group),
            Self::Opcodes(opcodes) => opcodes.binary_search(&opcode).is_ok(),
        }
    }
}

/// Some identical pipelines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub name: String,
    pub count: u8,
}

/// A position in [`Model::units`], and for how many cycles one of its pipelines is taken.
pub type Uses = SmallVec<[(u8, u8); 4]>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatedTiming {
    pub of: Selector,
    pub latency: Option<u16>,
    pub uses: Uses,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timing {
    /// Cycles until its results are ready.
    pub latency: u16,
    pub uses: Uses,
    /// The fusions that it may be the first of, and the second of, one bit each.
    pub starts: u32,
    pub ends: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    /// Instructions issued in a cycle.
    pub width: u8,
    /// How many instructions it looks at to find work. 0 for a processor that runs them in order.
    pub window: u16,
    /// The cycles lost to a mispredicted branch.
    pub mispredict_penalty: u16,
    /// Whether the scheduler runs.
    pub schedules: bool,
    /// How many accesses off one base are kept together.
    pub cluster_limit: u8,
    pub units: Vec<Unit>,
    /// Of several that apply, the last counts.
    pub timings: Vec<StatedTiming>,
    /// Instructions that issue as one where the second comes right after the first and uses its result.
    pub fusions: Vec<(Selector, Selector)>,
}

impl Default for Model {
    fn default() -> Self {
        let (units, timings, fusions) = Default::default();
        Self {
            width: 4,
            window: 128,
            mispredict_penalty: 14,
            schedules: false,
            cluster_limit: 4,
            units,
            timings,
            fusions,
        }
    }
}

impl Isa {
    /// The position in [`Isa::models`] of the one that serves a processor.
    pub fn find_model(&self, cpu: &str) -> Option<usize> {
        self.models.iter().rposition(|model| model.0.iter().any(|name| name == cpu))
    }

    pub fn model(&self, position: usize) -> &Model {
        &self.models[position].1
    }
}

impl Model {
    pub const MAX_UNITS: usize = 16;
    pub const MAX_FUSIONS: usize = 32;

    /// Searches the model, so a pass that asks about every instruction keeps the answers.
    pub fn timing(&self, isa: &Isa, opcode: Opcode) -> Timing {
        let instruction = &isa[opcode];
        let (mut starts, mut ends) = (0, 0);
        for (bit, (first, second)) in self.fusions.iter().enumerate() {
            starts |= u32::from(first.includes(isa, opcode)) << bit;
            ends |= u32::from(second.includes(isa, opcode)) << bit;
        }
        let mut stated = self.timings.iter().rev();
        if let Some(own) =
            stated.find(|stated| matches!(stated.of, Selector::Opcodes(_)) && stated.of.includes(isa, opcode))
        {
            return Timing {
                latency: own.latency.unwrap_or(instruction.latency),
                uses: own.uses.clone(),
                starts,
                ends,
            };
        }
        let (mut latency, mut uses) = (Some(0u16), Uses::new());
        for &group in &instruction.groups {
            let stated = self.stated(group);
            let own = stated.and_then(|stated| stated.latency).or((group.usual_latency() == 0).then_some(0));
            latency = latency.zip(own).map(|(sum, own)| sum.saturating_add(own));
            uses.extend(stated.iter().flat_map(|stated| stated.uses.iter().copied()));
        }
        Timing {
            latency: latency.filter(|_| !instruction.overrules_models).unwrap_or(instruction.latency),
            uses,
            starts,
            ends,
        }
    }

    pub fn latency(&self, group: Group) -> u16 {
        self.stated(group).and_then(|stated| stated.latency).unwrap_or(group.usual_latency())
    }

    fn stated(&self, group: Group) -> Option<&StatedTiming> {
        let of_group = |group| self.timings.iter().rfind(|stated| stated.of == Selector::Group(group));
        std::iter::successors(Some(group), |group| group.fallback()).find_map(of_group)
    }
}

impl Group {
    /// The group of `count` accesses of one instruction that go in one direction.
    pub(crate) fn of_accesses(direction: Direction, count: usize, is_float: bool, bytes: u32) -> Self {
        match (direction == Direction::Write, count > 1, is_float) {
            (false, true, _) => Self::LoadPair,
            (false, false, true) => Self::FloatLoad,
            (false, false, false) => Self::Load,
            (true, true, true) if bytes <= 8 => Self::NarrowFloatStorePair,
            (true, true, _) => Self::StorePair,
            (true, false, true) => Self::FloatStore,
            (true, false, false) => Self::Store,
        }
    }
}
