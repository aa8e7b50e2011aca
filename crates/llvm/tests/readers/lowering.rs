//! What the readers share cannot be checked by comparing them, so here it is compared with results worked out apart.

use tenonc_ir::{CallFlags, Op, ParamFlags, Type};
use tenonc_llvm::ReadOptions;

use crate::support::{data, print, read};

#[track_caller]
fn assert_lowers(source: &str, expected: &[&str]) {
    let (module, functions) = read(source.as_bytes()).unwrap_or_else(|error| panic!("{error}"));
    tenonc_ir::verify(&module, &functions[0]).unwrap();
    let printed = print(&module, &functions[0]);
    let lines: Vec<_> = printed.lines().skip(1).map(str::trim).filter(|line| *line != "}").collect();
    assert_eq!(lines, expected);
}

#[test]
fn address_arithmetic() {
    assert_lowers(
        "%s = type { i8, [3 x i32], %s* }
         @g = external global %s
         define i32* @f(%s* %p, i32 %i, i64 %j) {
           %a = getelementptr inbounds %s, %s* %p, i32 %i, i32 1, i64 %j
           store i32* getelementptr (%s, %s* @g, i64 -1, i32 1, i64 2), ptr %p
           ret i32* %a
         }",
        &[
            "block0(v0: ptr, v1: i32, v2: i64):",
            "v3: i64 = sext v1",
            "v4: i64 = mul no_signed_wrap v3, 24",
            "v5: ptr = ptradd v0, v4",
            "v6: i64 = shl no_signed_wrap v2, 2",
            "v7: ptr = ptradd v5, v6",
            "v8: ptr = ptradd v7, 4",
            "store v0, @g-12, align 8",
            "return v8",
        ],
    );
}

#[test]
fn phis_with_duplicate_edges_and_forward_references() {
    assert_lowers(
        "define i32 @f(i32) {
           br label %loop
         done:
           %r = add i32 %same, 1
           ret i32 %r
         loop:
           %a = phi i32 [ 1, %1 ], [ %b, %loop ], [ %b, %loop ]
           %b = phi i32 [ %a, %loop ], [ %0, %1 ], [ %a, %loop ]
           %same = bitcast i32 %b to i32
           switch i32 %a, label %loop [ i32 5, label %done i32 6, label %loop ]
         }",
        &[
            "block0(v0: i32):",
            "jump -> block2(1, v0)",
            "block1:",
            "v1: i32 = add v2, 1",
            "return v1",
            "block2(v3: i32, v2: i32):",
            "switch v3, 5, 6 -> block2(v2, v3), block1, block2(v2, v3)",
        ],
    );
}

#[test]
fn undeclared_intrinsics() {
    assert_lowers(
        "define i8 @f(i8 %x) {
           %pair = call { i8, i1 } @llvm.uadd.with.overflow.i8(i8 %x, i8 3)
           %sum = extractvalue { i8, i1 } %pair, 0
           call void @llvm.assume(i1 true) [ \"nonnull\"(ptr @f) ]
           %turned = call i8 @llvm.fshl.i8(i8 %sum, i8 %sum, i8 1)
           %zeros = call i8 @llvm.ctlz.i8(i8 %turned, i1 true)
           ret i8 %zeros
         }",
        &[
            "block0(v0: i8):",
            "v1: i8 = add v0, 3",
            "v2: i1 = uadd_overflows v0, 3",
            "v3: i8 = rotl v1, 1",
            "v4: i8 = ctlz zero_undefined v3",
            "return v4",
        ],
    );
}

#[test]
fn a_marker_on_an_unknown_slot_drops_all_markers() {
    let markers = |pointer: &str| {
        let source = format!(
            "define void @f(i1 %c) {{
               %a = alloca i32
               %b = alloca i32
               %either = select i1 %c, ptr %a, ptr %b
               call void @llvm.lifetime.start.p0(i64 4, ptr {pointer})
               call void @llvm.lifetime.end.p0(ptr %a)
               ret void
             }}"
        );
        let function = read(source.as_bytes()).unwrap().1.remove(0);
        let insts = function.blocks().flat_map(|block| function.insts(block));
        insts.filter(|&inst| matches!(function[inst].op, Op::LifetimeStart | Op::LifetimeEnd)).count()
    };
    assert_eq!((markers("%a"), markers("%either")), (2, 0));
}

#[test]
fn calls_take_the_attributes_of_their_callee() {
    let source = "declare i32 @setjmp(i8 signext) nounwind
                  define void @f() { call i32 @setjmp(i8 0) call i32 @setjmp(i16 0) ret void }";
    let function = read(source.replace(" call", "\ncall").as_bytes()).unwrap().1.remove(0);
    assert_eq!(function.call_sites[0].flags, CallFlags::NO_UNWIND | CallFlags::RETURNS_TWICE);
    let first_params = function.call_sites.iter().map(|site| function.call_params[site.params.range()][0]);
    let first_params: Vec<_> = first_params.map(|param| (param.ty, param.flags)).collect();
    assert_eq!(first_params, [(Type::I8, ParamFlags::SIGN_EXTEND), (Type::I16, ParamFlags::empty())]);
}

#[test]
fn initializers() {
    let source = "@mixed = global { i8, i32, ptr, float } { i8 -1, i32 258, ptr getelementptr (i16, ptr @huge, i32 -3), float 1.5 }
                  @huge = global [1099511627776 x i8] zeroinitializer
                  @bits = global <4 x i3> <i3 1, i3 2, i3 3, i3 -1>
                  @wide = global i72 -2
                  @distance = global i32 trunc (i64 sub (i64 ptrtoint (ptr @bits to i64),
                                                         i64 ptrtoint (ptr getelementptr (i8, ptr @wide, i64 4) to i64)) to i32)";
    let (little, _) = read(source.as_bytes()).unwrap();
    assert_eq!(data(&little, "mixed"), "24 [ff, 0, 0, 0, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, c0, 3f] 8@8=huge-6");
    assert_eq!(data(&little, "huge"), "1099511627776 []");
    assert_eq!(data(&little, "bits"), "2 [d1, e]");
    assert_eq!(data(&little, "wide"), "12 [fe, ff, ff, ff, ff, ff, ff, ff, ff]");
    assert_eq!(data(&little, "distance"), "4 [] 4@0=bits-wide-4");

    let default_layout = |triple: &str| (triple == "big").then_some("E-p:32:32");
    let options = ReadOptions { default_layout, triple: Some("big".into()), ..ReadOptions::default() };
    let (big, _) = tenonc_llvm::read("input", source.into(), &options).unwrap();
    assert_eq!(data(&big, "mixed"), "16 [ff, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 3f, c0] 4@8=huge-6");
    assert_eq!(data(&big, "bits"), "2 [2, 9f]");
}

#[test]
fn weights_and_flags() {
    let source = "define void @f(i1 %c) {
                    br i1 %c, label %a, label %a, !prof !0
                  a: ret void
                  }
                  !0 = !{!\"branch_weights\", !\"expected\", i32 0, i32 -1}
                  !llvm.module.flags = !{!1}
                  !1 = !{i32 8, !\"PIC Level\", i32 2}";
    let (module, functions) = read(source.as_bytes()).unwrap();
    let weights: Vec<_> = functions[0].edges(tenonc_ir::Block::ENTRY).iter().map(|edge| edge.weight).collect();
    assert_eq!((weights, module.flag("PIC Level")), (vec![1, u32::MAX], Some(2)));
}
