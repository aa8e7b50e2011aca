; A guaranteed tail call through a pointer exchanges two structures that lie in its caller's own arguments.
@next = global ptr @difference

define zeroext i1 @difference(ptr byval([3 x i64]) %a, ptr byval([3 x i64]) %b) noinline {
  %x = load i64, ptr %a
  %y = load i64, ptr %b
  %d = sub i64 %x, %y
  %right = icmp eq i64 %d, 5
  ret i1 %right
}

define zeroext i1 @exchange(ptr byval([3 x i64]) %a, ptr byval([3 x i64]) %b) noinline {
  %f = load volatile ptr, ptr @next
  %r = musttail call zeroext i1 %f(ptr byval([3 x i64]) %b, ptr byval([3 x i64]) %a)
  ret i1 %r
}

define i32 @main() {
  %a = alloca [3 x i64]
  %b = alloca [3 x i64]
  store i64 2, ptr %a
  store i64 7, ptr %b
  %right = call zeroext i1 @exchange(ptr byval([3 x i64]) %a, ptr byval([3 x i64]) %b)
  %status = select i1 %right, i32 0, i32 1
  ret i32 %status
}
