//! What a user is told about a call of an intrinsic that is wrong.

use crate::support::{BOTH_WAYS, Folder};

#[test]
fn a_wrong_call_is_an_error_that_says_what_is_right() {
    let folder = Folder::new();
    for (call, declaration, words) in [
        ("void @llvm.cache.ad(ptr %p, ptr %p, ptr %p)", "(ptr, ptr, ptr)", "did you mean `llvm.cache.add`"),
        ("i64 @llvm.ctpopp.i64(i64 %x)", "(i64)", "did you mean `llvm.ctpop`"),
        ("void @llvm.nothing.like.it()", "()", "--ext"),
        ("void @llvm.cache.add(ptr %p, ptr %p)", "(ptr, ptr)", "declare void @llvm.cache.add(ptr, ptr, ptr)"),
        ("i32 @llvm.cache.add(ptr %p, ptr %p, ptr %p)", "(ptr, ptr, ptr)", "but it is `void (ptr, ptr, ptr)`"),
        ("i64 @llvm.scaled(i64 %x, i32 512, i32 0)", "(i64, i32, i32)", "a multiple of 8 from -512 to 504"),
        ("i64 @llvm.scaled(i64 %x, i32 -4, i32 0)", "(i64, i32, i32)", "is -4, which is out of range"),
        ("i64 @llvm.scaled(i64 %x, i64 %x, i32 0)", "(i64, i64, i32)", "must be a constant"),
    ] {
        let head = call.split_once('(').unwrap().0;
        folder.write(
            "in.ll",
            &format!("declare {head}{declaration}\ndefine void @f(ptr %p, i64 %x) {{\n call {call}\n ret void\n}}"),
        );
        for (flag, _) in BOTH_WAYS {
            let message =
                folder.refuse(&format!("tenonc --ext $EXAMPLES/cache_add.isa --ext $TESTS/odd.isa {flag} in.ll"));
            let names_it = message.lines().next().unwrap().contains(head.split_once('@').unwrap().1);
            assert!(names_it && message.contains(words) && message.contains("in.ll:3:"), "{message}");
        }
    }
}

#[test]
fn an_opaque_instruction_asks_for_its_function() {
    let folder = Folder::new();
    let extension = "--ext $EXAMPLES/coprocessor.isa";
    folder.prepare(extension);
    folder.write("main.c", "#include \"intrinsics.h\"\nint main(void) { return digest(\"\", 0); }");
    let warning = folder.run(&format!("clang-22 -c -emit-llvm main.c; tenonc {extension} --expand main.bc"));
    assert!(
        warning.starts_with("warning: `digest` is opaque, so its expansion calls `tenon_opaque_digest`"),
        "{warning}"
    );
    let message = folder.run(&format!("tenonc {extension} main.bc -o main.o; gcc main.o trap.o; ! ./a.out"));
    assert!(message.contains("int32_t tenon_opaque_digest(void *, int64_t)"), "{message}");
}
