//! Runs a program from the description of its machine.

use std::io::{Read, Write};

use tenonc_ir::{Error, Result};
pub use tenonc_sim::kernel::{KernelArgument, Launch};
use tenonc_sim::{Image, Profile, Settings, Streams};

use crate::binary::{find_dialect, machine_of};
use crate::machine::defined_target;
use crate::{Options, blame};

/// How to run a program in the simulator.
///
/// ```
/// # let mut options = tenonc::Options::default();
/// let mut run = tenonc::Run::default();
/// run.max_steps = Some(1000);
/// let (mut output, mut errors) = (Vec::new(), Vec::new());
/// let outcome = run.simulate("notes.txt", b"no program", &options, &mut std::io::empty(), &mut output, &mut errors);
/// assert!(outcome.is_err_and(|error| error.to_string().contains("ELF")));
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Run {
    /// What the program finds in `argv`, after its own name.
    pub arguments: Vec<Vec<u8>>,
    /// More objects, each with its name, for a program that is an object itself.
    pub objects: Vec<(String, Vec<u8>)>,
    /// It is a fault to execute more instructions than this.
    pub max_steps: Option<u64>,
    /// Writes a line for each instruction to the program's standard error.
    pub trace: bool,
    /// Writes a line there now and then during a long run.
    pub progress: bool,
}

/// What came of a [`Run`].
pub struct Simulation {
    profile: Profile,
    ending: Result<u8>,
}

impl Run {
    /// Runs a statically linked ELF program, whose header chooses the target. `name` stands for it in messages.
    /// For a target that an extension defines, it may be an object, which is linked first.
    ///
    /// An error means that it could not start. A fault is part of the [`Simulation`].
    pub fn simulate(
        &self,
        name: &str,
        program: &[u8],
        options: &Options,
        input: &mut dyn Read,
        output: &mut dyn Write,
        errors: &mut dyn Write,
    ) -> Result<Simulation, crate::Error> {
        blame::catch_panic(|| self.start(name, program, options, Streams { input, output, errors }))
            .map_err(crate::Error)
    }

    /// Runs a kernel of a linked code object, and leaves in the buffers of `launch` what the kernel has made of them.
    /// `errors` gets the trace. An error means that it could not start, and a fault is part of the [`Simulation`].
    pub fn launch(
        &self,
        name: &str,
        code_object: &[u8],
        launch: &mut Launch,
        options: &Options,
        errors: &mut dyn Write,
    ) -> Result<Simulation, crate::Error> {
        let run = || {
            let blame = |error: Error| error.with_place(format!("in {name}"));
            let isa = machine_of(name, code_object, options)?.isa;
            let device = tenonc_targets::device(&isa).ok_or_else(|| Error::new(format!("{} has no kernels", isa.name)));
            let settings = Settings { max_steps: self.max_steps, traces: self.trace, ..Settings::default() };
            let outcome = device
                .and_then(|mut it| tenonc_sim::kernel::run(&isa, &mut *it, code_object, launch, &settings, errors));
            let (profile, ending) = outcome.map_err(blame)?;
            Ok(Simulation { profile, ending: ending.map(|()| 0) })
        };
        blame::catch_panic(run).map_err(crate::Error)
    }

    fn start(&self, name: &str, program: &[u8], options: &Options, streams: Streams<'_>) -> Result<Simulation> {
        let blame = |error: Error| error.with_place(format!("in {name}"));
        let mut isa = machine_of(name, program, options)?.isa;
        if isa.lanes != 0 {
            let error = Error::new("this has kernels rather than a program");
            return Err(blame(error.with_help("launch one with `--kernel`, `--grid` and `--group`")));
        }
        if Image::is_dynamic(program) {
            return Err(blame(Error::new("this program is linked dynamically").with_help("link it with `-static`")));
        }
        let image = if defined_target(options).is_some() && Image::is_object(program) {
            let more = self.objects.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice()));
            Image::link(&mut isa, &[(name, program)].into_iter().chain(more).collect::<Vec<_>>())?
        } else {
            Image::read(program).map_err(blame)?
        };
        let settings = Settings {
            arguments: [name.into()].into_iter().chain(self.arguments.iter().cloned()).collect(),
            max_steps: self.max_steps,
            traces: self.trace,
            shows_progress: self.progress,
            model: options.cpu.as_deref().and_then(|cpu| isa.find_model(cpu)).unwrap_or(0),
            dialect: find_dialect(&isa, options.syntax.as_deref())?,
            sets_open_bits: false,
        };
        let Streams { input, output, errors } = streams;
        let (profile, ending) =
            tenonc_sim::run(&isa, &image, &settings, Streams { input, output, errors }).map_err(blame)?;
        Ok(Simulation { profile, ending })
    }
}

impl Simulation {
    /// The program's exit status, or the fault that stopped it.
    pub fn exit_status(&self) -> Result<u8, crate::Error> {
        self.ending.clone().map_err(crate::Error)
    }

    /// How many instructions were executed.
    pub fn instructions(&self) -> u64 {
        self.profile.instructions
    }

    /// The counts and the estimated cycles, as tables.
    pub fn report(&self) -> String {
        self.profile.text()
    }

    /// The same as JSON, which is also the profile that `suggest` takes.
    pub fn json(&self) -> String {
        self.profile.json()
    }
}
