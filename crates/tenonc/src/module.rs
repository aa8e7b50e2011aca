//! A module between reading or building it and compiling it.

use std::io::Write;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tenonc_ir::{self as inner, Data, FunctionFlags, FunctionInfo, Param, Signature, Symbol, SymbolId, SymbolKind};
use tenonc_llvm::ReadOptions;

use crate::blame::{Source, catch_panic};
use crate::ir::{self, Type};
use crate::{Error, Options, Output, driver};

/// Functions and variables to compile.
///
/// ```
/// use tenonc::ir::{Op, Type};
///
/// let options = tenonc::Options::default();
/// let mut module = tenonc::Module::new("sum", &options)?;
/// module.declare_function("sum", &[Type::I32, Type::I32], Type::I32)?;
/// module.define_function("sum", tenonc::Linkage::External, |function| {
///     let params = function.params(function.entry());
///     let sum = function.compute(Op::Add, Type::I32, &params);
///     function.ret(Some(sum));
///     Ok(())
/// })?;
/// let assembly = module.compile(&options, &mut std::io::stderr())?;
/// assert!(String::from_utf8_lossy(assembly.bytes()).contains("sum:"));
/// # Ok::<(), tenonc::Error>(())
/// ```
pub struct Module {
    pub(crate) name: String,
    /// What it was read from, unless that was bitcode.
    pub(crate) text: Option<Vec<u8>>,
    pub(crate) module: inner::Module,
    pub(crate) bodies: Bodies,
    pub(crate) read_time: Duration,
}

/// Who can refer to a function or a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Linkage {
    /// Any module.
    External,
    /// Only its own.
    Internal,
}

pub(crate) struct Bodies {
    read: Box<dyn inner::Bodies>,
    built: FxHashMap<SymbolId, inner::Function>,
}

impl inner::Bodies for Bodies {
    fn read(&self, module: &inner::Module, symbol: SymbolId, into: &mut inner::Function) -> inner::Result<()> {
        let Some(built) = self.built.get(&symbol) else { return self.read.read(module, symbol, into) };
        into.clone_from(built);
        Ok(())
    }

    fn size(&self, symbol: SymbolId) -> usize {
        self.built.get(&symbol).map_or_else(|| self.read.size(symbol), |built| built.values.len())
    }
}

impl Module {
    /// An empty module for [`Options::triple`], or else for the host. `name` stands for it in messages.
    pub fn new(name: &str, options: &Options) -> Result<Self, Error> {
        Self::read(name, Vec::new(), options)
    }

    /// Reads LLVM text or bitcode. [`Options::triple`] replaces its triple.
    pub fn read(name: &str, input: Vec<u8>, options: &Options) -> Result<Self, Error> {
        Self::from_bytes(name, input, options, true)
    }

    pub(crate) fn from_bytes(name: &str, input: Vec<u8>, options: &Options, keep_names: bool) -> Result<Self, Error> {
        let start = Instant::now();
        let text = (!tenonc_llvm::is_bitcode(&input)).then(|| input.clone());
        let read_options = ReadOptions {
            default_layout: |triple| tenonc_targets::find(triple).ok().map(|target| target.data_layout),
            own_layout: crate::machine::defined_target(options).map(|(_, layout)| layout.to_owned()),
            triple: options.triple.clone(),
            keep_names,
        };
        let (module, read) = catch_panic(|| tenonc_llvm::read(name, input, &read_options)).map_err(Error)?;
        let bodies = Bodies { read, built: FxHashMap::default() };
        Ok(Self { name: name.to_owned(), text, module, bodies, read_time: start.elapsed() })
    }

    /// Adds a function that has C's calling convention, and no body until [`Self::define_function`] gives it one.
    /// `result` may be [`Type::VOID`].
    pub fn declare_function(&mut self, name: &str, params: &[Type], result: Type) -> Result<(), Error> {
        if params.contains(&Type::VOID) {
            return Err(Error::new(format!("a parameter of `{name}` has the type void")));
        }
        let params: Vec<_> = params.iter().map(|ty| ty.0).collect();
        self.add(declaration(name, &params, result.0))
    }

    /// Gives a declared function its body. `build` starts at the end of an empty entry block.
    pub fn define_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        build: impl FnOnce(&mut ir::Function<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let found = self.module.find_symbol(name).and_then(|id| Some((id, self.module.symbols[id].function()?)));
        let (symbol, info) = found.ok_or_else(|| Error::new(format!("no function named `{name}` is declared")))?;
        if info.has_body {
            return Err(Error::new(format!("the function `{name}` has a body already")));
        }
        let mut body = inner::Function::default();
        body.clear(symbol);
        body.signature = info.signature.clone();
        let entry = body.add_block();
        for param in &info.signature.params {
            body.add_param(entry, param.ty);
        }
        let outcome = ir::Function::edit(&self.module, &mut body, build);
        self.bodies.built.insert(symbol, body);
        let source = Source { name: &self.name, text: None };
        outcome.map_err(|error| Error(source.blame(error, &self.module, &self.bodies, symbol)))?;

        let symbol = &mut self.module.symbols[symbol];
        symbol.linkage = linkage.to_inner();
        if let SymbolKind::Function(info) = &mut symbol.kind {
            info.has_body = true;
            info.flags |= FunctionFlags::UNWIND_TABLE;
        }
        Ok(())
    }

    /// Adds a variable that another module defines.
    pub fn declare_variable(&mut self, name: &str) -> Result<(), Error> {
        let variable = inner::Variable { ty: inner::Type::I8, ..inner::Variable::default() };
        self.add(Symbol::new(name.into(), SymbolKind::Variable(variable)))
    }

    /// Adds a variable that starts as `bytes`. `align` is in bytes.
    pub fn define_variable(&mut self, name: &str, linkage: Linkage, bytes: &[u8], align: u32) -> Result<(), Error> {
        self.add_data(name, linkage, bytes, align, false)
    }

    /// Like [`Self::define_variable`], for bytes that are never written.
    pub fn define_constant(&mut self, name: &str, linkage: Linkage, bytes: &[u8], align: u32) -> Result<(), Error> {
        self.add_data(name, linkage, bytes, align, true)
    }

    /// Compiles it. Warnings, and whatever [`Options::print_after`] and [`Options::time_passes`] ask for, go to `log`.
    pub fn compile(self, options: &Options, log: &mut dyn Write) -> Result<Output, Error> {
        catch_panic(|| driver::compile(self, options, log)).map_err(Error)
    }

    fn add_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        bytes: &[u8],
        align: u32,
        is_constant: bool,
    ) -> Result<(), Error> {
        if !align.is_power_of_two() {
            return Err(Error::new(format!("the alignment of `{name}` is {align}, which is not a power of two")));
        }
        let size = bytes.len() as u64;
        let ty =
            self.module.types.intern(inner::Aggregate::Array { element: inner::Type::I8, len: size }).map_err(Error)?;
        let initializer = Some(Data { size, bytes: bytes.to_vec(), references: Vec::new() });
        let symbol = Symbol::new(name.into(), SymbolKind::Variable(inner::Variable { ty, is_constant, initializer }));
        self.add(Symbol { linkage: linkage.to_inner(), align: align.into(), ..symbol })
    }

    fn add(&mut self, symbol: Symbol) -> Result<(), Error> {
        if symbol.name.0.is_empty() || symbol.name.0.contains(&0) {
            return Err(Error::new("a symbol's name cannot be empty or hold a zero byte"));
        }
        let added = self.module.add_symbol(symbol).map(drop);
        added.map_err(|old| Error::new(format!("the module has a `{}` already", self.module.symbols[old].name)))
    }
}

impl Linkage {
    fn to_inner(self) -> inner::Linkage {
        match self {
            Self::External => inner::Linkage::External,
            Self::Internal => inner::Linkage::Internal,
        }
    }
}

pub(crate) fn declaration(name: &str, params: &[inner::Type], result: inner::Type) -> Symbol {
    let signature = Signature {
        params: params.iter().copied().map(Param::new).collect(),
        results: Vec::from_iter((result != inner::Type::VOID).then(|| Param::new(result))),
        ..Signature::default()
    };
    Symbol::new(name.into(), SymbolKind::Function(FunctionInfo { signature, ..FunctionInfo::default() }))
}
