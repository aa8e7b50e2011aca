//! The error for a name that nothing has, with the names that were probably meant.

use tenonc_ir::Error;

const MAX_SUGGESTIONS: usize = 4;

pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let ranked = known.map(|other| (strsim::damerau_levenshtein(name, other), other));
    let is_near = |&(distance, other): &(usize, &str)| distance <= 1 + name.len() / 4 || other.contains(name);
    let mut near: Vec<_> = ranked.filter(is_near).collect();
    near.sort_unstable();
    near.dedup();
    let near: Vec<_> = near.iter().take(MAX_SUGGESTIONS).map(|(_, other)| format!("`{other}`")).collect();
    let error = Error::new(format!("there is no {what} named `{name}`"));
    if near.is_empty() { error } else { error.with_help(format!("did you mean {}?", near.join(" or "))) }
}
