
; A function, the memory that it starts with, the distance between its pointers, and a hash of the memory that it leaves.
%Run = type { ptr, ptr, i32, i32 }

@memory = internal global [MEMORY_BYTES x i8] zeroinitializer, align 16
@size = internal global i32 INPUT_BYTES

declare void @llvm.memcpy.p0.p0.i32(ptr, ptr, i32, i1)
declare void @llvm.memmove.p0.p0.i32(ptr, ptr, i32, i1)
declare void @llvm.memset.p0.i32(ptr, i8, i32, i1)

define i32 @main() {
entry:
  br label %next
next:
  %number = phi i32 [ 0, %entry ], [ %following, %compare ]
  %is_done = icmp eq i32 %number, COUNT
  br i1 %is_done, label %exit, label %start
start:
  %address = getelementptr %Run, ptr @runs, i32 %number
  %run = load %Run, ptr %address
  %function = extractvalue %Run %run, 0
  %input = extractvalue %Run %run, 1
  %distance = extractvalue %Run %run, 2
  call void @llvm.memset.p0.i32(ptr @memory, i8 0, i32 MEMORY_BYTES, i1 false)
  call void @llvm.memcpy.p0.p0.i32(ptr @memory, ptr %input, i32 INPUT_BYTES, i1 false)
  %p = getelementptr i8, ptr @memory, i32 CENTER
  %q = getelementptr i8, ptr %p, i32 %distance
  call void %function(ptr %p, ptr %q)
  br label %mix
mix:
  %offset = phi i32 [ 0, %start ], [ %further, %mix ]
  %hash = phi i32 [ 1, %start ], [ %mixed, %mix ]
  %place = getelementptr i8, ptr @memory, i32 %offset
  %word = load i32, ptr %place
  %high = lshr i32 %hash, 15
  %folded = xor i32 %hash, %high
  %joined = xor i32 %folded, %word
  %mixed = mul i32 %joined, HASH_FACTOR
  %further = add i32 %offset, 4
  %is_mixed = icmp eq i32 %further, MEMORY_BYTES
  br i1 %is_mixed, label %compare, label %mix
compare:
  %expected = extractvalue %Run %run, 3
  %following = add i32 %number, 1
  %is_right = icmp eq i32 %mixed, %expected
  br i1 %is_right, label %next, label %exit
exit:
  %status = phi i32 [ 0, %next ], [ 1, %compare ]
  ret i32 %status
}

