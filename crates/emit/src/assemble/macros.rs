//! The directives that choose and repeat text: conditions, loops, macros and inclusion.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tenonc_ir::{Error, Result, bail};

use super::cursor::{Cursor, shown};
use super::symbols::Definition;
use super::{Assembler, Place};

const MOST_DEPTH: u32 = 64;
/// The text that all loops and macros together may expand to.
const MOST_BYTES: usize = 1 << 26;

#[derive(Default)]
pub(super) struct Macros {
    defined: FxHashMap<Vec<u8>, Rc<Macro>>,
    pub open_conditions: Vec<Place>,
    /// `.exitm` is skipping the rest of a macro.
    pub is_exiting: bool,
    depth: u32,
    expanded_bytes: usize,
    uses: u32,
}

struct Macro {
    parameters: Vec<Parameter>,
    body: Vec<u8>,
}

struct Parameter {
    name: Vec<u8>,
    default: Vec<u8>,
    is_required: bool,
    takes_rest: bool,
}

impl Assembler<'_> {
    /// Returns false for any other directive.
    pub(super) fn control_directive(&mut self, name: &str, cursor: &mut Cursor<'_>) -> Result<bool> {
        match name {
            ".rept" => {
                let (count, place) = (self.number(cursor)?, self.place);
                let body = block(cursor, &[".rept", ".irp"], &[".endr"])?.0;
                if usize::try_from(count).is_ok_and(|count| count > MOST_BYTES / (body.rest().len() + 8)) {
                    bail!("this loop expands to more than {MOST_BYTES} bytes");
                }
                for _ in 0..count {
                    self.nested(body.rest().len(), |this| this.run(place.source, body))?;
                    self.place = place;
                }
            }
            ".irp" | ".irpc" => {
                let parameter = cursor.name()?.into_owned();
                cursor.eat(",");
                let values = match name {
                    ".irp" => arguments(cursor).into_iter().map(unquoted).collect::<Vec<_>>(),
                    _ => unquoted(cursor.remainder()).chunks(1).collect(),
                };
                let body = block(cursor, &[".rept", ".irp"], &[".endr"])?.0.rest();
                values.into_iter().try_for_each(|value| self.expand(name, body, &[(&parameter, value)]))?;
            }
            ".macro" => self.define_macro(cursor)?,
            ".purgem" => {
                self.has_wider_effect = true;
                self.macros.defined.remove(&*cursor.name()?).ok_or_else(|| Error::new("there is no such macro"))?;
            }
            ".exitm" if self.macros.depth > 0 => self.macros.is_exiting = true,
            ".include" => {
                let ((name, text), place) = (self.named_file(cursor)?, self.place);
                self.nested(text.len(), |this| this.run_source(&name, &text, Some(place)))?;
            }
            ".error" | ".err" | ".abort" => bail!("{}", shown(&cursor.string().unwrap_or_else(|_| name.into()))),
            ".else" | ".elseif" | ".endif" if !self.macros.open_conditions.is_empty() => {
                self.macros.open_conditions.pop();
                if name != ".endif" {
                    cursor.remainder();
                    block(cursor, &[".if"], &[".endif"])?;
                }
            }
            ".else" | ".elseif" | ".endif" | ".endr" | ".endm" | ".exitm" => bail!("`{name}` has nothing to close"),
            _ if name.starts_with(".if") => self.conditional(name, cursor)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn conditional(&mut self, name: &str, cursor: &mut Cursor<'_>) -> Result<()> {
        let mut holds = self.condition(name, cursor)?;
        while !holds {
            holds = match block(cursor, &[".if"], &[".endif", ".else", ".elseif"])?.1 {
                ".endif" => return Ok(()),
                ".else" => true,
                _ => self.number(cursor)? != 0,
            };
        }
        self.macros.open_conditions.push(self.place);
        Ok(())
    }

    fn condition(&mut self, name: &str, cursor: &mut Cursor<'_>) -> Result<bool> {
        Ok(match name {
            ".if" | ".ifne" => self.number(cursor)? != 0,
            ".ifeq" => self.number(cursor)? == 0,
            ".iflt" => self.number(cursor)? < 0,
            ".ifle" => self.number(cursor)? <= 0,
            ".ifgt" => self.number(cursor)? > 0,
            ".ifge" => self.number(cursor)? >= 0,
            ".ifb" | ".ifnb" => cursor.remainder().is_empty() == (name == ".ifb"),
            ".ifdef" | ".ifndef" | ".ifnotdef" => {
                self.has_wider_effect = true;
                let id = self.symbols.named(&cursor.name()?);
                (self.symbols.all[id].definition != Definition::None) == (name == ".ifdef")
            }
            ".ifc" | ".ifnc" | ".ifeqs" | ".ifnes" => {
                let mut sides =
                    cursor.remainder().splitn(2, |&byte| byte == b',').map(|side| unquoted(side.trim_ascii()));
                (sides.next() == sides.next()) == matches!(name, ".ifc" | ".ifeqs")
            }
            _ => bail!("the directive `{name}` is not supported"),
        })
    }

    fn define_macro(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        self.has_wider_effect = true;
        let (name, mut parameters) = (cursor.name()?.into_owned(), Vec::new());
        cursor.eat(",");
        while !cursor.is_done() {
            let name = cursor.name()?.into_owned();
            let (is_required, takes_rest) = (cursor.eat_phrase(":req"), cursor.eat_phrase(":vararg"));
            let default = if cursor.eat("=") { unquoted(argument(cursor)).to_vec() } else { Vec::new() };
            parameters.push(Parameter { name, default, is_required, takes_rest });
            cursor.eat(",");
        }
        let body = block(cursor, &[".macro"], &[".endm"])?.0.rest().to_vec();
        match self.macros.defined.insert(name, Rc::new(Macro { parameters, body })) {
            Some(_) => bail!("this macro is defined already"),
            None => Ok(()),
        }
    }

    /// Returns false if `name` is no macro.
    pub(super) fn expand_macro(&mut self, name: &[u8], cursor: &mut Cursor<'_>) -> Result<bool> {
        let Some(definition) = self.macros.defined.get(name).cloned() else { return Ok(false) };
        let parameters = &definition.parameters;
        let mut bindings: Vec<(&[u8], &[u8])> = parameters.iter().map(|it| (&it.name[..], &it.default[..])).collect();
        for position in 0.. {
            if cursor.is_done() {
                break;
            }
            let mut ahead = *cursor;
            let word = ahead.word();
            let by_name =
                parameters.iter().position(|it| it.name == word).filter(|_| ahead.eat("=") && ahead.next() != b'=');
            if by_name.is_some() {
                *cursor = ahead;
            }
            let index = by_name.unwrap_or(position);
            let Some(parameter) = parameters.get(index) else {
                bail!("the macro takes {} arguments", parameters.len())
            };
            let value = if parameter.takes_rest { cursor.remainder() } else { argument(cursor) };
            if !value.is_empty() {
                bindings[index].1 = if parameter.takes_rest { value } else { unquoted(value) };
            }
            cursor.eat(",");
        }
        if let Some((missing, _)) =
            parameters.iter().zip(&bindings).find(|(it, given)| it.is_required && given.1.is_empty())
        {
            bail!("the macro needs a value for `{}`", shown(&missing.name));
        }
        let open = self.macros.open_conditions.len();
        self.expand(&shown(name), &definition.body, &bindings)?;
        if std::mem::take(&mut self.macros.is_exiting) {
            self.macros.open_conditions.truncate(open);
        }
        Ok(true)
    }

    fn expand(&mut self, name: &str, body: &[u8], bindings: &[(&[u8], &[u8])]) -> Result<()> {
        let (mut text, mut cursor, place) = (Vec::new(), Cursor::new(body), self.place);
        let number = self.macros.uses.to_string();
        self.macros.uses += 1;
        while !cursor.rest().is_empty() && text.len() <= MOST_BYTES {
            text.extend_from_slice(cursor.take_while(|byte| byte != b'\\'));
            if cursor.eat_adjacent(b"\\@") {
                text.extend_from_slice(number.as_bytes());
            } else if !cursor.eat_adjacent(b"\\()") && cursor.eat_adjacent(b"\\") {
                let word = cursor.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                match bindings.iter().find(|binding| binding.0 == word) {
                    Some(binding) => text.extend_from_slice(binding.1),
                    None => text.extend([b"\\", word].concat()),
                }
            }
        }
        self.nested(text.len(), |this| this.run_source(&format!("<{name}>"), &text, Some(place)))?;
        self.place = place;
        Ok(())
    }

    fn nested(&mut self, bytes: usize, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.macros.expanded_bytes += bytes + 8;
        if self.macros.depth == MOST_DEPTH {
            bail!("macros, loops and included files are nested more than {MOST_DEPTH} deep");
        } else if self.macros.expanded_bytes > MOST_BYTES {
            bail!("macros and loops expand to more than {MOST_BYTES} bytes");
        }
        self.macros.depth += 1;
        work(self)?;
        self.macros.depth -= 1;
        Ok(())
    }
}

/// Passes over statements up to one of `ends`, of which the first closes blocks that start like one of `starts`.
/// Gives those statements, and the end that it found.
fn block<'t>(cursor: &mut Cursor<'t>, starts: &[&str], ends: &[&'static str]) -> Result<(Cursor<'t>, &'static str)> {
    if !cursor.is_done() {
        bail!("expected the end of the statement");
    }
    let (start, mut depth) = (cursor.at, 0);
    while cursor.find_statement() {
        let (end, word) = (cursor.at, shown(cursor.word()).to_ascii_lowercase());
        match ends.iter().find(|&&end| end == word) {
            _ if cursor.eat(":") => continue,
            Some(found) if depth == 0 => return Ok((Cursor { text: &cursor.text[..end], at: start }, found)),
            Some(&found) => depth -= u32::from(found == ends[0]),
            None => depth += u32::from(starts.iter().any(|start| word.starts_with(start))),
        }
        cursor.remainder();
    }
    bail!("the text ends before `{}`", ends[0])
}

/// Commas separate arguments, and so do blanks that are not next to an operator or inside brackets.
fn argument<'t>(cursor: &mut Cursor<'t>) -> &'t [u8] {
    cursor.peek();
    let (start, mut depth, mut last) = (cursor.at, 0u32, b'+');
    loop {
        let end = cursor.at;
        let next = cursor.peek();
        let joins = b"+-*/|&^<>=".contains(&last) || b"+-*/|&^<>=".contains(&next);
        if cursor.is_done() || depth == 0 && (next == b',' || cursor.at > end && !joins) {
            return &cursor.text[start..end];
        }
        depth = (depth + u32::from(b"([".contains(&next))).saturating_sub(b")]".contains(&next).into());
        last = next;
        cursor.step();
    }
}

fn arguments<'t>(cursor: &mut Cursor<'t>) -> Vec<&'t [u8]> {
    let mut all = vec![argument(cursor)];
    while cursor.eat(",") || !cursor.is_done() {
        all.push(argument(cursor));
    }
    all
}

fn unquoted(text: &[u8]) -> &[u8] {
    if let [b'"', inside @ .., b'"'] = text { inside } else { text }
}
