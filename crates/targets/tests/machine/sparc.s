! The first `nop` fills the delay slot of an instance that has one.
.macro go label
  nop
  set \label, %g6
  jmp %g6
  nop
.endm

.macro load register, offset
  .if WIDE
    ldx [%g7 + \offset], \register
  .else
    ld [%g7 + \offset], \register
  .endif
.endm

.macro store register, offset
  .if WIDE
    stx \register, [%g7 + \offset]
  .else
    st \register, [%g7 + \offset]
  .endif
.endm

.macro load_double register, offset
  ldd [%g7 + \offset], \register
.endm

.macro store_double register, offset
  std \register, [%g7 + \offset]
.endm

.macro each_register move
  .irp n, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    \move %r\n, GENERAL+WORD*\n
  .endr
  .irp n, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60, 62
    .if WIDE || \n < 32
      \move\()_double %f\n, OTHERS+4*\n
    .endif
  .endr
  \move %fsr, STATES+16
.endm

.macro system call
  mov \call, %g1
  .if WIDE
    ta 0x6d
  .else
    ta 0x10
  .endif
.endm

.macro transfer call, file
  mov \file, %o0
  mov %g7, %o1
  mov SIZE, %o2
  system \call
.endm

taken:
  mov 1, %g6
  stb %g6, [%g7 + TAKEN]
done:
  each_register store
  .if WIDE
    rd %ccr, %g1
  .else
    ! User code of V8 sees the flags only through branches.
    mov 0, %g1
    .set bit, 1
    .irp set, cs, vs, e, neg
      b\set,a .+8
      or %g1, bit, %g1
      .set bit, 2 * bit
    .endr
  .endif
  store %g1, STATES
  rd %y, %g1
  store %g1, STATES+8
  transfer 4, 1
_start:
  set record, %g7
  transfer 3, 0
  cmp %o0, 0
  be exit
  load %g1, STATES+8
  wr %g1, 0, %y
  load %g1, STATES
  .if WIDE
    wr %g1, 0, %ccr
  .else
    ! And it sets them only by arithmetic, which cannot give every combination.
    sll %g1, 3, %g1
    set sums, %g2
    ldd [%g1 + %g2], %o0
    addcc %o0, %o1, %g0
  .endif
  each_register load
  load %g6, 0
  jmp %g6
  nop
exit:
  system 1

.balign 8
sums:
  .word 1, 1, -1, 2, 0, 0, 0x80000000, 0x80000001, 0, 0, -1, 1, 0, 0, 0x80000000, 0x80000000
  .word -1, 0, -1, -1, 0x7fffffff, 1
