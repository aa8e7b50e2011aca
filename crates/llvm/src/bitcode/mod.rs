//! Reads bitcode. The module's tables are decoded at once; a function's body when it is asked for, on any thread.

mod codes;
mod constants;
mod debug;
mod function;
mod globals;
mod instruction;
mod metadata;
mod stream;
mod tables;

use std::ops::Range;
use std::sync::Arc;

use tenonc_ir::{Bodies, Error, Function, Label, Module, Result, Span, SymbolId, Table, bail};

use self::codes::block;
use self::stream::{Block, BlockInfo, Entry, Extent};
use self::tables::{AttributeTable, TypeTable};
use crate::ReadOptions;
use crate::constant::{Form, Pool};
use crate::lower::Intrinsic;

const MAGIC: &[u8] = b"BC\xC0\xDE";
const WRAPPER_MAGIC: &[u8] = &0x0B17_C0DE_u32.to_le_bytes();

pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

/// A file, and all that its function bodies refer to.
#[derive(Default)]
struct Bitcode {
    path: String,
    /// From the magic number on.
    bytes: Vec<u8>,
    /// How many bytes of wrapper came before that.
    wrapper_len: usize,
    keep_names: bool,
    block_info: BlockInfo,
    types: TypeTable,
    attributes: AttributeTable,
    /// The symbols of the first values, which are the globals.
    globals: Vec<SymbolId>,
    /// The module's values: its globals, then its constants.
    constants: Pool,
    metadata: metadata::Index,
    type_paths: metadata::TypePaths,
    intrinsics: Table<SymbolId, Option<Intrinsic>>,
    bodies: Table<SymbolId, Option<Extent>>,
    /// The blocks whose addresses the module's constants take, in order.
    labels: Vec<(SymbolId, Label)>,
    alloca_address_space: u64,
    scopes: Vec<tenonc_ir::Scope>,
}

/// The module block's own records, and where its inner blocks are. They are written in an order that does not suit
/// reading: types come before the layout that sizes them.
#[derive(Default)]
struct Outline {
    records: Vec<Record>,
    operands: Vec<u64>,
    blocks: Vec<Extent>,
}

struct Record {
    code: u32,
    operands: Span,
    position: usize,
}

impl Outline {
    fn blocks(&self, id: u32) -> impl Iterator<Item = Extent> {
        self.blocks.iter().copied().filter(move |extent| extent.id == id)
    }

    fn operands(&self, record: &Record) -> &[u64] {
        &self.operands[record.operands.range()]
    }

    /// Empty if there is no such record.
    fn find(&self, code: u32) -> &[u64] {
        self.records.iter().find(|record| record.code == code).map_or(&[], |record| self.operands(record))
    }
}

pub fn read(path: &str, bytes: Vec<u8>, options: &ReadOptions) -> Result<(Module, Box<dyn Bodies>)> {
    let mut file = Bitcode { path: path.to_owned(), bytes, keep_names: options.keep_names, ..Bitcode::default() };
    let mut position = 0;
    match file.read_module(options, &mut position) {
        Ok(module) => Ok((module, Box::new(Shared(Arc::new(file))))),
        Err(error) => Err(file.locate(error, position)),
    }
}

/// A function's alias tags are decoded from the file long after its body is.
struct Shared(Arc<Bitcode>);

impl Bodies for Shared {
    fn read(&self, module: &Module, symbol: SymbolId, into: &mut Function) -> Result<()> {
        let (file, name) = (&self.0, &module.symbols[symbol].name);
        let Some(&Some(extent)) = file.bodies.get(symbol) else { bail!("`{name}` has no body") };
        let mut position = extent.start;
        function::read(file, module, symbol, extent, into, &mut position).map_err(|error| {
            file.locate(Error::new(error.message()).with_place(format!("in function `{name}`")), position)
        })
    }

    fn size(&self, symbol: SymbolId) -> usize {
        self.0.bodies.get(symbol).copied().flatten().map_or(0, |extent| (extent.end - extent.start) / 64)
    }
}

/// Runs `read` on a block, and leaves in `position` how far it came.
fn within<T>(mut block: Block<'_>, position: &mut usize, read: impl FnOnce(&mut Block<'_>) -> Result<T>) -> Result<T> {
    let result = read(&mut block);
    *position = block.bits.position;
    result
}

impl Bitcode {
    fn block(&self, extent: Extent) -> Block<'_> {
        Block::new(&self.bytes, &self.block_info, extent)
    }

    /// `position` is in bits.
    fn locate(&self, error: Error, position: usize) -> Error {
        error.with_place(format!("at byte {} of {}", self.wrapper_len + position / 8, self.path))
    }

    /// Keeps in `position` the place that an error is to name.
    fn read_module(&mut self, options: &ReadOptions, position: &mut usize) -> Result<Module> {
        self.unwrap()?;
        let (extent, strings) = within(self.block(Extent::top_level(&self.bytes)), position, find_module)?;
        let outline = within(self.block(extent), position, outline)?;
        let mut module = Module::default();
        *position = extent.start;
        self.read_target(&outline, options, &mut module)?;
        if let Some(extent) = outline.blocks(block::INFO).next() {
            *position = extent.start;
            self.block_info = BlockInfo::read(&self.bytes, extent)?;
        }
        self.read_tables(&outline, &mut module, position)?;
        if let Some(extent) = outline.blocks(block::SCOPE_NAMES).next() {
            let names = within(self.block(extent), position, self::outline)?;
            let bytes = |record| names.operands(record).iter().map(|&byte| byte as u8).collect::<Vec<_>>();
            self.scopes = names.records.iter().map(|record| tenonc_ir::Scope::from_name(&bytes(record))).collect();
        }
        let pending = self.declare_globals(&outline, strings, &mut module, position)?;
        for extent in outline.blocks(block::CONSTANTS) {
            within(Block::new(&self.bytes, &self.block_info, extent), position, |block| {
                constants::read(block, &mut Vec::new(), &self.types, &self.globals, &mut self.constants)
            })?;
        }
        self.define_globals(&pending, &outline, &mut module, position)?;
        self.labels.extend(self.constants.iter().filter_map(|constant| match constant.form {
            Form::BlockAddress(function, label) => Some((function, label)),
            _ => None,
        }));
        self.labels.sort_unstable();
        self.intrinsics = module.symbols.values().iter().map(|symbol| Intrinsic::classify(&symbol.name.0)).collect();
        module.flags = metadata::Metadata::new(self, &metadata::Index::default()).module_flags();
        module.abi = metadata::Metadata::new(self, &metadata::Index::default()).target_abi().unwrap_or_default();
        debug::read_module(self, &mut module)?;
        Ok(module)
    }

    /// Drops the header that Darwin's tools put around bitcode.
    fn unwrap(&mut self) -> Result<()> {
        if self.bytes.starts_with(WRAPPER_MAGIC) {
            let field = |index: usize| stream::Bits::new(&self.bytes, index * 32).fixed(32) as usize;
            let (offset, size) = (field(2), field(3));
            let inner = self.bytes.get(offset..offset.saturating_add(size)).filter(|inner| inner.starts_with(MAGIC));
            (self.bytes, self.wrapper_len) = (inner.ok_or_else(stream::truncated)?.to_vec(), offset);
        }
        Ok(())
    }

    fn read_tables(&mut self, outline: &Outline, module: &mut Module, position: &mut usize) -> Result<()> {
        for id in [block::TYPES, block::ATTRIBUTE_GROUPS, block::ATTRIBUTE_LISTS, block::METADATA] {
            let Some(extent) = outline.blocks(id).next() else { continue };
            within(Block::new(&self.bytes, &self.block_info, extent), position, |block| match id {
                block::TYPES => self.types.read(block, &mut module.types),
                block::ATTRIBUTE_GROUPS => self.attributes.read_groups(block, &self.types),
                block::ATTRIBUTE_LISTS => self.attributes.read_lists(block),
                _ => self.metadata.read(&self.bytes, block, extent),
            })?;
        }
        Ok(())
    }
}

/// Finds the module's block, and the bytes of the string table that follows it.
fn find_module(top_level: &mut Block<'_>) -> Result<(Extent, Range<usize>)> {
    let (mut module, mut record) = (None, Vec::new());
    loop {
        let Entry::Block(extent) = top_level.next(&mut record)? else { return Err(stream::truncated()) };
        match (extent.id, module) {
            (block::MODULE, None) => module = Some(extent),
            (block::MODULE, Some(_)) => bail!("the file holds more than one module"),
            (block::STRINGS, Some(module)) => {
                let mut strings = top_level.enter(extent);
                strings.next_record(&mut record)?;
                return Ok((module, strings.blob));
            }
            _ => {}
        }
    }
}

fn outline(block: &mut Block<'_>) -> Result<Outline> {
    let (mut outline, mut record) = (Outline::default(), Vec::new());
    loop {
        let position = block.bits.position;
        match block.next(&mut record)? {
            Entry::Record(code) => {
                let operands = Span::append(&mut outline.operands, record.iter().copied());
                outline.records.push(Record { code, operands, position });
            }
            Entry::Block(extent) => outline.blocks.push(extent),
            Entry::End => return Ok(outline),
        }
    }
}
