//! The `.eh_frame` section, which tells unwinders and debuggers how to find each function's caller.

use gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EhFrame, EndianVec, FrameDescriptionEntry, FrameTable,
    Writer,
};
use gimli::{DwEhPe, Encoding, Register, RunTimeEndian};
use tenonc_ir::{Error, Result, SymbolId};
use tenonc_isa::{Isa, PhysReg};
use tenonc_mir::UnwindOp;

use crate::Context;
use crate::exceptions::{DISTANCE, DISTANCE_TO_CELL};
use crate::sections::{Content, Plan};

/// The state of the frame when any function is entered. Registers are DWARF's numbers.
#[derive(Clone, Copy, Debug)]
pub struct UnwindFacts {
    pub stack_pointer: u16,
    /// The distance from the stack pointer up to the canonical frame address.
    pub cfa_offset: i32,
    pub return_address: u16,
    /// Where the return address is, from the canonical frame address, if a call leaves it in memory.
    pub return_address_offset: Option<i32>,
    /// The offset of every saved register is a multiple of this.
    pub data_align: i8,
    /// The ELF type of the section, or `SHT_NULL` if the target has none.
    pub section_type: u32,
}

/// Which of the things that belong to a symbol the section refers to.
#[derive(Clone, Copy)]
pub(crate) enum Pointee {
    Code,
    ExceptionTable,
    Cell,
}

impl Pointee {
    const ALL: [Self; 3] = [Self::Code, Self::ExceptionTable, Self::Cell];

    fn of(self, symbol: SymbolId) -> Address {
        Address::Symbol { symbol: symbol.index(), addend: self as i64 }
    }
}

pub(crate) struct Frames {
    bytes: EndianVec<RunTimeEndian>,
    /// The places that hold a 32-bit distance.
    pub pointers: Vec<(u64, Pointee, SymbolId)>,
}

impl Frames {
    pub fn new(context: &Context<'_>, plan: &Plan<'_>) -> Result<Self> {
        let (isa, facts) = (context.isa, &context.platform.unwind);
        let encoding = Encoding { address_size: isa.pointer.bytes() as u8, format: gimli::Format::Dwarf32, version: 1 };
        let (code_align, return_address) = (context.platform.instruction_align as u8, Register(facts.return_address));
        let mut common = CommonInformationEntry::new(encoding, code_align, facts.data_align, return_address);
        common.fde_address_encoding = DISTANCE;
        common.add_instruction(CallFrameInstruction::Cfa(Register(facts.stack_pointer), facts.cfa_offset));
        if let Some(offset) = facts.return_address_offset {
            common.add_instruction(CallFrameInstruction::Offset(return_address, offset));
        }

        let mut table = FrameTable::default();
        let plain = table.add_cie(common.clone());
        common.lsda_encoding = Some(DISTANCE);
        // In the order that the text has them, so that assembling it gives the same bytes.
        for item in plan.sections.iter().flat_map(|section| &section.items) {
            let Content::Function(code) = item.content else { continue };
            let Some(steps) = &code.unwind else { continue };
            let mut entry = FrameDescriptionEntry::new(Pointee::Code.of(code.symbol), code.encoded.bytes.len() as u32);
            for &(offset, op) in steps {
                if let UnwindOp::Window(..) = op {
                    // `DW_CFA_GNU_window_save`, by the name that another architecture gives its number.
                    entry.add_instruction(offset, CallFrameInstruction::NegateRaState);
                }
                entry.add_instruction(offset, instruction(isa, op)?);
            }
            let shared = code.exceptions.as_ref().map_or(plain, |exceptions| {
                entry.lsda = Some(Pointee::ExceptionTable.of(code.symbol));
                common.personality = Some((DISTANCE_TO_CELL, Pointee::Cell.of(exceptions.personality)));
                table.add_cie(common.clone())
            });
            table.add_fde(shared, entry);
        }

        let endian = if context.module.types.layout.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
        let mut section = EhFrame(Self { bytes: EndianVec::new(endian), pointers: Vec::new() });
        table
            .write_eh_frame(&mut section)
            .map_err(|error| Error::new(format!("internal error: .eh_frame: {error}")))?;
        Ok(section.0)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into_vec()
    }
}

impl Writer for Frames {
    type Endian = RunTimeEndian;

    fn endian(&self) -> RunTimeEndian {
        self.bytes.endian()
    }

    fn len(&self) -> usize {
        self.bytes.len()
    }

    fn write(&mut self, bytes: &[u8]) -> gimli::write::Result<()> {
        self.bytes.write(bytes)
    }

    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> gimli::write::Result<()> {
        self.bytes.write_at(offset, bytes)
    }

    fn write_eh_pointer(&mut self, address: Address, _: DwEhPe, _: u8) -> gimli::write::Result<()> {
        let Address::Symbol { symbol, addend } = address else { return Err(gimli::write::Error::InvalidAddress) };
        self.pointers.push((self.len() as u64, Pointee::ALL[addend as usize], SymbolId(symbol as u32)));
        self.write_u32(0)
    }
}

pub(crate) fn dwarf_number(isa: &Isa, register: PhysReg) -> Result<u16> {
    let register = &isa.registers[register];
    register.dwarf_number.ok_or_else(|| Error::new(format!("the register `{}` has no DWARF number", register.name)))
}

fn instruction(isa: &Isa, op: UnwindOp) -> Result<CallFrameInstruction> {
    let number = |register| dwarf_number(isa, register).map(Register);
    Ok(match op {
        UnwindOp::Cfa(register, offset) => CallFrameInstruction::Cfa(number(register)?, offset),
        UnwindOp::CfaOffset(offset) => CallFrameInstruction::CfaOffset(offset),
        UnwindOp::CfaRegister(register) => CallFrameInstruction::CfaRegister(number(register)?),
        UnwindOp::Saved(register, offset) => CallFrameInstruction::Offset(number(register)?, offset),
        UnwindOp::Restored(register) => CallFrameInstruction::Restore(number(register)?),
        UnwindOp::ToggleSigned => CallFrameInstruction::NegateRaState,
        UnwindOp::Window(from, to) => CallFrameInstruction::Register(number(from)?, number(to)?),
        UnwindOp::RememberState => CallFrameInstruction::RememberState,
        UnwindOp::RestoreState => CallFrameInstruction::RestoreState,
    })
}
