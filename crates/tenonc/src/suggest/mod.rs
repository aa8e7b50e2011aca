//! Finds the instructions that a program would gain most from.
//!
//! Each round lists the pieces of dataflow that fit the budget, describes the most promising as an instruction, and
//! compiles the program with it. So a saving is what selection really made of the instruction, on top of the earlier
//! ones, and a description that does not load or match is never printed.

mod cuts;
mod encoding;
mod flow;
mod shape;
mod survey;

use std::cmp::Reverse;
use std::fmt::Write as _;
use std::io::Write;

use rustc_hash::FxHashSet;
use tenonc_ir::{Error, Result, bail};
use tenonc_sim::Profile;

use crate::blame::catch_panic;
use crate::{Extension, Options};
use cuts::Budget;
use shape::Shape;
use survey::{Program, Survey};

/// An instruction that saves less than this share of the program is not worth building.
const LEAST_SHARE: f64 = 0.002;
/// How many candidates a round may compile the program with.
const MOST_TRIALS: usize = 12;
const MOST_NAMED_FUNCTIONS: usize = 3;

/// What instructions to look for. `Search::default()` is what `tenonc suggest` does with no options.
///
/// ```
/// # let mut options = tenonc::Options::default();
/// # options.triple = Some("riscv32".to_owned());
/// let source = "define i32 @mix(i32 %a, i32 %b) { %s = shl i32 %a, 7  %x = xor i32 %s, %b  ret i32 %x }";
/// let modules = [("mix.ll".to_owned(), source.into())];
/// let description = tenonc::Search::default().suggest(&modules, &options, &mut std::io::stderr())?;
/// assert!(description.contains("<< 7"));
/// # Ok::<(), tenonc::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// The most registers that an instruction may read.
    pub inputs: u8,
    /// The most that it may write.
    pub outputs: u8,
    /// The most operations of the IR that it may stand for.
    pub operations: u8,
    /// The most instructions to suggest.
    pub count: u8,
    /// A name for messages, and what [`crate::Simulation::json`] gave. Without it, frequencies are guessed.
    pub profile: Option<(String, Vec<u8>)>,
}

impl Default for Search {
    fn default() -> Self {
        Self { inputs: 3, outputs: 1, operations: 12, count: 8, profile: None }
    }
}

/// An instruction that the program has been compiled with.
struct Suggestion {
    name: String,
    declaration: String,
    saving: f64,
}

impl Search {
    /// The text of a `.isa` file for a program, which is some modules with their names. Warnings go to `log`.
    pub fn suggest(
        &self,
        modules: &[(String, Vec<u8>)],
        options: &Options,
        log: &mut dyn Write,
    ) -> Result<String, crate::Error> {
        catch_panic(|| self.run(modules, options, log)).map_err(crate::Error)
    }

    fn run(&self, modules: &[(String, Vec<u8>)], options: &Options, log: &mut dyn Write) -> Result<String> {
        if [self.inputs, self.outputs, self.operations, self.count].contains(&0) {
            bail!("a budget of 0 leaves nothing to suggest");
        }
        let options = Options { expand: false, ..options.clone() };
        let (program, mut survey) = Program::weigh(modules, self.read_profile()?.as_ref(), &options, log)?;
        let budget = Budget { search: self, fields: encoding::most_fields(&survey.isa)? };
        let (mut accepted, mut refused) = (Vec::new(), FxHashSet::default());
        while accepted.len() < self.count.into() {
            let trial = |shape: &Shape| try_out(shape, &program, &survey, &accepted, &options);
            let candidates = cuts::candidates(&survey.flows, &budget);
            let Some((best, next)) = choose(candidates, LEAST_SHARE * program.total, &mut refused, trial) else {
                break;
            };
            accepted.push(best);
            survey = next;
        }
        Ok(self.describe(&program, &survey, &accepted))
    }

    fn read_profile(&self) -> Result<Option<Profile>> {
        let Some((name, bytes)) = &self.profile else { return Ok(None) };
        serde_json::from_str(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}')).map_err(|error| {
            Error::new(format!("{name} is not a profile: {error}"))
                .with_help("write one with `tenonc sim --json -o FILE PROGRAM`")
        })
    }

    fn describe(&self, program: &Program<'_>, survey: &Survey, suggestions: &[Suggestion]) -> String {
        let amount = |saving: f64| match self.profile {
            Some(_) => format!("{saving:.0} executed instructions ({:.1}%)", 100.0 * saving / program.total),
            None => format!("{:.1}% of the executed instructions", 100.0 * saving / program.total),
        };
        let basis = if self.profile.is_some() { "a profile" } else { "guessed frequencies" };
        let mut text = format!("// Suggested from {basis}, for --inputs {} --outputs {}.\n", self.inputs, self.outputs);
        match suggestions {
            [] => writeln!(text, "// No instruction would save {:.1}% or more.", 100.0 * LEAST_SHARE),
            all => writeln!(text, "// Estimated saving: {}.", amount(all.iter().map(|it| it.saving).sum())),
        }
        .ok();
        writeln!(text, "version 1\nextends {}", survey.isa.name).ok();
        for Suggestion { name, declaration, saving } in suggestions {
            let mut users: Vec<_> = survey.uses.iter().filter(|used| used.instruction == *name).collect();
            // Later ones may have taken all its work.
            if users.is_empty() {
                continue;
            }
            users.sort_by_key(|used| Reverse(used.runs as u64));
            let mut seen = FxHashSet::default();
            let functions = users.iter().map(|used| used.function.escape_debug().to_string());
            let mut functions: Vec<_> = functions.filter(|name| seen.insert(name.clone())).collect();
            if functions.len() > MOST_NAMED_FUNCTIONS {
                functions.splice(MOST_NAMED_FUNCTIONS.., ["...".to_owned()]);
            }
            let places = if users.len() == 1 { "1 place".to_owned() } else { format!("{} places", users.len()) };
            write!(text, "\n// Saves {}, at {places} in {}\n{declaration}", amount(*saving), functions.join(", ")).ok();
        }
        text
    }
}

/// The best of some candidates, which come with the greatest hope first. Those that save too little join `refused`.
fn choose(
    candidates: Vec<(Shape, f64)>,
    least: f64,
    refused: &mut FxHashSet<Shape>,
    trial: impl Fn(&Shape) -> Option<(Suggestion, Survey)>,
) -> Option<(Suggestion, Survey)> {
    let (mut best, mut trials) = (None::<(Suggestion, Survey)>, 0);
    for (shape, hope) in candidates {
        if hope < least || trials == MOST_TRIALS || best.as_ref().is_some_and(|best| best.0.saving >= 0.9 * hope) {
            break;
        }
        if refused.contains(&shape) {
            continue;
        }
        trials += 1;
        match trial(&shape).filter(|tried| tried.0.saving >= least) {
            Some(tried) if best.as_ref().is_none_or(|best| tried.0.saving > best.0.saving) => best = Some(tried),
            Some(_) => {}
            None => _ = refused.insert(shape),
        }
    }
    best
}

/// Compiles the program with one more instruction, if the target has room for it.
fn try_out(
    shape: &Shape,
    program: &Program<'_>,
    before: &Survey,
    accepted: &[Suggestion],
    options: &Options,
) -> Option<(Suggestion, Survey)> {
    let mut names = (1..).map(|n| if n == 1 { format!("x.{}", shape.stem) } else { format!("x.{}{n}", shape.stem) });
    let name = names.find(|name| before.isa.find_instruction(name).is_none())?;
    let declaration = encoding::declare(&before.isa, shape, &name)?;
    let text: String = accepted.iter().map(|it| it.declaration.as_str()).chain([declaration.as_str()]).collect();
    let mut options = options.clone();
    options.extensions.push(Extension::new(survey::SUGGESTED_FILE, text));
    let after = program.survey(&options).ok().filter(|after| after.uses.iter().any(|it| it.instruction == name))?;
    Some((Suggestion { name, declaration, saving: before.cost - after.cost }, after))
}
