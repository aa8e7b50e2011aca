; What front ends seldom write, in the syntax that LLVM 15 to 22 share.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

%nest = type { i8, { i16, [2 x float] } }
$group = comdat nodeduplicate

@0 = private unnamed_addr constant <{ half, bfloat, i200 }> <{ half 0xH3C01, bfloat 0xR3F81, i200 -5 }>
@"a \22name\22" = weak_odr global <8 x i1> <i1 1, i1 0, i1 1, i1 1, i1 0, i1 0, i1 0, i1 1>, comdat($group)
@"\01raw" = external addrspace(270) global i8
@inside = alias i8, getelementptr (i8, ptr @relative, i64 2)
@foreign = global ptr blockaddress(@order, %late)

declare i32 @llvm.vector.reduce.smax.v4i32(<4 x i32>)
declare float @llvm.vector.reduce.fadd.v2f32(float, <2 x float>)
declare <2 x i32> @llvm.vector.extract.v2i32.v4i32(<4 x i32>, i64)
declare <4 x i32> @llvm.vector.insert.v4i32.v2i32(<4 x i32>, <2 x i32>, i64)
declare { <4 x i32>, <4 x i1> } @llvm.ssub.with.overflow.v4i32(<4 x i32>, <4 x i32>)
declare ptr @llvm.load.relative.i32(ptr, i32)
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)
declare i64 @llvm.objectsize.i64.p0(ptr, i1, i1, i1)
declare i8 @llvm.fptosi.sat.i8.f32(float)
declare float @llvm.powi.f32.i32(float, i32)
declare void @llvm.memcpy.inline.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.assume(i1)
declare void @llvm.ubsantrap(i8)

define <4 x ptr> @vectors(ptr %base, <4 x i32> %index, <2 x float> %floats) {
  %most = call i32 @llvm.vector.reduce.smax.v4i32(<4 x i32> %index)
  %total = call reassoc float @llvm.vector.reduce.fadd.v2f32(float -0.0, <2 x float> %floats)
  %power = call float @llvm.powi.f32.i32(float %total, i32 %most)
  %small = call i8 @llvm.fptosi.sat.i8.f32(float %power)
  %half = call <2 x i32> @llvm.vector.extract.v2i32.v4i32(<4 x i32> %index, i64 2)
  %whole = call <4 x i32> @llvm.vector.insert.v4i32.v2i32(<4 x i32> %index, <2 x i32> %half, i64 0)
  %pair = call { <4 x i32>, <4 x i1> } @llvm.ssub.with.overflow.v4i32(<4 x i32> %whole, <4 x i32> <i32 1, i32 undef, i32 3, i32 4>)
  %less = extractvalue { <4 x i32>, <4 x i1> } %pair, 0
  %frozen = freeze <4 x i32> %less
  %each = getelementptr inbounds %nest, ptr %base, <4 x i32> %frozen, i32 1, i32 1, i8 %small
  ret <4 x ptr> %each
}

define fastcc %nest @members(%nest %in, ptr noalias %list, ptr byval(%nest) align 16 %copy) minsize "frame-pointer"="all" {
  %float = extractvalue %nest %in, 1, 1, 0
  %old = atomicrmw volatile fadd ptr %list, float %float syncscope("singlethread") monotonic
  %next = va_arg ptr %list, i16
  %swap = cmpxchg ptr %list, i16 %next, i16 -1 release acquire
  store { i16, i1 } %swap, ptr %copy
  %entry = call ptr @llvm.load.relative.i32(ptr @relative, i32 0)
  %masked = call ptr @llvm.ptrmask.p0.i64(ptr %entry, i64 -16)
  %size = call i64 @llvm.objectsize.i64.p0(ptr %masked, i1 false, i1 true, i1 false)
  call void @llvm.assume(i1 true) [ "align"(ptr %masked, i64 16) ]
  call void @llvm.memcpy.inline.p0.p0.i64(ptr align 4 %copy, ptr align 2 @0, i64 12, i1 true)
  store { i64, [2 x i8] } { i64 ptrtoint (ptr @inside to i64), [2 x i8] c"hi" }, ptr inttoptr (i64 4096 to ptr)
  %out = insertvalue %nest %in, float %old, 1, 1, 1
  ret %nest %out
}

define i128 @order(i128 %wide, ptr addrspace(270) %near) {
entry:
  %room = alloca [3 x i24], i32 2, align 4096
  br label %late
early:
  %sum = add nuw nsw i128 %loaded, 18446744073709551616
  %result = call i128 @order(i128 %sum, ptr addrspace(270) @"\01raw")
  ret i128 %result
late:
  %turn = phi i128 [ %wide, %entry ], [ %loaded, %late ], [ %loaded, %late ]
  %more = alloca i32, i128 %turn
  %loaded = load i128, ptr addrspace(270) %near, !invariant.load !0
  switch i128 %loaded, label %late [ i128 -1, label %early i128 7, label %late ], !prof !1
dead:
  call void @llvm.ubsantrap(i8 3)
  %self = getelementptr i8, ptr %self, i64 0
  store ptr %self, ptr %room
  unreachable
}

; LLVM 15 needs the function to be defined before this.
@relative = constant i32 trunc (i64 sub (i64 ptrtoint (ptr dso_local_equivalent @vectors to i64), i64 ptrtoint (ptr @relative to i64)) to i32)

!0 = !{}
!1 = !{!"branch_weights", i32 5, i32 0, i32 4000000000}
