; `inner` is a loop with two ways in. The way through `side` comes after it in reverse post-order, and `%kept` must
; be live along that way too.
@choice = global i1 false
@trips = global i32 0

define i32 @count(i32 %step) noinline {
  %old = load i32, ptr @trips
  %new = add i32 %old, %step
  store i32 %new, ptr @trips
  ret i32 %new
}

define i32 @cycle(i32 %kept) noinline {
entry:
  %skips = load volatile i1, ptr @choice
  br i1 %skips, label %inner, label %side
side:
  call i32 @count(i32 1)
  br label %inner
inner:
  %total = call i32 @count(i32 %kept)
  %again = icmp ult i32 %total, 20
  br i1 %again, label %inner, label %outer
outer:
  %more = icmp ult i32 %total, 30
  br i1 %more, label %side, label %exit
exit:
  ret i32 %total
}

define i32 @main() {
  %total = call i32 @cycle(i32 7)
  %status = sub i32 %total, 30
  ret i32 %status
}
