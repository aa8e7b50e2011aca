//! The module block's own records: the target, and the functions, variables and aliases.

use std::ops::Range;

use tenonc_ir::{
    Comdat, Linkage, Module, Name, Result, Symbol, SymbolId, SymbolKind, TlsModel, Type, Variable, Visibility, bail,
};

use super::stream::{self, Operands};
use super::tables::{self, METADATA_PARAM};
use super::{Bitcode, Outline, codes};
use crate::constant::{ConstantId, Form};
use crate::symbols::{self, Namer};
use crate::{ReadOptions, attributes, data, types};

const VERSION: u32 = 1;
const TRIPLE: u32 = 2;
const DATA_LAYOUT: u32 = 3;
const ASM: u32 = 4;
const SECTION_NAME: u32 = 5;
const VARIABLE: u32 = 7;
const FUNCTION: u32 = 8;
const COMDAT: u32 = 12;
const ALIAS: u32 = 14;
const SOURCE_NAME: u32 = 16;
const INDIRECT_FUNCTION: u32 = 18;

const NO_DEDUPLICATE: u64 = 4;

/// A global that is not complete until the constants have been read.
pub struct Pending {
    symbol: SymbolId,
    /// Its initializer, aliasee, resolver or personality.
    constant: Option<ConstantId>,
    position: usize,
}

/// The first `N` operands. Those that a writer leaves out are 0.
fn fields<const N: usize>(operands: &[u64]) -> [u64; N] {
    std::array::from_fn(|index| operands.get(index).copied().unwrap_or(0))
}

/// An index for which 0 means none.
fn optional(index: u64) -> Option<usize> {
    (index as usize).checked_sub(1)
}

/// What every kind of global says about itself, as numbers.
#[derive(Default)]
struct Properties {
    linkage: u64,
    visibility: u64,
    dso_local: u64,
    unnamed: u64,
    tls: u64,
    space: u64,
    section: u64,
    align: u64,
    comdat: u64,
}

impl Properties {
    fn apply(&self, symbol: &mut Symbol, sections: &[Name], comdats: &[Comdat]) -> Result<()> {
        symbol.linkage = match self.linkage {
            0 => Linkage::External,
            2 => Linkage::Appending,
            3 => Linkage::Internal,
            7 => Linkage::ExternalWeak,
            8 => Linkage::Common,
            9 => Linkage::Private,
            12 => Linkage::AvailableExternally,
            16..=19 => Linkage::Weak,
            other => return Err(tables::unknown("linkage", other)),
        };
        symbol.visibility = match self.visibility {
            1 => Visibility::Hidden,
            2 => Visibility::Protected,
            _ => Visibility::Default,
        };
        symbol.thread_local = match self.tls {
            0 => None,
            2 => Some(TlsModel::LocalDynamic),
            3 => Some(TlsModel::InitialExec),
            4 => Some(TlsModel::LocalExec),
            _ => Some(TlsModel::GeneralDynamic),
        };
        symbol.dso_local = self.dso_local == 1;
        symbol.unnamed_address = self.unnamed == 1;
        symbol.address_space = types::pointer(self.space)?.address_space();
        symbol.align = codes::alignment(self.align)?.unwrap_or(0);
        if let Some(index) = optional(self.section) {
            symbol.section = Some(sections.get(index).ok_or_else(|| tables::unknown("section", self.section))?.clone());
        }
        if let Some(index) = optional(self.comdat) {
            comdats.get(index).ok_or_else(|| tables::unknown("comdat", self.comdat))?;
            symbol.comdat = Some(index as u32);
        }
        Ok(())
    }
}

impl Bitcode {
    pub(super) fn read_target(&mut self, outline: &Outline, options: &ReadOptions, module: &mut Module) -> Result<()> {
        if outline.find(VERSION) != [2] {
            bail!("this version of the bitcode format is not supported; LLVM 15 to 22 write the one that is");
        }
        module.source_name = stream::string(outline.find(SOURCE_NAME));
        module.inline_asm = stream::string(outline.find(ASM));
        let layout = stream::string(outline.find(DATA_LAYOUT));
        self.alloca_address_space =
            layout.split('-').find_map(|part| part.strip_prefix('A')?.parse().ok()).unwrap_or(0);
        options.set_target(module, stream::string(outline.find(TRIPLE)), &layout)
    }

    /// Adds a symbol and a value for every global. `strings` is where the string table is.
    pub(super) fn declare_globals(
        &mut self,
        outline: &Outline,
        strings: Range<usize>,
        module: &mut Module,
        position: &mut usize,
    ) -> Result<Vec<Pending>> {
        let strings = self.bytes.get(strings).ok_or_else(stream::truncated)?;
        let (mut namer, mut sections, mut pending) = (Namer::default(), Vec::new(), Vec::new());
        for record in &outline.records {
            *position = record.position;
            let mut operands = Operands(outline.operands(record));
            match record.code {
                SECTION_NAME => sections.push(Name(stream::bytes(operands.0).into())),
                COMDAT => {
                    let name = name(strings, &mut operands)?;
                    let name = Name::from(name.strip_prefix(b"\x01").unwrap_or(name));
                    module.comdats.push(Comdat { name, deduplicates: operands.next()? != NO_DEDUPLICATE });
                }
                VARIABLE | FUNCTION | ALIAS | INDIRECT_FUNCTION => {
                    let name = namer.name(name(strings, &mut operands)?);
                    let (kind, properties, constant) = self.global(record.code, &name, operands.0, module)?;
                    let mut symbol = Symbol::new(name, kind);
                    properties.apply(&mut symbol, &sections, &module.comdats)?;
                    let has_body = symbol.function().is_some_and(|function| function.has_body);
                    let ty = Type::pointer(symbol.address_space);
                    let symbol = symbols::add(module, symbol)?;
                    self.globals.push(symbol);
                    self.constants.push(ty, Form::Symbol(symbol));
                    if has_body || constant.is_some() {
                        let constant = constant.map(|id| ConstantId(id as u32));
                        pending.push(Pending { symbol, constant, position: record.position });
                    }
                }
                _ => {}
            }
        }
        Ok(pending)
    }

    /// Also returns the value that the global is waiting for.
    fn global(
        &self,
        code: u32,
        name: &Name,
        operands: &[u64],
        module: &Module,
    ) -> Result<(SymbolKind, Properties, Option<usize>)> {
        Ok(match code {
            VARIABLE => {
                let [
                    ty,
                    flags,
                    value,
                    linkage,
                    align,
                    section,
                    visibility,
                    tls,
                    unnamed,
                    _,
                    _,
                    comdat,
                    list,
                    dso_local,
                ] = fields(operands);
                let attributes = &self.attributes.get(list)?.function;
                attributes.check_for_variable().map_err(|error| error.with_place(format!("in `{name}`")))?;
                let (ty, value, space) = (self.types.get(ty)?, optional(value), flags >> 2);
                let variable =
                    Variable { ty, is_constant: flags & 1 != 0, initializer: value.map(|_| Default::default()) };
                let properties =
                    Properties { linkage, visibility, dso_local, unnamed, tls, space, section, align, comdat };
                (SymbolKind::Variable(variable), properties, value)
            }
            FUNCTION => {
                let [ty, convention, is_declaration, linkage, list, align, section, visibility, rest @ ..] =
                    fields::<17>(operands);
                let [collector, unnamed, prologue, _, comdat, prefix, personality, dso_local, space] = rest;
                if collector != 0 || prologue != 0 || prefix != 0 {
                    let what = if collector != 0 { "garbage collection is" } else { "prefix and prologue data are" };
                    return Err(types::unsupported(what).with_place(format!("in function `{name}`")));
                }
                let (ty, list, has_body) = (self.types.function(ty)?, self.attributes.get(list)?, is_declaration == 0);
                let mut info = symbols::function(name, ty, attributes::convention(convention), list, has_body);
                for param in info.signature.params.iter_mut().filter(|param| param.ty == METADATA_PARAM) {
                    (param.ty, param.whole) = (Type::OPAQUE, Type::OPAQUE);
                }
                let properties =
                    Properties { linkage, visibility, dso_local, unnamed, tls: 0, space, section, align, comdat };
                (SymbolKind::Function(info), properties, optional(personality).filter(|_| has_body))
            }
            ALIAS => {
                let [ty, space, value, linkage, visibility, _, tls, unnamed, dso_local] = fields(operands);
                let size = module.types.size(self.types.get(ty)?);
                let properties =
                    Properties { linkage, visibility, dso_local, unnamed, tls, space, ..Default::default() };
                (SymbolKind::Alias { target: SymbolId::NONE, offset: 0, size }, properties, Some(value as usize))
            }
            _ => {
                let [_, space, value, linkage, visibility, dso_local] = fields(operands);
                let properties = Properties { linkage, visibility, dso_local, space, ..Default::default() };
                (SymbolKind::IndirectFunction { resolver: SymbolId::NONE }, properties, Some(value as usize))
            }
        })
    }

    pub(super) fn define_globals(
        &mut self,
        pending: &[Pending],
        outline: &Outline,
        module: &mut Module,
        position: &mut usize,
    ) -> Result<()> {
        let mut bodies = outline.blocks(codes::block::FUNCTION);
        self.bodies.reset(module.symbols.len(), None);
        for global in pending {
            *position = global.position;
            if module.symbols[global.symbol].function().is_some() {
                self.bodies[global.symbol] = Some(bodies.next().ok_or_else(stream::truncated)?);
            }
            if let Some(constant) = global.constant {
                data::complete(module, global.symbol, &self.constants, constant)?;
            }
        }
        pending.iter().try_for_each(|global| {
            *position = global.position;
            symbols::resolve_alias(module, global.symbol)
        })
    }
}

fn name<'a>(strings: &'a [u8], operands: &mut Operands<'_>) -> Result<&'a [u8]> {
    let (start, len) = (operands.next()? as usize, operands.next()? as usize);
    strings.get(start..start.saturating_add(len)).ok_or_else(stream::truncated)
}
