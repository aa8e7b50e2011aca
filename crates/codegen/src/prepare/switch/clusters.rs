//! Divides a switch's sorted ranges into clusters, each of which one test handles.

use std::ops::Range;

use smallvec::SmallVec;

/// Consecutive keys with one destination.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub low: i64,
    pub high: i64,
    /// The position of an edge of the switch.
    pub destination: u32,
    /// How many keys the switch named. There may be fewer than the range has, if the others cannot occur.
    pub keys: u64,
    pub weight: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Range,
    Table,
    /// A mask of keys for each destination.
    Bits,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub kind: Kind,
    pub cases: Range<usize>,
    pub low: i64,
    pub high: i64,
    pub weight: u64,
    /// The weight of all the clusters before this one.
    pub weight_before: u64,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// How many entries a table may have for each key; 0 forbids tables.
    pub entries_per_key: u64,
    /// The width of a mask; 0 forbids bit tests.
    pub mask_bits: u64,
}

const FEWEST_TABLE_CASES: usize = 4;
/// For one, two and three destinations, how many comparisons bit tests must replace.
const FEWEST_COMPARISONS: [usize; 3] = [3, 5, 6];

/// The case that is taken at least two times in three, if there is one, which then counts for next to nothing among
/// the others. It stays there, so that it leaves no hole in a table.
pub fn favorite(cases: &mut [Case], default_weight: u64) -> Option<(Case, u64)> {
    let total = default_weight + cases.iter().map(|case| case.weight).sum::<u64>();
    let has_table = cases.len() >= FEWEST_TABLE_CASES;
    let case = cases.iter_mut().find(|case| has_table && 3 * case.weight >= 2 * total)?;
    let found = (*case, total - case.weight);
    case.weight = 1;
    Some(found)
}

pub fn find(cases: &[Case], limits: Limits, clusters: &mut Vec<Cluster>) {
    clusters.clear();
    let (mut start, mut weight_before) = (0, 0);
    while start < cases.len() {
        let rest = &cases[start..];
        let (masked, dense) = (masked_prefix(rest, limits), dense_prefix(rest, limits, start == 0));
        let (kind, len) = match dense >= FEWEST_TABLE_CASES {
            true if dense > masked => (Kind::Table, dense),
            _ if masked > 1 => (Kind::Bits, masked),
            _ => (Kind::Range, 1),
        };
        let weight = rest[..len].iter().map(|case| case.weight).sum();
        clusters.push(Cluster {
            kind,
            cases: start..start + len,
            low: rest[0].low,
            high: rest[len - 1].high,
            weight,
            weight_before,
        });
        start += len;
        weight_before += weight;
    }
}

/// How many of the first cases fit a table. Sparse keys at the start are forgiven only if all the cases fit, which
/// is asked once, so that the search stays linear.
fn dense_prefix(cases: &[Case], limits: Limits, try_all: bool) -> usize {
    let fits = |last: &Case, keys: u64| last.high.abs_diff(cases[0].low) < keys * limits.entries_per_key;
    if try_all && fits(&cases[cases.len() - 1], cases.iter().map(|case| case.keys).sum()) {
        return cases.len();
    }
    let mut keys = 0;
    let still_fits = |case: &&Case| {
        keys += case.keys;
        fits(case, keys.max(FEWEST_TABLE_CASES as u64))
    };
    cases.iter().take_while(still_fits).count()
}

/// How many of the first cases bit tests handle with profit.
fn masked_prefix(cases: &[Case], limits: Limits) -> usize {
    let mut destinations: SmallVec<[u32; 4]> = SmallVec::new();
    let (mut comparisons, mut best) = (0, 0);
    for (index, case) in
        cases.iter().enumerate().take_while(|(_, case)| case.high.abs_diff(cases[0].low) < limits.mask_bits)
    {
        if !destinations.contains(&case.destination) {
            destinations.push(case.destination);
        }
        comparisons += if case.low == case.high { 1 } else { 2 };
        match FEWEST_COMPARISONS.get(destinations.len() - 1) {
            Some(&fewest) if comparisons >= fewest => best = index + 1,
            Some(_) => {}
            None => break,
        }
    }
    best
}
