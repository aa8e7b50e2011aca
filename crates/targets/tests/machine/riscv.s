# Compressed instances leave what follows them at any even address.
.option rvc

.macro go label
  jump \label, tp
.endm

.macro word move, register, offset
  .if WIDE
    \move\()d \register, \offset(gp)
  .else
    \move\()w \register, \offset(gp)
  .endif
.endm

.macro each_register move
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    .if \n > 4 || \n == 1 || \n == 2
      word \move, x\n, GENERAL+WORD*\n
    .endif
    f\move\()d f\n, OTHERS+8*\n(gp)
  .endr
.endm

.macro transfer call, file
  li a7, \call
  li a0, \file
  mv a1, gp
  li a2, SIZE
  ecall
.endm

taken:
  li tp, 1
  sb tp, TAKEN(gp)
done:
  each_register s
  transfer 64, 1
_start:
  lla gp, record
  transfer 63, 0
  beqz a0, exit
  each_register l
  word l, tp, 0
  jr tp
exit:
  li a7, 93
  ecall
