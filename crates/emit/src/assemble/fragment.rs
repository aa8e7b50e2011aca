//! Assembles one statement of inline assembly by itself, so that its bytes can join those of a compiled function.

use tenonc_ir::{Error, Linkage, Module, Result, SymbolId};
use tenonc_mir::{Address, Anchor, Operand};

use super::layout::Filler;
use super::symbols::Definition;
use super::{Assembler, Vocabularies};
use crate::names::PRIVATE;
use crate::{Context, Encoded, Fixup, Scopes};

/// Code that means the same wherever it is put. Its fixups name the module's symbols.
pub(crate) struct Fragment {
    /// Each run of bytes, and the power of two to which it is aligned.
    pub runs: Vec<(u8, Encoded)>,
}

impl Fragment {
    /// Takes as much room as `text` is likely to, and mentions the symbols among its `operands`.
    pub fn stand_in(text: &[u8], operands: &[Operand]) -> Self {
        const BYTES_PER_STATEMENT: usize = 16;
        let statements = text.split(|byte| b";\n".contains(byte)).count();
        let fixups = operands.iter().filter_map(|operand| match *operand {
            Operand::Symbol { anchor, relocation, .. } | Operand::Address(Address { anchor, relocation, .. }) => {
                Some(Fixup { offset: 0, relocation, anchor, addend: 0 })
            }
            _ => None,
        });
        Self {
            runs: vec![(
                0,
                Encoded { bytes: vec![0; statements * BYTES_PER_STATEMENT], fixups: fixups.collect(), lacking: 0 },
            )],
        }
    }
}

/// Fails for text that is wrong, and also for text that has a meaning only within the whole module's.
pub(crate) fn assemble_fragment(
    context: &Context<'_>,
    vocabularies: &mut Vocabularies,
    (dialect, features): (usize, tenonc_isa::Features),
    text: &[u8],
) -> Result<Fragment> {
    let mut assembler = Assembler::new(context.isa, context.platform, dialect, vocabularies)?;
    (assembler.is_fragment, assembler.features) = (true, Scopes::new(features));
    assembler.read("<inline assembly>", text)?;
    assembler.lay_out()?;
    let encoded = assembler.contents(&assembler.sections[0])?;
    let fragment = assembler.fragment(context.module, encoded).filter(|_| assembler.dialect == dialect);
    fragment.ok_or_else(|| Error::new("the inline assembly depends on the rest of the module"))
}

fn find_symbol(module: &Module, name: &[u8]) -> Option<SymbolId> {
    let is_private = |id: &SymbolId| module.symbols[*id].linkage == Linkage::Private;
    let private = name.strip_prefix(PRIVATE).and_then(|name| module.find_symbol(name)).filter(is_private);
    private.or_else(|| module.find_symbol(name).filter(|id| !is_private(id)))
}

impl Assembler<'_> {
    fn fragment(&self, module: &Module, mut encoded: Encoded) -> Option<Fragment> {
        let mut defined = self.symbols.all.values().iter().filter(|symbol| symbol.definition != Definition::None);
        let has_shared_label =
            defined.any(|it| !it.is_temporary() || !it.is_anonymous && find_symbol(module, &it.name).is_some());
        if self.has_wider_effect || has_shared_label {
            return None;
        }
        for fixup in &mut encoded.fixups {
            let symbol =
                Some(&self.symbols.all[super::target_of(fixup)]).filter(|it| it.definition == Definition::None)?;
            fixup.anchor = Anchor::Symbol(find_symbol(module, &symbol.name)?);
        }
        encoded.fixups.sort_by_key(|fixup| fixup.offset);

        // Padding is cut out, so no distance may span any.
        let section = &self.sections[0];
        let has_distance = !section.fields.is_empty()
            || section.gaps.iter().any(|gap| match &gap.filler {
                Filler::Instruction(pending) => pending.is_movable,
                Filler::Packet(packet) => packet.members.iter().any(|member| member.is_movable),
                filler => !matches!(filler, Filler::Padding { .. }),
            });
        let (mut runs, mut start, mut align_log2) = (Vec::new(), 0, 0);
        let run = |start: u64, end: u64| {
            let fixups = encoded.fixups.iter().filter(|fixup| (start..end).contains(&fixup.offset.into()));
            let fixups = fixups.map(|fixup| Fixup { offset: fixup.offset - start as u32, ..*fixup }).collect();
            Encoded { bytes: encoded.bytes[start as usize..end as usize].to_vec(), fixups, lacking: 0 }
        };
        for gap in &section.gaps {
            let (Filler::Padding { align, byte, most }, end) = (&gap.filler, gap.at + gap.shift) else { continue };
            if byte.is_some() || *most < align - 1 || *align > 1 << 16 || has_distance && end > 0 {
                return None;
            }
            runs.push((align_log2, run(start, end - gap.size)));
            (start, align_log2) = (end, align.ilog2() as u8);
        }
        runs.push((align_log2, run(start, encoded.bytes.len() as u64)));
        Some(Fragment { runs })
    }
}
