//! Compiles a program, and works out what its blocks cost and how often they run.

use std::io::Write;

use rustc_hash::FxHashMap;
use tenonc_codegen::hindsight::Selection;
use tenonc_codegen::pipeline::{Pipeline, Watch};
use tenonc_emit::{Emitter, Format};
use tenonc_ir::{Block, Error, Result, SymbolId, Table, Value, bail};
use tenonc_isa::{Isa, Opcode, Piece, RuleId};
use tenonc_sim::{FunctionCount, Profile};

use super::flow::{Fate, Flow};
use crate::blame::catch_panic;
use crate::driver::{self, Job};
use crate::{Module, Options, workers};

/// The name of the extension that holds the suggestions so far.
pub const SUGGESTED_FILE: &str = "(suggested)";
/// Functions with less than this share of the program are left out of the search.
const LEAST_SHARE: f64 = 0.0001;

pub struct Program<'a> {
    modules: &'a [(String, Vec<u8>)],
    /// For each module, the functions that matter.
    weights: Vec<FxHashMap<SymbolId, Weights>>,
    /// How many instructions it executes.
    pub total: f64,
}

/// How often a function's blocks run, in terms that hold whatever instructions it is compiled with.
#[derive(Default)]
struct Weights {
    /// By a value of the function as read, and the number of loops around the block that it ended up in.
    measured: FxHashMap<(Value, u32), f64>,
    /// What guessed frequencies are multiplied by.
    scale: f64,
    /// How many instructions the function executes.
    total: f64,
    is_unlike_profile: bool,
}

/// One compilation of the functions that matter.
#[derive(Default)]
pub struct Survey {
    pub isa: Isa,
    /// The executed instructions that selection's patterns account for.
    pub cost: f64,
    /// The hottest first.
    pub flows: Vec<Flow>,
    pub uses: Vec<Use>,
}

/// A place that has a suggested instruction.
pub struct Use {
    pub instruction: String,
    pub function: String,
    pub runs: f64,
}

impl<'a> Program<'a> {
    pub fn weigh(
        modules: &'a [(String, Vec<u8>)],
        profile: Option<&Profile>,
        options: &Options,
        log: &mut dyn Write,
    ) -> Result<(Self, Survey)> {
        let (mut weights, mut strangers, mut target) = (Vec::new(), Vec::new(), None);
        for module in modules {
            weights.push(with_module(module, options, log, |job, functions| {
                let (own, expected) = (&job.passes.isa.name, profile.map(|profile| &profile.target));
                let expected = target.get_or_insert_with(|| expected.unwrap_or(own).clone());
                if own != expected {
                    let other = if profile.is_some() { "the profile" } else { &modules[0].0 };
                    bail!("{} is for {own}, but {other} is for {expected}", module.0);
                }
                let ran = |symbol| profile.is_none_or(|profile| counts(job, profile, symbol).next().is_some());
                let functions: Vec<_> = functions.iter().copied().filter(|function| ran(function.0)).collect();
                let all = each(job, &functions, |pipeline, function| {
                    Ok((function.0, weigh(job, pipeline, function, profile)?))
                })?;
                strangers.extend(all.iter().filter(|it| it.1.is_unlike_profile).map(|it| name(job, it.0)));
                Ok(FxHashMap::from_iter(all))
            })?);
        }
        if profile.is_some() && weights.iter().all(FxHashMap::is_empty) {
            bail!("none of the profile's functions is defined in the IR");
        }
        if let [first, others @ ..] = &strangers[..] {
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            let warning =
                Error::new(format!("the profile is of other code for `{first}`{more}, so branches there are guessed"));
            writeln!(log, "{}", warning.with_help("build the program from this IR, with these options").to_warning())
                .ok();
        }
        let guessed = || weights.iter().flat_map(FxHashMap::values).map(|function: &Weights| function.total).sum();
        let total = profile.map_or_else(guessed, |profile| profile.instructions as f64).max(1.0);
        weights.iter_mut().for_each(|module| module.retain(|_, function| function.total >= LEAST_SHARE * total));
        let program = Self { modules, weights, total };
        let survey = program.survey(options)?;
        Ok((program, survey))
    }

    pub fn survey(&self, options: &Options) -> Result<Survey> {
        let mut whole = Survey::default();
        for (module, weights) in self.modules.iter().zip(&self.weights) {
            with_module(module, options, &mut std::io::sink(), |job, functions| {
                let functions: Vec<_> = functions.iter().copied().filter(|it| weights.contains_key(&it.0)).collect();
                let one = |pipeline: &mut Pipeline, (symbol, subtarget)| {
                    let hooks = &mut job.user_passes(subtarget);
                    pipeline.run(&job.passes, hooks.coverage, symbol, &mut Watch::default(), hooks)?;
                    Ok(survey(job, &pipeline.selection(&job.passes, hooks.coverage), &weights[&symbol]))
                };
                for (cost, flows, uses) in each(job, &functions, one)? {
                    whole.cost += cost;
                    whole.flows.extend(flows);
                    whole.uses.extend(uses);
                }
                whole.isa = job.passes.isa.clone();
                Ok(())
            })?;
        }
        whole.flows.sort_by(|a, b| b.runs.total_cmp(&a.runs));
        Ok(whole)
    }
}

fn with_module<T>(
    (name, bytes): &(String, Vec<u8>),
    options: &Options,
    log: &mut dyn Write,
    work: impl FnOnce(&Job<'_>, &[(SymbolId, usize)]) -> Result<T>,
) -> Result<T> {
    let module =
        Module::from_bytes(name, bytes.clone(), options, options.passes.wants_names()).map_err(|error| error.0)?;
    driver::with_job(module, options, log, |job, functions, _, _| work(job, functions)).map(|done| done.0)
}

fn each<T: Send>(
    job: &Job<'_>,
    functions: &[(SymbolId, usize)],
    work: impl Fn(&mut Pipeline, (SymbolId, usize)) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let one = |pipeline: &mut Pipeline, number: usize| {
        catch_panic(|| work(pipeline, functions[number]))
            .map_err(|error| job.source.blame(error, job.passes.module, job.passes.bodies, functions[number].0))
    };
    let sizes = functions.iter().map(|function| job.passes.bodies.size(function.0));
    workers::run(job.threads(), sizes, (Pipeline::default, drop), one, Result::is_err).0.into_iter().collect()
}

fn name(job: &Job<'_>, symbol: SymbolId) -> String {
    String::from_utf8_lossy(&job.passes.module.symbols[symbol].name.0).into_owned()
}

/// Local functions of several modules may have one name.
fn counts<'a>(job: &Job<'_>, profile: &'a Profile, symbol: SymbolId) -> impl Iterator<Item = &'a FunctionCount> {
    let name = name(job, symbol);
    profile.by_function.iter().filter(move |function| function.name == name)
}

fn weigh(
    job: &Job<'_>,
    pipeline: &mut Pipeline,
    (symbol, subtarget): (SymbolId, usize),
    profile: Option<&Profile>,
) -> Result<Weights> {
    let (hooks, mut emitter) = (&mut job.user_passes(subtarget), Emitter::keeping_offsets());
    let code = pipeline.run(&job.passes, hooks.coverage, symbol, &mut Watch::default(), hooks)?;
    emitter.run(&tenonc_emit::Context { format: Format::Object, ..job.output }, code)?;
    let offsets = emitter.offsets().unwrap_or_default();
    let blocks = code.layout.iter().map(|&block| &code.blocks[block]);
    let guessed: f64 = blocks.clone().map(|block| f64::from(block.frequency) * block.insts.len() as f64).sum();
    let is_same_code = |function: &&FunctionCount| Some(function.bytes) == offsets.last().map(|&end| end.into());
    let Some(ran) = profile.and_then(|profile| counts(job, profile, symbol).min_by_key(|it| !is_same_code(it))) else {
        return Ok(Weights { scale: 1.0, total: guessed, ..Weights::default() });
    };
    let total = ran.instructions as f64;
    let mut weights = Weights {
        scale: total / guessed.max(1.0),
        total,
        is_unlike_profile: !is_same_code(&ran),
        ..Weights::default()
    };
    if weights.is_unlike_profile {
        return Ok(weights);
    }

    let mut executed = FxHashMap::<(Value, RuleId), f64>::default();
    for (inst, &offset) in blocks.flat_map(|block| &block.insts).zip(&offsets) {
        let run = ran.counts[..ran.counts.partition_point(|run| run.0 <= offset.into())].last();
        let most = executed.entry((inst.origin, inst.rule)).or_default();
        *most = most.max(run.map_or(0.0, |run| run.1 as f64));
    }
    let Selection { function, prepare, choices } = pipeline.selection(&job.passes, hooks.coverage);
    for choices in choices.chunk_by(|a, b| function[a.place].block == function[b.place].block) {
        let block = function[choices[0].place].block;
        let runs = median(choices.iter().filter_map(|it| executed.get(&(function[it.place].origin, it.rule)).copied()));
        let places = function.insts(block).map(|value| (function[value].origin, prepare.loops.block_depth(block)));
        weights.measured.extend(places.filter_map(|place| Some((place, runs?))));
    }
    Ok(weights)
}

/// Passes move a few instructions far from their neighbours, which must not count.
fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied()
}

/// How many instructions the processor sees for one of the description's.
fn size(isa: &Isa, opcode: Opcode) -> u32 {
    let pieces = isa[opcode].syntax.iter().take(1).flat_map(|syntax| syntax.pieces());
    1 + pieces
        .map(|piece| if let Piece::Text(text) = piece { text.matches([';', '\n']).count() as u32 } else { 0 })
        .sum::<u32>()
}

fn survey(
    job: &Job<'_>,
    Selection { function, prepare, choices }: &Selection<'_>,
    weights: &Weights,
) -> (f64, Vec<Flow>, Vec<Use>) {
    let (isa, mut runs, mut fates) = (job.passes.isa, Table::<Block, f64>::default(), Table::<Value, Fate>::default());
    runs.reset(function.block_count(), 0.0);
    fates.reset(function.values.len(), Fate::default());
    for &block in prepare.loops.order() {
        let place = |value: Value| (function[value].origin, prepare.loops.block_depth(block));
        let measured = median(function.insts(block).filter_map(|value| weights.measured.get(&place(value)).copied()));
        runs[block] = measured.unwrap_or(weights.scale * f64::from(prepare.frequencies.get(block)));
        let passed = function.edges(block).iter().flat_map(|edge| function.edge_args(edge));
        function
            .insts(block)
            .flat_map(|value| function.args(value))
            .chain(passed)
            .for_each(|&arg| fates[arg].uses += 1);
    }
    let (mut cost, mut uses) = (0.0, Vec::new());
    for choice in choices {
        let (size, runs) =
            (choice.opcodes.iter().map(|&it| size(isa, it)).sum::<u32>(), runs[function[choice.place].block]);
        *fates[choice.place].size.get_or_insert(0) += size;
        cost += runs * f64::from(size);
        if let Some(rule) = isa.rules.get(choice.rule).filter(|rule| rule.file == SUGGESTED_FILE) {
            choice.covered.iter().chain([&choice.place]).for_each(|&value| fates[value].is_taken = true);
            uses.push(Use { instruction: rule.name.clone(), function: name(job, function.symbol), runs });
        }
    }
    let blocks = prepare.loops.order().iter().filter(|&&block| runs[block] > 0.0);
    (cost, blocks.map(|&block| Flow::new(function, block, &fates, runs[block])).collect(), uses)
}
