; Prints the first ten Fibonacci numbers.
@format = private constant [5 x i8] c"%ld\0A\00"

declare i32 @printf(ptr, ...)

define i32 @main() {
entry:
  br label %loop

loop:
  %count = phi i32 [ 0, %entry ], [ %counted, %loop ]
  %current = phi i64 [ 0, %entry ], [ %next, %loop ]
  %next = phi i64 [ 1, %entry ], [ %sum, %loop ]
  call i32 (ptr, ...) @printf(ptr @format, i64 %current)
  %sum = add i64 %current, %next
  %counted = add i32 %count, 1
  %more = icmp ult i32 %counted, 10
  br i1 %more, label %loop, label %done

done:
  ret i32 0
}

!llvm.module.flags = !{!0, !1}
!0 = !{i32 8, !"PIC Level", i32 2}
!1 = !{i32 7, !"PIE Level", i32 2}
