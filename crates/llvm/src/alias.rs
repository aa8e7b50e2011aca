//! Gives meaning to `!tbaa`, `!alias.scope` and `!noalias`, for both readers. What is malformed promises nothing.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::{Access, AliasScope, AliasTag, Function, Op, TypePath, Value};

/// How deep types may nest. This also ends a cycle.
const MAX_STEPS: usize = 64;

/// Metadata by number. Nodes that LLVM would merge have the same number.
pub trait Nodes {
    fn node(&mut self, id: u64) -> Option<SmallVec<[u64; 8]>>;
    fn number(&mut self, id: u64) -> Option<u64>;

    /// A reader may remember the answer.
    fn type_path(&mut self, tag: u64) -> Option<Arc<TypePath>> {
        type_path(self, tag)
    }
}

/// The nodes that are attached to one access.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Attached {
    pub ty: Option<u32>,
    pub inside: Option<u32>,
    pub outside: Option<u32>,
}

impl Attached {
    pub fn decode(self, nodes: &mut impl Nodes) -> AliasTag {
        let path = self.ty.and_then(|tag| nodes.type_path(tag.into()));
        let [inside, outside] =
            [self.inside, self.outside].map(|list| list.and_then(|list| scopes(nodes, list)).unwrap_or_default());
        AliasTag { path, inside, outside }
    }
}

/// Numbers the distinct attachments of one function.
#[derive(Default)]
pub struct Tagger {
    numbers: FxHashMap<Attached, u32>,
    tags: Vec<Attached>,
}

impl Tagger {
    #[inline]
    pub fn tag(&mut self, function: &mut Function, value: Value, attached: Attached) {
        if attached == Attached::default() || !matches!(function[value].op, Op::Load | Op::Store) {
            return;
        }
        let inst = &mut function[value];
        let number = *self.numbers.entry(attached).or_insert_with(|| {
            self.tags.push(attached);
            self.tags.len() as u32
        });
        if number <= Access::MAX_ALIAS_TAG {
            inst.imm = inst.access().with_alias_tag(number).0;
        }
    }

    /// The attachments so far, by their numbers. The next ones are numbered afresh.
    pub fn take(&mut self) -> Vec<Attached> {
        self.numbers.clear();
        self.tags.drain(..).collect()
    }
}

fn scopes(nodes: &mut impl Nodes, list: u32) -> Option<Vec<AliasScope>> {
    let members = nodes.node(list.into())?;
    let scope = |&id: &u64| Some(AliasScope { domain: *nodes.node(id)?.get(1)? as u32, scope: id as u32 });
    let mut scopes = members.iter().map(scope).collect::<Option<Vec<_>>>()?;
    scopes.sort_unstable();
    Some(scopes)
}

/// A tag is (outermost type, accessed type, offset). A type is a name, then pairs of a field's type and offset; a
/// scalar has its ancestor as its one field. The format of `-new-struct-path-tbaa` starts a type with a node instead.
pub fn type_path(nodes: &mut (impl Nodes + ?Sized), tag: u64) -> Option<Arc<TypePath>> {
    let &[mut ty, accessed, offset, ..] = nodes.node(tag)?.as_slice() else { return None };
    let mut offset = nodes.number(offset)?;
    let mut steps = SmallVec::<[(u32, u64); 6]>::new();
    while steps.len() < MAX_STEPS {
        steps.push((ty as u32, offset));
        match *nodes.node(ty)?.as_slice() {
            [] | [_] => {
                let accessed = steps.iter().position(|step| step.0 == accessed as u32)?;
                return Some(Arc::new(TypePath { steps, accessed }));
            }
            [_, ancestor] => ty = ancestor,
            [name, ref fields @ ..] => {
                nodes.node(name).is_none().then_some(())?;
                let (fields, _) = fields.as_chunks::<2>();
                let before = fields.partition_point(|field| nodes.number(field[1]).is_some_and(|at| at <= offset));
                let [field, start] = *fields[..before].last()?;
                (ty, offset) = (field, offset.checked_sub(nodes.number(start)?)?);
            }
        }
    }
    None
}
