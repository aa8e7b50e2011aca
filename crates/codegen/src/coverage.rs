//! What a target's patterns can do under one set of features: the answers that legalization asks for, and the
//! lists that selection tries.
//!
//! A list is decoded and summarized the first time that any thread asks for it.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use tenonc_ir::{AddressShape, Flags, FloatPredicate, Function, IntPredicate, Legality, Op, Operation, Ordering, Type};
use tenonc_ir::{Estimate, Processor, Table, eval};
use tenonc_isa::{
    ClassId, Features, Filed, IndexExtension, Isa, Lane, Outcome, Outline, Pattern, PatternNode, Shape, are_free,
    evaluate,
};

use crate::select::Flat;

pub struct Coverage<'a> {
    isa: &'a Isa,
    features: Features,
    /// A position in `Isa::models`.
    model: usize,
    timings: OnceLock<Box<[OnceLock<Box<tenonc_isa::Timing>>]>>,
    register_types: Vec<Type>,
    /// One for each of `register_types`.
    classes: Vec<ClassId>,
    /// For each class, the first that has all of its registers that are not reserved.
    enclosing: Table<ClassId, ClassId>,
    /// The lists for values and for conditions that each operation has.
    lists: FxHashMap<Operation, [Option<ListId>; 2]>,
    /// For `Isa::patterns`, then `Isa::condition_patterns`, then `Isa::boolean_tests`.
    candidates: Vec<OnceLock<Candidates>>,
    /// What [`Legality::covers`] says, by the first list that an operation has.
    covered: Vec<OnceLock<bool>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ListId(u32);

/// The patterns of a list that the features allow.
pub(crate) struct Candidates {
    pub all: Box<[Candidate]>,
    /// One for each, apart from the rest so that they are quick to scan.
    pub outlines: Box<[Outline]>,
    /// The bits that any of them looks at.
    pub mask: u64,
}

/// What it takes to pass over a pattern without looking at it.
#[derive(Debug)]
pub(crate) struct Candidate {
    /// In its list of patterns.
    pub position: u16,
    /// The most that it can gain.
    pub bound: i16,
    /// The most that it or any later one can gain.
    pub bound_of_rest: i16,
    /// Worked out when it is first tried, since that decodes its instruction.
    flat: OnceLock<Option<Box<Flat>>>,
    /// The largest constant that its steps add to an address.
    pub room: i32,
}

impl<'a> Coverage<'a> {
    pub fn new(isa: &'a Isa, features: Features) -> Self {
        let mut lists = FxHashMap::<Operation, [Option<ListId>; 2]>::default();
        lists.reserve(isa.patterns.len() + isa.condition_patterns.len());
        for (index, (operation, _)) in isa.patterns.iter().chain(&isa.condition_patterns).enumerate() {
            lists.entry(*operation).or_default()[usize::from(index >= isa.patterns.len())] = Some(ListId(index as u32));
        }
        let (mut register_types, mut classes) = (Vec::new(), Vec::new());
        for (id, class) in isa.classes.iter() {
            for &ty in &class.types {
                let needs = class.moves_for(ty).map_or(0, |moves| moves.features);
                if !register_types.contains(&ty) && needs & !features == 0 {
                    register_types.push(ty);
                    classes.push(id);
                }
            }
        }
        if !register_types.contains(&Type::I1) {
            register_types.push(Type::I1);
            classes.push(isa.class_of(isa.pointer).unwrap_or(ClassId::NONE));
        }
        let enclosing = isa.classes.iter().map(|(id, class)| {
            let includes = |other: ClassId| {
                let is_shared = |&register| isa.classes[other].registers.contains(&register);
                class.registers.iter().all(|register| is_shared(register) || isa.registers[*register].is_reserved)
            };
            isa.classes.keys().take(id.index()).find(|&other| includes(other)).unwrap_or(id)
        });
        let candidates = (0..=isa.patterns.len() + isa.condition_patterns.len()).map(|_| OnceLock::new()).collect();
        Self {
            isa,
            features,
            model: 0,
            timings: OnceLock::new(),
            register_types,
            classes,
            enclosing: enclosing.collect(),
            lists,
            candidates,
            covered: vec![OnceLock::new(); isa.patterns.len() + isa.condition_patterns.len()],
        }
    }

    /// Tunes for the processor whose model has this position in [`Isa::models`].
    #[must_use]
    pub fn tuned(self, model: usize) -> Self {
        Self { model, ..self }
    }

    pub fn model_position(&self) -> usize {
        self.model
    }

    pub fn model(&self) -> &'a tenonc_isa::Model {
        self.isa.model(self.model)
    }

    #[inline]
    pub fn timing(&self, opcode: tenonc_isa::Opcode) -> &tenonc_isa::Timing {
        let timings = self.timings.get_or_init(|| self.isa.instructions.keys().map(|_| OnceLock::new()).collect());
        timings[opcode.index()].get_or_init(|| Box::new(self.model().timing(self.isa, opcode)))
    }

    pub fn features(&self) -> Features {
        self.features
    }

    /// The class in which values of a type live, or `NONE`.
    #[inline]
    pub fn class_of(&self, ty: Type) -> ClassId {
        self.register_types.iter().position(|&other| other == ty).map_or(ClassId::NONE, |index| self.classes[index])
    }

    /// The class of a value that an operand of `class` writes.
    #[inline]
    pub fn enclosing_class(&self, class: ClassId) -> ClassId {
        self.enclosing[class]
    }

    #[inline]
    pub(crate) fn value_list(&self, operation: Operation) -> Option<ListId> {
        self.lists.get(&operation)?[0]
    }

    #[inline]
    pub(crate) fn condition_list(&self, operation: Operation) -> Option<ListId> {
        self.lists.get(&operation)?[1]
    }

    /// The condition patterns for the opposite of a comparison.
    pub(crate) fn negated_list(&self, operation: Operation) -> Option<ListId> {
        let detail = match operation.op {
            Op::ICmp => IntPredicate::ALL[usize::from(operation.detail)].negated() as u8,
            Op::FCmp => FloatPredicate::ALL[usize::from(operation.detail)].negated() as u8,
            _ => return None,
        };
        self.condition_list(Operation { detail, ..operation })
    }

    pub(crate) fn boolean_tests(&self) -> ListId {
        ListId(self.candidates.len() as u32 - 1)
    }

    /// All of a list, whatever features they need.
    #[inline]
    pub(crate) fn patterns(&self, list: ListId) -> &'a [Filed] {
        let (isa, index) = (self.isa, list.0 as usize);
        let entry = isa.patterns.get(index).or_else(|| isa.condition_patterns.get(index - isa.patterns.len()));
        entry.map_or(&isa.boolean_tests, |entry| &entry.1)
    }

    #[inline]
    pub(crate) fn candidates(&self, list: ListId) -> &Candidates {
        self.candidates[list.0 as usize].get_or_init(|| {
            let patterns = self.patterns(list).iter().zip(0..);
            let allowed = patterns.filter(|(pattern, _)| pattern.features & !self.features == 0);
            let outlines: Box<[_]> = allowed.clone().map(|(pattern, _)| pattern.outline).collect();
            let mut all: Box<[_]> = allowed
                .map(|(&Filed { bound, room, .. }, position)| Candidate {
                    position,
                    bound,
                    bound_of_rest: bound,
                    flat: OnceLock::new(),
                    room,
                })
                .collect();
            let mut bound = i16::MIN;
            for candidate in all.iter_mut().rev() {
                bound = bound.max(candidate.bound);
                candidate.bound_of_rest = bound;
            }
            Candidates { all, mask: outlines.iter().fold(0, |mask, outline| mask | outline.mask()), outlines }
        })
    }

    #[inline]
    pub(crate) fn flat<'c>(&self, list: ListId, candidate: &'c Candidate) -> Option<&'c Flat> {
        let pattern = || &self.patterns(list)[usize::from(candidate.position)];
        candidate.flat.get_or_init(|| Flat::of(self.isa, pattern()).map(Box::new)).as_deref()
    }

    /// The allowed patterns of a list, best first.
    pub(crate) fn allowed(&self, list: Option<ListId>) -> impl Iterator<Item = &'a Filed> + use<'a> {
        let (patterns, features) = (list.map_or(&[][..], |list| self.patterns(list)), self.features);
        patterns.iter().filter(move |pattern| pattern.features & !features == 0)
    }

    /// Whether some pattern for an operation, or for its negation in the flags, passes a test.
    fn any(&self, operation: Operation, test: impl Fn(&Filed) -> bool) -> bool {
        let negates = |pattern: &Pattern| match pattern.outcomes[0] {
            Outcome::Condition(condition) => self.isa.conditions[condition].negated.is_some(),
            _ => false,
        };
        self.allowed(self.value_list(operation)).any(&test)
            || operation.ty == Type::I1
                && (self.allowed(self.condition_list(operation)).any(&test)
                    || self.allowed(self.negated_list(operation)).any(|pattern| test(pattern) && negates(pattern)))
    }
}

impl Legality for Coverage<'_> {
    fn register_types(&self) -> &[Type] {
        // With lanes, vectors are only what wide accesses move, and come last.
        let scalars = || self.register_types.iter().take_while(|ty| !ty.is_vector()).count();
        if self.has_lanes() { &self.register_types[..scalars()] } else { &self.register_types }
    }

    fn covers(&self, operation: Operation) -> bool {
        let search = || self.any(operation, |pattern| pattern.is_general && pattern.needs.is_empty());
        match self.lists.get(&operation).and_then(|lists| lists[0].or(lists[1])) {
            Some(list) => *self.covered[list.0 as usize].get_or_init(search),
            None => operation.ty == Type::I1 && search(),
        }
    }

    fn covers_with_constant(&self, operation: Operation, last: u64) -> bool {
        self.any(operation, |pattern| {
            let Some([_, leaves @ .., constant]) = pattern.is_shallow.then(|| &pattern.nodes[..]) else { return false };
            let takes_it = match *constant {
                PatternNode::Constant { bits, .. } => bits == last && pattern.guard.is_empty(),
                PatternNode::Immediate { ty, range, .. } => {
                    let value = if range.is_signed() {
                        eval::signed(last.into(), ty.element_bits()) as i64
                    } else {
                        last as i64
                    };
                    self.isa.admits(range, value) && guard_holds(pattern, |_| value)
                }
                _ => return pattern.is_general && pattern.needs.is_empty(),
            };
            takes_it && are_free(leaves) && pattern.needs.is_empty()
        })
    }

    fn covers_nonzero(&self, operation: Operation) -> bool {
        self.any(operation, |pattern| pattern.is_general && Flags::ZERO_UNDEFINED.contains(pattern.needs))
    }

    fn covers_atomic(&self, operation: Operation, ordering: Ordering) -> bool {
        self.any(operation, |pattern| match pattern.nodes[0] {
            PatternNode::Memory { access, .. } => pattern.is_general && is_within(ordering, access.ordering()),
            _ => false,
        })
    }

    fn branches_on_both(&self, junction: Op, halves: [Operation; 2]) -> bool {
        self.allowed(self.value_list(Operation::uniform(Op::Branch, Type::VOID))).any(|pattern| {
            let has = |half: &Operation| {
                let is_same = |node: &PatternNode| matches!(*node, PatternNode::Op { op, detail, .. } if (op, detail) == (half.op, half.detail));
                pattern.nodes.iter().any(is_same)
            };
            matches!(pattern.nodes[1], PatternNode::Op { op, .. } | PatternNode::Chain { op, .. } if op == junction) && halves.iter().all(has)
        })
    }

    /// A helper looks for a feature at run time, which is no use if the feature is known to be there.
    fn atomic_helper(&self, operation: Operation, ordering: Ordering) -> Option<(&str, bool)> {
        let usable = self.isa.helpers.iter().filter(|helper| {
            helper.operation == operation
                && is_within(ordering, helper.ordering)
                && helper.features & !self.features == 0
        });
        let helper = usable.min_by_key(|helper| helper.ordering)?;
        (!self.any(operation, |pattern| pattern.features != 0)).then_some((&helper.name, helper.inverts))
    }

    fn shuffle_cost(&self, ty: Type, mask: &[u32]) -> Option<u32> {
        let (is_unary, result) = (is_unary(mask, ty), ty.element().by(mask.len() as u32));
        let fitting = self.allowed(self.value_list(Operation::uniform(Op::Shuffle, result))).filter(|pattern| {
            let [PatternNode::Shuffle { lanes, .. }, first, second] = &pattern.nodes[..] else { return false };
            let mut immediates = [0; Pattern::MAX_VARIABLES];
            [first, second].iter().all(|leaf| matches!(leaf, PatternNode::Register { ty: own, .. } if *own == ty))
                && (is_unary || first != second)
                && solve_lanes(lanes, mask, is_unary.then_some(ty), &mut immediates).is_some()
                && guard_holds(pattern, |variable| immediates[usize::from(variable)])
        });
        fitting.map(|pattern| pattern.cost.into()).min()
    }

    fn shuffles_with_zero(&self, ty: Type, mask: &[u32]) -> bool {
        self.allowed(self.value_list(Operation::uniform(Op::Shuffle, ty))).any(|pattern| {
            use PatternNode::{Constant, Register, Shuffle};
            let [Shuffle { lanes, .. }, Register { ty: own, .. }, Constant { bits: 0, .. }] = &pattern.nodes[..] else {
                return false;
            };
            let mut immediates = [0; Pattern::MAX_VARIABLES];
            (*own == ty && pattern.steps.len() == 1)
                && solve_lanes(lanes, mask, None, &mut immediates).is_some()
                && guard_holds(pattern, |variable| immediates[usize::from(variable)])
        })
    }

    fn has_address(&self, ty: Type, wanted: AddressShape) -> bool {
        if self.has_lanes() {
            return wanted.has_base && wanted.scale == 0 && (0..4096).contains(&wanted.displacement);
        }
        let wanted = match wanted {
            AddressShape { has_base: false, scale: 1, .. } => AddressShape { has_base: true, scale: 0, ..wanted },
            _ => wanted,
        };
        let fits = |shape: &Shape| {
            let takes_index = match wanted.scale {
                0 => shape.scales == 0,
                scale => scale.is_power_of_two() && u64::from(shape.scales) & scale != 0,
            };
            takes_index
                && shape.has_base == wanted.has_base
                && shape.extension == IndexExtension::None
                && shape.relocation.is_none()
                && shape.displacement.contains(wanted.displacement)
        };
        self.allowed(self.value_list(Operation::uniform(Op::Load, ty))).any(|pattern| match pattern.nodes[..] {
            [_, PatternNode::Address { kind, .. }] => self.isa.address_kinds[kind].shapes.iter().any(fits),
            _ => wanted == AddressShape { has_base: true, scale: 0, displacement: 0 },
        })
    }

    fn shares_registers(&self, first: Type, second: Type) -> bool {
        self.class_of(first).get().is_some_and(|class| class == self.class_of(second))
    }

    fn register_count(&self, ty: Type) -> u32 {
        let Some(class) = self.class_of(ty).get() else { return 0 };
        self.isa.classes[class].registers.iter().filter(|&&id| !self.isa.registers[id].is_reserved).count() as u32
    }

    fn estimate(&self, operation: Operation) -> Option<Estimate> {
        let lists = [self.value_list(operation), self.condition_list(operation), self.negated_list(operation)];
        let pattern = lists.into_iter().flat_map(|list| self.allowed(list)).find(|pattern| pattern.is_general)?;
        let latency = pattern.steps.iter().map(|step| f32::from(self.timing(step.opcode).latency)).sum();
        Some(Estimate { cost: f32::from(pattern.cost) / 10.0, latency })
    }

    fn processor(&self) -> Processor {
        let model = self.model();
        let (width, mispredict_penalty) = (model.width.into(), model.mispredict_penalty.into());
        Processor { width, is_in_order: model.window == 0, mispredict_penalty }
    }

    fn counting_branch_step(&self, ty: Type) -> Option<i64> {
        use PatternNode::{Constant, Op as Node, Register};
        let branches = self.value_list(Operation::new(Op::Branch, Type::VOID, 0, |_| Type::I1));
        self.allowed(branches).find_map(|pattern| match pattern.nodes[..] {
            [.., Constant { bits: 0, .. }, Node { op: Op::Add, .. }, Register { .. }, Constant { ty: own, bits }]
                if own == ty && pattern.outcomes.len() == 2 =>
            {
                Some(eval::signed(bits.into(), ty.bits()) as i64)
            }
            _ => None,
        })
    }

    fn loop_counter(&self, level: usize) -> Option<Type> {
        let counted = self.isa.counted_loops.get(level)?;
        (self.isa[counted.end].features & !self.features() == 0).then_some(counted.counter)
    }

    fn packs_vectors(&self) -> bool {
        self.isa.packs_vectors
    }

    fn passes_lone_lanes(&self) -> bool {
        self.isa.passes_lone_lanes
    }

    fn has_lanes(&self) -> bool {
        self.isa.lanes != 0
    }

    fn allows_misalignment(&self) -> bool {
        self.isa.allows_misalignment
    }
}

#[inline]
pub(crate) fn guard_holds(pattern: &Pattern, immediate: impl Fn(u8) -> i64) -> bool {
    pattern.guard.is_empty() || evaluate(&pattern.guard, immediate).is_some_and(|holds| holds != 0)
}

/// Whether an access that gives `offered` also gives `asked`.
#[inline]
pub(crate) fn is_within(asked: Ordering, offered: Ordering) -> bool {
    asked <= offered && (asked, offered) != (Ordering::Acquire, Ordering::Release)
}

/// Whether a mask names lanes of its first argument, a `ty`, alone.
pub(crate) fn is_unary(mask: &[u32], ty: Type) -> bool {
    mask.iter().all(|&lane| lane == Function::ANY_LANE || lane < ty.lanes())
}

/// Finds the immediates that make `lanes` do what `mask` asks, and gives the set of their variables. `twins` is the
/// arguments' type, if they are the same value.
pub(crate) fn solve_lanes(lanes: &[Lane], mask: &[u32], twins: Option<Type>, immediates: &mut [i64]) -> Option<u16> {
    let mut variables = 0u16;
    let mut known = [0u64; Pattern::MAX_VARIABLES];
    for (lane, &wanted) in lanes.iter().zip(mask) {
        let variable = usize::from(lane.variable);
        if lane.width > 0 && variables & 1 << variable == 0 {
            variables |= 1 << variable;
            immediates[variable] = 0;
        }
        if wanted == Function::ANY_LANE {
            continue;
        }
        let field = |wanted: u32| {
            let scaled = wanted.checked_sub(lane.first.into())?;
            Some(scaled >> lane.shift).filter(|field| field >> lane.width == 0 && field << lane.shift == scaled)
        };
        let field = field(wanted).or_else(|| field(wanted + twins?.lanes()))?;
        if lane.width > 0 {
            let (bits, place) = (u64::from(field) << lane.from, ((1 << lane.width) - 1) << lane.from);
            if (immediates[variable] as u64 ^ bits) & place & known[variable] != 0 {
                return None;
            }
            immediates[variable] |= bits as i64;
            known[variable] |= place;
        }
    }
    (lanes.len() == mask.len()).then_some(variables)
}
