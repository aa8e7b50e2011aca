.macro go label
  jmp \label
.endm

.macro each_register action
  .set n, 0
  .irp r, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14
    \action mov, %\r, GENERAL+8*n
    .set n, n + 1
  .endr
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    \action vmovdqu, %ymm\n, OTHERS+32*\n
  .endr
.endm

.macro load move, register, offset
  \move \offset(%r15), \register
.endm

.macro store move, register, offset
  \move \register, \offset(%r15)
.endm

.macro transfer call, file
  mov $\call, %eax
  mov $\file, %edi
  mov $record, %esi
  mov $SIZE, %edx
  syscall
.endm

taken:
  movb $1, TAKEN(%r15)
done:
  each_register store
  lea STATES+8(%r15), %rsp
  pushf
  transfer 1, 1
_start:
  transfer 0, 0
  test %eax, %eax
  jz exit
  mov $record, %r15d
  lea STATES(%r15), %rsp
  popf
  each_register load
  jmp *(%r15)
exit:
  mov $60, %eax
  syscall
