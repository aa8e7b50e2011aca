; x86's `cmpxchg` leaves the upper half of `rax` alone when it succeeds, so its result still has to be extended.
@word = global i32 5

define i64 @exchange(i64 %wide) noinline {
  %expected = trunc i64 %wide to i32
  %pair = cmpxchg ptr @word, i32 %expected, i32 6 seq_cst seq_cst
  %old = extractvalue { i32, i1 } %pair, 0
  %result = zext i32 %old to i64
  ret i64 %result
}

define i32 @main() {
  %old = call i64 @exchange(i64 u0x700000005)
  %is_wrong = icmp ne i64 %old, 5
  %status = zext i1 %is_wrong to i32
  ret i32 %status
}
