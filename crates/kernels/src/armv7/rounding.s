@ Assembler macros that turn sums into bytes. These files are templates for `asm!`, so the braces of
@ register lists are doubled.

@ `Multiplier::round_twice`, with the mantissa in q0, the negated right shift in q1 and the left
@ shift in q2. Changes q3.
.macro round_twice values:vararg
    .irp value, \values
        vshl.s32 \value, \value, q2
    .endr
    .irp value, \values
        vqrdmulh.s32 \value, \value, q0
    .endr
    @ VRSHL takes ties upward, so a negative product that is about to be shifted first loses one.
    .irp value, \values
        vand q3, \value, q1
        vsra.s32 \value, q3, #31
    .endr
    .irp value, \values
        vrshl.s32 \value, \value, q1
    .endr
.endm

@ Floats to the nearest integers, ties to even. Changes q3 and r12.
@ VCVT truncates, but a difference from 1.5 * 2^23 has no bits for a fraction, so it is rounded.
@ Beyond 2^22 the result is only sure to be as far out on the same side, and NaN comes out low.
.macro round_even values:vararg
    mov r12, #0x4b000000
    orr r12, r12, #0x400000
    vdup.32 q3, r12
    .irp value, \values
        vsub.f32 \value, q3, \value
    .endr
    .irp value, \values
        vqsub.s32 \value, q3, \value
    .endr
.endm

@ Loads `range_words` into q2 and q3, for `to_bytes`. Changes r1 to r3.
.macro load_range address
    ldm \address, {{r1, r2, r3}}
    vdup.16 q2, r1
    vdup.8 d6, r2
    vdup.8 d7, r3
.endm

@ `OutputRange::byte` of four vectors, in q0. Changes q1.
.macro to_bytes a, b, c, d
    vqmovn.s32 d0, \a
    vqmovn.s32 d1, \b
    vqmovn.s32 d2, \c
    vqmovn.s32 d3, \d
    vqadd.s16 q0, q0, q2
    vqadd.s16 q1, q1, q2
    vqmovun.s16 d0, q0
    vqmovun.s16 d1, q1
    vmin.u8 d0, d0, d6
    vmin.u8 d1, d1, d6
    vadd.i8 d0, d0, d7
    vadd.i8 d1, d1, d7
.endm
