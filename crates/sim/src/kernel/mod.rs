//! Runs a kernel on a machine with lanes. Work-groups run one after the other, and the waves of each take turns.
//!
//! Instructions run from their semantics, lane by lane. What a description cannot say is left to a [`Device`]: how a
//! kernel is started, what its opaque instructions do, and what code must wait for.

mod lane;
mod wave;

use std::collections::BTreeMap;
use std::io::Write;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_emit::{Decoded, Decoder};
use tenonc_ir::{Error, Result, bail};
use tenonc_isa::Isa;

pub use wave::Wave;

use self::lane::{Effects, Spaces};
use crate::engine::fetch::Fetched;
use crate::{FunctionCount, Image, InstructionCount, Memory, Profile, Region, Settings};

/// How many instructions a wave runs before the next one's turn.
const TURN: u32 = 256;
/// Where a code object is loaded.
const BASE: u64 = 0x7f00_0000_0000;
/// What memory and registers hold until they are written.
const UNWRITTEN: u8 = 0xcd;

/// A kernel, and what it is to run on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    pub kernel: String,
    /// Work-items in each dimension: in all, and in a work-group.
    pub grid: [u32; 3],
    pub group: [u32; 3],
    /// In the kernel's order.
    pub arguments: Vec<KernelArgument>,
}

impl Launch {
    /// With no arguments yet.
    pub fn new(kernel: impl Into<String>, grid: [u32; 3], group: [u32; 3]) -> Self {
        Self { kernel: kernel.into(), grid, group, arguments: Vec::new() }
    }
}

/// What a kernel gets for one of its parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelArgument {
    /// These bytes themselves.
    Value(Vec<u8>),
    /// The address of global memory that starts with these bytes. They are updated when the kernel ends.
    Buffer(Vec<u8>),
    /// The address of this many bytes of local memory.
    Local(u32),
}

/// Global memory, as a launch fills it.
pub struct Heap {
    pub memory: Memory,
    /// How far the code object lies from the addresses that it names.
    pub base: u64,
    /// The address of each argument that is a buffer.
    pub buffers: Vec<u64>,
    blocks: u64,
}

impl Heap {
    /// Each block crosses a multiple of 4 GiB, so that code which loses a carry faults.
    pub fn allocate(&mut self, bytes: &[u8]) -> Result<u64> {
        self.blocks += 2;
        let start = ((0x1000 + self.blocks) << 32) - 256;
        self.memory.map(Region {
            addresses: start..start + bytes.len() as u64,
            is_writable: true,
            is_executable: false,
        });
        self.memory.write(start, bytes).map_err(|refusal| Error::new(refusal.to_string()))?;
        Ok(start)
    }
}

/// Memory that only some threads see.
#[derive(Clone, Copy)]
pub struct Window {
    pub space: u32,
    pub bytes: u32,
    /// The upper word of its addresses in address space 0.
    pub aperture: u32,
}

/// What the waves of a launch need.
pub struct Plan {
    pub entry: u64,
    /// Each work-group has its own.
    pub local: Window,
    /// Each lane has its own.
    pub private: Window,
}

pub trait Device {
    /// Relocates the code object and writes the arguments to memory.
    fn prepare(&mut self, file: &[u8], launch: &Launch, heap: &mut Heap) -> Result<Plan>;

    /// Fills in the first registers of a wave whose lanes are these items of a work-group.
    fn start<'a>(&'a self, isa: &'a Isa, wave: &mut Wave, group: [u32; 3], items: &[[u32; 3]])
    -> Box<dyn Control + 'a>;

    /// If the bytes start with two instructions that run as one: each of them by itself, and the length of the whole.
    fn split(&self, bytes: &[u8]) -> Option<([Vec<u8>; 2], usize)>;
}

/// Sees each instruction of one wave before it runs.
pub trait Control {
    fn step(&mut self, wave: &mut Wave, instruction: &Decoded) -> Result<Step>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// It is to run from its semantics.
    Evaluate,
    Done,
    /// The wave waits until all others of its group do, or have ended.
    Barrier,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Running,
    AtBarrier,
    Ended,
}

struct Thread<'a> {
    wave: Wave,
    control: Box<dyn Control + 'a>,
    private: Vec<Vec<u8>>,
    status: Status,
}

struct Run<'a> {
    isa: &'a Isa,
    device: &'a dyn Device,
    settings: &'a Settings,
    trace: &'a mut dyn Write,
    image: Image,
    plan: Plan,
    memory: Memory,
    decoder: Decoder<'a>,
    /// The instructions at each address that has been reached, and how often they have run.
    code: FxHashMap<u64, (SmallVec<[Fetched; 1]>, u64)>,
    steps: u64,
}

/// An error means that the kernel could not start. A fault comes with the profile.
pub fn run(
    isa: &Isa,
    device: &mut dyn Device,
    file: &[u8],
    launch: &mut Launch,
    settings: &Settings,
    trace: &mut dyn Write,
) -> Result<(Profile, Result<()>)> {
    if Image::is_object(file) {
        return Err(Error::new("this is an object file, not a code object").with_help("link it with `ld.lld -shared`"));
    }
    if launch.grid.contains(&0) || launch.group.contains(&0) {
        bail!("a grid and a work-group need at least one item in each dimension");
    }
    let mut image = Image::read(file)?;
    for segment in &mut image.segments {
        let addresses = &mut segment.region.addresses;
        *addresses = addresses.start.saturating_add(BASE)..addresses.end.saturating_add(BASE);
    }
    image.symbols.iter_mut().for_each(|symbol| symbol.address = symbol.address.saturating_add(BASE));
    let mut heap = Heap { memory: Memory::default(), base: BASE, buffers: Vec::new(), blocks: 0 };
    image.load(&mut heap.memory)?;
    for argument in &launch.arguments {
        let address = if let KernelArgument::Buffer(bytes) = argument { heap.allocate(bytes)? } else { 0 };
        heap.buffers.push(address);
    }
    let plan = device.prepare(file, launch, &mut heap)?;
    let (memory, decoder, code) = (heap.memory, Decoder::new(isa), FxHashMap::default());
    let mut run = Run { isa, device, settings, trace, image, plan, memory, decoder, code, steps: 0 };
    let groups = [0, 1, 2].map(|axis| launch.grid[axis].div_ceil(launch.group[axis]));
    let ending = points(groups).try_for_each(|group| {
        run.group(
            group,
            [0, 1, 2].map(|axis| launch.group[axis].min(launch.grid[axis] - group[axis] * launch.group[axis])),
        )
    });
    for (argument, address) in launch.arguments.iter_mut().zip(heap.buffers) {
        if let KernelArgument::Buffer(bytes) = argument {
            run.memory.read(address, bytes).map_err(|refusal| Error::new(refusal.to_string()))?;
        }
    }
    Ok((run.profile(&ending), ending))
}

/// The first dimension changes fastest.
fn points([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

impl<'a> Run<'a> {
    fn group(&mut self, group: [u32; 3], size: [u32; 3]) -> Result<()> {
        let (mut local, items) = (vec![UNWRITTEN; self.plan.local.bytes as usize], points(size).collect::<Vec<_>>());
        let threads = items.chunks(self.isa.lanes as usize).map(|items| {
            let mut wave = Wave::new(self.isa, self.plan.entry, items.len());
            let control = self.device.start(self.isa, &mut wave, group, items);
            let private = vec![vec![UNWRITTEN; self.plan.private.bytes as usize]; self.isa.lanes as usize];
            Thread { wave, control, private, status: Status::Running }
        });
        let mut threads: Vec<Thread<'a>> = threads.collect();
        while threads.iter().any(|thread| thread.status != Status::Ended) {
            let has_met = threads.iter().all(|thread| thread.status != Status::Running);
            for (number, thread) in threads.iter_mut().enumerate() {
                if has_met && thread.status == Status::AtBarrier {
                    thread.status = Status::Running;
                }
                for _ in 0..TURN {
                    if thread.status != Status::Running {
                        break;
                    }
                    let address = thread.wave.pc;
                    self.step(thread, number, &mut local)
                        .map_err(|error| self.fault(&error, address, group, number))?;
                }
            }
        }
        Ok(())
    }

    fn step(&mut self, thread: &mut Thread<'_>, number: usize, local: &mut [u8]) -> Result<()> {
        let (isa, address) = (self.isa, thread.wave.pc);
        if !self.code.contains_key(&address) {
            let parts = self.fetch(address)?;
            self.code.insert(address, (parts, 0));
        }
        if self.settings.max_steps.is_some_and(|most| self.steps >= most) {
            bail!("the kernel has not ended after {} instructions", self.steps);
        }
        if self.settings.traces {
            let (place, text, lanes) = (self.image.spell(address), self.text(address), thread.wave.active());
            writeln!(self.trace, "{number:2} {lanes:08x}  {place:24} {}", text.unwrap_or_default()).ok();
        }
        let (parts, count) = self.code.entry(address).or_default();
        (*count, self.steps, thread.wave.pc) = (*count + 1, self.steps + 1, parts[0].end);
        let mut spaces = Spaces { plan: &self.plan, memory: &mut self.memory, local, private: &mut thread.private };
        let mut effects = Effects::default();
        for (part, decoded) in parts.iter().filter_map(|part| Some((part, part.decoded.as_ref()?))) {
            match thread.control.step(&mut thread.wave, decoded)? {
                Step::Evaluate => effects.gather(isa, &thread.wave, &mut spaces, part, decoded)?,
                Step::Done => {}
                Step::Barrier => thread.status = Status::AtBarrier,
            }
        }
        if effects.apply(isa, &mut thread.wave) {
            thread.status = Status::Ended;
        }
        Ok(())
    }

    fn fetch(&mut self, address: u64) -> Result<SmallVec<[Fetched; 1]>> {
        let bytes = self.memory.fetch(address, 32).map_err(|refusal| Error::new(refusal.to_string()))?;
        let (parts, length) = match self.device.split(&bytes) {
            Some((parts, length)) => (parts.to_vec(), Some(length)),
            None => (vec![bytes.clone()], None),
        };
        let decode = |part: &Vec<u8>| {
            let shown: Vec<String> = bytes.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
            let unknown = || Error::new(format!("no described instruction starts with the bytes {}", shown.join(" ")));
            let decoded = self.decoder.decode(part).ok_or_else(unknown)?;
            Ok(Fetched { address, end: address + length.unwrap_or(decoded.length) as u64, decoded: Some(decoded) })
        };
        parts.iter().map(decode).collect()
    }

    fn text(&self, address: u64) -> Option<String> {
        let parts =
            self.code.get(&address)?.0.iter().map(|part| part.text(self.isa, self.settings.dialect, &self.image));
        Some(parts.collect::<Vec<_>>().join(" :: "))
    }

    fn fault(&self, error: &Error, address: u64, [x, y, z]: [u32; 3], wave: usize) -> Error {
        let (place, text) = (self.image.spell(address), self.text(address).map(|text| format!(", in `{text}`")));
        let (text, why) = (text.unwrap_or_default(), error.message());
        Error::new(format!("in wave {wave} of work-group {x},{y},{z}, at {place}{text}: {why}"))
    }

    /// An instruction counts once for its wave, and as one cycle.
    fn profile(&self, ending: &Result<()>) -> Profile {
        let (mut by_function, mut by_instruction) = (BTreeMap::new(), BTreeMap::new());
        for (address, (parts, count)) in self.code.iter().collect::<BTreeMap<_, _>>() {
            let names = parts.iter().filter_map(Fetched::opcode).map(|opcode| self.isa.instruction_name(opcode));
            *by_instruction.entry(names.collect::<Vec<_>>().join(" :: ")).or_default() += count;
            let symbol = self.image.function_at(*address);
            let (start, name) = symbol.map_or((0, "(unnamed)"), |symbol| (symbol.address, &symbol.name));
            let function =
                by_function.entry(start).or_insert(FunctionCount { name: name.to_owned(), ..Default::default() });
            function.entries += if *address == start { *count } else { 0 };
            (function.instructions, function.cycles) = (function.instructions + count, function.cycles + count);
            function.counts.pop_if(|last| last.0 == address - start);
            function.counts.extend([(address - start, *count), (parts[0].end - start, 0)]);
        }
        by_function.values_mut().for_each(|function| function.counts.dedup_by_key(|run| run.1));
        let mut profile = Profile {
            target: self.isa.name.clone(),
            model: self.isa.models[self.settings.model].0[0].clone(),
            exit_status: ending.is_ok().then_some(0),
            fault: ending.as_ref().err().map(|error| error.message().to_owned()),
            instructions: self.steps,
            cycles: self.steps,
            by_function: by_function.into_values().collect(),
            by_instruction: by_instruction.into_iter().map(|(name, count)| InstructionCount { name, count }).collect(),
        };
        profile.sort();
        profile
    }
}
