//! What the front end promises about which accesses cannot meet: types, and scopes.
//!
//! An [`Access`] holds only the number of its tag. Most tags are never asked about, so each is decoded on first use.

use std::fmt;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::Access;

/// The types that an access lies within. Each type is a number that means nothing but its identity.
#[derive(Clone, Debug, PartialEq)]
pub struct TypePath {
    /// Each with the access's offset in it: the outermost structure, down through its fields to the scalar that is
    /// accessed, then that one's ever more general ancestors, and last the root of its language.
    pub steps: SmallVec<[(u32, u64); 6]>,
    /// The position of the scalar in `steps`.
    pub accessed: usize,
}

impl TypePath {
    fn excludes(&self, other: &Self) -> bool {
        let root = |path: &Self| path.steps.last().map(|step| step.0);
        root(self) == root(other) && !self.may_lie_in(other) && !other.may_lie_in(self)
    }

    /// Whether it passes through the other's outermost type at the place that the other touches.
    fn may_lie_in(&self, other: &Self) -> bool {
        let (outermost, offset) = other.steps[0];
        let found = self.steps.iter().position(|step| step.0 == outermost);
        found.is_some_and(|at| self.steps[at].1 == offset || at >= self.accessed || other.accessed == 0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AliasScope {
    pub domain: u32,
    pub scope: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AliasTag {
    pub path: Option<Arc<TypePath>>,
    /// The scopes that the access is in, sorted.
    pub inside: Vec<AliasScope>,
    /// The scopes whose accesses it does not meet, sorted.
    pub outside: Vec<AliasScope>,
}

impl AliasTag {
    /// Whether, in some domain, it is outside all of the scopes that the other is in.
    fn avoids(&self, other: &Self) -> bool {
        let mut domains = other.inside.chunk_by(|a, b| a.domain == b.domain);
        domains.any(|scopes| scopes.iter().all(|scope| self.outside.binary_search(scope).is_ok()))
    }
}

type Decode = dyn Fn(usize) -> AliasTag + Send + Sync;

/// One function's tags. Cloning shares them.
#[derive(Clone, Default)]
pub struct AliasTags(Option<Arc<Tags<Decode>>>);

struct Tags<D: ?Sized> {
    decoded: Box<[OnceLock<Box<AliasTag>>]>,
    decode: D,
}

impl AliasTags {
    /// `decode(n)` gives the tag whose number is `n + 1`.
    pub fn new(count: usize, decode: impl Fn(usize) -> AliasTag + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(Tags { decoded: (0..count).map(|_| OnceLock::new()).collect(), decode })))
    }

    fn get(&self, number: u32) -> Option<&AliasTag> {
        let (tags, index) = (self.0.as_ref()?, (number as usize).checked_sub(1)?);
        Some(tags.decoded.get(index)?.get_or_init(|| Box::new((tags.decode)(index))))
    }

    /// Whether the tags of two accesses promise that they touch different memory.
    #[inline]
    pub fn keep_apart(&self, first: Access, second: Access) -> bool {
        let (first, second) = (first.alias_tag(), second.alias_tag());
        if first == 0 || second == 0 || first == second {
            return false;
        }
        let (Some(a), Some(b)) = (self.get(first), self.get(second)) else { return false };
        a.path.as_ref().zip(b.path.as_ref()).is_some_and(|(a, b)| a.excludes(b)) || a.avoids(b) || b.avoids(a)
    }
}

impl fmt::Debug for AliasTags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} alias tags", self.0.as_ref().map_or(0, |tags| tags.decoded.len()))
    }
}
