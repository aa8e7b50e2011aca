//! Bit strings, and how they become the words and guards of an encoding.

use tenonc_ir::eval;

use super::Compiler;
use super::value::{Kind, Value};
use crate::syntax::{Checked, Expr, ExprKind, Place};
use crate::{Chunk, Field, Guard, OperandKind, Piece, Range, Source, Template, Word};

/// A piece of a bit string.
#[derive(Clone, Debug, PartialEq)]
pub enum Bit {
    Constant {
        value: u64,
        width: u8,
    },
    Field {
        source: Source,
        from: u8,
        width: u8,
    },
    /// A field with every bit flipped.
    Inverted {
        source: Source,
        from: u8,
        width: u8,
    },
    /// No bits, but a condition: that these are all zero.
    Clear(Vec<Bit>),
    /// So many zeros, which a processor does not look at.
    Ignored(u8),
    /// Whole bytes that are laid out already.
    Chunk(Chunk),
}

impl Compiler {
    pub(super) fn bits(&mut self, expr: &Expr) -> Checked<Vec<Bit>> {
        let value = self.evaluate(expr)?;
        self.as_bits(&value, expr.place)
    }

    pub(super) fn as_bits(&self, value: &Value, place: Place) -> Checked<Vec<Bit>> {
        let field = |operand: u8, from: u8, width: u8| Bit::Field { source: Source::Operand(operand), from, width };
        Ok(vec![match *value {
            Value::Bits(ref bits) => return Ok(bits.clone()),
            Value::Tuple(ref values) if values.is_empty() => return Ok(Vec::new()),
            Value::Int(value, Some(width @ ..=64)) if value >> width == 0 => {
                Bit::Constant { value: value as u64, width: width as u8 }
            }
            Value::Int(value, _) => {
                let fault = place.fault(format!("nothing says how many bits {value} takes"));
                return Err(fault.help("write it in binary or hexadecimal with leading zeros, or slice it: `n[2:0]`"));
            }
            Value::Slice { operand, from, width } if self.operand_bits(operand).is_some() && from + width <= 64 => {
                field(operand, from, width)
            }
            Value::Operand(operand) | Value::Slice { operand, .. } => match self.operand_bits(operand) {
                Some((from, width @ 1..)) if matches!(value, Value::Operand(_)) => field(operand, from, width),
                Some(_) => return Err(place.fault("say which of this operand's 64 bits go here, as in `x[31:0]`")),
                None => {
                    return Err(place.fault("an address has no bits of its own").help("use its parts, or a format"));
                }
            },
            _ => return Err(self.unexpected(value, "bits", place)),
        }])
    }

    /// The lowest bit and the number of bits that can vary; a width of 0 if the kind does not say.
    fn operand_bits(&self, operand: u8) -> Option<(u8, u8)> {
        let width = |most: u64| (64 - most.leading_zeros()) as u8;
        let Some(declared) = self.operands.get(usize::from(operand)) else { return Some((0, 0)) };
        let Kind::Operand(kind) = declared.kind else { return None };
        Some(match kind {
            OperandKind::Immediate(Range { list: Some(list), .. }) => (0, self.isa.code_lists[list].code_bits),
            OperandKind::Register { .. } if self.counted_operand == Some(operand) => {
                (0, width(self.isa.packet.as_ref()?.slots.len() as u64 - 1))
            }
            OperandKind::Register { class, .. } => {
                let numbers = self.isa.classes[class].registers.iter().map(|&id| self.isa.registers[id].number);
                (0, width(numbers.max()?.into()))
            }
            OperandKind::Immediate(range) => (range.shift, width(range.most.abs_diff(range.least)) - range.shift),
            OperandKind::Condition => {
                (0, width(self.isa.conditions.values().iter().map(|info| info.code).max()?.into()))
            }
            OperandKind::Label | OperandKind::Symbol(_) => (0, 0),
            OperandKind::Address(_) => return None,
        })
    }

    /// The bits that are the same in the numbers of all registers of an operand's class, and so need no place.
    fn shared_bits(&self, kind: &Kind) -> u64 {
        let &Kind::Operand(OperandKind::Register { class, .. }) = kind else { return 0 };
        let numbers = self.isa.classes[class].registers.iter().map(|&id| u64::from(self.isa.registers[id].number));
        let (any, all) = numbers.fold((0, u64::MAX), |(any, all), number| (any | number, all & number));
        !(any ^ all)
    }

    /// `value[from + width - 1 : from]`.
    pub(super) fn index(&mut self, value: Value, from: u8, width: u8, place: Place) -> Checked<Value> {
        Ok(match value {
            Value::Int(value, _) => Value::Int(value >> from & eval::mask(width.into()) as i128, Some(width.into())),
            Value::Operand(operand) => Value::Slice { operand, from, width },
            Value::Slice { operand, from: start, width: whole } if from + width <= whole => {
                Value::Slice { operand, from: start + from, width }
            }
            Value::Bits(bits) => {
                Value::Bits(slice(&bits, from, width).ok_or_else(|| place.fault("these are not all plain bits here"))?)
            }
            Value::Untyped(..) if self.reads_bits => {
                Value::Slice { operand: self.sum_operand(&value, place)?, from, width }
            }
            Value::Tuple(mut values) | Value::List(mut values) if width == 1 && usize::from(from) < values.len() => {
                values.swap_remove(from.into())
            }
            Value::Tuple(_) | Value::List(_) => {
                return Err(place.fault(format!("there is no value number {from} here")));
            }
            value => {
                let node = self.natural(&value, place)?;
                Value::Node(self.extract_bits(node, from, width, place)?)
            }
        })
    }

    /// `field(value, width)`: all of a value, in exactly so many bits.
    pub(super) fn field(&mut self, value: &Value, bits: u8, place: Place) -> Checked<Value> {
        let (fits, own) = match *value {
            Value::Int(number, _) => ((-1 << (bits - 1)..1 << bits).contains(&number), value.clone()),
            Value::Operand(_) | Value::Untyped(..) => (true, value.clone()),
            _ => {
                let pieces = self.as_bits(value, place)?;
                if pieces.iter().map(|bit| width(bit).map(u32::from)).sum::<Option<u32>>() == Some(bits.into()) {
                    return Ok(Value::Bits(pieces));
                }
                (false, Value::NOTHING)
            }
        };
        if !fits {
            return Err(place.fault(format!("a field of {bits} bits cannot be {value}")));
        }
        self.index(own, 0, bits, place)
    }

    /// `m.rm`.
    pub(super) fn address_part(&self, operand: u8, name: &str, place: Place) -> Checked<Value> {
        if let Kind::Operand(OperandKind::Register { class, .. }) = self.operands[usize::from(operand)].kind
            && self.isa.classes[class].registers.iter().all(|&register| !self.isa.registers[register].parts.is_empty())
            && name == "low"
        {
            let mut text = Template::default();
            text.push(Piece::Operand(operand + Piece::LOW_PART));
            return Ok(Value::Text(text));
        }
        let Kind::Operand(OperandKind::Address(kind)) = self.operands[usize::from(operand)].kind else {
            return Err(place.fault("only an address has parts"));
        };
        let parts = &self.definitions.address_parts[kind.index()];
        let Some(index) = parts.iter().position(|part| part.0 == name) else {
            let names: Vec<&str> = parts.iter().map(|part| part.0.as_str()).collect();
            let fault = place.fault(format!("this address has no part named `{name}`"));
            return Err(fault.help(format!("its parts are {}", names.join(", "))));
        };
        let part = index as u8;
        Ok(Value::Bits(vec![match parts[index].1 {
            Some(width) => Bit::Field { source: Source::Part { operand, part }, from: 0, width },
            None => Bit::Chunk(Chunk::Part { operand, part }),
        }]))
    }

    /// `le(bits)`, `be(bits)` and `optional(bits, triggers...)`.
    pub(super) fn group(&self, name: &str, bits: &Value, triggers: &[Value], place: Place) -> Checked<Value> {
        let word = word(&self.as_bits(bits, place)?).filter(|word| word.bits % 8 == 0);
        let mut word = word.ok_or_else(|| place.fault("this takes from 1 to 8 whole bytes of plain bits"))?;
        (word.little_endian, word.is_optional) = (name == "le", name == "optional");
        for trigger in triggers {
            for bit in self.as_bits(trigger, place)? {
                match bit {
                    Bit::Field { source, from, width } => word.fields.push(Field { source, from, width, to: None }),
                    Bit::Constant { value, .. } => word.is_optional &= value == 0,
                    _ => return Err(place.fault("only plain bits can keep a prefix")),
                }
            }
        }
        let is_absent = word.is_optional && word.fields.is_empty();
        Ok(Value::Bits(if is_absent { Vec::new() } else { vec![Bit::Chunk(Chunk::Word(word))] }))
    }

    /// `inverted(bits)`.
    pub(super) fn inverted(&self, bits: &Value, place: Place) -> Checked<Value> {
        let invert = |bit: Bit| match bit {
            Bit::Constant { value, width } => Ok(Bit::Constant { value: value ^ ones(width), width }),
            Bit::Field { source, from, width } => Ok(Bit::Inverted { source, from, width }),
            _ => Err(place.fault("only plain bits can be inverted")),
        };
        self.as_bits(bits, place)?.into_iter().map(invert).collect::<Checked<_>>().map(Value::Bits)
    }

    /// The conditions of `... when a == rax && n[1:0] != 0`. Returns false if one can never hold.
    pub(super) fn guards(&mut self, expr: &Expr, guards: &mut Vec<Guard>) -> Checked<bool> {
        if let Some((left, right)) = expr.split("&&") {
            return Ok(self.guards(left, guards)? && self.guards(right, guards)?);
        }
        if let ExprKind::Apply { name, arguments: Some(names), .. } = &expr.kind
            && name == "has"
            && self.reads_bits
        {
            self.guarded_features |= self.features(names)?;
            return Ok(true);
        }
        let malformed = || {
            let help = "compare an operand, or bits of one, with a number, a register or another operand";
            expr.place.fault("an encoding cannot depend on this").help(help)
        };
        let equal = expr.split("==").is_some();
        let sides = expr.split("==").or_else(|| expr.split("!="));
        let sides = sides.map(|(left, right)| Ok((self.evaluate(left)?, self.evaluate(right)?))).transpose()?;
        let (operand, from, width, right) = match sides {
            Some((Value::Operand(left), Value::Operand(right))) if equal => {
                guards.push(Guard::Same(left, right));
                return Ok(true);
            }
            Some((Value::Operand(operand), right)) => (operand, 0, 64, right),
            Some((Value::Slice { operand, from, width }, right)) if from + width <= 64 => (operand, from, width, right),
            _ => {
                return if let Value::Int(truth, _) = self.evaluate(expr)? { Ok(truth != 0) } else { Err(malformed()) };
            }
        };
        let value = match right {
            Value::Int(value, _) => value as u64,
            Value::Name(name) => self.isa.registers[self.register(&name, expr.place)?].number.into(),
            _ => return Err(malformed()),
        };
        let mask = (eval::mask(width.into()) as u64) << from;
        guards.push(Guard::Bits { operand, mask, value: value << from & mask, equal });
        Ok(true)
    }

    /// Adds the guards that keep values from being cut short by `words`, and checks that no operand is left out.
    pub(super) fn require_room(&self, words: &[&Word], guards: &mut Vec<Guard>, place: Place) -> Checked<()> {
        for (operand, declared) in (0..).zip(&self.operands) {
            let fields = words.iter().flat_map(|word| &word.fields);
            let fields = fields.filter(|field| field.source == Source::Operand(operand) && field.to.is_some());
            let held = fields.fold(0, |held, field| held | (eval::mask(field.width.into()) as u64) << field.from);
            let pinned = guards.iter().fold(0, |pinned, guard| match *guard {
                Guard::Bits { operand: other, mask, equal: true, .. } if other == operand => pinned | mask,
                Guard::Same(a, b) if (a == operand || b == operand) && held == 0 => u64::MAX,
                _ => pinned,
            });
            let name = &declared.name.text;
            let missing = |what: &str| {
                let fault = place.fault(format!("{what}`{name}` is missing from this encoding"));
                Err(fault.help("every operand needs its bits, unless it is a fixed register or a `when` fixes it"))
            };
            let is_placed = |number: usize| {
                let source = Source::Operand((self.operands.len() + number) as u8);
                words.iter().flat_map(|word| &word.fields).any(|field| field.source == source)
            };
            let is_in_sum = (self.sums.iter().enumerate())
                .any(|(number, sum)| sum.terms.last().is_some_and(|term| term.0 == operand) && is_placed(number));
            let whole = match declared.kind {
                Kind::Operand(OperandKind::Register { fixed: Some(_), .. } | OperandKind::Address(_)) => continue,
                _ if pinned == u64::MAX || is_in_sum => continue,
                _ if held | pinned == 0 => return missing(""),
                Kind::Operand(OperandKind::Immediate(range @ Range { list: None, .. })) => range,
                Kind::Operand(OperandKind::Label) => Range::ANY,
                _ => {
                    let width = self.operand_bits(operand).map_or(0, |bits| bits.1);
                    let known = held | pinned | self.shared_bits(&declared.kind);
                    match (0..width).find(|bit| known >> bit & 1 == 0) {
                        Some(bit) => return missing(&format!("bit {bit} of ")),
                        None => continue,
                    }
                }
            };
            let (shift, top) = ((held | pinned).trailing_zeros(), 64 - (held | pinned).leading_zeros());
            if let Some(bit) = (shift..top).find(|bit| (held | pinned) >> bit & 1 == 0) {
                return missing(&format!("bit {bit} of "));
            }
            let least = if whole.is_signed() { -(1i128 << (top - 1)) } else { 0 };
            let most = (least + (1 << top) - (1 << shift)).min(i64::MAX.into());
            let range = Range::new(least as i64, most as i64, shift as u8);
            if whole.least < range.least || whole.most > range.most || whole.shift < range.shift {
                guards.push(Guard::Fits { operand, range });
            }
        }
        Ok(())
    }
}

/// Plain bits as one word, if they are plain and fit.
pub fn word(bits: &[Bit]) -> Option<Word> {
    let mut word = Word::default();
    for bit in bits.iter().rev() {
        let to = word.bits;
        word.bits = Some(to + width(bit)?).filter(|&total| total <= 64)?;
        match *bit {
            Bit::Constant { value, .. } => word.constant |= value.unbounded_shl(to.into()),
            Bit::Field { source, from, width } => word.fields.push(Field { source, from, width, to: Some(to) }),
            Bit::Inverted { source, from, width } => {
                word.constant |= ones(width) << to;
                word.fields.push(Field { source, from, width, to: Some(to) });
            }
            Bit::Ignored(width) => word.ignored |= ones(width) << to,
            Bit::Clear(_) | Bit::Chunk(_) => return None,
        }
    }
    Some(word)
}

fn ones(width: u8) -> u64 {
    eval::mask(width.into()) as u64
}

/// Takes each `clear` out of a bit string and makes it guards, or for an address a list of its parts. Gives `None` if
/// one can never hold.
pub fn take_conditions(bits: &mut Vec<Bit>, guards: &mut Vec<Guard>, place: Place) -> Checked<Option<Vec<(u8, u8)>>> {
    let mut parts = Vec::new();
    for condition in bits.extract_if(.., |bit| matches!(bit, Bit::Clear(_))) {
        let Bit::Clear(tested) = condition else { continue };
        for bit in tested {
            match bit {
                Bit::Constant { value: 0, .. } => {}
                Bit::Constant { .. } => return Ok(None),
                Bit::Field { source: Source::Part { operand, part }, .. } => parts.push((operand, part)),
                Bit::Field { source: Source::Operand(operand), from, width }
                | Bit::Inverted { source: Source::Operand(operand), from, width } => {
                    let mask = ones(width) << from;
                    let value = if matches!(bit, Bit::Field { .. }) { 0 } else { mask };
                    guards.push(Guard::Bits { operand, mask, value, equal: true });
                }
                _ => return Err(place.fault("`clear` takes bits of operands, and whole parts of addresses")),
            }
        }
    }
    Ok(Some(parts))
}

/// `count` of the `bits`, from bit `low` up.
fn slice(bits: &[Bit], low: u8, count: u8) -> Option<Vec<Bit>> {
    let (mut taken, mut start, end) = (Vec::new(), 0u8, low + count);
    for bit in bits.iter().rev() {
        let next = start.checked_add(width(bit)?)?;
        let (skipped, width) = (low.saturating_sub(start), next.min(end).saturating_sub(start.max(low)));
        start = next;
        match *bit {
            _ if width == 0 => {}
            Bit::Constant { value, .. } => {
                taken.insert(0, Bit::Constant { value: value >> skipped & eval::mask(width.into()) as u64, width });
            }
            Bit::Field { source, from, .. } => taken.insert(0, Bit::Field { source, from: from + skipped, width }),
            Bit::Ignored(_) => taken.insert(0, Bit::Ignored(width)),
            Bit::Inverted { source, from, .. } => {
                taken.insert(0, Bit::Inverted { source, from: from + skipped, width })
            }
            Bit::Clear(_) | Bit::Chunk(_) => return None,
        }
    }
    (start >= end).then_some(taken)
}

fn width(bit: &Bit) -> Option<u8> {
    match *bit {
        Bit::Constant { width, .. } | Bit::Field { width, .. } | Bit::Inverted { width, .. } => Some(width),
        Bit::Ignored(width) => Some(width),
        Bit::Clear(_) | Bit::Chunk(_) => None,
    }
}

/// Packs a bit string into words of whole bytes.
pub fn chunks(mut bits: &[Bit], place: Place) -> Checked<Vec<Chunk>> {
    let mut chunks = Vec::new();
    while let Some(first) = bits.first() {
        if let Bit::Chunk(chunk) = first {
            chunks.push(chunk.clone());
            bits = &bits[1..];
            continue;
        }
        let plain = bits.iter().map_while(width).count();
        let whole = |count: usize| Some((count, word(&bits[..count]).filter(|word| word.bits % 8 == 0)?));
        let Some((count, word)) = (1..=plain.min(64)).rev().find_map(whole) else {
            let total: u32 = bits.iter().map_while(width).map(u32::from).sum();
            return Err(place.fault(format!("these bits do not make whole bytes: {} are left over", total % 8)));
        };
        chunks.push(Chunk::Word(word));
        bits = &bits[count..];
    }
    Ok(chunks)
}

pub fn words(chunks: &[Chunk]) -> Vec<&Word> {
    chunks.iter().filter_map(|chunk| if let Chunk::Word(word) = chunk { Some(word) } else { None }).collect()
}
