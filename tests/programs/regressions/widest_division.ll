; No 32-bit machine's library divides 128 bits, even where pairs of registers hold 64.
@operands = global [2 x i128] [i128 u0x30000000000000000000000005, i128 u0x10000000000000000000000000]

define i32 @main() {
  %a = load volatile i128, ptr @operands
  %b = load volatile i128, ptr getelementptr (i128, ptr @operands, i32 1)
  %remainder = urem i128 %a, %b
  %is_wrong = icmp ne i128 %remainder, 5
  %status = zext i1 %is_wrong to i32
  ret i32 %status
}
