/* SPDX-License-Identifier: MIT */
/*
 * Jumps to the driver beneath. They are in assembly because they must leave any arguments as
 * they are, also those of functions whose prototypes we do not have.
 */
#ifndef __x86_64__
#error "libgpurt's entry points are written for x86-64"
#endif

.macro function name
	.globl \name
	.type \name, @function
\name:
.endm

.macro stub name, index, exported
	.p2align 4
	.hidden gpurt_real_\name
	function gpurt_real_\name
	.if \exported
	function \name
	.endif
	endbr64
	movl $\index, %r11d
	jmp *gpurt_targets + 8 * \index(%rip)
.endm

/* Until the driver is loaded, and for what it lacks, a target is `bind`. */
.macro targets count
	.data
	.p2align 3
	.globl gpurt_targets
	.hidden gpurt_targets
gpurt_targets:
	.rept \count
	.quad bind
	.endr
	.section .note.GNU-stack, "", @progbits
.endm

/* Asks gpurt_bind(%r11) where to go. No CUDA call takes more than two floating-point values. */
	.text
bind:
	.cfi_startproc
	endbr64
	.irp register, %rdi, %rsi, %rdx, %rcx, %r8, %r9
	pushq \register
	.cfi_adjust_cfa_offset 8
	.endr
	subq $24, %rsp
	.cfi_adjust_cfa_offset 24
	movq %xmm0, (%rsp)
	movq %xmm1, 8(%rsp)
	movl %r11d, %edi
	call gpurt_bind
	movq (%rsp), %xmm0
	movq 8(%rsp), %xmm1
	addq $24, %rsp
	.cfi_adjust_cfa_offset -24
	.irp register, %r9, %r8, %rcx, %rdx, %rsi, %rdi
	popq \register
	.cfi_adjust_cfa_offset -8
	.endr
	jmp *%rax
	.cfi_endproc
