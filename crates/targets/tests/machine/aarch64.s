.macro go label
  b \label
.endm

.macro each_register move
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    .if \n < 30 && \n != 28
      \move x\n, [x28, GENERAL + 8 * \n]
    .endif
    \move q\n, [x28, OTHERS + 16 * \n]
  .endr
.endm

.macro transfer call, file
  mov x8, \call
  mov x0, \file
  mov x1, x28
  mov x2, SIZE
  svc 0
.endm

taken:
  mov w30, 1
  strb w30, [x28, TAKEN]
done:
  each_register str
  mov x30, sp
  str x30, [x28, GENERAL + 8 * 31]
  mrs x30, nzcv
  str x30, [x28, STATES]
  transfer 64, 1
_start:
  adrp x28, record
  add x28, x28, :lo12:record
  transfer 63, 0
  cbz x0, exit
  ldr x30, [x28, STATES]
  msr nzcv, x30
  ldr x30, [x28, GENERAL + 8 * 31]
  mov sp, x30
  each_register ldr
  ldr x30, [x28]
  br x30
exit:
  mov x8, 93
  svc 0
