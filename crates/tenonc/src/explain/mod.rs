//! Says what became of each instruction and value, and why. It compiles as usual, then looks back.

mod collect;
mod report;
mod source;
mod text;

use std::collections::BTreeMap;
use std::io::Write;

use tenonc_codegen::pipeline::{Hooks, Pipeline, Watch};
use tenonc_codegen::select::Sought;
use tenonc_ir::{self as ir, Result, SymbolId};
use tenonc_isa::Isa;
use tenonc_mir as mir;

use crate::blame::catch_panic;
use crate::driver::{self, Job};
use crate::passes::UserPasses;
use crate::unknown::unknown;
use crate::{Error, Module, Options, workers};
use report::{Count, Report, WhyNot};

/// What to explain. `Question::default()` asks about every function.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Question {
    /// Only these functions, by name.
    pub functions: Vec<String>,
    /// An instruction, a family of them or a rule, for [`Explanation::near_misses`].
    pub why_not: Option<String>,
}

/// What `tenonc explain` prints, in each of its forms. Only [`Self::json`] is meant for programs.
#[derive(Clone, Debug)]
pub struct Explanation(Report);

impl Explanation {
    /// Each IR instruction with its machine code, then where each value lives, then the code in order.
    pub fn listing(&self) -> String {
        text::listing(&self.0).to_string()
    }

    /// The places where [`Question::why_not`] was almost chosen, each with its reasons. Empty if that was not asked.
    pub fn near_misses(&self) -> String {
        text::near_misses(&self.0).to_string()
    }

    /// How often each instruction is used.
    pub fn stats(&self) -> String {
        text::stats(&self.0).to_string()
    }

    /// All of it, in the versioned form that `docs/explain.md` describes.
    pub fn json(&self) -> String {
        serde_json::to_string(&self.0).expect("a report has no keys but strings") + "\n"
    }

    /// All of it, as one page that needs no other file.
    pub fn html(&self) -> String {
        // With no `<`, no name can end the element that holds the data.
        include_str!("page.html").replacen("{{report}}", &self.json().replace('<', "\\u003c"), 1)
    }
}

impl Module {
    /// Compiles it as [`Self::compile`] would, your own passes included, and says what happened.
    ///
    /// ```
    /// let options = tenonc::Options::default();
    /// let source = "define i32 @get(ptr %p) {
    ///   %field = getelementptr i8, ptr %p, i64 8
    ///   %x = load i32, ptr %field
    ///   ret i32 %x
    /// }";
    /// let module = tenonc::Module::read("get.ll", source.into(), &options)?;
    /// let explanation = module.explain(&tenonc::Question::default(), &options, &mut std::io::stderr())?;
    /// assert!(explanation.listing().contains("%field -> ["));
    /// # Ok::<(), tenonc::Error>(())
    /// ```
    pub fn explain(self, question: &Question, options: &Options, log: &mut dyn Write) -> Result<Explanation, Error> {
        let work = || driver::with_job(self, options, log, |job, functions, _, _| explain(job, functions, question));
        catch_panic(work).map(|(report, _)| Explanation(report)).map_err(Error)
    }
}

fn explain(job: &Job<'_>, defined: &[(SymbolId, usize)], question: &Question) -> Result<Report> {
    let (isa, module) = (job.passes.isa, job.passes.module);
    let names: Vec<_> = defined.iter().map(|function| module.symbols[function.0].name.to_string()).collect();
    let bare = |name: &String| name.strip_prefix('@').filter(|_| !names.contains(name)).unwrap_or(name).to_owned();
    let asked: Vec<_> = question.functions.iter().map(bare).collect();
    if let Some(missing) = asked.iter().find(|name| !names.contains(name)) {
        return Err(unknown("defined function", missing, names.iter().map(String::as_str)));
    }
    let is_wanted = |name: &String| asked.is_empty() || asked.contains(name);
    let wanted: Vec<_> = defined.iter().zip(&names).filter(|entry| is_wanted(entry.1)).map(|entry| *entry.0).collect();
    let find = |name: &String| {
        let families = isa.rules.values().iter().filter_map(|rule| rule.name.split('<').next());
        Sought::new(isa, name).ok_or_else(|| unknown("instruction or rule", name, families))
    };
    let sought = question.why_not.as_ref().map(find).transpose()?;

    // A function's code may depend on that of an earlier stage.
    if defined.iter().any(|function| job.passes.abi.stage(function.0) > 0) {
        job.compile_functions(defined, &job.output, &mut Watch::default(), &mut std::io::sink())?;
    }
    let explain_one = |pipeline: &mut Pipeline, number: usize| {
        let (symbol, subtarget) = wanted[number];
        catch_panic(|| explain_function(job, pipeline, symbol, subtarget, sought.as_ref()))
            .map_err(|error| job.source.blame(error, module, job.passes.bodies, symbol))
    };
    let sizes = wanted.iter().map(|function| job.passes.bodies.size(function.0));
    let (functions, _) = workers::run(job.threads(), sizes, (Pipeline::default, drop), explain_one, Result::is_err);
    let functions = functions.into_iter().collect::<Result<Vec<_>>>()?;

    let mut counts = BTreeMap::<&str, usize>::new();
    for instruction in functions.iter().flat_map(|function| &function.code) {
        *counts.entry(&instruction.name).or_default() += 1;
    }
    let why_not = question.why_not.clone().zip(sought.as_ref()).map(|(name, sought)| WhyNot {
        name,
        uses: functions.iter().map(|function| function.sought_uses).sum(),
        note: why_never(isa, sought),
    });
    let mut stats: Vec<_> = counts.into_iter().map(|(name, count)| Count { name: name.to_owned(), count }).collect();
    stats.sort_by_key(|entry| std::cmp::Reverse(entry.count));
    let (file, target) = (job.source.name.to_owned(), isa.name.clone());
    Ok(Report { version: report::VERSION, file, target, functions, stats, why_not })
}

/// Why selection does not look for an instruction at all, if it does not.
fn why_never(isa: &Isa, sought: &Sought<'_>) -> Option<String> {
    let opcode = *sought.opcodes.first().filter(|_| !sought.has_patterns())?;
    let cause = match isa[opcode].is_manual {
        true => "it is marked `manual`, and no rule uses it",
        false => "no plain IR has its meaning",
    };
    Some(match isa.intrinsics.iter().find(|intrinsic| intrinsic.opcode == opcode) {
        Some(intrinsic) => format!("{cause}; call `{}` to get it", intrinsic.name),
        None => cause.to_owned(),
    })
}

fn explain_function(
    job: &Job<'_>,
    pipeline: &mut Pipeline,
    symbol: SymbolId,
    subtarget: usize,
    sought: Option<&Sought<'_>>,
) -> Result<report::Function> {
    let mut witness = Witness { user: job.user_passes(subtarget), read: ir::Function::default(), ends: Vec::new() };
    let coverage = witness.user.coverage;
    pipeline.want_remarks();
    let finished = pipeline.run(&job.passes, coverage, symbol, &mut Watch::default(), &mut witness)?;
    // What cannot be emitted is an error here too.
    tenonc_emit::Emitter::default().run(&job.output, finished)?;
    let code = &finished.clone();

    let source = &source::Source::new(job.passes.module, &witness.read);
    let hindsight = &pipeline.hindsight(&job.passes, coverage, sought, &|origin| source.describe(origin));
    Ok(collect::Collector { context: &job.passes, source, code, hindsight, pass_ends: &witness.ends }.collect(sought))
}

/// Keeps what later passes overwrite.
struct Witness<'a> {
    user: UserPasses<'a>,
    read: ir::Function,
    /// How many operands had been made by the end of each machine pass, which tells who made an instruction.
    ends: Vec<(&'static str, usize)>,
}

impl Hooks for Witness<'_> {
    fn after_reading(&mut self, function: &mut ir::Function) -> Result<()> {
        self.read.clone_from(function);
        self.user.after_reading(function)
    }

    fn after_pass(&mut self, pass: &'static str, function: &mut mir::Function) -> Result<()> {
        self.ends.push((pass, function.operands.len()));
        self.user.after_pass(pass, function)
    }
}
