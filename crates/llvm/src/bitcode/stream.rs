//! LLVM's bitstream: nested blocks of records, each a code and a list of numbers, packed at any bit position.
//!
//! Reading past the end gives zeros, so that the paths for single fields cannot fail. A record is checked against
//! its block's end once it is complete.

use std::ops::Range;

use tenonc_ir::{Error, Result, bail};

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;

/// The widest fixed field, chunk or abbreviation id.
const MAX_WIDTH: u64 = 32;

#[cold]
pub fn truncated() -> Error {
    Error::new("the bitcode is truncated or corrupt")
}

#[derive(Clone, Copy)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    /// At least the next 57 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let start = self.position / 8;
        let word = match self.bytes.get(start..start + 8).and_then(|bytes| bytes.try_into().ok()) {
            Some(bytes) => u64::from_le_bytes(bytes),
            None => last_word(self.bytes, start),
        };
        word >> (self.position % 8)
    }

    #[inline(always)]
    pub fn fixed(&mut self, width: u32) -> u64 {
        let value = self.peek() & ((1 << width) - 1);
        self.position += width as usize;
        value
    }

    /// A number in chunks of `width` bits, whose top bits say whether another follows.
    #[inline(always)]
    pub fn variable(&mut self, width: u32) -> u64 {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        loop {
            let chunk = self.fixed(width);
            value |= (chunk & (more - 1)).wrapping_shl(shift);
            if chunk < more {
                return value;
            }
            shift = shift.wrapping_add(width - 1);
        }
    }

    /// [`Self::variable`] for six bits, the width of nearly every operand. Whether an operand takes one chunk, two
    /// or three is unpredictable, so those cases share a path with no branch.
    #[inline(always)]
    fn variable6(&mut self) -> u64 {
        let word = self.peek();
        let last_chunks = !word & 0b100000_100000_100000;
        if last_chunks == 0 {
            return self.variable(6);
        }
        self.position += last_chunks.trailing_zeros() as usize + 1;
        let word = word & (last_chunks ^ (last_chunks - 1));
        word & 0x1f | word >> 1 & 0x3e0 | word >> 2 & 0x7c00
    }

    #[inline(always)]
    fn field(&mut self, field: Field) -> u64 {
        match field {
            Field::Literal(value) => value,
            Field::Fixed(width) => self.fixed(width),
            Field::Variable6 => self.variable6(),
            Field::Variable(width) => self.variable(width),
            Field::Letter => {
                b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"[self.fixed(6) as usize].into()
            }
        }
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }

    /// The length of a list whose items each take at least a bit, and end before `end`.
    #[inline(always)]
    fn count(&mut self, end: usize) -> Result<usize> {
        let count = self.variable6();
        if count > end.saturating_sub(self.position) as u64 { Err(truncated()) } else { Ok(count as usize) }
    }
}

#[cold]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    bytes.get(start..).unwrap_or(&[]).iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Fixed(u32),
    Variable6,
    Variable(u32),
    Letter,
}

/// The layout of a kind of record.
#[derive(Clone)]
struct Abbreviation {
    code: Field,
    fields: Vec<Field>,
    tail: Tail,
}

#[derive(Clone, Copy)]
enum Tail {
    None,
    Array(Field),
    Blob,
}

/// The abbreviations that every block with some id starts with.
#[derive(Default)]
pub struct BlockInfo(Vec<Vec<Abbreviation>>);

impl BlockInfo {
    const SET_BLOCK: u32 = 1;
    /// No block that is read has a higher id.
    const MAX_ID: u64 = 63;

    pub fn read(bytes: &[u8], extent: Extent) -> Result<Self> {
        let (mut info, none) = (Self::default(), Self::default());
        let mut block = Block::new(bytes, &none, extent);
        let (mut record, mut subject) = (Vec::new(), u64::MAX);
        loop {
            let entry = block.next(&mut record)?;
            let defined = std::mem::take(&mut block.own);
            if subject <= Self::MAX_ID {
                info.0.resize(info.0.len().max(subject as usize + 1), Vec::new());
                info.0[subject as usize].extend(defined);
            }
            match entry {
                Entry::End => return Ok(info),
                Entry::Record(Self::SET_BLOCK) => subject = *record.first().ok_or_else(truncated)?,
                _ => {}
            }
        }
    }
}

/// Where a block's contents lie, in bits.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub id: u32,
    id_width: u32,
    pub start: usize,
    pub end: usize,
}

impl Extent {
    /// What follows the magic number, as if it were a block.
    pub fn top_level(bytes: &[u8]) -> Self {
        Self { id: u32::MAX, id_width: 2, start: 32, end: bytes.len() * 8 }
    }
}

pub enum Entry {
    /// Its code.
    Record(u32),
    /// An inner block, which has been skipped.
    Block(Extent),
    End,
}

/// Reads the entries of one block.
pub struct Block<'a> {
    pub bits: Bits<'a>,
    extent: Extent,
    inherited: &'a [Abbreviation],
    own: Vec<Abbreviation>,
    /// The bytes that came with the last record to have any.
    pub blob: Range<usize>,
}

impl<'a> Block<'a> {
    pub fn new(bytes: &'a [u8], info: &'a BlockInfo, extent: Extent) -> Self {
        let inherited = info.0.get(extent.id as usize).map_or(&[][..], Vec::as_slice);
        Self { bits: Bits::new(bytes, extent.start), extent, inherited, own: Vec::new(), blob: 0..0 }
    }

    /// Starts on an inner block that inherits no abbreviations.
    pub fn enter(&self, extent: Extent) -> Self {
        Self { bits: Bits::new(self.bits.bytes, extent.start), extent, inherited: &[], own: Vec::new(), blob: 0..0 }
    }

    pub fn remaining_bits(&self) -> usize {
        self.extent.end.saturating_sub(self.bits.position)
    }

    /// Moves to the next record, and returns its code, or `None` at the block's end.
    #[inline]
    pub fn next_record(&mut self, operands: &mut Vec<u64>) -> Result<Option<u32>> {
        loop {
            match self.next(operands)? {
                Entry::Record(code) => return Ok(Some(code)),
                Entry::Block(_) => {}
                Entry::End => return Ok(None),
            }
        }
    }

    /// A record's operands replace the contents of `operands`.
    #[inline]
    pub fn next(&mut self, operands: &mut Vec<u64>) -> Result<Entry> {
        // A copy can stay in registers.
        let (mut bits, end) = (self.bits, self.extent.end);
        operands.clear();
        let code = loop {
            match bits.fixed(self.extent.id_width) {
                UNABBREVIATED => {
                    let code = bits.variable6();
                    operands.extend((0..bits.count(end)?).map(|_| bits.variable6()));
                    break code;
                }
                END_BLOCK if bits.position > end => return Err(truncated()),
                END_BLOCK => return Ok(Entry::End),
                ENTER_BLOCK => return self.skip_block(bits).map(Entry::Block),
                DEFINE_ABBREVIATION => bits = self.define_abbreviation(bits)?,
                id => {
                    let index = (id - UNABBREVIATED - 1) as usize;
                    let abbreviation = self.inherited.get(index).or_else(|| self.own.get(index - self.inherited.len()));
                    let abbreviation = abbreviation.ok_or_else(truncated)?;
                    let code = bits.field(abbreviation.code);
                    operands.extend(abbreviation.fields.iter().map(|&field| bits.field(field)));
                    match abbreviation.tail {
                        Tail::None => {}
                        Tail::Array(field) => operands.extend((0..bits.count(end)?).map(|_| bits.field(field))),
                        Tail::Blob => bits = self.skip_blob(bits)?,
                    }
                    break code;
                }
            }
        };
        if bits.position > end {
            return Err(truncated());
        }
        self.bits.position = bits.position;
        Ok(Entry::Record(code as u32))
    }

    /// Reads the record at `position` if it has no abbreviation, and so depends on nothing before it.
    pub fn plain_record_at(&mut self, position: usize, operands: &mut Vec<u64>) -> Option<u32> {
        self.bits.position = position.min(self.extent.end);
        let is_plain = { self.bits }.fixed(self.extent.id_width) == UNABBREVIATED;
        is_plain.then(|| self.next_record(operands).ok()?)?
    }

    #[inline(never)]
    fn skip_blob(&mut self, mut bits: Bits<'a>) -> Result<Bits<'a>> {
        let len = bits.count(self.extent.end)?;
        bits.align();
        self.blob = bits.position / 8..bits.position / 8 + len;
        bits.position += len * 8;
        bits.align();
        Ok(bits)
    }

    #[inline(never)]
    fn skip_block(&mut self, mut bits: Bits<'a>) -> Result<Extent> {
        let (id, id_width) = (bits.variable(8), bits.variable(4));
        bits.align();
        let len = bits.fixed(32) * 32;
        if !(2..=MAX_WIDTH).contains(&id_width) || bits.position as u64 + len > self.extent.end as u64 {
            return Err(truncated());
        }
        self.bits.position = bits.position + len as usize;
        Ok(Extent { id: id as u32, id_width: id_width as u32, start: bits.position, end: self.bits.position })
    }

    #[inline(never)]
    fn define_abbreviation(&mut self, mut bits: Bits<'a>) -> Result<Bits<'a>> {
        /// Literals take no room in a record, so without a limit a small file could hold many huge ones.
        const MAX_FIELDS: u64 = 256;
        let count = bits.variable(5);
        if count > MAX_FIELDS {
            bail!("an abbreviation has {count} fields");
        }
        let (mut fields, mut tail, mut is_array) = (Vec::new(), Tail::None, false);
        for remaining in (0..count).rev() {
            if bits.fixed(1) == 1 {
                fields.push(Field::Literal(bits.variable(8)));
                continue;
            }
            match bits.fixed(3) {
                encoding @ (1 | 2) => fields.push(match (encoding, bits.variable(5)) {
                    (_, 0) => Field::Literal(0),
                    (1, width @ ..=MAX_WIDTH) => Field::Fixed(width as u32),
                    (2, 6) => Field::Variable6,
                    (2, width @ 2..=MAX_WIDTH) => Field::Variable(width as u32),
                    _ => return Err(truncated()),
                }),
                3 if remaining == 1 => is_array = true,
                4 => fields.push(Field::Letter),
                5 if remaining == 0 && !is_array => tail = Tail::Blob,
                _ => return Err(truncated()),
            }
        }
        if is_array {
            tail = Tail::Array(fields.pop().filter(|field| !matches!(field, Field::Literal(_))).ok_or_else(truncated)?);
        }
        if fields.is_empty() || bits.position > self.extent.end {
            return Err(truncated());
        }
        self.own.push(Abbreviation { code: fields.remove(0), fields, tail });
        Ok(bits)
    }
}

/// The operands of a record that have not been taken yet.
pub struct Operands<'a>(pub &'a [u64]);

impl<'a> Operands<'a> {
    #[inline]
    pub fn optional(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub fn next(&mut self) -> Result<u64> {
        self.optional().ok_or_else(short_record)
    }

    /// An operand that a writer leaves out when it is 0, or that older ones do not have.
    #[inline]
    pub fn or_zero(&mut self) -> u64 {
        self.optional().unwrap_or(0)
    }

    pub fn take(&mut self, count: u64) -> Result<&'a [u64]> {
        self.0.split_off(..count as usize).ok_or_else(short_record)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cold]
pub fn short_record() -> Error {
    Error::new("a record has too few operands")
}

/// Signed numbers have their sign in the lowest bit.
#[inline]
pub fn signed(operand: u64) -> u64 {
    match operand {
        1 => 1 << 63,
        _ if operand & 1 == 1 => (operand >> 1).wrapping_neg(),
        _ => operand >> 1,
    }
}

pub fn bytes(operands: &[u64]) -> Vec<u8> {
    operands.iter().map(|&operand| operand as u8).collect()
}

pub fn string(operands: &[u64]) -> String {
    String::from_utf8_lossy(&bytes(operands)).into_owned()
}
