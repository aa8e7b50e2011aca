
; Appended to null_check.ll.

; The handler needs a register that the guarded code overwrites.
define i32 @implicit_handler_reads(ptr %p, i32 %x) nounwind {
  %isnull = icmp eq ptr %p, null
  br i1 %isnull, label %null, label %ok, !make.implicit !0
ok:
  %y = add i32 %x, 1
  %v = load i32, ptr %p
  %s = add i32 %v, %y
  ret i32 %s
null:
  %t = mul i32 %x, 3
  ret i32 %t
}

; Only the guarded path needs a frame.
define i32 @implicit_with_frame(ptr %p, i32 %x) nounwind {
  %isset = icmp ne ptr %p, null
  br i1 %isset, label %ok, label %null, !make.implicit !0
ok:
  %f = getelementptr i32, ptr %p, i64 1
  %v = load i32, ptr %f
  call void @note()
  %s = add i32 %v, %x
  ret i32 %s
null:
  ret i32 %x
}

; The handler goes on with the loop.
define i32 @implicit_in_loop(ptr %p, i64 %n) nounwind {
entry:
  br label %head
head:
  %i = phi i64 [ 0, %entry ], [ %next, %latch ]
  %sum = phi i32 [ 0, %entry ], [ %new, %latch ]
  %isnull = icmp eq ptr %p, null
  br i1 %isnull, label %latch, label %ok, !make.implicit !0
ok:
  %f = getelementptr i32, ptr %p, i64 1
  %v = load i32, ptr %f
  br label %latch
latch:
  %term = phi i32 [ -1, %head ], [ %v, %ok ]
  %new = add i32 %sum, %term
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %n
  br i1 %done, label %exit, label %head
exit:
  ret i32 %new
}

; These two are single instructions with swapped.isa.
define i32 @implicit_swapped_load(ptr %p) nounwind {
  %isnull = icmp eq ptr %p, null
  br i1 %isnull, label %null, label %ok, !make.implicit !0
ok:
  %f = getelementptr i32, ptr %p, i64 1
  %v = load i32, ptr %f
  %s = call i32 @llvm.bswap.i32(i32 %v)
  ret i32 %s
null:
  ret i32 -1
}

define i32 @implicit_swapped_store(ptr %p, i32 %x) nounwind {
  %isnull = icmp eq ptr %p, null
  br i1 %isnull, label %null, label %ok, !make.implicit !0
ok:
  %f = getelementptr i32, ptr %p, i64 1
  %s = call i32 @llvm.bswap.i32(i32 %x)
  store i32 %s, ptr %f
  ret i32 0
null:
  ret i32 -1
}

; The address below null is not in the first page.
define i32 @keep_negative_offset(ptr %p) nounwind {
  %isnull = icmp eq ptr %p, null
  br i1 %isnull, label %null, label %ok, !make.implicit !0
ok:
  %f = getelementptr i32, ptr %p, i64 -1
  store i32 0, ptr %f
  ret i32 0
null:
  ret i32 -1
}

declare i32 @llvm.bswap.i32(i32)
