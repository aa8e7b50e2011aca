//! Turns one laid-out function into a result that stands on its own.

use tenonc_ir::{Block, CallFlags, Error, FunctionFlags, Label, Result, SymbolId, Table, bail};
use tenonc_isa::Opcode;
use tenonc_mir::{BlockAddressId, Constant, Function, Inst, Operand, UnwindOp};

use crate::assemble::{Fragment, Vocabularies, assemble_fragment};
use crate::encode::{Encoded, Fixup};
use crate::exceptions::{self, ExceptionTable, Region};
use crate::fault_map::{self, Fault};
use crate::inline::Inline;
use crate::relax::{Position, Relaxer};
use crate::{Context, Format, listing};

/// A compiled function. Offsets count from its start.
#[derive(Debug, Default)]
pub struct Code {
    pub symbol: SymbolId,
    pub(crate) align: u64,
    pub(crate) encoded: Encoded,
    /// Its instructions as assembly, if that is the format.
    pub(crate) text: Vec<u8>,
    pub(crate) constants: Vec<Constant>,
    pub(crate) jump_tables: Vec<JumpTable>,
    /// The blocks, of any function, whose addresses it takes.
    pub(crate) block_addresses: Table<BlockAddressId, (SymbolId, Label)>,
    /// Where its own labelled blocks are, sorted.
    pub(crate) labels: Vec<(Label, u32)>,
    /// Its implicit null checks, in order.
    pub(crate) faults: Vec<Fault>,
    /// `None` if it needs no unwind table.
    pub(crate) unwind: Option<Vec<(u32, UnwindOp)>>,
    pub source_map: Option<Box<tenonc_mir::debug::SourceMap>>,
    pub(crate) exceptions: Option<Box<ExceptionTable>>,
    /// Why some of its inline assembly could not be assembled by itself. Its bytes are then only a guess at its size.
    pub(crate) obstacle: Option<Error>,
}

#[derive(Debug)]
pub(crate) struct JumpTable {
    /// Each block, and its offset.
    pub entries: Vec<(Block, u32)>,
    pub is_relative: bool,
}

impl Code {
    /// Whether its inline assembly has a meaning only within the text of the whole module.
    pub fn needs_whole_text(&self) -> bool {
        self.obstacle.is_some()
    }

    pub(crate) fn label_offset(&self, label: Label) -> Option<u32> {
        self.labels.binary_search_by_key(&label, |entry| entry.0).ok().map(|index| self.labels[index].1)
    }
}

/// The pass, with buffers that are reused from one function to the next.
#[derive(Default)]
pub struct Emitter {
    relaxer: Relaxer,
    seals: crate::packets::Seals,
    unwind: Vec<(Position, UnwindOp)>,
    keeps_offsets: bool,
    /// Where each instruction starts, if that is asked for or the module has debug information.
    starts: Option<Vec<Position>>,
    regions: Vec<Region>,
    /// Where each of them begins.
    bounds: Vec<Position>,
    vocabularies: Vocabularies,
    /// What inline assembly asks for.
    align_log2: u8,
    obstacle: Option<Error>,
    faults: Vec<(fault_map::Kind, Position, Block)>,
}

impl Emitter {
    /// One that has [`Self::offsets`] for any module.
    pub fn keeping_offsets() -> Self {
        Self { keeps_offsets: true, ..Self::default() }
    }

    /// `function` is changed only where a branch cannot reach its target.
    pub fn run(&mut self, context: &Context<'_>, function: &mut Function) -> Result<Code> {
        self.starts = (self.keeps_offsets || context.module.debug.is_some()).then(Vec::new);
        // Assembly is encoded too: not every assembler can rescue a branch, or refuses an operand that is too wide.
        self.encode(context, function)?;
        while !self.relaxer.relax(context.isa, function)? {
            self.encode(context, function)?;
        }
        let relaxer = &self.relaxer;

        let symbol = &context.module.symbols[function.symbol];
        let (flags, call_flags) = symbol.function().map(|info| (info.flags, info.call_flags)).unwrap_or_default();
        let personality = symbol.function().and_then(|info| info.personality).filter(|_| !self.regions.is_empty());
        let exceptions = personality.map(|personality| {
            let bounds: Vec<_> =
                self.bounds.iter().chain([&relaxer.position()]).map(|&at| relaxer.offset(at)).collect();
            let block_offset = |block| relaxer.block_offset(block);
            let is_fixed = context.platform.marking.is_some_and(|marking| marking.may_shrink_code());
            Box::new(ExceptionTable::new(
                personality,
                &function.exceptions,
                &self.regions,
                &bounds,
                block_offset,
                is_fixed,
            ))
        });
        let unwinds = flags.contains(FunctionFlags::UNWIND_TABLE)
            || !call_flags.contains(CallFlags::NO_UNWIND)
            || exceptions.is_some()
            || self.starts.is_some();
        let unwinds = unwinds && context.platform.unwind.section_type != object::elf::SHT_NULL;
        let mut align = symbol.align.max(match flags.contains(FunctionFlags::OPTIMIZE_SIZE) {
            true => context.platform.instruction_align,
            false => context.platform.function_align,
        });
        align = align.max(1 << self.align_log2);
        let mut labels = Vec::new();
        for &block in &function.layout {
            let data = &function.blocks[block];
            align = align.max(1 << data.align_log2);
            labels.extend(data.label.map(|label| (label, relaxer.block_offset(block))));
        }
        labels.sort_unstable();
        let jump_tables = function.jump_tables.values().iter().map(|table| JumpTable {
            entries: table.entries.iter().map(|&entry| (Block(entry), relaxer.block_offset(Block(entry)))).collect(),
            is_relative: table.is_relative,
        });
        let faults = self.faults.iter().map(|&(kind, position, handler)| Fault {
            kind,
            offset: relaxer.offset(position),
            handler,
            handler_offset: relaxer.block_offset(handler),
        });
        let mut encoded = relaxer.finish(context.isa, function)?;
        self.seals.apply(context.isa, function, relaxer, &mut encoded);
        Ok(Code {
            symbol: function.symbol,
            align,
            encoded,
            text: match context.format {
                Format::Assembly => listing::write(context, function, unwinds)?,
                Format::Object => Vec::new(),
            },
            constants: function.constants.values().to_vec(),
            jump_tables: jump_tables.collect(),
            block_addresses: function.block_addresses.clone(),
            labels,
            exceptions,
            obstacle: self.obstacle.take(),
            faults: faults.collect(),
            source_map: None,
            unwind: unwinds.then(|| self.unwind.iter().map(|&(position, op)| (relaxer.offset(position), op)).collect()),
        })
    }

    /// For a module with debug information: where each instruction of the last function starts, and then its end.
    pub fn offsets(&self) -> Option<Vec<u32>> {
        let positions = self.starts.as_ref()?.iter().copied().chain([self.relaxer.position()]);
        Some(positions.map(|position| self.relaxer.offset(position)).collect())
    }

    fn encode(&mut self, context: &Context<'_>, function: &Function) -> Result<()> {
        let isa = context.isa;
        (self.align_log2, self.obstacle) = (0, None);
        self.relaxer.start(function);
        self.unwind.clear();
        self.starts.iter_mut().for_each(Vec::clear);
        self.regions = exceptions::regions(isa, function);
        self.bounds.clear();
        self.faults.clear();
        self.seals.clear();
        let mut packet = 0;
        for &block in &function.layout {
            self.relaxer.add_block(block, function.blocks[block].align_log2);
            if isa.packet.is_some() {
                while function.packets.get(packet).is_some_and(|packet| packet.block == block) {
                    self.packet(context, function, packet)?;
                    packet += 1;
                }
                continue;
            }
            for (position, inst) in function.blocks[block].insts.iter().enumerate() {
                self.starts.iter_mut().for_each(|starts| starts.push(self.relaxer.position()));
                if self.regions.get(self.bounds.len()).is_some_and(|region| region.start == (block, position)) {
                    self.bounds.push(self.relaxer.position());
                }
                if let Some(&Operand::Block(handler)) = function.operands(inst).last()
                    && function.fault_target(isa, inst).is_some()
                {
                    self.faults.push((fault_map::Kind::of(&isa[inst.opcode]), self.relaxer.position(), handler));
                }
                match inst.opcode.is_pseudo() {
                    true => self.pseudo(context, function, inst),
                    false => self.relaxer.add(isa, function, (block, position), inst),
                }
                .map_err(|error| error.at(inst.origin))?;
            }
        }
        if self.relaxer.fixed.bytes.len() > i32::MAX as usize {
            bail!("the code is larger than 2 GiB");
        }
        Ok(())
    }

    /// All of its instructions count as starting where it does.
    fn packet(&mut self, context: &Context<'_>, function: &Function, number: usize) -> Result<()> {
        let (packet, start) = (&function.packets[number], self.relaxer.position());
        self.starts.iter_mut().for_each(|starts| starts.extend(std::iter::repeat_n(start, packet.len.into())));
        match &function.blocks[packet.block].insts[packet.start as usize] {
            inst if inst.opcode.is_pseudo() => {
                self.pseudo(context, function, inst).map_err(|error| error.at(inst.origin))
            }
            _ => self.seals.encode(context.isa, function, number, &mut self.relaxer),
        }
    }

    fn pseudo(&mut self, context: &Context<'_>, function: &Function, inst: &Inst) -> Result<()> {
        let isa = context.isa;
        match (inst.opcode, function.operands(inst)) {
            (Opcode::UNWIND, &[Operand::Immediate(index), ..]) => {
                self.unwind.push((self.relaxer.position(), function.unwind_ops[index as usize]));
            }
            (Opcode::INLINE_ASM, _) => {
                Inline::new(context, function, inst).map_or(Ok(()), |inline| self.inline(context, &inline))?;
            }
            (Opcode::UNWINDS_TO, _) => {}
            (Opcode::ENTRY | Opcode::UNDEFINED | Opcode::LIFETIME_START | Opcode::LIFETIME_END, _) => {}
            (opcode, _) => bail!("internal error: `{}` is left in the final code", isa.instruction_name(opcode)),
        }
        Ok(())
    }

    fn inline(&mut self, context: &Context<'_>, inline: &Inline<'_>) -> Result<()> {
        let text = inline.text()?;
        let fragment =
            assemble_fragment(context, &mut self.vocabularies, (inline.dialect, self.relaxer.features()), &text)
                .unwrap_or_else(|error| {
                    // A mistake is a better thing to report than a mere need for the rest of the module.
                    self.obstacle = self.obstacle.take().filter(Error::has_excerpt).or(Some(error));
                    Fragment::stand_in(&text, inline.operands)
                });
        for (align_log2, run) in fragment.runs {
            self.align_log2 = self.align_log2.max(align_log2);
            self.relaxer.align(align_log2);
            let (fixed, start) = (&mut self.relaxer.fixed.fixups, self.relaxer.fixed.bytes.len() as u32);
            fixed.extend(run.fixups.iter().map(|fixup| Fixup { offset: start + fixup.offset, ..*fixup }));
            self.relaxer.fixed.bytes.extend(run.bytes);
        }
        Ok(())
    }
}
