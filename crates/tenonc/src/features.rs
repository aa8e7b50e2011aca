//! Which of the target's features each function may use.

use tenonc_codegen::coverage::Coverage;
use tenonc_ir::{Error, FunctionInfo};
use tenonc_isa::{Features, Isa};

use crate::Options;

/// A function's `target-cpu`, `tune-cpu` and `target-features`.
type Attributes<'a> = [Option<&'a str>; 3];

/// One [`Coverage`] for each distinct set of features and model.
pub(crate) struct Subtargets<'a> {
    isa: &'a Isa,
    options: &'a Options,
    default_cpu: &'a str,
    pub coverages: Vec<Coverage<'a>>,
    /// Neighbouring functions nearly always agree.
    latest: Option<(Attributes<'a>, usize)>,
}

impl<'a> Subtargets<'a> {
    pub fn new(isa: &'a Isa, options: &'a Options, default_cpu: &'a str) -> Self {
        Self { isa, options, default_cpu, coverages: Vec::new(), latest: None }
    }

    /// The position in `coverages` of what a function may use.
    pub fn add(&mut self, function: &'a FunctionInfo) -> usize {
        let attributes @ [cpu, tune, changes] =
            [&function.target_cpu, &function.tune_cpu, &function.target_features].map(Option::as_deref);
        if let Some((_, position)) = self.latest.filter(|latest| latest.0 == attributes) {
            return position;
        }
        // Front ends say `generic` where the user named no processor, which leaves the choice to `-mcpu`.
        let tunings = [tune, cpu, self.options.cpu.as_deref(), Some(self.default_cpu)].into_iter().flatten();
        let model = tunings.filter_map(|name| self.isa.find_model(name)).find(|&model| model != 0).unwrap_or(0);
        let cpu = cpu.or(self.options.cpu.as_deref()).and_then(|name| self.cpu(name));
        let mut features = cpu.or_else(|| self.cpu(self.default_cpu)).unwrap_or(0);
        for change in self.options.features.split(',').chain(changes.unwrap_or("").split(',')) {
            features = self.apply(features, change).unwrap_or(features);
        }
        let is_same = |known: &Coverage| (known.features(), known.model_position()) == (features, model);
        let position = self.coverages.iter().position(is_same).unwrap_or_else(|| {
            self.coverages.push(Coverage::new(self.isa, features).tuned(model));
            self.coverages.len() - 1
        });
        self.latest = Some((attributes, position));
        position
    }

    /// A processor that the description lacks can run the default one's code, so that is no error.
    pub fn warning(&self) -> Option<Error> {
        let cpu = self
            .options
            .cpu
            .as_deref()
            .filter(|&cpu| !cpu.is_empty() && self.isa.find_model(cpu).is_none() && self.cpu(cpu).is_none())?;
        Some(Error::new(format!("the processor `{cpu}` is not described, so code is made for `{}`", self.default_cpu)))
    }

    fn cpu(&self, name: &str) -> Option<Features> {
        self.isa.cpus.iter().find(|cpu| cpu.name == name).map(|cpu| cpu.features)
    }

    /// `None` for a feature that no described instruction needs.
    fn apply(&self, features: Features, change: &str) -> Option<Features> {
        let all = &self.isa.features;
        let bit = all.iter().position(|feature| feature.name == change.trim_start_matches(['+', '-']))?;
        if !change.starts_with('-') {
            return Some(features | all[bit].implies);
        }
        let dependents = all.iter().enumerate().filter(|(_, feature)| feature.implies >> bit & 1 != 0);
        Some(dependents.fold(features, |features, (dependent, _)| features & !(1 << dependent)))
    }
}

pub(crate) fn list(isa: &Isa) -> String {
    let cpus: String = isa.cpus.iter().map(|cpu| format!("  {}\n", cpu.name)).collect();
    let features: String = isa.features.iter().map(|feature| format!("  {}\n", feature.name)).collect();
    format!("Processors, for -mcpu:\n{cpus}\nFeatures, for -mattr:\n{features}")
}
