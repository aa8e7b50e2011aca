; V8 passes an fp128 by its address, and V9 in an aligned pair of words.

define fp128 @second(i32 %named, i32 %more, ...) noinline {
  %list = alloca ptr
  call void @llvm.va_start.p0(ptr %list)
  %first = va_arg ptr %list, i32
  %quad = va_arg ptr %list, fp128
  ret fp128 %quad
}

define i32 @main() {
  %quad = call fp128 (i32, i32, ...) @second(i32 0, i32 0, i32 1, fp128 0xL00000000000000074000800000000000)
  %bits = bitcast fp128 %quad to i128
  %differs = icmp ne i128 %bits, u0x40008000000000000000000000000007
  %status = zext i1 %differs to i32
  ret i32 %status
}
