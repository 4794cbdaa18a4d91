# Starts a hart of the ET-SOC, calls the driver's entry, and stops. It also has the few functions of the C
# library that code may call. The link defines `report`.
    .section .start, "ax"
    .globl _start
_start:
    li t0, 0x6000               # float instructions are illegal until this is set
    csrs mstatus, t0
    lla t0, trap
    csrw mtvec, t0
    ld sp, report_address
    addi a0, sp, 64
    call hemi_run_frames
    wfi

    .balign 4096                # `mtvec` drops the low bits
trap:
    ld t0, report_address
    csrr t1, mcause
    addi t1, t1, 1
    sd t1, 0(t0)
    csrr t1, mepc
    sd t1, 8(t0)
    csrr t1, mtval
    sd t1, 16(t0)
    wfi

    .balign 8
report_address:
    .quad report

    .weak memcpy, memmove, memset
memcpy:
memmove:
    bltu a1, a0, 2f
    mv t0, a0
    add a2, a2, a1
1:  beq a1, a2, 3f
    lbu t1, (a1)
    sb t1, (t0)
    addi a1, a1, 1
    addi t0, t0, 1
    j 1b
2:  beqz a2, 3f
    addi a2, a2, -1
    add t0, a1, a2
    lbu t1, (t0)
    add t0, a0, a2
    sb t1, (t0)
    j 2b
memset:
    beqz a2, 3f
    addi a2, a2, -1
    add t0, a0, a2
    sb a1, (t0)
    j memset
3:  ret
