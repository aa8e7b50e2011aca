; The `va_arg` instruction, with arguments in both kinds of register and on the stack.

declare void @llvm.va_start.p0(ptr)

define internal i1 @check(i32 %unused, ...) noinline {
  %list = alloca [3 x i64]
  call void @llvm.va_start.p0(ptr %list)
  %got0 = va_arg ptr %list, i32
  %same0 = icmp eq i32 %got0, -7
  %all0 = and i1 true, %same0
  %got1 = va_arg ptr %list, double
  %same1 = fcmp oeq double %got1, 1.5
  %all1 = and i1 %all0, %same1
  %got2 = va_arg ptr %list, i64
  %same2 = icmp eq i64 %got2, 81985529216486895
  %all2 = and i1 %all1, %same2
  %got3 = va_arg ptr %list, x86_fp80
  %same3 = fcmp oeq x86_fp80 %got3, 0xK4000C000000000000000
  %all3 = and i1 %all2, %same3
  %got4 = va_arg ptr %list, i128
  %same4 = icmp eq i128 %got4, 340282366920938463463374607431768211
  %all4 = and i1 %all3, %same4
  %got5 = va_arg ptr %list, ptr
  %same5 = icmp eq ptr %got5, @main
  %all5 = and i1 %all4, %same5
  %got6 = va_arg ptr %list, i128
  %same6 = icmp eq i128 %got6, -99999999999999999999999
  %all6 = and i1 %all5, %same6
  %got7 = va_arg ptr %list, fp128
  %same7 = fcmp oeq fp128 %got7, 0xL00000000000000014000800000000000
  %all7 = and i1 %all6, %same7
  %got8 = va_arg ptr %list, double
  %same8 = fcmp oeq double %got8, 0.25
  %all8 = and i1 %all7, %same8
  %got9 = va_arg ptr %list, double
  %same9 = fcmp oeq double %got9, 1.25
  %all9 = and i1 %all8, %same9
  %got10 = va_arg ptr %list, double
  %same10 = fcmp oeq double %got10, 2.25
  %all10 = and i1 %all9, %same10
  %got11 = va_arg ptr %list, double
  %same11 = fcmp oeq double %got11, 3.25
  %all11 = and i1 %all10, %same11
  %got12 = va_arg ptr %list, double
  %same12 = fcmp oeq double %got12, 4.25
  %all12 = and i1 %all11, %same12
  %got13 = va_arg ptr %list, double
  %same13 = fcmp oeq double %got13, 5.25
  %all13 = and i1 %all12, %same13
  %got14 = va_arg ptr %list, double
  %same14 = fcmp oeq double %got14, 6.25
  %all14 = and i1 %all13, %same14
  %got15 = va_arg ptr %list, i32
  %same15 = icmp eq i32 %got15, 9
  %all15 = and i1 %all14, %same15
  %got16 = va_arg ptr %list, x86_fp80
  %same16 = fcmp oeq x86_fp80 %got16, 0xK4001C000000000000000
  %all16 = and i1 %all15, %same16
  %got17 = va_arg ptr %list, i64
  %same17 = icmp eq i64 %got17, 11
  %all17 = and i1 %all16, %same17
  ret i1 %all17
}

define i32 @main() {
  %is_right = call i1 (i32, ...) @check(i32 0,
    i32 -7, double 1.5, i64 81985529216486895,
    x86_fp80 0xK4000C000000000000000, i128 340282366920938463463374607431768211, ptr @main,
    i128 -99999999999999999999999, fp128 0xL00000000000000014000800000000000, double 0.25,
    double 1.25, double 2.25, double 3.25,
    double 4.25, double 5.25, double 6.25,
    i32 9, x86_fp80 0xK4001C000000000000000, i64 11)
  %status = select i1 %is_right, i32 0, i32 1
  ret i32 %status
}
