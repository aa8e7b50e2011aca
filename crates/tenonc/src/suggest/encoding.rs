//! Gives a suggested instruction bits that nothing else has, from the target's `spare` encodings.

use tenonc_ir::{Error, Result};
use tenonc_isa::{Compiler, Isa};

use super::shape::Shape;

/// How many numbers to try in one encoding before the next.
const MOST_NUMBERS: u64 = 64;

fn fields(spare: &str) -> usize {
    spare.matches('$').count()
}

/// The most operands that an instruction can have.
pub fn most_fields(isa: &Isa) -> Result<usize> {
    isa.definitions.spare_encodings.iter().map(|spare| fields(spare)).max().ok_or_else(|| {
        Error::new(format!("the description of {} has no spare encodings", isa.name))
            .with_help("give one with `spare` in a file for `--ext`; docs/language.md shows how")
    })
}

/// The instruction's whole declaration, with the first encoding that loads.
pub fn declare(isa: &Isa, shape: &Shape, name: &str) -> Option<String> {
    let mut spares: Vec<_> = isa.definitions.spare_encodings.iter().collect();
    spares.retain(|spare| fields(spare) >= shape.operands.len());
    spares.sort_by_key(|spare| fields(spare));
    let encodings =
        spares.into_iter().flat_map(|spare| (0..MOST_NUMBERS).map_while(|number| fill(spare, number, shape)));
    let mut declarations = encodings.map(|encoding| shape.declaration(name, &encoding));
    declarations.find(|text| Compiler::extending(isa.clone()).add_source(name, text.clone()).is_ok())
}

/// Puts the operands in for each `$`, and the bits of `number` for each `?`, if there are enough of those.
fn fill(spare: &str, mut number: u64, shape: &Shape) -> Option<String> {
    let (mut text, mut operands) = (String::new(), shape.operands.iter());
    for run in spare.as_bytes().chunk_by(|a, b| (*a == b'?') == (*b == b'?') && *a != b'$' && *b != b'$') {
        match run {
            b"$" => text += operands.next().map_or("0", |operand| &operand.0),
            [b'?', ..] => {
                let width = run.len().min(32);
                text += &format!("0b{:01$b}", number % (1 << width), run.len());
                number >>= width;
            }
            _ => text += &String::from_utf8_lossy(run),
        }
    }
    (number == 0).then_some(text)
}
