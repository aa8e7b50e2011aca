//! Parses the constraints of inline assembly, as LLVM spells them: `=&r,=*m,0,{ax},imr,~{memory}`.

use smallvec::SmallVec;
use tenonc_ir::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Input,
    Output,
    Clobber,
    /// A block that the assembly may jump to.
    Label,
}

/// One place where the operand may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Code<'a> {
    /// One letter, or the two that follow `^`.
    Letter(&'a str),
    /// What stands between braces.
    Named(&'a str),
    /// The same place as the constraint with this number.
    Tied(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct AsmConstraint<'a> {
    pub text: &'a str,
    pub direction: Direction,
    pub is_early: bool,
    /// The argument is the address of the operand.
    pub is_indirect: bool,
    pub codes: SmallVec<[Code<'a>; 3]>,
}

pub(super) fn parse(constraints: &str) -> Result<Vec<AsmConstraint<'_>>> {
    let malformed = |text| Error::new(format!("the constraint `{text}` of inline assembly is malformed"));
    constraints.split_terminator(',').map(|text| parse_one(text).ok_or_else(|| malformed(text))).collect()
}

fn parse_one(text: &str) -> Option<AsmConstraint<'_>> {
    let (direction, body) = match text.split_at_checked(1)? {
        ("=", body) => (Direction::Output, body),
        ("!", body) => (Direction::Label, body),
        ("~", body) => (Direction::Clobber, body),
        _ => (Direction::Input, text),
    };
    let mut rest = body.trim_start_matches(['&', '*', '%']);
    let modifiers = &body[..body.len() - rest.len()];
    let mut codes = SmallVec::new();
    // `|` separates whole sets of constraints, of which the first will do.
    while !rest.is_empty() && !rest.starts_with('|') {
        let digits = rest.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let (code, after) = match rest.split_at_checked(1)? {
            ("{", after) => after.split_once('}').map(|(name, after)| (Code::Named(name), after))?,
            ("^", after) => after.split_at_checked(2).map(|(letters, after)| (Code::Letter(letters), after))?,
            _ if digits > 0 => (Code::Tied(rest[..digits].parse().ok()?), &rest[digits..]),
            (letter, after) => (Code::Letter(letter), after),
        };
        codes.push(code);
        rest = after;
    }
    let (is_early, is_indirect) = (modifiers.contains('&'), modifiers.contains('*'));
    (!codes.is_empty()).then_some(AsmConstraint { text, direction, is_early, is_indirect, codes })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_modifiers_and_codes() {
        let parsed = parse("=&r,=*imr,10,{ax}|m,^Yz,~{memory}").unwrap();
        let shapes: Vec<_> = parsed.iter().map(|c| (c.direction, c.is_early, c.is_indirect, &c.codes[..])).collect();
        use {Code::*, Direction::*};
        assert_eq!(
            shapes,
            [
                (Output, true, false, &[Letter("r")][..]),
                (Output, false, true, &[Letter("i"), Letter("m"), Letter("r")]),
                (Input, false, false, &[Tied(10)]),
                (Input, false, false, &[Named("ax")]),
                (Input, false, false, &[Letter("Yz")]),
                (Clobber, false, false, &[Named("memory")]),
            ]
        );
    }

    #[test]
    fn rejects_malformed_constraints() {
        assert_eq!(parse("").unwrap(), []);
        for text in ["=", "r,,r", "{ax", "^Y", "é"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
