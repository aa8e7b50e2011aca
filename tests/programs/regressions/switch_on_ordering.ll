; Each way in which the outcomes of a three-way comparison can share a target.

define i32 @apart(i32 %a, i32 %b) noinline {
entry:
  %order = call i8 @llvm.scmp.i8.i32(i32 %a, i32 %b)
  switch i8 %order, label %never [ i8 -1, label %end  i8 0, label %equal  i8 1, label %greater ]
never:
  unreachable
equal:
  br label %end
greater:
  br label %end
end:
  %result = phi i32 [ 1, %entry ], [ 2, %equal ], [ 3, %greater ]
  ret i32 %result
}

define i32 @only_greater(i128 %a, i128 %b) noinline {
  %order = call i2 @llvm.ucmp.i2.i128(i128 %a, i128 %b)
  switch i2 %order, label %other [ i2 1, label %greater  i2 -2, label %impossible ]
greater:
  ret i32 1
impossible:
  ret i32 9
other:
  ret i32 0
}

define i32 @only_less(i8 %a, i8 %b) noinline {
  %order = call i32 @llvm.scmp.i32.i8(i8 %a, i8 %b)
  switch i32 %order, label %less [ i32 0, label %other  i32 1, label %other ]
less:
  ret i32 %order
other:
  ret i32 0
}

define i32 @only_equal(i64 %a, i64 %b) noinline {
  %order = call i64 @llvm.ucmp.i64.i64(i64 %a, i64 %b)
  switch i64 %order, label %other [ i64 0, label %equal  i64 255, label %equal ]
equal:
  ret i32 1
other:
  ret i32 0
}

; The answers for the two numbers, as decimal digits.
define i32 @digits(i32 %a, i32 %b) noinline {
  %a8 = trunc i32 %a to i8
  %b8 = trunc i32 %b to i8
  %a64 = sext i32 %a to i64
  %b64 = sext i32 %b to i64
  %a128 = sext i32 %a to i128
  %b128 = sext i32 %b to i128
  %apart = call i32 @apart(i32 %a, i32 %b)
  %greater = call i32 @only_greater(i128 %a128, i128 %b128)
  %less = call i32 @only_less(i8 %a8, i8 %b8)
  %equal = call i32 @only_equal(i64 %a64, i64 %b64)
  %thousands = mul i32 %apart, 1000
  %hundreds = mul i32 %greater, 100
  %tens = mul i32 %less, -10
  %upper = add i32 %thousands, %hundreds
  %lower = add i32 %tens, %equal
  %sum = add i32 %upper, %lower
  ret i32 %sum
}

define i32 @main() {
  %less = call i32 @digits(i32 -1, i32 1)
  %equal = call i32 @digits(i32 5, i32 5)
  %greater = call i32 @digits(i32 1, i32 -1)
  %wrong_less = xor i32 %less, 1110
  %wrong_equal = xor i32 %equal, 2001
  %wrong_greater = xor i32 %greater, 3000
  %some = or i32 %wrong_less, %wrong_equal
  %any = or i32 %some, %wrong_greater
  %fails = icmp ne i32 %any, 0
  %status = zext i1 %fails to i32
  ret i32 %status
}
