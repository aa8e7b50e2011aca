//! Which of the target's features each function may use.

use tenonc_codegen::coverage::Coverage;
use tenonc_ir::{Error, FunctionInfo, Module, Result, bail};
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
        let features = self.features(cpu, changes);
        let is_same = |known: &Coverage| (known.features(), known.model_position()) == (features, model);
        let position = self.coverages.iter().position(is_same).unwrap_or_else(|| {
            self.coverages.push(Coverage::new(self.isa, features).tuned(model));
            self.coverages.len() - 1
        });
        self.latest = Some((attributes, position));
        position
    }

    /// What the options, the ABI, and a function's `target-cpu` and `target-features` come to.
    fn features(&self, cpu: Option<&str>, changes: Option<&str>) -> Features {
        let cpu = cpu.or(self.options.cpu.as_deref()).and_then(|name| self.cpu(name));
        let start = cpu.or_else(|| self.cpu(self.default_cpu)).unwrap_or(0);
        let changes = self.options.features.split(',').chain(changes.unwrap_or("").split(','));
        let presumed = self.isa.abi.map_or(0, |abi| self.isa.abis[abi].1);
        changes.fold(start, |features, change| self.isa.change_features(features, change)) | presumed
    }

    /// All that any function may use so far.
    pub fn all_features(&self) -> Features {
        self.coverages.iter().map(Coverage::features).reduce(|a, b| a | b).unwrap_or_else(|| self.features(None, None))
    }

    /// A processor that the description lacks can run the default one's code, so that is no error.
    pub fn warning(&self) -> Option<Error> {
        self.isa.cpus.first()?;
        let cpu = self
            .options
            .cpu
            .as_deref()
            .filter(|&cpu| !cpu.is_empty() && self.isa.find_model(cpu).is_none() && self.cpu(cpu).is_none())?;
        Some(Error::new(format!("the processor `{cpu}` is not described, so code is made for `{}`", self.default_cpu)))
    }

    fn cpu(&self, name: &str) -> Option<Features> {
        if name == "native" {
            let names = tenonc_targets::host::features(&self.isa.name)?;
            return Some(names.iter().fold(0, |features, name| self.isa.change_features(features, name)));
        }
        self.isa.cpus.iter().find(|cpu| cpu.name == name).map(|cpu| cpu.features)
    }
}

/// Settles the ABI that the options or the module name. If they name none, the module's features decide.
pub(crate) fn choose_abi(isa: &mut Isa, options: &Options, default_cpu: &str, module: Option<&Module>) -> Result<()> {
    let stated = module.map(|module| module.abi.as_str()).filter(|abi| !abi.is_empty());
    // For a user's target, `cc` passes on the ABI of whichever machine clang was told to stand in for it.
    let is_foreign = isa.abis.is_empty() && crate::machine::defined_target(options).is_some();
    let wanted = options.abi.as_deref().filter(|abi| !abi.is_empty() && !is_foreign);
    let names: Vec<&str> = isa.abis.iter().map(|abi| abi.0.as_str()).collect();
    let chosen = match (wanted.or(stated), stated) {
        (Some(wanted), Some(stated)) if wanted != stated => {
            bail!("the module is for the ABI `{stated}`, not `{wanted}`")
        }
        (Some(name), _) => Some(names.iter().position(|&other| other == name).ok_or_else(|| {
            let error = Error::new(format!("the ABI `{name}` is not supported on {}", isa.name));
            if names.is_empty() { error } else { error.with_help(format!("choose one of {}", names.join(", "))) }
        })?),
        (None, _) => module.filter(|_| names.len() > 1).and_then(|module| {
            let mut subtargets = Subtargets::new(isa, options, default_cpu);
            for function in module.symbols.values().iter().filter(|it| it.is_defined()).filter_map(|it| it.function()) {
                subtargets.add(function);
            }
            isa.abi_for(subtargets.all_features())
        }),
    };
    chosen.into_iter().for_each(|position| isa.choose_abi(position));
    Ok(())
}

pub(crate) fn list(isa: &Isa) -> String {
    let cpus: String = isa.cpus.iter().map(|cpu| format!("  {}\n", cpu.name)).collect();
    let features: String = isa.features.iter().map(|feature| format!("  {}\n", feature.name)).collect();
    format!("Processors, for -mcpu:\n{cpus}\nFeatures, for -mattr:\n{features}")
}
