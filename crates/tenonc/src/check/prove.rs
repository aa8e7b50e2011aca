//! Proves the rules of the extensions, or else those of the target and the generic expansions, and reports on them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use tenonc_codegen::legalize::legalize_for;
use tenonc_ir::{Error, Result};
use tenonc_isa::{Isa, Pattern, RuleId, RuleSource};
use tenonc_prove::{Prover, Verdict};

use crate::Options;
use crate::machine::defined_target;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    IntegerRules,
    OtherRules,
    Expansions,
    Normalizations,
    Instructions,
}

impl Group {
    fn name(self) -> &'static str {
        ["integer rules", "float and vector rules", "expansions", "normalizations", "instructions' patterns"]
            [self as usize]
    }
}

struct Report<'a> {
    options: &'a Options,
    log: &'a mut dyn Write,
    /// How many are proved, tested, not checked and wrong.
    counts: BTreeMap<Group, [usize; 4]>,
    /// The rules of one loop may have one name.
    written: BTreeSet<String>,
    /// Each is written when the next is found, so that the last can be the error.
    refutation: Option<Error>,
}

pub(crate) fn prove(options: &Options, log: &mut dyn Write) -> Result<()> {
    let machine = super::check(options, log)?;
    let (isa, mut prover) = (&machine.isa, Prover::new(&machine.isa)?);
    let mut report = Report { options, log, counts: BTreeMap::new(), written: BTreeSet::new(), refutation: None };
    let is_whole = options.extensions.is_empty() || defined_target(options).is_some();
    let first_rule = if is_whole { 0 } else { machine.base(options)?.rules.len() };
    for (rule, patterns) in patterns_by_rule(isa, first_rule) {
        let (source, mut worst) = (&isa.rules[rule], Verdict::Proved);
        for pattern in &patterns {
            worst = worst.max(prover.pattern(pattern)?);
        }
        let group = match source.variables {
            None => Group::Instructions,
            Some(_) if tenonc_prove::is_on_integers(patterns[0]) => Group::IntegerRules,
            Some(_) => Group::OtherRules,
        };
        report.add(group, &source.name, Some(source), worst);
    }
    if is_whole {
        prove_expansions(isa, &mut prover, &mut report)?;
    }
    report.finish()
}

fn patterns_by_rule(isa: &Isa, first: usize) -> BTreeMap<RuleId, Vec<&Pattern>> {
    let mut by_rule = BTreeMap::<_, Vec<_>>::new();
    let filed = isa.patterns.iter().chain(&isa.condition_patterns).flat_map(|list| list.1.iter());
    for pattern in filed.chain(&isa.boolean_tests).filter(|pattern| pattern.rule.index() >= first) {
        by_rule.entry(pattern.rule).or_default().push(&**pattern);
    }
    by_rule
}

/// For the poorest processor and the richest.
fn prove_expansions(isa: &Isa, prover: &mut Prover, report: &mut Report) -> Result<()> {
    let expansions = tenonc_prove::expansions();
    let functions: Vec<_> = expansions.iter().flat_map(|expansion| expansion.functions.clone()).collect();
    let mut forms = [0, u64::MAX].map(|features| legalize_for(isa, features, &functions).into_iter());
    for expansion in &expansions {
        let mut worst = None;
        for function in &expansion.functions {
            for legal in forms.iter_mut().filter_map(|forms| forms.next().flatten()) {
                worst = worst.max(prover.expansion(function, &legal)?);
            }
        }
        let group = if expansion.is_normalization { Group::Normalizations } else { Group::Expansions };
        worst.into_iter().for_each(|verdict| report.add(group, &expansion.name, None, verdict));
    }
    Ok(())
}

impl Report<'_> {
    fn add(&mut self, group: Group, name: &str, source: Option<&RuleSource>, verdict: Verdict) {
        let place = source.map(|source| format!(" ({}:{})", source.file, source.line)).unwrap_or_default();
        let (column, line) = match verdict {
            Verdict::Proved => (0, None),
            Verdict::Tested(why) => (1, Some(format!("tested: `{name}`{place}: {why}"))),
            Verdict::Unchecked(why) => (2, Some(format!("not checked: `{name}`{place}: {why}"))),
            Verdict::Refuted(values, effect) => {
                let error = self.at(Error::new(format!("`{name}` does not do what it replaces")), source);
                (
                    3,
                    self.refutation
                        .replace(error.with_help(format!("for {values}, {effect}")))
                        .map(|it| it.to_string()),
                )
            }
        };
        self.counts.entry(group).or_default()[column] += 1;
        if let Some(line) = line.filter(|line| self.written.insert(line.clone())) {
            writeln!(self.log, "{line}").ok();
        }
    }

    fn at(&self, error: Error, source: Option<&RuleSource>) -> Error {
        let Some(RuleSource { file, line, .. }) = source else { return error };
        let is_named = |it: &&crate::Extension| Path::new(&it.name).file_name() == Some(file.as_ref());
        let shown = self.options.extensions.iter().find(is_named).and_then(|extension| {
            let mut lines = extension.text.split_inclusive('\n');
            let start: usize = lines.by_ref().take(*line as usize - 1).map(str::len).sum();
            let text = lines.next()?;
            let span = start + text.len() - text.trim_start().len()..start + text.len();
            Some(error.clone().in_source(&extension.name, extension.text.as_bytes(), span))
        });
        shown.unwrap_or_else(|| error.with_place(format!("at {file}:{line}")))
    }

    fn finish(self) -> Result<()> {
        for (group, counts) in &self.counts {
            let shown = counts.iter().zip(["proved", "tested", "not checked", "wrong"]).filter(|entry| *entry.0 > 0);
            let shown: Vec<String> = shown.map(|(count, word)| format!("{count} {word}")).collect();
            writeln!(self.log, "{}: {}", group.name(), shown.join(", ")).ok();
        }
        self.refutation.map_or(Ok(()), Err)
    }
}
