//! The program around the instances. It reads a record, loads the registers from it, goes to the record's instance,
//! stores the registers and writes the record, until its input ends. It owes nothing to the description.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::{Command, ExitStatus};

use object::{Object, ObjectSymbol};

use crate::instances::Instance;
use crate::record::{self, Record};

type Words = &'static [&'static str];

pub struct Harness {
    pub name: &'static str,
    /// Assembly with the labels `_start`, `taken` and `done`, and a macro `go` that jumps.
    source: &'static str,
    assembler: Words,
    linker: Words,
    /// The registers that it needs for itself.
    pub own_registers: Words,
    /// The bytes from one register to the next among those that hold no address.
    pub stride: usize,
    /// Narrow floats have ones above them.
    pub boxes_floats: bool,
    /// For each state that it loads, a word of the record and a bit of that.
    pub states: &'static [(&'static str, usize, u32)],
    /// A bit for each value of the first word's lowest four that it cannot load.
    pub impossible_flags: u16,
    /// The starts of the names of instructions that cannot run alone, or whose description leaves something out.
    pub exempt: Words,
    /// Likewise for those that may leave their result alone, upper bits included.
    pub uncleared: Words,
}

const X86_64: Harness = Harness {
    name: "x86_64",
    source: include_str!("x86_64.s"),
    assembler: &["llvm-mc-22", "-filetype=obj", "-triple=x86_64"],
    linker: &["ld.lld-22"],
    own_registers: &["r15"],
    stride: 32,
    boxes_floats: false,
    states: &[("cf", 0, 0), ("pf", 0, 2), ("zf", 0, 6), ("sf", 0, 7), ("of", 0, 11)],
    impossible_flags: 0,
    // It moves the stack pointer to where a reserved register says.
    exempt: &["probe_stack"],
    uncleared: &["bsr", "as.bsr", "as.bsf"],
};

const AARCH64: Harness = Harness {
    name: "aarch64",
    source: include_str!("aarch64.s"),
    assembler: &["llvm-mc-22", "-filetype=obj", "-triple=aarch64"],
    own_registers: &["x28", "x30"],
    stride: 16,
    states: &[("vf", 0, 28), ("cf", 0, 29), ("zf", 0, 30), ("nf", 0, 31)],
    // An exclusive store fails without its load.
    exempt: &["probe_stack", "store_exclusive"],
    ..X86_64
};

const RISCV64: Harness = Harness {
    name: "riscv64",
    source: include_str!("riscv.s"),
    assembler: &["llvm-mc-22", "-filetype=obj", "-triple=riscv64", "-mattr=+d"],
    own_registers: &["gp", "tp"],
    stride: 8,
    boxes_floats: true,
    states: &[],
    // A far jump goes through the reserved register, and QEMU 7 gets `ctzw` of 0 wrong.
    exempt: &["probe_stack", "sc", "jump", "ctzw"],
    ..X86_64
};

const RISCV32: Harness =
    Harness { name: "riscv32", assembler: &["llvm-mc-22", "-filetype=obj", "-triple=riscv32", "-mattr=+d"], ..RISCV64 };

const SPARC64: Harness = Harness {
    name: "sparc64",
    source: include_str!("sparc.s"),
    assembler: &["sparc64-linux-gnu-as", "-64", "--undeclared-regs"],
    linker: &["sparc64-linux-gnu-ld"],
    own_registers: &["g6", "g7"],
    stride: 4,
    states: &[
        ("icc_c", 0, 0),
        ("icc_v", 0, 1),
        ("icc_z", 0, 2),
        ("icc_n", 0, 3),
        ("xcc_c", 0, 4),
        ("xcc_v", 0, 5),
        ("xcc_z", 0, 6),
        ("xcc_n", 0, 7),
        ("y", 1, 0),
        ("fcc_less", 2, 10),
        ("fcc_greater", 2, 11),
    ],
    ..X86_64
};

/// A fence touches the stack, and QEMU does not refuse V9's `rd %pc`, or report VIS as illegal.
const SPARC: Harness = Harness {
    exempt: &["fence", "rd.pc", "fzero"],
    name: "sparc",
    assembler: &["sparc64-linux-gnu-as", "-32"],
    linker: &["sparc64-linux-gnu-ld", "-m", "elf32_sparc"],
    impossible_flags: 0xf844,
    ..SPARC64
};

const HEXAGON: Harness = Harness {
    name: "hexagon",
    source: include_str!("hexagon.s"),
    assembler: &["llvm-mc-22", "-filetype=obj", "-triple=hexagon", "-mcpu=hexagonv67"],
    own_registers: &["r27", "r28", "ugp"],
    stride: 1,
    states: &[],
    // One step of a multiplication stands for all of them.
    exempt: &["store_locked", "dfmpyhh"],
    ..X86_64
};

pub const HARNESSES: &[Harness] = &[X86_64, AARCH64, RISCV64, RISCV32, SPARC64, SPARC, HEXAGON];

/// From an instance to its label, and from there to the next instance.
pub const LABEL_DISTANCE: u64 = 128;

/// The addresses of an instance and of the record.
#[derive(Clone, Copy)]
pub struct Place {
    pub code: u64,
    pub record: u64,
}

pub struct Program<'a> {
    harness: &'a Harness,
    folder: tempfile::TempDir,
    first: Place,
}

impl<'a> Program<'a> {
    pub fn link(harness: &'a Harness, instances: &[Instance]) -> Self {
        let mut text = format!(".set WIDE, {}\n.set WORD, 4 + 4 * WIDE\n", u8::from(harness.name.ends_with("64")));
        record::OFFSETS.iter().for_each(|(name, offset)| writeln!(text, ".set {name}, {offset}").unwrap());
        write!(text, ".globl _start, record, instances\n{}\n.balign 256\ninstances:\n", harness.source).unwrap();
        for instance in instances {
            let bytes = format!("{:?}", instance.bytes);
            let (bytes, pad) = (bytes.trim_matches(['[', ']']), format!(".balign {LABEL_DISTANCE}, 0"));
            writeln!(text, ".byte {bytes}\ngo done\n{pad}\ngo taken\n{pad}").unwrap();
        }
        text += ".data\n.balign 64\nrecord: .zero SIZE\n";
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("program.s"), text).unwrap();
        for (tool, files) in
            [(harness.assembler, ["program.s", "-o", "program.o"]), (harness.linker, ["program.o", "-o", "program"])]
        {
            let output = Command::new(tool[0]).args(&tool[1..]).args(files).current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        let linked = fs::read(folder.path().join("program")).unwrap();
        let [code, record] = ["instances", "record"]
            .map(|name| object::File::parse(&*linked).unwrap().symbol_by_name(name).unwrap().address());
        Self { harness, folder, first: Place { code, record } }
    }

    pub fn place(&self, position: usize) -> Place {
        Place { code: self.first.code + 2 * LABEL_DISTANCE * position as u64, ..self.first }
    }

    /// What becomes of each record, up to one that kills the program.
    pub fn run<'r>(&self, records: impl Iterator<Item = &'r Record>) -> (Vec<Record>, ExitStatus) {
        let [input, output] = ["input", "output"].map(|name| self.folder.path().join(name));
        fs::write(&input, records.map(|record| &record[..]).collect::<Vec<_>>().concat()).unwrap();
        let emulator = (self.harness.name != std::env::consts::ARCH).then(|| format!("qemu-{} ", self.harness.name));
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("ulimit -c 0; ulimit -t 600; exec {}./program", emulator.unwrap_or_default()));
        command.stdin(File::open(input).unwrap()).stdout(File::create(&output).unwrap()).current_dir(&self.folder);
        let status = command.output().unwrap().status;
        (fs::read(output).unwrap().chunks_exact(record::SIZE).map(<[u8]>::to_vec).collect(), status)
    }
}
