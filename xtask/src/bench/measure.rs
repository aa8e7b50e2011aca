//! Times commands on a noisy machine: those being compared take turns, and each figure is a median.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, SectionKind};

use super::Bench;
use crate::process::{self, Finished};

const CPU_LIMIT_SECONDS: u64 = 300;

/// A command that has run for this long has averaged out the noise, and is not repeated.
pub const ENOUGH_SECONDS: f64 = 3.0;

/// What a command took.
pub struct Usage {
    pub seconds: f64,
    pub mebibytes: f64,
    pub stdout: String,
}

impl Bench<'_> {
    pub(super) fn take_turns<const N: usize>(&self, commands: [Command; N]) -> Result<[Usage; N]> {
        self.take_turns_up_to(self.options.rounds, ENOUGH_SECONDS, commands)
    }

    pub(super) fn take_turns_up_to<const N: usize>(
        &self,
        rounds: u32,
        seconds: f64,
        mut commands: [Command; N],
    ) -> Result<[Usage; N]> {
        let mut runs = [(); N].map(|()| Vec::<Finished>::new());
        for _ in 0..rounds {
            for (command, runs) in commands.iter_mut().zip(&mut runs) {
                if runs.iter().map(|run| run.cpu_seconds).sum::<f64>() < seconds {
                    runs.push(observe(command)?);
                    let is_steady = runs.iter().all(|run| run.stdout == runs[0].stdout);
                    ensure!(is_steady, "{command:?} printed something else this time");
                }
            }
        }
        Ok(runs.map(|mut runs| Usage {
            seconds: median(runs.iter().map(|run| run.cpu_seconds)),
            mebibytes: median(runs.iter().map(|run| run.peak_bytes as f64 / f64::from(1 << 20))),
            stdout: runs.swap_remove(0).stdout,
        }))
    }

    /// The seconds that each of several builds of one program runs for. They must all print the same.
    pub(super) fn race<const N: usize>(&self, builds: [Command; N]) -> Result<[f64; N]> {
        let usages = self.take_turns(builds)?;
        for pair in usages.windows(2) {
            ensure!(
                pair[0].stdout == pair[1].stdout,
                "one build printed {:?}, and one {:?}",
                pair[0].stdout,
                pair[1].stdout
            );
        }
        Ok(usages.map(|usage| usage.seconds))
    }
}

pub fn observe(command: &mut Command) -> Result<Finished> {
    process::observe(command, CPU_LIMIT_SECONDS)?.require_success().with_context(|| format!("{command:?}"))
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}

pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

/// The size of all sections that hold code.
pub fn text_kibibytes(object: &Path) -> Result<f64> {
    // Read piecemeal, since our own peak memory counts towards that of every process that we start.
    let cache = object::ReadCache::new(fs::File::open(object)?);
    let file = object::File::parse(&cache)?;
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
    Ok(code.map(|section| section.size()).sum::<u64>() as f64 / 1024.0)
}
