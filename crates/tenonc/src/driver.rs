//! Takes a whole module from its bytes to the output's: reads it, compiles its functions in parallel, and joins them.

use std::io::Write;
use std::num::NonZeroUsize;
use std::time::Duration;

use tenonc_codegen::coverage::Coverage;
use tenonc_codegen::intrinsics::{Expander, Intrinsics};
use tenonc_codegen::legalize::Libcalls;
use tenonc_codegen::pipeline::{self, Pipeline, Watch};
use tenonc_emit::{self as emit, Code, Emitter, Format};
use tenonc_ir::{self as ir, Error, Module, Result, SymbolId, SymbolKind};

use crate::blame::{Source, catch_panic};
use crate::features::{Subtargets, choose_abi};
use crate::machine::{Machine, defined_target};
use crate::passes::UserPasses;
use crate::stand_ins::has_system;
use crate::{FileType, FramePointer, Options, Output, RelocationModel, workers};

pub(crate) fn compile(input: crate::Module, options: &Options, log: &mut dyn Write) -> Result<Output> {
    let ((bytes, codes), remains) = with_job(input, options, log, |job, functions, watch, log| {
        // Hand-written assembly may tie the whole module together. An object is then assembled from its text.
        let as_text = emit::Context { format: Format::Assembly, ..job.output };
        let first = if emit::has_assembly(job.output.module) { &as_text } else { &job.output };
        let codes = match job.compile_functions(functions, first, watch, log)? {
            Some(codes) => codes,
            None => job.compile_functions(functions, &as_text, watch, log)?.unwrap_or_default(),
        };
        job.passes.abi.conclude(job.output.module)?;
        let bytes = emit::write(&job.output, &codes)?;
        watch.lap("write");
        Ok((bytes, codes))
    })?;
    Ok(Output { bytes, _remains: Box::new((codes, remains)) })
}

/// Sets up for compiling, and gives `work` the defined functions, each with its position in [`Job::coverages`].
/// Returns its result, and what would take time to free.
pub(crate) fn with_job<T>(
    input: crate::Module,
    options: &Options,
    log: &mut dyn Write,
    work: impl FnOnce(&Job<'_>, &[(SymbolId, usize)], &mut Watch, &mut dyn Write) -> Result<T>,
) -> Result<(T, Box<dyn Send + Sync>)> {
    check_pass_names(options)?;
    if let Some(feature) = tenonc_llvm::find_restriction(&options.features) {
        return Err(Error::new(format!("`-mattr={feature}` is not supported")));
    }
    let crate::Module { name, text, mut module, bodies, read_time } = input;
    let source = Source { name: &name, text };
    let mut watch = Watch::new(options.time_passes);
    watch.add_time("read-module", read_time);

    let machine = find_machine(&mut module, options)?;
    options.passes.declare_intrinsics(&machine.isa, &mut module)?;
    // Without the extensions' patterns, plain IR stays ordinary instructions.
    let mut base = options.expand.then(|| machine.base(options)).transpose()?;
    let Machine { target, isa: mut described, .. } = machine;
    choose_abi(base.as_mut().unwrap_or(&mut described), options, target.default_cpu, Some(&module))?;
    let isa = base.as_ref().unwrap_or(&described);
    let expander = base.as_ref().map(|base| Expander::new(base, &described, has_system(&module.triple))).transpose()?;
    let mut hooks = (target.hooks)(isa)?;
    hooks.survey(isa, &mut module, &bodies, options.cpu.as_deref().unwrap_or_default(), &options.features)?;
    let libcalls = Libcalls::declare(&mut module);
    let intrinsics = Intrinsics::new(&described, &mut module, expander, tenonc_llvm::intrinsic_names)?;
    let libcalls = libcalls.with_routines(&mut module, hooks.conventions().routines);
    check_module_flags(&module)?;
    tenonc_codegen::protect_branches::declare(&mut module, hooks.branch_protection())?;
    Libcalls::declare_helpers(&described, &mut module);
    apply_to_functions(&mut module, options);
    let model = match (relocation_model(&module, options), crate::code_model::apply(&mut module, options.code_model)?) {
        // The program may not be at a low address.
        (ir::RelocationModel::Static, true) => ir::RelocationModel::Pie,
        (model, _) => model,
    };
    let mut subtargets = Subtargets::new(isa, options, target.default_cpu);
    for warning in subtargets.warning().iter().chain(intrinsics.warnings()) {
        writeln!(log, "{}", warning.to_warning()).ok();
    }
    let defined = module.symbols.iter().filter(|(_, symbol)| symbol.is_defined());
    let functions: Vec<_> = defined.filter_map(|(id, symbol)| Some((id, subtargets.add(symbol.function()?)))).collect();
    let job = Job {
        source: &source,
        options,
        coverages: &subtargets.coverages,
        passes: pipeline::Context {
            isa,
            abi: &*hooks,
            frames: &*hooks,
            module: &module,
            bodies: &bodies,
            libcalls: &libcalls,
            reach: &module.symbols.values().iter().map(|symbol| hooks.reach(symbol, symbol.reach(model))).collect(),
            intrinsics: &intrinsics,
            model,
            optimize: options.optimization_level > 0,
            verify_input: source.text.is_some(),
            verify_passes: options.verify,
            print_after: &options.print_after,
        },
        output: emit::Context {
            isa,
            platform: &target.platform_for(isa, subtargets.all_features()),
            module: &module,
            format: if options.file_type == FileType::Object { Format::Object } else { Format::Assembly },
            dialect: crate::binary::find_dialect(isa, options.syntax.as_deref().filter(|_| isa.dialects.len() > 1))?,
            checks_assembly: options.checks_assembly,
            relocation_model: model,
            function_sections: options.function_sections,
            data_sections: options.data_sections,
        },
    };
    watch.lap("set-up");

    let result = work(&job, &functions, &mut watch, log)?;
    if options.time_passes {
        report_times(&watch.times, log).ok();
    }
    drop((subtargets, intrinsics));
    Ok((result, Box::new((module, bodies, described))))
}

/// What compiling any function of the module takes.
pub(crate) struct Job<'a> {
    pub source: &'a Source<'a>,
    options: &'a Options,
    pub coverages: &'a [Coverage<'a>],
    pub passes: pipeline::Context<'a>,
    pub output: emit::Context<'a>,
}

struct Worker {
    pipeline: Pipeline,
    emitter: Emitter,
    watch: Watch,
}

impl Worker {
    fn new(options: &Options) -> Self {
        Self { pipeline: Pipeline::frugal(), emitter: Emitter::default(), watch: Watch::new(options.time_passes) }
    }
}

impl Job<'_> {
    pub fn threads(&self) -> usize {
        self.options.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    pub fn user_passes(&self, subtarget: usize) -> UserPasses<'_> {
        let pipeline::Context { isa, module, .. } = self.passes;
        UserPasses {
            passes: &self.options.passes,
            isa,
            module,
            coverage: &self.coverages[subtarget],
            lines: Default::default(),
        }
    }

    /// Each function comes with its position in `coverages`. Gives up if one turns out to need the others as text.
    pub fn compile_functions(
        &self,
        functions: &[(SymbolId, usize)],
        output: &emit::Context<'_>,
        watch: &mut Watch,
        log: &mut dyn Write,
    ) -> Result<Option<Vec<Code>>> {
        let needs_text = |code: &Code| output.format == Format::Object && code.needs_whole_text();
        let has_failed = |(code, _): &(Result<Code>, String)| code.as_ref().map_or(true, needs_text);
        let stage = |function: &(SymbolId, usize)| self.passes.abi.stage(function.0);
        let (mut staged, mut results) = (functions.to_vec(), Vec::new());
        staged.sort_by_key(stage);
        for functions in staged.chunk_by(|a, b| stage(a) == stage(b)) {
            let (more, watches) = workers::run(
                self.threads(),
                functions.iter().map(|function| self.passes.bodies.size(function.0)),
                (|| Worker::new(self.options), |worker| worker.watch),
                |worker, number| {
                    (self.compile(worker, output, functions[number]), std::mem::take(&mut worker.watch.printed))
                },
                has_failed,
            );
            for &(pass, time) in watches.iter().flat_map(|watch| &watch.times) {
                watch.add_time(pass, time);
            }
            if results.is_empty() {
                results = more
            } else {
                results.extend(more)
            }
            if results.last().is_some_and(has_failed) {
                break;
            }
        }
        watch.skip();
        if results.iter().any(|(code, _)| code.as_ref().is_ok_and(needs_text)) {
            return Ok(None);
        }
        let logged = |(code, printed): (Result<Code>, String)| {
            log.write_all(printed.as_bytes()).ok();
            code
        };
        let mut codes: Vec<Code> = results.into_iter().map(logged).collect::<Result<_>>()?;
        if staged != functions {
            codes.sort_by_key(|code| code.symbol);
        }
        Ok(Some(codes))
    }

    fn compile(
        &self,
        worker: &mut Worker,
        output: &emit::Context<'_>,
        (symbol, subtarget): (SymbolId, usize),
    ) -> Result<Code> {
        catch_panic(|| {
            let hooks = &mut self.user_passes(subtarget);
            let function = worker.pipeline.run(&self.passes, hooks.coverage, symbol, &mut worker.watch, hooks)?;
            let mut code = worker.emitter.run(output, function)?;
            worker.watch.lap("emit");
            if let Some(offsets) = worker.emitter.offsets() {
                code.source_map = worker.pipeline.source_map(&self.passes, hooks.coverage, &offsets).map(Box::new);
                worker.watch.lap("source-map");
            }
            Ok(code)
        })
        .map_err(|error| self.source.blame(error, self.passes.module, self.passes.bodies, symbol))
    }
}

fn check_pass_names(options: &Options) -> Result<()> {
    match options.print_after.iter().find(|&name| name != "all" && !pipeline::passes().any(|pass| pass == name)) {
        Some(name) => Err(Error::new(format!("there is no pass named `{name}`"))
            .with_help(format!("the passes are {}", pipeline::passes().collect::<Vec<_>>().join(", ")))),
        None => Ok(()),
    }
}

fn find_machine(module: &mut Module, options: &Options) -> Result<Machine> {
    let machine = match (&options.architecture, module.triple.split_once('-')) {
        (Some(architecture), Some((_, system))) => Machine::named(&format!("{architecture}-{system}"), options),
        (Some(architecture), None) => Machine::named(architecture, options),
        (None, _) => Machine::named(&module.triple, options),
    }?;
    let (stated, own) = (&module.types.layout, ir::DataLayout::parse(&machine.isa.data_layout)?);
    if (stated.big_endian, stated.pointer_int()) != (own.big_endian, own.pointer_int()) {
        let (name, order) = (&machine.isa.name, if own.big_endian { "big" } else { "little" });
        let error = Error::new(format!("the module's data layout has another byte order or pointer width than {name}"));
        return Err(error.with_help(format!("make it for a {order}-endian {}-bit machine", own.pointer_int().bits())));
    }
    // No front end knows a user's target, so what the module says of its system is about another.
    if let Some((name, _)) = defined_target(options) {
        module.triple = format!("{name}-none");
        module.abi.clear();
    }
    Ok(machine)
}

fn relocation_model(module: &Module, options: &Options) -> ir::RelocationModel {
    match (options.relocation_model, module.relocation_model()) {
        (None, _) if defined_target(options).is_some() => ir::RelocationModel::Static,
        (None, stated) | (Some(RelocationModel::Pic), stated @ ir::RelocationModel::Pie) => stated,
        (Some(RelocationModel::Pic), _) => ir::RelocationModel::Pic,
        (Some(RelocationModel::Static), _) => ir::RelocationModel::Static,
    }
}

/// Refuses those that change what code must be, and that nothing honours.
fn check_module_flags(module: &Module) -> Result<()> {
    let unsupported = ["override-stack-alignment", "function_return_thunk_extern", "kcfi", "ptrauth-elf-got"];
    match unsupported.into_iter().find(|name| module.flag(name).is_some_and(|value| value != 0)) {
        Some(flag) => ir::bail!("the module flag `{flag}` is not supported"),
        None => Ok(()),
    }
}

/// Passes on the options that are attributes of each function.
fn apply_to_functions(module: &mut Module, options: &Options) {
    let wanted = match options.frame_pointer {
        FramePointer::None => ir::FramePointer::None,
        FramePointer::NonLeaf => ir::FramePointer::NonLeaf,
        FramePointer::All => ir::FramePointer::All,
    };
    for symbol in module.symbols.values_mut() {
        if let SymbolKind::Function(function) = &mut symbol.kind {
            function.frame_pointer = function.frame_pointer.max(wanted);
            function.flags.set(ir::FunctionFlags::IMPLICIT_NULL_CHECKS, options.implicit_null_checks);
            if options.disable_tail_calls {
                function.flags |= ir::FunctionFlags::NO_TAIL_CALLS;
            }
        }
    }
}

/// The times of all threads are added up.
fn report_times(times: &[(&str, Duration)], log: &mut dyn Write) -> std::io::Result<()> {
    let total: Duration = times.iter().map(|entry| entry.1).sum();
    for &(pass, time) in times.iter().chain([&("total", total)]) {
        writeln!(log, "{:10.3} ms {:6.1}%  {pass}", 1e3 * time.as_secs_f64(), 100.0 * time.div_duration_f64(total))?;
    }
    Ok(())
}
