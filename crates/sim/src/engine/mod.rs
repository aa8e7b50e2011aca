//! Runs a program from its machine's description.
//!
//! Each block is decoded once, and its semantics are translated to simple steps over an array of slots. Counts are
//! kept per block. Timing is too slow for every block, so it follows a sample of the run.

mod block;
pub(crate) mod fetch;
mod graph;
mod operations;
mod registers;
mod report;
mod step;
mod timing;
mod translate;

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tenonc_ir::{DataLayout, Error, Result};
use tenonc_isa::Isa;

use self::block::Block;
use self::fetch::Fetcher;
use self::graph::Constants;
use self::operations::Addressing;
use self::registers::Layout;
use self::step::{NEXT, SLOTS, State, Stop, TRUE};
use self::timing::{Pipeline, Predictor};
use crate::linux::Process;
use crate::{Image, Memory, Profile, Streams};

const RECENT_BLOCKS: usize = 1 << 14;
/// All of the first blocks are timed, and after them a burst in every period. The period is prime so that no loop
/// keeps step with it.
const FIRST_TIMED: u64 = 100_000;
const BURST: u64 = 250;
const PERIOD: u64 = 50_021;
/// The first line of progress comes after this long. The pauses then double.
const FIRST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The program's name comes first.
    pub arguments: Vec<Vec<u8>>,
    pub max_steps: Option<u64>,
    pub traces: bool,
    pub shows_progress: bool,
    /// Positions in [`Isa::models`] and [`Isa::dialects`].
    pub model: usize,
    pub dialect: usize,
    /// Sets every bit that semantics leave open. Two runs that differ in this show which results are defined.
    pub sets_open_bits: bool,
}

/// What was executed, and the program's exit status or why it has none.
pub fn run<'a>(
    isa: &'a Isa,
    image: &'a Image,
    settings: &'a Settings,
    streams: Streams<'a>,
) -> Result<(Profile, Result<u8>)> {
    let mut engine = Engine::new(isa, image, settings, streams)?;
    let (ending, cut) = engine.run();
    let (exit_status, fault) = (ending.as_ref().ok().copied(), ending.as_ref().err().map(|it| it.message().to_owned()));
    Ok((Profile { exit_status, fault, ..engine.profile(cut) }, ending))
}

struct Engine<'a> {
    isa: &'a Isa,
    image: &'a Image,
    settings: &'a Settings,
    fetcher: Fetcher<'a>,
    layout: Layout,
    addressing: Addressing,
    constants: Constants,
    state: State<'a>,
    blocks: Vec<Block>,
    by_address: FxHashMap<u64, u32>,
    /// Blocks are as short as they can be.
    is_stepping: bool,
}

impl<'a> Engine<'a> {
    fn new(isa: &'a Isa, image: &'a Image, settings: &'a Settings, streams: Streams<'a>) -> Result<Self> {
        let (width, is_big_endian) = (isa.pointer.bits(), DataLayout::parse(&isa.data_layout)?.big_endian);
        if !(16..=64).contains(&width) {
            return Err(Error::new(format!("addresses of {width} bits cannot be simulated")));
        }
        let (mut memory, process, layout) = (Memory::default(), Process::new(isa, image, streams), Layout::new(isa));
        image.load(&mut memory)?;
        let mut slots: Box<[u64; SLOTS]> = vec![0; SLOTS].try_into().expect("it has that length");
        slots[TRUE as usize] = 1;
        let stack = process.start(&mut memory, &settings.arguments, is_big_endian)?;
        let pointer = isa.register_list("c.stack_pointer").unwrap_or_default().first();
        if let Some(&(slot, _)) = pointer.and_then(|&register| layout.register(register).first()) {
            slots[slot as usize] = stack;
        }
        Ok(Self {
            isa,
            image,
            settings,
            fetcher: Fetcher::new(isa, image),
            layout,
            addressing: Addressing { width, is_big_endian },
            constants: Constants::default(),
            state: State { slots, memory, process, open_bits: if settings.sets_open_bits { u64::MAX } else { 0 } },
            blocks: Vec::new(),
            by_address: FxHashMap::default(),
            is_stepping: settings.traces,
        })
    }

    /// The number of the block at `address`. `last` is the one that ran before it.
    #[inline(never)]
    fn find(&mut self, address: u64, last: Option<usize>) -> Result<u32> {
        if let Some(&number) = self.by_address.get(&address) {
            return Ok(number);
        }
        let block = self.translate(address).map_err(|why| {
            let jump = last.and_then(|last| self.blocks[last].instructions.last()).map(|last| &last.fetched);
            match jump.filter(|_| self.state.memory.fetch(address, 1).is_err()) {
                Some(jump) => self.fault(why, jump.address, Some(jump)),
                None => self.fault(why, address, None).with_help("an instruction that `--ext` describes can be run"),
            }
        })?;
        self.by_address.insert(address, self.blocks.len() as u32);
        self.blocks.push(block);
        Ok(self.blocks.len() as u32 - 1)
    }

    /// Also gives the block that ended early, if one did, and how many of its instructions were reached.
    fn run(&mut self) -> (Result<u8>, Option<(usize, usize)>) {
        let (mut predictor, mut pipeline) =
            (Predictor::new(), Pipeline::new(self.isa, self.isa.model(self.settings.model)));
        let mut recent: Box<[u32; RECENT_BLOCKS]> = Box::new([u32::MAX; RECENT_BLOCKS]);
        let (mut address, mut last) = (self.image.entry, None);
        let (limit, mut executed) = (self.settings.max_steps.unwrap_or(u64::MAX), 0);
        // Timing is on while this is at least `PERIOD - BURST`.
        let mut countdown = FIRST_TIMED + PERIOD;
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let entry = &mut recent[(address >> 1) as usize % RECENT_BLOCKS];
            if self.blocks.get(*entry as usize).is_none_or(|block| block.addresses.start != address) {
                match self.find(address, last) {
                    Ok(number) => *entry = number,
                    Err(fault) => return (Err(fault), None),
                }
            }
            let number = *entry as usize;
            let block = &mut self.blocks[number];
            if block.instructions.len() as u64 > limit - executed {
                if self.is_stepping {
                    let why = format!("the program has not ended after {executed} instructions");
                    let fault = self.fault(why, address, Some(&self.blocks[number].instructions[0].fetched));
                    return (Err(fault.with_help("`--max-steps` sets the limit")), None);
                }
                self.is_stepping = true;
                self.by_address.clear();
                recent.fill(u32::MAX);
                continue;
            }
            executed += block.instructions.len() as u64;
            block.runs += 1;
            let outcome = self.state.run(&block.code.steps, &block.code.generals);
            let next = self.state.slots[NEXT as usize];
            let is_foreseen = !block.is_guessed || predictor.foresees(address, next);
            if countdown >= PERIOD - BURST || block.runs == 1 {
                block.timed_cycles += pipeline.time(&block.instructions, is_foreseen);
                block.timed_runs += 1;
            }
            if self.settings.traces {
                let lines = self.trace(&self.blocks[number], outcome.is_ok());
                if let Err(error) = self.state.process.streams.errors.write_all(lines.as_bytes()) {
                    return (Err(Error::new(format!("cannot write the trace: {error}"))), None);
                }
            }
            if let Err(stopped) = outcome {
                let (block, (step, stop)) = (&self.blocks[number], *stopped);
                let position = usize::from(block.code.origins[step]);
                let fetched = &block.instructions[position].fetched;
                let ending = match stop {
                    Stop::Exit(status) => Ok(status),
                    Stop::Fault(why) => Err(self.fault(why, fetched.address, Some(fetched))),
                };
                return (ending, Some((number, position + 1)));
            }
            (address, last, countdown) = (next, Some(number), countdown - 1);
            if countdown == 0 {
                countdown = PERIOD;
                if self.settings.shows_progress && started.elapsed() >= pause {
                    let (millions, place) = (executed / 1_000_000, self.image.spell(address));
                    let line =
                        format!("sim: {millions} million instructions in {} s, now at {place}\n", pause.as_secs());
                    self.state.process.streams.errors.write_all(line.as_bytes()).ok();
                    pause *= 2;
                }
            }
        }
    }
}
