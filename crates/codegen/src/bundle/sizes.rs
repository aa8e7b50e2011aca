//! How many words an instruction may take. Branches get their sizes after packets are formed, so each is given room
//! for the farthest that its target can turn out to be.

use tenonc_ir::{Block, Table};
use tenonc_isa::{Chunk, Encoding, Guard, Isa, Opcode, OperandKind, PacketFormat};
use tenonc_mir::{Function, Operand};

/// Nothing says how long inline assembly is.
const UNKNOWN_BYTES: i64 = 1 << 32;

#[derive(Default)]
pub(super) struct Sizes {
    /// The start and the end of each block, if everything were as long as it can be.
    extents: Table<Block, (i64, i64)>,
}

impl Sizes {
    pub fn measure(&mut self, isa: &Isa, format: &PacketFormat, function: &Function) {
        self.extents.reset(function.blocks.len(), (0, 0));
        let mut end = 0;
        for &block in &function.layout {
            end += (1 << function.blocks[block].align_log2) - 1;
            let start = end;
            for inst in &function.blocks[block].insts {
                end += match (inst.opcode, isa[inst.opcode].packing.mark) {
                    (Opcode::INLINE_ASM, _) => UNKNOWN_BYTES,
                    (_, Some((word, _))) => (i64::from(word) + 2) * i64::from(format.word_bytes),
                    (opcode, None) => bytes(isa, opcode, function.operands(inst), |_| i64::MAX).into(),
                };
            }
            self.extents[block] = (start, end);
        }
    }

    /// For an instruction of `block`.
    pub fn bytes(&self, isa: &Isa, block: Block, opcode: Opcode, operands: &[Operand]) -> u32 {
        let (start, end) = self.extents[block];
        // A branch is in one of its block's last two packets.
        let from = if isa[opcode].effects.contains(tenonc_isa::Effects::BRANCH) { start.max(end - 64) } else { start };
        bytes(isa, opcode, operands, |target| (self.extents[target].0 - from).max(end - self.extents[target].0))
    }
}

#[inline]
fn bytes(isa: &Isa, opcode: Opcode, operands: &[Operand], distance: impl Fn(Block) -> i64) -> u32 {
    let mut most = 0;
    for encoding in &isa[opcode].encodings {
        most = most.max(length(isa, opcode, encoding, operands));
        let is_sure = |guard: &Guard| match *guard {
            Guard::Fits { operand, range } => match operands.get(usize::from(operand)) {
                Some(&Operand::Block(target)) => distance(target) <= range.most,
                Some(&Operand::Immediate(value)) => range.contains(value),
                _ => false,
            },
            _ => false,
        };
        if encoding.features == 0 && encoding.short_part.is_none() && encoding.guards.iter().all(is_sure) {
            break;
        }
    }
    most
}

#[inline]
fn length(isa: &Isa, opcode: Opcode, encoding: &Encoding, operands: &[Operand]) -> u32 {
    let bits = encoding.chunks.iter().map(|chunk| match *chunk {
        Chunk::Word(ref word) => word.bits.into(),
        Chunk::Part { operand, part } => {
            let (OperandKind::Address(kind), Operand::Address(address)) =
                (isa[opcode].operands[usize::from(operand)].kind, &operands[usize::from(operand)])
            else {
                return 0;
            };
            let mut most = 0;
            for form in isa.address_kinds[kind].forms.iter().filter(|form| address.has_shape(&form.shape)) {
                most = form.parts[usize::from(part)].iter().map(|word| u32::from(word.bits)).sum::<u32>().max(most);
                if form.guards.is_empty() {
                    break;
                }
            }
            most
        }
    });
    bits.sum::<u32>() / 8
}
