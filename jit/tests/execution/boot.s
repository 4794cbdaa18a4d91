# A boot sector that enters 64-bit mode with AVX-512 enabled, calls the code at 1 MiB, and stops Bochs.
	.intel_syntax noprefix
	.code16
	.globl _start
_start:
	cli
	xor ax, ax
	mov ds, ax
	mov es, ax
	mov al, 2			# the A20 line
	out 0x92, al
	mov di, 0x1000			# page tables that map the first 32 MiB to itself
	mov cx, 0x3000
	xor al, al
	rep stosb
	mov word ptr [0x1000], 0x2003
	mov word ptr [0x2000], 0x3003
	mov di, 0x3000
	mov eax, 0x83
	mov cx, 16
1:	mov [di], eax
	add eax, 0x200000
	add di, 8
	loop 1b
	mov eax, 0x1000
	mov cr3, eax
	mov eax, 0x40620		# PAE, SSE and XSAVE
	mov cr4, eax
	mov ecx, 0xc0000080		# long mode
	rdmsr
	or ax, 0x100
	wrmsr
	lgdt [descriptors]
	mov eax, 0x80000033
	mov cr0, eax
	ljmp 8, offset long_mode

	.code64
long_mode:
	mov esp, 0x90000
	xor ecx, ecx
	xor edx, edx
	mov eax, 0xe7			# the state of x87, SSE, AVX and AVX-512
	xsetbv
	mov eax, 0x100000
	call rax
	mov esi, offset shutdown
	mov ecx, 8
	mov dx, 0x8900
	rep outsb
	hlt

shutdown:
	.ascii "Shutdown"
descriptors:
	.word 15
	.long descriptors		# the null descriptor's place holds the table's own address
	.word 0
	.quad 0x00209a0000000000
	.org 510
	.word 0xaa55
