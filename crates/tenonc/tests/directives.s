# Hand-written assembly, whose bytes must be those that llvm-mc makes.
	.set	count, 3
	step = count * 2 + 1
	.macro	pair first:req, second=7, rest:vararg
	.byte	\first, \second
	.ifnb	\rest
	pair	\rest
	.endif
	.endm

	.data
table:	pair 1
	pair second=2, first=3
	pair 4 5, 6, 8   /* two at once */
	.rept	count
	.byte	step, 'a', '\n', 1 << 2 + 1, 2 + 3 & 1, 3 > 2, !5, ~0, 010, 0b11
	step = step + 1
	.endr
	.irp	size, short, long, quad
	.\size	end - table, -2
	.endr
	.irpc	digit, 12
	.if	\digit == 1
	.ascii	"a;#\"\x41\101", "é"
	.elseif	\digit == 2
	.asciz	"b"
	.else
	.error	"unreachable"
	.endif
	.endr
	.balign	8, 0xee
	.fill	2, 2, 0x1234
	.double	1.5
	.float	-2e3
	.uleb128 end - table, 300
	.sleb128 table - end
	.quad	outside + 8, table
	.long	outside - .
	.skip	130, 1
	.pushsection .rodata
	.word	1
	.org	16
	.popsection
end:

	.text
	.globl	entry
entry:	.cfi_startproc
	push	%rbp
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbp, 0
	.cfi_escape 0x2e, 0x10
1:	ADD	$0xffffffff, %EAX; jz 1f; jmp 1b
	.nops	7
	.skip	120, 0x90
1:	mov	$2f - 1b, %ecx
	mov	$0x123456789, %rax
	mov	$outside, %eax
	movq	$outside+4, (%rax,%rbx)
	mov	outside(,%rcx,4), %edx
	mov	%fs:local@tpoff, %eax
	lea	2f(%rip), %rdi
	lea	8(%rip), %rdi
	lea	(%rip), %rdi
	lea	(,%rdi,4), %eax
	leal	4(%edi,%r8d,4), %eax
	sal	%eax
	movzx	%al, %rbx
	lock incl (%r13)
	repne; scasb
	call	outside@PLT
	call	2f
	jne	outside
	.p2align 4,,10
2:	.intel_syntax noprefix
	mov	eax, [rbx + rcx*4 - 8]
	add	qword ptr 8[rsp], count
	lea	rax, [8*rdi]
	lea	eax, [edi + 2*esi]
	mov	rax, qword ptr fs:[0x28]
	lea	rsi, [rip + outside + 4]
	mov	edi, offset outside
	jmp	qword ptr [rax]
	.att_syntax
	.cfi_endproc
