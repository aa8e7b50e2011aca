//! Does for the simulator what the HSA runtime does: relocates a code object, finds a kernel in its metadata, and writes
//! the arguments and the dispatch packet.

use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget};
use serde_json::Value as Json;
use tenonc_ir::{Error, Result, bail};
use tenonc_sim::kernel::{Heap, KernelArgument, Launch};

use super::code_object::{NOTE_OWNER, NT_AMDGPU_METADATA};

const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;
const LOCAL_BYTES: u64 = 1 << 16;
/// What each lane gets beyond its fixed size, if the kernel does not know how much stack it needs.
const DYNAMIC_STACK_BYTES: u32 = 1 << 14;

type File<'a> = ElfFile64<'a, LittleEndian>;

/// A launch that is ready.
#[derive(Default)]
pub(super) struct Dispatch {
    /// The kernel's, as words.
    pub descriptor: [u32; 16],
    pub entry: u64,
    pub arguments: u64,
    pub packet: u64,
    pub local_bytes: u32,
    pub private_bytes: u32,
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::new(format!("this is not a well-formed code object: {error}"))
}

fn number(entry: &Json, key: &str) -> Result<u64> {
    entry[key]
        .as_u64()
        .filter(|&number| number < 1 << 24)
        .ok_or_else(|| malformed(format!("its metadata has no `{key}`")))
}

impl Dispatch {
    pub fn new(bytes: &[u8], launch: &Launch, heap: &mut Heap) -> Result<Self> {
        let file = File::parse(bytes).map_err(malformed)?;
        relocate(&file, heap)?;
        let (kernels, name) = (kernels(&file)?, &launch.kernel);
        let kernel = kernels.iter().find(|kernel| kernel[".name"] == **name).ok_or_else(|| {
            let names: Vec<&str> = kernels.iter().filter_map(|kernel| kernel[".name"].as_str()).collect();
            Error::new(format!("there is no kernel named `{name}`"))
                .with_help(format!("the kernels are: {}", names.join(", ")))
        })?;
        let mut symbols = file.dynamic_symbols().chain(file.symbols());
        let symbol = symbols.find(|symbol| symbol.name().is_ok_and(|name| kernel[".symbol"] == name));
        let address = heap.base.wrapping_add(symbol.ok_or_else(|| malformed("a descriptor is missing"))?.address());
        let mut words = [[0; 4]; 16];
        heap.memory.read(address, words.as_flattened_mut()).map_err(malformed)?;
        let descriptor = words.map(u32::from_le_bytes);
        let entry = address.wrapping_add(u64::from(descriptor[5]) << 32 | u64::from(descriptor[4]));
        if descriptor[14] >> 10 & 1 == 0 {
            bail!("`{name}` has waves of 64 lanes, which are not supported");
        }
        if address % 64 != 0 || entry % 256 != 0 || descriptor[1] > 1 << 18 {
            return Err(malformed("a kernel is not aligned, or asks for too much private memory"));
        }
        let (items, most) = (
            launch.group.iter().map(|&size| u128::from(size)).product::<u128>(),
            number(kernel, ".max_flat_workgroup_size")?,
        );
        if items > most.min(1024).into() {
            bail!("`{name}` takes work-groups of at most {most} items, not {items}");
        }
        let (is_private_on, is_open) = (descriptor[13] & 1, descriptor[14] >> 11 & 1);
        let private_bytes = is_private_on * (descriptor[1] + is_open * DYNAMIC_STACK_BYTES);
        let mut dispatch = Self { descriptor, entry, local_bytes: descriptor[0], private_bytes, ..Self::default() };
        dispatch.write_arguments(kernel, launch, heap)?;
        dispatch.packet = heap.allocate(&dispatch.packet(launch, address))?;
        Ok(dispatch)
    }

    fn write_arguments(&mut self, kernel: &Json, launch: &Launch, heap: &mut Heap) -> Result<()> {
        let (name, all) = (&launch.kernel, kernel[".args"].as_array().map_or(&[][..], Vec::as_slice));
        let hidden = |entry: &Json| {
            entry[".value_kind"].as_str().and_then(|kind| kind.strip_prefix("hidden_")).map(str::to_owned)
        };
        let (wanted, count) = (all.iter().filter(|entry| hidden(entry).is_none()).count(), launch.arguments.len());
        if wanted != count {
            bail!("`{name}` takes {wanted} arguments, not {count}");
        }
        // Scalar loads may read on to the end of a line.
        let mut bytes = vec![0; number(kernel, ".kernarg_segment_size")? as usize + 64];
        let (mut given, mut local_end) =
            (launch.arguments.iter().zip(&heap.buffers).zip(1..), u64::from(self.local_bytes));
        for entry in all {
            let (offset, size) = (number(entry, ".offset")? as usize, number(entry, ".size")? as usize);
            let sized = |number: u64| number.to_le_bytes().into_iter().chain([0; 8]).take(size).collect();
            let value: Vec<u8> = match hidden(entry) {
                Some(kind) => sized(implicit(&kind, launch).into()),
                None => match (given.next(), entry[".value_kind"].as_str().unwrap_or("")) {
                    (Some(((KernelArgument::Buffer(_), &address), _)), "global_buffer" | "by_value") if size == 8 => {
                        sized(address)
                    }
                    (Some(((&KernelArgument::Local(length), _), _)), "dynamic_shared_pointer") => {
                        let start = local_end.next_multiple_of(number(entry, ".pointee_align").unwrap_or(1).max(16));
                        local_end = start + u64::from(length);
                        sized(start)
                    }
                    (Some(((KernelArgument::Value(value), _), _)), "by_value") if value.len() == size => value.clone(),
                    (found, kind) => bail!(
                        "argument {} of `{name}` must be {}",
                        found.map_or(0, |found| found.1),
                        match kind {
                            "by_value" => format!("a value of {size} bytes"),
                            "dynamic_shared_pointer" => "local memory".to_owned(),
                            _ => "a buffer".to_owned(),
                        }
                    ),
                },
            };
            let place =
                bytes.get_mut(offset..offset + value.len()).ok_or_else(|| malformed("an argument is out of place"))?;
            place.copy_from_slice(&value);
        }
        if local_end > LOCAL_BYTES {
            bail!("`{name}` would need {local_end} bytes of local memory, and there are {LOCAL_BYTES}");
        }
        (self.local_bytes, self.arguments) = (local_end as u32, heap.allocate(&bytes)?);
        Ok(())
    }

    fn packet(&self, launch: &Launch, descriptor: u64) -> Vec<u8> {
        let ([x, y, z], kernel_dispatch) = (launch.group, 2);
        let halves = [kernel_dispatch, dimensions(launch), x, y, z, 0].map(|half| (half as u16).to_le_bytes());
        let words = [launch.grid[0], launch.grid[1], launch.grid[2], self.private_bytes, self.local_bytes]
            .map(u32::to_le_bytes);
        let addresses = [descriptor, self.arguments, 0, 0].map(u64::to_le_bytes);
        [halves.as_flattened(), words.as_flattened(), addresses.as_flattened()].concat()
    }
}

fn dimensions(launch: &Launch) -> u32 {
    (0..3).rfind(|&axis| launch.grid[axis] > 1 || launch.group[axis] > 1).map_or(1, |axis| axis as u32 + 1)
}

/// The value of a hidden argument.
fn implicit(kind: &str, launch: &Launch) -> u32 {
    let (stem, last) = kind.rsplit_once('_').unwrap_or_default();
    match (stem, ["x", "y", "z"].iter().position(|&axis| axis == last)) {
        ("block_count", Some(axis)) => launch.grid[axis] / launch.group[axis],
        ("group_size", Some(axis)) => launch.group[axis],
        ("remainder", Some(axis)) => launch.grid[axis] % launch.group[axis],
        _ if kind == "grid_dims" => dimensions(launch),
        _ => 0,
    }
}

fn relocate(file: &File<'_>, heap: &mut Heap) -> Result<()> {
    for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let target = match (relocation.flags(), relocation.target(), file.dynamic_symbol_table()) {
            (RelocationFlags::Elf { r_type: R_AMDGPU_RELATIVE64 }, ..) => 0,
            (RelocationFlags::Elf { r_type: R_AMDGPU_ABS64 }, RelocationTarget::Symbol(index), Some(symbols)) => {
                let symbol = symbols.symbol_by_index(index).map_err(malformed)?;
                if symbol.is_undefined() {
                    bail!("`{}` is not defined", symbol.name().map_err(malformed)?);
                }
                symbol.address()
            }
            _ => return Err(malformed("it has a relocation that no loader knows")),
        };
        let address = heap.base.wrapping_add(target).wrapping_add_signed(relocation.addend());
        heap.memory.initialize(heap.base.wrapping_add(offset), &address.to_le_bytes()).map_err(malformed)?;
    }
    Ok(())
}

/// The kernels of all the objects that it was linked from.
fn kernels(file: &File<'_>) -> Result<Vec<Json>> {
    let mut kernels = Vec::new();
    for section in file.sections() {
        let notes = section.elf_section_header().notes(LittleEndian, file.data()).map_err(malformed)?;
        for note in notes.into_iter().flatten() {
            let note = note.map_err(malformed)?;
            if note.name() == NOTE_OWNER && note.n_type(LittleEndian) == NT_AMDGPU_METADATA {
                let own: Json = rmp_serde::from_slice(note.desc()).map_err(malformed)?;
                kernels.extend(own["amdhsa.kernels"].as_array().into_iter().flatten().cloned());
            }
        }
    }
    Ok(kernels)
}
