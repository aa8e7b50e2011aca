; The latch has two edges and neither leaves the loop, so a value that is used after the loop cannot be made there.

@table = global [16 x i64] zeroinitializer
@again = global i1 false

define void @fill(ptr %p) noinline {
entry:
  br label %header
header:
  %i = phi i32 [ 1, %entry ], [ %next, %latch ]
  %left = phi i32 [ 5, %entry ], [ %kept, %latch ]
  %next = add nuw nsw i32 %i, 1
  %skips = icmp ult i32 %next, 1
  br i1 %skips, label %latch, label %body
body:
  %count = phi i32 [ %left, %header ], [ %kept, %latch ]
  %place = getelementptr inbounds i32, ptr %p, i32 %next
  store i32 7, ptr %place
  %fewer = add nsw i32 %count, -2
  %goes_on = icmp ne i32 %fewer, 1
  br i1 %goes_on, label %latch, label %exit
latch:
  %kept = phi i32 [ %left, %header ], [ %fewer, %body ]
  %repeats = load volatile i1, ptr @again
  br i1 %repeats, label %body, label %header
exit:
  %last = getelementptr inbounds i64, ptr @table, i32 %next
  store i64 9, ptr %last
  ret void
}

define i32 @main() {
  %words = alloca [8 x i32]
  call void @fill(ptr %words)
  %stored = load i64, ptr getelementptr (i64, ptr @table, i32 3)
  %is_wrong = icmp ne i64 %stored, 9
  %status = zext i1 %is_wrong to i32
  ret i32 %status
}
