//! A function's exception table, in the format that the personality routines of C, C++ and Rust read.
//!
//! It divides the code into *regions*, each with the landing pad and the handler of all the calls in it. Then come
//! the handlers, the types that they catch, last first, and the filters. The table refers to a type, as the unwind
//! table does to the personality routine, by the distance to a *cell* that holds its address.

use gimli::leb128::write::{signed, uleb128_size, unsigned};
use tenonc_ir::{Block, SymbolId};
use tenonc_isa::{Effects, Isa, Opcode};
use tenonc_mir::{Clause, Exceptions, Function, Operand};

use crate::names::{Cell, Local, put};

pub(crate) const DISTANCE: gimli::DwEhPe = gimli::DwEhPe(gimli::DW_EH_PE_pcrel.0 | gimli::DW_EH_PE_sdata4.0);
pub(crate) const DISTANCE_TO_CELL: gimli::DwEhPe = gimli::DwEhPe(DISTANCE.0 | gimli::DW_EH_PE_indirect.0);
const TYPE_BYTES: usize = 4;

/// It lasts until the next one begins.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    /// Its first call: a block, and a position in it.
    pub start: (Block, usize),
    /// A landing pad, and the number of its handler.
    pub landing: Option<(Block, u32)>,
}

/// In the order of the code. Empty if no call has a landing pad.
pub(crate) fn regions(isa: &Isa, function: &Function) -> Vec<Region> {
    let mut calls = Vec::new();
    for &block in function.layout.iter().filter(|_| !function.exceptions.handlers.is_empty()) {
        for (position, inst) in function.blocks[block].insts.iter().enumerate() {
            if isa[inst.opcode].effects.contains(Effects::CALL) {
                calls.push(Region { start: (block, position), landing: None });
            } else if inst.opcode == Opcode::UNWINDS_TO
                && let (&[Operand::Block(pad), Operand::Immediate(handler)], Some(call)) =
                    (function.operands(inst), calls.last_mut())
            {
                call.landing = Some((pad, handler as u32));
            }
        }
    }
    calls.dedup_by_key(|call| call.landing);
    if calls.iter().all(|call| call.landing.is_none()) { Vec::new() } else { calls }
}

#[derive(Debug)]
pub(crate) struct ExceptionTable {
    pub personality: SymbolId,
    pub bytes: Vec<u8>,
    /// The places in `bytes` for the distance to a type's cell.
    pub types: Vec<(usize, SymbolId)>,
    /// For each region, its landing pad and where its handler is.
    landings: Vec<Option<(Block, u64)>>,
    /// Where the rows and the handlers begin in `bytes`, and where the types end if there is any use for them.
    rows_start: usize,
    handlers_start: usize,
    types_end: Option<usize>,
    /// Distances in the code take four bytes each, so the table's own size does not depend on them.
    has_fixed_sizes: bool,
}

fn push_unsigned(bytes: &mut Vec<u8>, number: u64) {
    unsigned(bytes, number).ok();
}

impl ExceptionTable {
    /// `bounds` has the offset of each region, and then the size of the function.
    pub fn new(
        personality: SymbolId,
        exceptions: &Exceptions,
        regions: &[Region],
        bounds: &[u32],
        block_offset: impl Fn(Block) -> u32,
        has_fixed_sizes: bool,
    ) -> Self {
        let (mut filters, mut filter_numbers) = (Vec::new(), Vec::new());
        for allowed in &exceptions.filters {
            filter_numbers.push(-1 - filters.len() as i64);
            allowed.iter().chain([&0]).for_each(|&number| push_unsigned(&mut filters, number.into()));
        }
        let (mut handlers, mut handler_numbers) = (Vec::new(), Vec::new());
        for clauses in &exceptions.handlers {
            handler_numbers.push(if clauses.is_empty() { 0 } else { handlers.len() as u64 + 1 });
            for (position, clause) in clauses.iter().enumerate() {
                let number = match *clause {
                    Clause::Catch(number) => number.into(),
                    Clause::Filter(index) => filter_numbers[index as usize],
                    Clause::Cleanup => 0,
                };
                signed(&mut handlers, number).ok();
                // The distance from this byte to the next clause.
                handlers.push(u8::from(position + 1 < clauses.len()));
            }
        }
        let landing = |region: &Region| region.landing.map(|(pad, handler)| (pad, handler_numbers[handler as usize]));
        let landings: Vec<_> = regions.iter().map(landing).collect();
        let mut rows = Vec::new();
        for (landing, bounds) in landings.iter().zip(bounds.windows(2)) {
            let (pad, handler) = landing.map_or((0, 0), |(pad, handler)| (block_offset(pad), handler));
            for distance in [bounds[0], bounds[1] - bounds[0], pad] {
                match has_fixed_sizes {
                    true => rows.extend(distance.to_le_bytes()),
                    false => push_unsigned(&mut rows, distance.into()),
                }
            }
            push_unsigned(&mut rows, handler);
        }

        let has_types = !handlers.is_empty();
        let mut bytes = header(has_types).to_vec();
        if has_types {
            let before_types = 1 + uleb128_size(rows.len() as u64) + rows.len() + handlers.len();
            push_unsigned(&mut bytes, (before_types + TYPE_BYTES * exceptions.types.len()) as u64);
        }
        bytes.push(if has_fixed_sizes { gimli::DW_EH_PE_udata4.0 } else { gimli::DW_EH_PE_uleb128.0 });
        push_unsigned(&mut bytes, rows.len() as u64);
        let rows_start = bytes.len();
        bytes.extend(rows);
        let (handlers_start, mut types) = (bytes.len(), Vec::new());
        bytes.extend(handlers);
        for descriptor in exceptions.types.iter().rev().filter(|_| has_types) {
            types.extend(descriptor.map(|symbol| (bytes.len(), symbol)));
            bytes.extend([0; TYPE_BYTES]);
        }
        let types_end = has_types.then_some(bytes.len());
        bytes.extend(filters);
        Self { personality, bytes, types, landings, rows_start, handlers_start, types_end, has_fixed_sizes }
    }

    /// The same as assembly, in which the regions have labels: an assembler may choose other sizes for the code.
    pub fn write(&self, function: SymbolId, text: &mut Vec<u8>) {
        let label = |number| Local::ExceptionTable(function, number);
        let (start, region) = (Local::Region(function, 0), |number: u32| Local::Region(function, number + 1));
        let write_bytes =
            |bytes: &[u8], text: &mut Vec<u8>| bytes.iter().for_each(|&byte| put!(text, "\t.byte ", byte, "\n"));
        put!(text, label(0), ":\n");
        if self.has_fixed_sizes {
            write_bytes(&self.bytes[..self.rows_start], text);
        } else {
            write_bytes(&header(self.types_end.is_some()), text);
            if self.types_end.is_some() {
                put!(text, "\t.uleb128 ", label(4), "-", label(1), "\n", label(1), ":\n");
            }
            write_bytes(&[gimli::DW_EH_PE_uleb128.0], text);
            put!(text, "\t.uleb128 ", label(3), "-", label(2), "\n", label(2), ":\n");
        }
        let distances = if self.has_fixed_sizes { "\t.4byte " } else { "\t.uleb128 " };
        for (number, landing) in (0..).zip(&self.landings) {
            put!(text, distances, region(number), "-", start, ", ", region(number + 1), "-", region(number), ", ");
            match *landing {
                Some((pad, handler)) => {
                    put!(text, Local::Block(function, pad), "-", start, "\n\t.uleb128 ", handler, "\n")
                }
                None => put!(text, "0\n\t.uleb128 0\n"),
            }
        }
        put!(text, label(3), ":\n");
        let mut written = self.handlers_start;
        for &(offset, descriptor) in &self.types {
            write_bytes(&self.bytes[written..offset], text);
            put!(text, "\t.long ", Cell(descriptor), "-.\n");
            written = offset + TYPE_BYTES;
        }
        if let Some(end) = self.types_end {
            write_bytes(&self.bytes[written..end], text);
            put!(text, label(4), ":\n");
            write_bytes(&self.bytes[end..], text);
        }
    }
}

/// Landing pads count from the function's start.
fn header(has_types: bool) -> [u8; 2] {
    [gimli::DW_EH_PE_omit.0, if has_types { DISTANCE_TO_CELL.0 } else { gimli::DW_EH_PE_omit.0 }]
}
