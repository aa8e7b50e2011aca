//! `tenonc cc` in place of a compiler: on its own, and under Make, CMake, ccache and Cargo.

use std::fs;
use std::process::{Command, Output};

const TENONC: &str = env!("CARGO_BIN_EXE_tenonc");
const TENONC_CC: &str = env!("CARGO_BIN_EXE_tenonc-cc");
const CACHE_ADD: &str = include_str!("../../../examples/cache_add.isa");

const LIBRARY: &str = "#include \"sum.h\"\nvoid sum(int *d, int *p, int *q) { *d = *p + *q; }\n";
const HEADER: &str = "void sum(int *, int *, int *);\n";
const MAIN: &str = r#"#include <stdio.h>
#include "sum.h"
int main(void) { int d, p = 40, q = 2; sum(&d, &p, &q); printf("%d\n", d); }
"#;

struct Project(tempfile::TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("sum.c", LIBRARY).write("sum.h", HEADER).write("main.c", MAIN).write("new.isa", CACHE_ADD);
        project
    }

    fn write(&self, name: &str, text: &str) -> &Self {
        fs::write(self.0.path().join(name), text).unwrap();
        self
    }

    /// In the script, `$T` is the command and `$TCC` is `tenonc-cc`.
    fn run(&self, script: &str) -> Output {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.0).env("T", TENONC).env("TCC", TENONC_CC);
        shell.env("CCACHE_DIR", self.0.path().join("ccache")).env_remove("CARGO_MAKEFLAGS").output().unwrap()
    }

    fn succeed(&self, script: &str) -> String {
        let Output { status, stdout, stderr } = self.run(script);
        assert!(status.success(), "{script}: {status}\n{}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// Only Tenon can have put this instruction there.
    fn uses_extension(&self, object: &str) -> bool {
        self.succeed(&format!("$T dis --ext new.isa {object}")).contains("cache_add")
    }
}

#[test]
fn compiles_and_links_as_clang_does() {
    let project = Project::new();
    assert_eq!(project.succeed("$T cc -O2 -flto main.c sum.c -o run; ./run"), "42\n");
    assert_eq!(project.succeed("$T cc -S sum.c; $T cc main.c sum.s; ./a.out"), "42\n");
    assert!(project.succeed("cat sum.c | $T cc -O1 --ext new.isa -x c - -S -o -").contains("cache_add"));
    let dependencies = project.succeed("$T cc -O2 --ext=new.isa -MMD -c sum.c; cat sum.d");
    assert!(dependencies.starts_with("sum.o:") && dependencies.contains("sum.h") && dependencies.contains("new.isa"));
    assert!(project.uses_extension("sum.o"));
    assert_eq!(project.succeed("$T cc -E main.c"), project.succeed("clang-22 -E main.c"));
}

#[test]
fn diagnostics_and_status_are_clangs() {
    let project = Project::new();
    project.write("bad.c", "int f(void) { int unused; return missing; }\n");
    for arguments in ["-Wall -c bad.c", "-c absent.c", "-ffrobnicate -c sum.c", "-c sum.c -lm"] {
        let [ours, theirs] = ["$T cc", "clang-22"].map(|compiler| project.run(&format!("{compiler} {arguments}")));
        assert_eq!((ours.status, String::from_utf8(ours.stderr)), (theirs.status, String::from_utf8(theirs.stderr)));
    }
    let refused = project.run("$T cc -femulated-tls -c main.c");
    assert!(refused.status.code() == Some(1) && String::from_utf8_lossy(&refused.stderr).contains("emulated-tls"));
    project.succeed("test ! -e main.o; test ! -e bad.o");
}

#[test]
fn works_under_make_and_its_jobserver() {
    let project = Project::new();
    project.write("Makefile", "main: main.o sum.o\nsum.o: sum.c\n\t+$(CC) -O2 -c $<\n");
    let output = project.run("make -s -j3 CC=\"$T cc\"; ./main");
    // Make complains on standard error if a token does not come back.
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"42\n"[..], &b""[..]));
}

#[test]
fn works_under_cmake() {
    let project = Project::new();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(sum C)\nadd_library(sum SHARED sum.c)\n\
                 add_executable(main main.c)\ntarget_link_libraries(main sum)\n";
    project.write("CMakeLists.txt", lists);
    project.succeed("CC=\"$T cc\" cmake -B build -DCMAKE_BUILD_TYPE=Release; cmake --build build");
    assert_eq!(project.succeed("build/main"), "42\n");
}

#[test]
fn ccache_hits_until_an_extension_changes() {
    let project = Project::new();
    let hits = || {
        let statistics = project.succeed("rm -f sum.o; ccache $TCC -O2 --ext=new.isa -c sum.c; ccache --print-stats");
        let counts = statistics.lines().filter_map(|line| line.split_once("_cache_hit\t"));
        counts.map(|(_, count)| count.parse::<u32>().unwrap()).sum::<u32>()
    };
    assert_eq!((hits(), hits()), (0, 1));
    assert!(project.uses_extension("sum.o"));
    project.write("new.isa", &CACHE_ADD.replace("  syntax", "  manual\n  syntax"));
    assert_eq!(hits(), 1);
    assert!(!project.uses_extension("sum.o"));
}
