//! Reads a function's block: its constants, its instructions, and the names and metadata that follow them.
//!
//! Values are numbered in one sequence: the module's, the arguments, the function's constants, then the results of
//! instructions. Those after the module's are the locals of [`Lowering`], where constants stay `NONE`.

use std::cell::RefCell;
use std::sync::Arc;

use tenonc_ir::{Block, Function, Label, Module, Name, Result, SymbolId, Value, bail};

use super::codes::block;
use super::instruction::{Decoder, code};
use super::metadata::{self, Metadata};
use super::stream::{self, Entry, Extent, Operands};
use super::{Bitcode, constants};
use crate::alias::{Attached, Tagger};
use crate::constant::{Constants, Form, Pool};
use crate::lower::{Lowering, State};

#[derive(Default)]
struct Scratch {
    state: State,
    constants: Pool,
    record: Vec<u64>,
    args: Vec<Value>,
    instructions: Vec<Value>,
    metadata: metadata::Index,
    tagger: Tagger,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Leaves in `position` how far it came.
pub fn read(
    file: &Arc<Bitcode>,
    module: &Module,
    symbol: SymbolId,
    extent: Extent,
    function: &mut Function,
    position: &mut usize,
) -> Result<()> {
    SCRATCH.with_borrow_mut(|scratch| {
        scratch.state.begin(module, symbol, function)?;
        super::within(file.block(extent), position, |body| read_body(file, module, body, function, scratch))
    })
}

fn read_body(
    file: &Arc<Bitcode>,
    module: &Module,
    body: &mut stream::Block<'_>,
    function: &mut Function,
    scratch: &mut Scratch,
) -> Result<()> {
    let Scratch { state, constants: pool, record, args, instructions, metadata, tagger } = scratch;
    let (Entry::Record(code::DECLARE_BLOCKS), &[block_count]) = (body.next(record)?, record.as_slice()) else {
        bail!("a function does not start with its number of blocks");
    };
    if block_count > body.remaining_bits() as u64 / 2 {
        return Err(stream::truncated());
    }
    for _ in 1..block_count {
        function.add_block();
    }

    // The constants come first, if there are any.
    let first_local = file.constants.end();
    pool.reset(first_local + state.locals.len() as u32);
    let start = body.bits.position;
    match body.next(record)? {
        Entry::Block(extent) if extent.id == block::CONSTANTS => {
            constants::read(&mut file.block(extent), record, &file.types, &file.globals, pool)?;
        }
        _ => body.bits.position = start,
    }
    state.locals.resize((pool.end() - first_local) as usize, Value::NONE);

    let constants = Constants { module: &file.constants, function: pool };
    let lower = Lowering { module, constants, function, state };
    instructions.clear();
    let mut decoder = Decoder {
        file,
        lower,
        first_local,
        args,
        instructions,
        has_bundles: false,
        debug: super::debug::Reader::new(module).map(Box::new),
        unindexed: None,
        metadata: Default::default(),
    };
    label_blocks(file, &mut decoder.lower)?;
    let mut own_metadata = None;
    loop {
        match body.next(record)? {
            Entry::Record(code) => decoder.record(code, Operands(record))?,
            Entry::Block(extent) => match extent.id {
                block::METADATA => {
                    (own_metadata, decoder.unindexed) = (Some(extent), Some(extent));
                    decoder.debug_nodes(extent)?;
                }
                block::ATTACHMENTS => {
                    let attached = attach(&mut decoder, extent, record, own_metadata, metadata, tagger);
                    decoder.lower.function.alias_tags = metadata::alias_tags(file, own_metadata, tagger.take());
                    attached?;
                }
                block::VALUE_NAMES if file.keep_names => read_names(&mut decoder, extent, record)?,
                block::CONSTANTS => bail!("constants come after instructions"),
                _ => {}
            },
            Entry::End if decoder.lower.state.block.index() == decoder.lower.function.block_count() => {
                if let Some(debug) = decoder.debug {
                    debug.collector.finish(&mut decoder.lower);
                }
                return decoder.lower.finish();
            }
            Entry::End => bail!("a block has no terminator"),
        }
    }
}

/// Labels the blocks whose addresses the module's constants or the function's own take.
fn label_blocks(file: &Bitcode, lower: &mut Lowering<'_>) -> Result<()> {
    let symbol = lower.function.symbol;
    let from_module = file.labels[file.labels.partition_point(|label| label.0 < symbol)..].iter();
    let from_module = from_module.take_while(|label| label.0 == symbol).map(|label| label.1);
    let own = lower.constants.function.iter().filter_map(|constant| match constant.form {
        Form::BlockAddress(function, label) if function == symbol => Some(label),
        _ => None,
    });
    from_module.chain(own).try_for_each(|label: Label| lower.label_block(label))
}

/// Applies the metadata that is attached to instructions. The function's `own` is indexed only if it is needed.
fn attach(
    decoder: &mut Decoder<'_>,
    extent: Extent,
    record: &mut Vec<u64>,
    mut own: Option<Extent>,
    index: &mut metadata::Index,
    tagger: &mut Tagger,
) -> Result<()> {
    let file = decoder.file;
    let mut block = file.block(extent);
    index.clear();
    while block.next_record(record)?.is_some() {
        // A record of pairs alone is about the function itself.
        let Some((&instruction, pairs)) = record.split_first().filter(|_| record.len() % 2 == 1) else {
            decoder.find_subprogram(record);
            continue;
        };
        let Some(value) = decoder.instructions.get(instruction as usize).and_then(|value| value.get()) else {
            continue;
        };
        let mut attached = Attached::default();
        for pair in pairs.chunks_exact(2) {
            match pair[0] {
                metadata::kind::TYPE => attached.ty = Some(pair[1] as u32),
                metadata::kind::ALIAS_SCOPE => attached.inside = Some(pair[1] as u32),
                metadata::kind::NO_ALIAS => attached.outside = Some(pair[1] as u32),
                metadata::kind::INVARIANT_LOAD => decoder.lower.mark_invariant(value),
                metadata::kind::MAKE_IMPLICIT => decoder.lower.mark_null_check(value),
                metadata::kind::UNPREDICTABLE => decoder.lower.mark_unpredictable(value),
                metadata::kind::PROFILE => {
                    if let Some(extent) = own.take() {
                        index.read(&file.bytes, &mut file.block(extent), extent)?;
                    }
                    if let Some(weights) = Metadata::new(file, index).branch_weights(pair[1]) {
                        decoder.lower.set_weights(value, &weights);
                    }
                }
                _ => {}
            }
        }
        tagger.tag(decoder.lower.function, value, attached);
    }
    Ok(())
}

fn read_names(decoder: &mut Decoder<'_>, extent: Extent, record: &mut Vec<u64>) -> Result<()> {
    const VALUE: u32 = 1;
    const BLOCK: u32 = 2;
    let (mut block, Lowering { function, state, .. }) = (decoder.file.block(extent), &mut decoder.lower);
    let mut names = Vec::new();
    while let Some(code) = block.next_record(record)? {
        let mut operands = Operands(record);
        let (id, name) = (operands.next()? as u32, Name(stream::bytes(operands.0).into()));
        match code {
            VALUE => names.push((id.wrapping_sub(decoder.first_local), name)),
            BLOCK if (id as usize) < function.block_count() => function.source.block_names.push((Block(id), name)),
            _ => {}
        }
    }
    // Of the locals that became the same value, the first names it.
    names.sort_unstable();
    function.source.names.extend(names.into_iter().filter_map(|(local, name)| Some((state.defined(local)?, name))));
    Ok(())
}
