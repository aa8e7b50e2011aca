//! Finds metadata nodes by number without building them, and decodes the few that code generation uses.
//!
//! A module's metadata is numbered first, and each function's own goes on from there. With debug information it is
//! most of the file, so the index that the writer leaves is used in place of a walk when there is one.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use tenonc_ir::{AliasTags, Result, TypePath};

use super::Bitcode;
use super::stream::{self, Bits, Block, Extent};
use crate::alias::{self, Attached, Nodes};
use crate::constant::{ConstantId, Form};

pub const VALUE: u32 = 2;
pub const NODE: u32 = 3;
pub const NAME: u32 = 4;
pub const DISTINCT_NODE: u32 = 5;
pub const KIND: u32 = 6;
pub const NAMED_NODE: u32 = 10;
pub const STRINGS: u32 = 35;
pub const GLOBAL_ATTACHMENT: u32 = 36;
pub const INDEX_OFFSET: u32 = 38;
pub const INDEX: u32 = 39;

/// The kinds of attachment whose numbers LLVM fixes.
pub mod kind {
    pub const DEBUG: u64 = 0;
    pub const TYPE: u64 = 1;
    pub const PROFILE: u64 = 2;
    pub const INVARIANT_LOAD: u64 = 6;
    pub const ALIAS_SCOPE: u64 = 7;
    pub const NO_ALIAS: u64 = 8;
    pub const MAKE_IMPLICIT: u64 = 14;
    pub const UNPREDICTABLE: u64 = 15;
}

/// Where the items of one metadata block are. Its strings are numbered first, then its records.
#[derive(Default)]
pub struct Index {
    pub extent: Option<Extent>,
    pub strings: Vec<Range<usize>>,
    /// In bits.
    records: Vec<usize>,
    module_flags: Vec<u64>,
}

impl Index {
    pub fn clear(&mut self) {
        self.extent = None;
        self.strings.clear();
        self.records.clear();
    }

    pub fn read(&mut self, bytes: &[u8], block: &mut Block<'_>, extent: Extent) -> Result<()> {
        self.clear();
        self.extent = Some(extent);
        let (mut record, mut names_flags, mut indexed_from) = (Vec::new(), false, 0);
        loop {
            let position = block.bits.position;
            let Some(code) = block.next_record(&mut record)? else { return Ok(()) };
            match (code, record.as_slice()) {
                (STRINGS, &[count, offset]) => self.add_strings(bytes, block.blob.clone(), count, offset)?,
                (INDEX_OFFSET, &[low, high]) => {
                    indexed_from = block.bits.position;
                    block.bits.position += ((low | high << 32) as usize).min(block.remaining_bits());
                }
                (INDEX, distances) => self.records.extend(distances.iter().map(|&distance| {
                    indexed_from = indexed_from.wrapping_add(distance as usize);
                    indexed_from
                })),
                (NAME, name) => names_flags = stream::bytes(name) == b"llvm.module.flags",
                (NAMED_NODE, nodes) if names_flags => self.module_flags = nodes.to_vec(),
                (NAMED_NODE | KIND | GLOBAL_ATTACHMENT, _) => {}
                _ => self.records.push(position),
            }
        }
    }

    /// The blob holds the strings' lengths and then, from `offset`, their bytes.
    pub fn add_strings(&mut self, bytes: &[u8], blob: Range<usize>, count: u64, offset: u64) -> Result<()> {
        if offset > blob.len() as u64 || count > offset * 8 / 6 {
            return Err(stream::truncated());
        }
        let (mut lengths, mut start) = (Bits::new(bytes, blob.start * 8), blob.start + offset as usize);
        for _ in 0..count {
            let end = start.saturating_add(lengths.variable(6) as usize);
            if end > blob.end {
                return Err(stream::truncated());
            }
            self.strings.push(start..end);
            start = end;
        }
        Ok(())
    }

    fn len(&self) -> usize {
        self.strings.len() + self.records.len()
    }
}

/// The metadata that can be named at some place. Whatever is not what it should be reads as `None`.
pub struct Metadata<'a> {
    file: &'a Bitcode,
    function: &'a Index,
    record: Vec<u64>,
}

enum Item<'a> {
    String(&'a [u8]),
    /// Its code. The operands are in [`Metadata::record`].
    Record(u32),
}

impl<'a> Metadata<'a> {
    pub fn new(file: &'a Bitcode, function: &'a Index) -> Self {
        Self { file, function, record: Vec::new() }
    }

    fn item(&mut self, id: u64) -> Option<Item<'a>> {
        let module = &self.file.metadata;
        let (index, id) =
            (id as usize).checked_sub(module.len()).map_or((module, id as usize), |id| (self.function, id));
        if let Some(range) = index.strings.get(id) {
            return self.file.bytes.get(range.clone()).map(Item::String);
        }
        let position = *index.records.get(id - index.strings.len())?;
        self.file.block(index.extent?).plain_record_at(position, &mut self.record).map(Item::Record)
    }

    fn string(&mut self, id: u64) -> Option<&'a [u8]> {
        if let Item::String(string) = self.item(id)? { Some(string) } else { None }
    }

    /// A string, or the one that a node begins with.
    pub fn word(&mut self, id: u64) -> Option<&'a [u8]> {
        let first = self.node(id).and_then(|node| node.first().copied());
        self.string(first.unwrap_or(id))
    }

    pub fn branch_weights(&mut self, id: u64) -> Option<SmallVec<[u64; 8]>> {
        let node = self.node(id)?;
        let (&tag, weights) = node.split_first()?;
        // A second string may say where the weights come from.
        (self.string(tag)? == b"branch_weights").then(|| weights.iter().filter_map(|&id| self.number(id)).collect())
    }

    pub fn target_abi(&mut self) -> Option<String> {
        self.file.metadata.module_flags.iter().find_map(|&id| {
            let &[_behaviour, name, value] = self.node(id)?.as_slice() else { return None };
            (self.string(name)? == b"target-abi").then_some(())?;
            Some(String::from_utf8_lossy(self.string(value)?).into_owned())
        })
    }

    pub fn module_flags(&mut self) -> Vec<(String, u64)> {
        let flags = self.file.metadata.module_flags.iter().filter_map(|&id| {
            let &[_behaviour, name, value] = self.node(id)?.as_slice() else { return None };
            Some((String::from_utf8_lossy(self.string(name)?).into_owned(), self.number(value).unwrap_or(0)))
        });
        flags.collect()
    }
}

impl Nodes for Metadata<'_> {
    fn number(&mut self, id: u64) -> Option<u64> {
        let (Item::Record(VALUE), &[_, value]) = (self.item(id)?, self.record.as_slice()) else { return None };
        let constant = self.file.constants.get(ConstantId(value as u32)).filter(|constant| constant.ty.is_int())?;
        if let Form::Bits(number) = constant.form { Some(number) } else { None }
    }

    fn node(&mut self, id: u64) -> Option<SmallVec<[u64; 8]>> {
        let Item::Record(NODE | DISTINCT_NODE) = self.item(id)? else { return None };
        Some(self.record.iter().map(|operand| operand.wrapping_sub(1)).collect())
    }

    fn type_path(&mut self, tag: u64) -> Option<Arc<TypePath>> {
        let file = self.file;
        if tag >= file.metadata.len() as u64 {
            return alias::type_path(self, tag);
        }
        let known = |tag| file.type_paths.lock().ok()?.get(&tag).cloned();
        known(tag).unwrap_or_else(|| {
            let path = alias::type_path(self, tag);
            file.type_paths.lock().ok()?.insert(tag, path.clone());
            path
        })
    }
}

/// The meanings of the module's `!tbaa` nodes that have been asked about.
pub type TypePaths = std::sync::Mutex<rustc_hash::FxHashMap<u64, Option<Arc<TypePath>>>>;

/// The tags of a function whose own metadata, if any, is at `own`.
pub fn alias_tags(file: &Arc<Bitcode>, own: Option<Extent>, tags: Vec<Attached>) -> AliasTags {
    let (file, index) = (Arc::clone(file), OnceLock::new());
    AliasTags::new(tags.len(), move |number| {
        let read = || {
            let (mut index, extent) = (Index::default(), own?);
            index.read(&file.bytes, &mut file.block(extent), extent).ok().map(|()| index)
        };
        // With debug information a function's own metadata is long, and the module's nodes name none of it.
        let (tag, empty) = (tags[number], Index::default());
        let is_own =
            [tag.ty, tag.inside, tag.outside].into_iter().flatten().any(|id| id as usize >= file.metadata.len());
        let index = if is_own { index.get_or_init(read).as_ref() } else { None };
        tag.decode(&mut Metadata::new(&file, index.unwrap_or(&empty)))
    })
}
