//! Tallies a suite's results, and groups failures so that the commonest cause comes first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use super::case::{Case, Failure, Fault, Simulated};

pub struct Report {
    suite: String,
    required_percent: usize,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    prepared: usize,
    passed: usize,
    /// Tests that the oracle cannot vouch for.
    skipped: usize,
    /// Tests that the harness could not run.
    broken: usize,
    /// The test's name for each failed case, by the gist of the message.
    failures: BTreeMap<(Fault, String), Vec<String>>,
}

impl Tally {
    fn count(&self, fault: Fault) -> usize {
        self.failures.iter().filter(|((kind, _), _)| *kind == fault).map(|(_, tests)| tests.len()).sum()
    }

    fn total(&self) -> usize {
        self.passed + self.failures.values().map(Vec::len).sum::<usize>()
    }
}

impl Report {
    pub fn new(suite: String, required_percent: usize) -> Self {
        Self { suite, required_percent, tally: Mutex::default() }
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().expect("no holder of the lock panics")
    }

    pub fn prepared(&self, cases: usize) {
        let mut tally = self.tally();
        tally.prepared += cases;
        tally.skipped += usize::from(cases == 0);
    }

    pub fn broken(&self, test: &str, error: &anyhow::Error) {
        println!("cannot run {test}: {error:#}");
        self.tally().broken += 1;
    }

    pub fn record(&self, test: &str, case: &Case, failure: Option<Failure>) {
        let Some(Failure { fault, message }) = failure else {
            self.tally().passed += 1;
            return;
        };
        let whose = if case.simulated == Some(Simulated::Llc) { ", through llc" } else { "" };
        println!("{}: {} ({}{whose})\n    {message}", fault.name(), case.module.display(), case.build);
        self.tally().failures.entry((fault, gist(&message))).or_default().push(test.to_owned());
    }

    pub fn has_results(&self) -> bool {
        let tally = self.tally();
        tally.prepared + tally.broken > 0
    }

    pub fn is_acceptable(&self) -> bool {
        let tally = self.tally();
        tally.broken == 0
            && tally.passed + tally.count(Fault::ClearError) == tally.total()
            && 100 * tally.passed >= self.required_percent * tally.total()
    }

    pub fn print_messages(&self) {
        let tally = self.tally();
        let mut groups: Vec<_> = tally.failures.iter().collect();
        groups.sort_by_key(|(_, tests)| Reverse(tests.len()));
        if !groups.is_empty() {
            println!("\n{} failures by message", self.suite);
        }
        for ((fault, message), tests) in groups {
            let mut names = tests.clone();
            names.sort();
            names.dedup();
            let more = if names.len() > 5 { format!(" and {} more", names.len() - 5) } else { String::new() };
            names.truncate(5);
            println!("{:6} {}: {message}\n         {}{more}", tests.len(), fault.name(), names.join(" "));
        }
    }

    pub fn print_totals(&self) {
        let verdict = if self.is_acceptable() { "ok" } else { "FAILED" };
        let tally = self.tally();
        let mut parts = vec![match tally.total() {
            0 => format!("{} cases prepared", tally.prepared),
            total => format!("{} of {total} pass ({:.1}%)", tally.passed, 100.0 * tally.passed as f64 / total as f64),
        }];
        let faults = Fault::ALL.map(|fault| (tally.count(fault), fault.name()));
        let others = [(tally.skipped, "tests without an oracle"), (tally.broken, "tests that could not run")];
        parts.extend(faults.iter().chain(&others).filter(|(n, _)| *n > 0).map(|(n, what)| format!("{what}: {n}")));
        println!("{:12}{verdict:7}{}", self.suite, parts.join(", "));
    }
}

/// A message without the files, symbols and numbers that differ between instances of one fault.
fn gist(message: &str) -> String {
    let mut previous = "";
    let words = message.split_whitespace().map(|word| {
        let is_number = word.contains(|c: char| c.is_ascii_digit()) && !word.contains(char::is_alphabetic);
        let is_name = previous == "function" || (word.contains(['/', '@', '%']) && !word.contains(".rs:"));
        previous = word;
        if is_number || is_name { "_" } else { word }
    });
    let gist = words.collect::<Vec<_>>().join(" ");
    if gist.starts_with("printed ") { "different output".to_owned() } else { gist }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::toolchain::Build;

    fn accepts(passes: usize, fault: Fault) -> bool {
        let report = Report::new("suite".to_owned(), 95);
        let case = Case::new(Path::new("a.bc"), Build::at_level(2));
        (0..passes).for_each(|_| report.record("a", &case, None));
        report.record("a", &case, Some(Failure { fault, message: String::new() }));
        report.is_acceptable()
    }

    #[test]
    fn only_a_few_clear_errors_are_tolerated() {
        assert!(accepts(19, Fault::ClearError));
        assert!(!accepts(18, Fault::ClearError));
        for fault in [Fault::WrongCode, Fault::Crash, Fault::Timeout] {
            assert!(!accepts(1000, fault));
        }
    }

    #[test]
    fn messages_group_by_cause() {
        let first = gist("error: /a/b.bc: in function `f`: cannot select %3 of i256");
        assert_eq!(first, gist("error: /a/c.bc: in function `g`: cannot select %7 of i256"));
        assert_ne!(first, gist("error: /a/b.bc: in function `f`: cannot select %3 of f128"));
    }
}
