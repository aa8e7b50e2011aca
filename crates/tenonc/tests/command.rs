//! The command as people use it: its flags, its errors, and output that assembles, links and runs.

use std::fs;
use std::process::{Command, Output, Stdio};

const TENONC: &str = env!("CARGO_BIN_EXE_tenonc");
const SECTIONS: &str = include_str!("sections.ll");

struct Folder(tempfile::TempDir);

impl Folder {
    /// A folder that has `source` as `in.ll`.
    fn with(source: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("in.ll"), source).unwrap();
        Self(folder)
    }

    /// `in.ll` is also the standard input.
    fn run(&self, program: &str, arguments: &str) -> Output {
        let input = Stdio::from(fs::File::open(self.0.path().join("in.ll")).unwrap());
        let output =
            Command::new(program).args(arguments.split_whitespace()).current_dir(&self.0).stdin(input).output();
        output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"))
    }

    fn succeed(&self, program: &str, arguments: &str) -> Vec<u8> {
        let Output { status, stdout, stderr } = self.run(program, arguments);
        assert!(status.success(), "{program} {arguments}: {status}\n{}", String::from_utf8_lossy(&stderr));
        stdout
    }

    /// The message of a run that must fail and leave the output alone.
    fn refuse(&self, arguments: &str) -> String {
        fs::write(self.0.path().join("out.o"), "old").unwrap();
        let output = self.run(TENONC, &format!("{arguments} -o out.o"));
        assert_eq!((output.status.code(), self.read("out.o")), (Some(1), b"old".to_vec()));
        String::from_utf8(output.stderr).unwrap()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn every_kind_of_symbol_links_and_runs() {
    let folder = Folder::with(SECTIONS);
    for (flags, link) in [
        ("-O0 -relocation-model=static", "-no-pie"),
        ("-relocation-model=pic", "-pie"),
        ("-relocation-model=pic -function-sections --data-sections", "-pie -fuse-ld=lld -Wl,-z,nostart-stop-gc"),
    ] {
        folder.succeed(TENONC, &format!("in.ll -verify-machineinstrs {flags} -o direct.o"));
        folder.succeed(TENONC, &format!("in.ll {flags}"));
        folder.succeed("llvm-mc-22", "in.s -filetype=obj -o llvm.o");
        folder.succeed("as", "in.s -o gnu.o");
        folder.succeed(TENONC, "as in.s -o own.o");
        folder.succeed(TENONC, &format!("in.ll {flags} -x86-asm-syntax=intel -o intel.s"));
        folder.succeed(TENONC, "as intel.s");
        assert!(folder.read("intel.o") == folder.read("own.o") && folder.read("intel.s") != folder.read("in.s"));
        for object in ["direct.o", "llvm.o", "gnu.o", "own.o"] {
            folder.succeed("clang-22", &format!("{object} {link} -Wl,--fatal-warnings -o {object}.run"));
            folder.succeed(&format!("{}/{object}.run", folder.0.path().display()), "");
        }
        assert!(folder.read("direct.o").len() < 1 << 16);
        let symbols = String::from_utf8(folder.succeed("nm", "direct.o")).unwrap();
        assert!(symbols.contains(" w missing\n") && !symbols.contains("never_used") && !symbols.contains("llvm."));
    }
}

#[test]
fn output_does_not_depend_on_the_number_of_threads() {
    let folder = Folder::with(SECTIONS);
    for kind in ["asm", "obj"] {
        let [one, five] = [1, 5].map(|n| folder.succeed(TENONC, &format!("in.ll -filetype={kind} --threads={n} -o -")));
        assert_eq!(one, five);
    }
}

#[test]
fn names_and_kinds_of_output_follow_llc() {
    let folder = Folder::with("define void @f() { ret void }");
    folder.succeed(TENONC, "in.ll --filetype obj");
    folder.succeed(TENONC, "in.ll -O=0 -o=text.o -filetype=asm -function-sections=false -mattr -sse4.2");
    folder.succeed(TENONC, "in.ll -o /dev/null");
    folder.succeed(TENONC, "in.ll -filetype=null");
    assert!(folder.read("in.o").starts_with(b"\x7fELF"));
    assert!(String::from_utf8(folder.read("text.o")).unwrap().contains(".section .text,"));
    assert!(String::from_utf8(folder.succeed(TENONC, "")).unwrap().contains("f:"));
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 3);
}

#[test]
fn the_first_error_is_reported_with_its_place() {
    let function = |n| format!("define void @f{n}() {{\n  call void asm \"nop ${n}\", \"\"()\n  ret void\n}}\n");
    let folder = Folder::with(&(0..50).map(function).collect::<String>());
    for threads in [1, 8] {
        let message = folder.refuse(&format!("in.ll --threads={threads}"));
        assert!(message.contains("in function `f0`") && message.contains("in.ll:2:3"), "{message}");
    }
    folder.succeed("llvm-as-22", "in.ll");
    assert!(folder.refuse("in.bc").contains("in function `f0`, at `"));
}

#[test]
fn bad_requests_are_refused() {
    let folder = Folder::with("define void @f() { ret void }");
    for (arguments, cause) in [
        ("in.ll -mtriple=vax-dec-ultrix", "`vax-dec-ultrix` is not supported"),
        ("in.ll -mtriple=x86_64-apple-darwin", "ELF"),
        ("in.ll -frobnicate", "frobnicate"),
        ("in.ll -O7", "7"),
        ("in.ll -mattr=+avx,+soft-float", "`-mattr=+soft-float` is not supported"),
        ("in.ll -print-after=nothing", "no pass named `nothing`"),
        ("absent.ll", "cannot read absent.ll"),
    ] {
        let message = folder.refuse(arguments);
        assert!(message.starts_with("error:") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_shared_tail_does_not_take_its_flags_from_another_block() {
    Folder::with(include_str!("shared_tail.ll")).succeed(TENONC, "in.ll -verify-machineinstrs -filetype=null");
}

#[test]
fn handwritten_assembly_gives_what_llvm_mc_makes() {
    let source = include_str!("directives.s");
    let folder = Folder::with(source);
    let contents = |folder: &Folder| {
        let sections = "-j .text -j .data -j .rodata -j .eh_frame";
        let listing = folder.succeed("llvm-objdump-22", &format!("-s {sections} out.o"));
        let relocations = folder.succeed("llvm-objdump-22", "-r -j .text out.o");
        let mut lines: Vec<_> =
            String::from_utf8([listing, relocations].concat()).unwrap().lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    folder.succeed("llvm-mc-22", "-triple x86_64 -filetype=obj -o out.o");
    let expected = contents(&folder);
    for folder in [folder, Folder::with(&format!("\u{feff}{}", source.replace('\n', "\r\n")))] {
        folder.succeed(TENONC, "as -mtriple=x86_64 -o out.o");
        assert_eq!(contents(&folder), expected);
    }
}

#[test]
fn mistakes_in_assembly_show_their_line() {
    for (line, cause) in [
        ("cpuidd", "did you mean `cpuid`"),
        ("addl %eax, %rbx", "does not take these operands"),
        ("inc (%rax)", "size of the operands is not clear"),
        ("addq $0x80000000, %rax", "out of range"),
        (".byte 256", "does not fit"),
        ("jmp 1f", "`1f` is not defined"),
        ("loop 1f; .skip 200; 1:", "cannot reach"),
        ("a: a:", "defined already"),
        (".set a, a; .long a", "in terms of itself"),
        (".rept 3", "ends before `.endr`"),
        (".cfi_startproc", "before this directive is closed"),
        (".frob", "not supported"),
    ] {
        let message = Folder::with(&format!("nop\n{line}\n")).refuse("as -mtriple=x86_64 in.ll");
        assert!(message.contains(cause) && message.contains("in.ll:2:") && message.contains(line), "{message}");
    }
    let folder = Folder::with("define void @f() {\n  call void asm \"nop\\0Afrob $$1\", \"\"()\n  ret void\n}");
    for kind in ["asm", "obj"] {
        let message = folder.refuse(&format!("in.ll -filetype={kind}"));
        assert!(message.contains("in function `f`") && message.contains("2 | frob $1"), "{message}");
    }
    assert!(String::from_utf8(folder.succeed(TENONC, "in.ll -no-integrated-as -o -")).unwrap().contains("frob $1"));
}

#[test]
fn an_extension_is_assembled_and_listed() {
    let (line, extension) =
        ("cache_add -4(%rsp), 8(%rax,%rbx,4), (%r13)", include_str!("../../../examples/cache_add.isa"));
    let folder = Folder::with(line);
    fs::write(folder.0.path().join("new.isa"), extension).unwrap();
    assert!(folder.refuse("as -mtriple=x86_64").contains("there is no instruction `cache_add`"));
    folder.succeed(TENONC, "as -mtriple=x86_64 --ext new.isa -o out.o");
    let listing = String::from_utf8(folder.succeed(TENONC, "dis --ext new.isa out.o")).unwrap();
    assert!(listing.contains(&line.replace("(%r13)", "0(%r13)")), "{listing}");
}

#[test]
fn the_command_describes_itself() {
    let print = |arguments: &str| String::from_utf8(Folder::with("").succeed(TENONC, arguments)).unwrap();
    for shell in ["bash", "zsh", "fish"] {
        assert!(print(&format!("completions {shell}")).contains("why-not"), "{shell}");
    }
    let page = print("man");
    assert!(page.contains(".TH tenonc 1") && page.contains(r"why\-not") && page.contains("mine.isa"), "{page}");
    assert!(print("--help").contains("\n  c++ "));
}
