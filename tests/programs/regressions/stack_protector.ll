; An overflow must be reported before the function leaves, by a return or by a tail call, and nothing else may be.
; Each overflow writes one byte past its buffer, which is where the secret lies.

@reports = internal global i32 0

declare ptr @memset(ptr, i32, i64)
declare void @exit(i32)

define void @__stack_chk_fail() {
  %before = load i32, ptr @reports
  %after = add i32 %before, 1
  store i32 %after, ptr @reports
  switch i32 %before, label %early [ i32 1, label %again
                                     i32 2, label %done ]
again:
  call i32 @by_tail_call(i64 25)
  br label %early
early:
  call void @exit(i32 2)
  unreachable
done:
  call void @exit(i32 0)
  unreachable
}

define internal i32 @by_return(i64 %length) noinline sspstrong "frame-pointer"="all" {
  %buffer = alloca [24 x i8], align 8
  call ptr @memset(ptr %buffer, i32 1, i64 %length)
  ret i32 1
}

define internal i32 @two() noinline sspreq {
  ret i32 2
}

define internal i32 @by_tail_call(i64 %length) noinline ssp {
  %buffer = alloca [24 x i8], align 8
  call ptr @memset(ptr %buffer, i32 1, i64 %length)
  %result = tail call i32 @two()
  ret i32 %result
}

define i32 @main() {
  %one = call i32 @by_return(i64 24)
  %two = call i32 @by_tail_call(i64 24)
  %sum = add i32 %one, %two
  %is_right = icmp eq i32 %sum, 3
  br i1 %is_right, label %overflow, label %fail
overflow:
  store i32 1, ptr @reports
  call i32 @by_return(i64 25)
  br label %fail
fail:
  ret i32 1
}
