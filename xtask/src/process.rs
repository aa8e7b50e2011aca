//! Runs other programs: tools that must succeed, and programs under test, which may do anything.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use wait4::Wait4;

/// Runs a tool that must succeed, and returns its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| cannot_run(command))?;
    ensure!(output.status.success(), "{command:?} failed\n{}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs a tool that must succeed, and lets the user watch.
pub fn show(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| cannot_run(command))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

fn cannot_run(command: &Command) -> String {
    format!("cannot run {}", command.get_program().display())
}

/// What an observed process did.
pub struct Finished {
    pub status: ExitStatus,
    pub timed_out: bool,
    pub stdout: String,
    pub stderr: String,
    pub cpu_seconds: f64,
    /// Linux counts from our own peak, so a task that reports this must itself stay small.
    pub peak_bytes: u64,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status.success()
    }

    /// One line on why the process failed.
    pub fn complaint(&self) -> String {
        if self.timed_out {
            return "out of time".to_owned();
        }
        let lines: Vec<&str> = self.stderr.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        // A Rust panic gives its place on one line and its message on the next.
        if let Some(panic) = lines.windows(2).find(|pair| pair[0].contains("panicked at")) {
            return panic.join(" ");
        }
        match lines.iter().find(|line| line.to_lowercase().contains("error:")) {
            Some(line) => (*line).to_owned(),
            None => lines.first().map_or(self.status.to_string(), |line| format!("{}: {line}", self.status)),
        }
    }

    pub fn require_success(self) -> Result<Self> {
        ensure!(self.succeeded(), "{}", self.complaint());
        Ok(self)
    }
}

/// Runs a process that may fail, loop or run away with memory.
///
/// The limit is on CPU time, so a busy machine does not change the verdict. A far longer limit on the clock catches
/// deadlocks.
pub fn observe(command: &mut Command, cpu_seconds: u64) -> Result<Finished> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = command.spawn().with_context(|| cannot_run(command))?;
    let limits =
        [(Resource::Cpu, cpu_seconds), (Resource::Core, 0), (Resource::Fsize, 256 << 20), (Resource::Data, 8 << 30)];
    for (resource, limit) in limits {
        // This fails only if the child is gone or has a tighter limit already.
        let _ =
            prlimit(Some(Pid::from_child(&child)), resource, Rlimit { current: Some(limit), maximum: Some(limit + 1) });
    }

    let start = Instant::now();
    let patience = Duration::from_secs(300 + 10 * cpu_seconds);
    let (usage, hung) = loop {
        if let Some(usage) = child.try_wait4()? {
            break (usage, false);
        }
        if start.elapsed() > patience {
            child.kill()?;
            break (child.wait4()?, true);
        }
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(500), Duration::from_millis(50)));
    };
    Ok(Finished {
        status: usage.status,
        timed_out: hung || usage.status.signal() == Some(Signal::XCPU.as_raw()),
        stdout: read_back(stdout)?,
        stderr: read_back(stderr)?,
        cpu_seconds: (usage.rusage.utime + usage.rusage.stime).as_secs_f64(),
        peak_bytes: usage.rusage.maxrss,
    })
}

fn read_back(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
