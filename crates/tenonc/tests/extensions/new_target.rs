//! Targets that a file defines. The host, through clang, says what their programs should print.

use crate::support::{Folder, check_names, functions};

const VEC4: &str = "--ext $EXAMPLES/vec4.isa -mtriple=vec4";

#[test]
fn masks_and_spills_follow_types() {
    let folder = Folder::new();
    let masks = folder.run(&format!("tenonc {VEC4} $CASES/vec4_masks.ll -o -"));
    let moves = ["r0.x___, r1.x000", "r0.xy__, r1.xy00", "r0.xyz_, r1.xyz0", "r0, r1"];
    for (width, operands) in (1..).zip(moves) {
        let body = functions(&masks).find(|(name, _)| *name == format!("mov{width}")).unwrap().1;
        assert!(body.contains(&format!("\tmov {operands}\n\tret\n")), "{body}");
    }
    let spills = folder.run(&format!("tenonc {VEC4} $CASES/typed_spill.ll -o -"));
    for (function, widest) in [("f32", 4), ("f64", 8), ("v2f32", 8), ("v4f32", 16), ("one_lane", 4), ("fneg", 4)] {
        let body = functions(&spills).find(|(name, _)| *name == format!("spill_{function}")).unwrap().1;
        let stores = body.lines().filter(|line| line.starts_with("\tst ") && line.contains("(sp)"));
        let bytes =
            stores.map(|line| line.split_once('.').map_or(16, |(_, mask)| 4 * mask.trim_end_matches('0').len()));
        assert_eq!(bytes.max(), Some(widest), "{body}");
    }
    let others = folder.run(&format!("tenonc {VEC4} $TESTS/vec4.ll -o text.s; tenonc as {VEC4} text.s; cat text.s"));
    assert_eq!(check_names(&others, ""), 5);
    assert!(folder.run(&format!("tenonc dis {VEC4} text.o")).contains("swizzle r0.xyz_, r0.zxy\n"));
}

#[test]
fn vectors_give_the_hosts_results_in_their_own_bytes() {
    let folder = Folder::new();
    let modules = "$CASES/vec4_masks.ll $CASES/typed_spill.ll $TESTS/vec4.ll";
    let expected = folder.run(&format!("clang-22 -w $TESTS/vec4.c {modules}; ./a.out"));
    let printed = folder.run(&format!(
        "clang-22 --target=riscv32 -O1 -emit-llvm -c $TESTS/vec4.c -o main.bc
         for module in main.bc {modules}; do tenonc {VEC4} -verify-machineinstrs $module -o $(basename $module).o; done
         tenonc sim {VEC4} *.o -o report"
    ));
    assert_eq!((printed.lines().count(), printed), (20, expected));
}

#[test]
fn c_runs_on_two_unlike_machines() {
    let folder = Folder::new();
    let expected = folder.run("clang-22 -fsigned-char $TESTS/portable.c; ./a.out word || echo $?");
    for (target, front_end) in [(VEC4, "riscv32"), ("--ext $TESTS/tiny.isa", "sparc")] {
        for (level, output) in [(0, "-o program.o"), (2, &format!("-o text.s; tenonc as {target} text.s -o program.o"))]
        {
            let printed = folder.run(&format!(
                "clang-22 --target={front_end} -O1 -emit-llvm -c $TESTS/portable.c
                 tenonc {target} -O{level} -verify-machineinstrs portable.bc {output}
                 tenonc sim {target} program.o word -o report || echo $?"
            ));
            assert_eq!(printed, expected, "{target} -O{level}");
        }
    }
}

#[test]
fn check_lists_what_is_missing() {
    let folder = Folder::new();
    let listed = folder
        .run("sed '/^inst jr/d; s/(sub, 9), //; /symbol pointer/d' $TESTS/tiny.isa > less.isa; tenonc check less.isa");
    let (missing, library) = listed.split_once("library functions").unwrap();
    assert!(["switch", "sub (i32", "data_size 4"].iter().all(|word| missing.contains(word)), "{listed}");
    assert!(library.contains("mul (i32") && !listed.contains("xor") && !listed.contains("internal"), "{listed}");

    folder.write("f.ll", "define void @f() { ret void }");
    let refused =
        folder.refuse("sed 's/scratch  *r8/scratch r4/' $TESTS/tiny.isa > bad.isa; tenonc --ext bad.isa f.ll");
    assert!(refused.contains("`r4`") && refused.contains("`reserved`"), "{refused}");
}

#[test]
fn linking_says_what_is_wrong() {
    let folder = Folder::new();
    folder.write("main.ll", "declare void @absent()\ndefine i32 @main() {\n call void @absent()\n ret i32 0\n}");
    folder.run("tenonc --ext $TESTS/tiny.isa main.ll -o main.o; cp main.o again.o");
    for (arguments, words) in [
        ("--ext $TESTS/tiny.isa main.o", "`absent` is not defined"),
        ("--ext $TESTS/tiny.isa main.o again.o", "both main.o and again.o define `main`"),
        ("--ext $EXAMPLES/vec4.isa main.o", "not for vec4"),
        ("main.o", "--ext"),
    ] {
        let message = folder.refuse(&format!("tenonc sim {arguments}"));
        assert!(message.contains(words), "{message}");
    }
}
