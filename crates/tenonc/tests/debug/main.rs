//! Debug information, as gdb and `llvm-dwarfdump-22` see it.

use std::process::{Command, Output};

/// Runs a script in an empty folder with the samples. `$T` is the command.
fn shell(script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("points.c"), include_str!("points.c")).unwrap();
    std::fs::write(folder.path().join("shapes.cpp"), include_str!("shapes.cpp")).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&folder).env("T", env!("CARGO_BIN_EXE_tenonc"));
    let Output { status, stdout, stderr } = shell.output().unwrap();
    let stdout = String::from_utf8(stdout).unwrap();
    assert!(status.success(), "{script}: {status}\n{stdout}{}", String::from_utf8_lossy(&stderr));
    stdout
}

/// `build` makes `a.out`. The debugger's answers must have each of `expected`, in order.
fn debug(build: &str, commands: &[&str], expected: &[&str]) {
    let commands: String = commands.iter().map(|command| format!(" -ex '{command}'")).collect();
    let answers =
        shell(&format!("{build}; llvm-dwarfdump-22 --verify --quiet a.out; gdb-multiarch -batch -nx{commands} a.out"));
    expected.iter().fold(answers.as_str(), |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("{build}: no `{part}` in\n{answers}")).1
    });
}

const COMMANDS: [&str; 9] =
    ["break points.c:7", "run", "continue", "backtrace", "up", "print total", "print *p", "up", "print table"];
const ANSWERS: [&str; 9] = [
    "twice (v=3) at points.c:7",
    "#0  twice (v=4) at points.c:7",
    "scale=3, f=1.5) at points.c:11",
    "in main (argc=1",
    "points.c:21",
    "= 14\n",
    "= {x = 3, y = 4, flag = 5, name = 0x",
    "\"origin\", next = 0x0}",
    "= {{1, 2, 3}, {4, 5, 6}}",
];

#[test]
fn gdb_shows_lines_frames_and_variables() {
    for flags in ["-O0 -gdwarf-4", "-O0 -gdwarf-5", "-O2 -gdwarf-4 -ffunction-sections", "-O2 -gdwarf-5"] {
        debug(&format!("$T cc {flags} points.c"), &COMMANDS, &ANSWERS);
    }
    let commands = ["break leaf", "run", "next", "next", "print i", "up", "info locals"];
    let answers = ["leaf (p=0x", "points.c:9", "11\t", "= 0\n", "c = GREEN", "vla = {9, 9, 9}"];
    debug("$T cc -g points.c", &commands, &answers);
}

#[test]
fn gdb_follows_register_windows() {
    let mut commands = vec!["target remote ./stub"];
    commands.extend(COMMANDS.map(|command| if command == "run" { "continue" } else { command }));
    for level in ["-O0", "-O2"] {
        let build = format!(
            "$T cc --target=sparc64-linux-gnu --ld-path=sparc64-linux-gnu-ld -static -g {level} points.c
             timeout 60 qemu-sparc64 -g ./stub a.out & timeout 60 sh -c 'until [ -S stub ]; do sleep 0.05; done'"
        );
        debug(&build, &commands, &ANSWERS);
    }
}

#[test]
fn assembly_has_it_too() {
    debug("$T cc -O2 -g -S points.c; gcc points.s", &COMMANDS, &ANSWERS);
}

#[test]
fn gdb_understands_classes() {
    let commands = ["break Square::area", "run", "print other", "print calls", "print this->perimeter()"];
    let answers = ["shapes.cpp:13", "side = 6", "\"tile\"", "Fill::Solid", ": 0\n", "= 24\n"];
    debug("$T c++ -g shapes.cpp", &commands, &answers);
}

#[test]
fn text_and_bitcode_of_every_version_agree() {
    for version in [15, 19, 22] {
        shell(&format!(
            "for source in points.c shapes.cpp; do for level in 0 2; do
               clang-{version} -g -O$level -c -emit-llvm $source -o in.bc
               clang-{version} -S -emit-llvm -Xclang -disable-llvm-passes in.bc -o in.ll
               $T in.bc -o bitcode.o; $T in.ll -o text.o
               llvm-dwarfdump-22 --verify --quiet text.o
               llvm-dwarfdump-22 --all text.o | tail -n +2 > text
               llvm-dwarfdump-22 --all bitcode.o | tail -n +2 | diff text -
               grep -q DW_AT_location text
             done; done"
        ));
    }
}

#[test]
fn it_never_changes_the_code() {
    shell(
        "for level in 0 2; do
           clang-22 -g -O$level -c -emit-llvm points.c; opt-22 -strip-debug points.bc -o plain.bc
           for name in points plain; do $T -O$level $name.bc -o $name.o; objcopy -O binary -j .text $name.o $name; done
           test -s plain; cmp points plain
         done",
    );
}

#[test]
fn any_node_may_be_damaged() {
    let source = shell("clang-22 -g -O1 -S -emit-llvm shapes.cpp -o -");
    let references: Vec<_> = source.match_indices(": !").map(|(start, _)| start + 3).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let mut damaged = source.clone().into_bytes();
        for _ in 0..12 {
            let digits = damaged[references[random.usize(..references.len())]..].iter_mut();
            digits.take_while(|byte| byte.is_ascii_digit()).for_each(|digit| *digit = random.u8(b'1'..=b'7'));
        }
        let mut options = tenonc::Options::default();
        options.file_type = tenonc::FileType::Object;
        if let Err(error) = tenonc::compile("damaged.ll", damaged, &options, &mut std::io::sink()) {
            panic!("{error}");
        }
    }
}
