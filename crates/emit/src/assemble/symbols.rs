//! The symbols of a piece of assembly, and what expressions over them come to.

use object::elf;
use rustc_hash::FxHashMap;
use tenonc_ir::{Result, SymbolId, Table, bail};

use super::Assembler;
use super::cursor::shown;
use super::expression::{Expression, apply};
use crate::names::PRIVATE;

/// Bounds the work of one evaluation, in which symbols may be defined by each other.
const MOST_STEPS: u32 = 600;

/// A place in a section, before the sizes of its gaps are known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Position {
    pub section: u32,
    /// The number of gaps, and of fixed bytes, before it.
    pub gaps: u32,
    pub bytes: u64,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Definition {
    #[default]
    None,
    Label(Position),
    Equal(Expression),
    Common {
        size: u64,
        align: u64,
    },
}

#[derive(Clone, Default)]
pub(super) struct Symbol {
    pub name: Vec<u8>,
    /// No object has its name.
    pub is_anonymous: bool,
    pub definition: Definition,
    /// As stated by a directive.
    pub binding: Option<u8>,
    pub elf_type: u8,
    pub visibility: u8,
    pub size: Option<Expression>,
    /// The statement that last set it or its size.
    pub place: super::Place,
}

impl Symbol {
    pub fn is_local(&self) -> bool {
        self.binding.is_none_or(|binding| binding == elf::STB_LOCAL)
    }

    /// Whether objects leave it out where they can.
    pub fn is_temporary(&self) -> bool {
        self.is_local() && (self.is_anonymous || self.name.starts_with(PRIVATE))
    }

    /// Whether it only marks a spot in this file. References to anything else are left to the linker.
    pub fn is_plain_label(&self) -> bool {
        self.is_local() && self.elf_type == elf::STT_NOTYPE
    }
}

#[derive(Default)]
pub(super) struct Symbols {
    pub all: Table<SymbolId, Symbol>,
    by_name: FxHashMap<Vec<u8>, SymbolId>,
    /// For each number, its last label and its next.
    by_number: FxHashMap<Vec<u8>, [Option<SymbolId>; 2]>,
}

impl Symbols {
    pub fn named(&mut self, name: &[u8]) -> SymbolId {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            let id = self.all.push(Symbol { name: name.to_vec(), ..Symbol::default() });
            self.by_name.insert(name.to_vec(), id);
            id
        })
    }

    pub fn anonymous(&mut self, position: Position) -> SymbolId {
        let definition = Definition::Label(position);
        self.all.push(Symbol { name: b".".to_vec(), is_anonymous: true, definition, ..Symbol::default() })
    }

    /// What `1f` or `1b` stands for.
    pub fn numbered(&mut self, digits: &[u8], is_forward: bool) -> SymbolId {
        let name = [digits, if is_forward { b"f" } else { b"b" }].concat();
        let known = &mut self.by_number.entry(digits.to_vec()).or_default()[usize::from(is_forward)];
        *known.get_or_insert_with(|| self.all.push(Symbol { name, is_anonymous: true, ..Symbol::default() }))
    }

    pub fn define_numbered(&mut self, digits: &[u8], position: Position) {
        let id = self.numbered(digits, true);
        self.all[id].definition = Definition::Label(position);
        self.by_number.insert(digits.to_vec(), [Some(id), None]);
    }

    pub fn define(&mut self, name: &[u8], definition: Definition) -> Result<SymbolId> {
        let mut id = self.named(name);
        match (&self.all[id].definition, &definition) {
            (Definition::None, _) | (Definition::Common { .. }, Definition::Common { .. }) => {}
            // Expressions that have used it keep the old value.
            (Definition::Equal(_), Definition::Equal(_)) => {
                let successor = self.all[id].clone();
                (self.all[id].is_anonymous, self.all[id].binding) = (true, None);
                id = self.all.push(successor);
                self.by_name.insert(name.to_vec(), id);
            }
            _ => bail!("`{}` is defined already", shown(name)),
        }
        self.all[id].definition = definition;
        Ok(id)
    }
}

/// `plus - minus + number`.
#[derive(Clone, Copy, Default)]
pub(super) struct Value {
    pub plus: Option<SymbolId>,
    pub minus: Option<SymbolId>,
    pub number: i64,
    /// It may change as gaps do.
    pub has_distance: bool,
}

impl Value {
    pub fn as_number(self) -> Option<i64> {
        (self.plus.is_none() && self.minus.is_none()).then_some(self.number)
    }
}

impl Assembler<'_> {
    pub(super) fn evaluate(&self, expression: &Expression) -> Result<Value> {
        self.value(expression, &mut 0)
    }

    pub(super) fn constant(&self, expression: &Expression) -> Result<i64> {
        let value = self.evaluate(expression)?;
        match value.plus.or(value.minus) {
            Some(id) => bail!("expected a number, but the value of `{}` is not known here", self.name_of(id)),
            None => Ok(value.number),
        }
    }

    pub(super) fn name_of(&self, id: SymbolId) -> String {
        shown(&self.symbols.all[id].name).into_owned()
    }

    /// Where a symbol is, if it is in a section.
    pub(super) fn position_of(&self, id: SymbolId) -> Option<Position> {
        self.locate(id, &mut 0)
    }

    fn locate(&self, id: SymbolId, steps: &mut u32) -> Option<Position> {
        match &self.symbols.all[id].definition {
            Definition::Label(position) => Some(*position),
            Definition::Equal(expression) => {
                let value = self.value(expression, steps).ok().filter(|value| value.minus.is_none())?;
                let position = self.locate(value.plus?, steps)?;
                Some(Position { bytes: position.bytes.wrapping_add_signed(value.number), ..position })
            }
            _ => None,
        }
    }

    fn value(&self, expression: &Expression, steps: &mut u32) -> Result<Value> {
        *steps += 1;
        if *steps > MOST_STEPS {
            bail!("a symbol is defined in terms of itself, or of too many others");
        }
        match *expression {
            Expression::Number(number) => Ok(Value { number, ..Value::default() }),
            Expression::Symbol(id) => {
                let itself = Value { plus: Some(id), ..Value::default() };
                let Definition::Equal(equal) = &self.symbols.all[id].definition else { return Ok(itself) };
                let value = self.value(equal, steps)?;
                let is_placed = value.plus.is_some_and(|plus| self.symbols.all[plus].definition != Definition::None);
                let is_alias = is_placed && value.minus.is_none() && !self.symbols.all[id].is_temporary();
                Ok(if is_alias { itself } else { value })
            }
            Expression::Binary(operator, ref sides) => {
                let (left, right) = (self.value(&sides[0], steps)?, self.value(&sides[1], steps)?);
                self.combine(operator, left, right, steps)
            }
        }
    }

    fn combine(&self, operator: &str, left: Value, mut right: Value, steps: &mut u32) -> Result<Value> {
        let number = apply(operator, left.number, right.number)?;
        let mut sum = Value { number, has_distance: left.has_distance || right.has_distance, ..Value::default() };
        match operator {
            "+" => {}
            "-" => (right.plus, right.minus) = (right.minus, right.plus),
            _ if left.as_number().and(right.as_number()).is_some() => {}
            _ => bail!("`{operator}` needs numbers, and an address is not known until the program is linked"),
        }
        if left.plus.and(right.plus).or(left.minus.and(right.minus)).is_some() {
            bail!("the expression adds two addresses");
        }
        (sum.plus, sum.minus) = (left.plus.or(right.plus), left.minus.or(right.minus));
        if let (Some(plus), Some(minus)) = (sum.plus, sum.minus)
            && self.symbols.all[plus].binding != Some(elf::STB_WEAK)
            && let (Some(to), Some(from)) = (self.locate(plus, steps), self.locate(minus, steps))
            && to.section == from.section
            && (self.is_read || to.gaps == from.gaps)
        {
            let number = number.wrapping_add(self.offset(to).wrapping_sub(self.offset(from)) as i64);
            sum = Value { plus: None, minus: None, number, has_distance: true };
        }
        Ok(sum)
    }
}
