@ Adds or multiplies r8 blocks of bytes at r4 and r5 into those at r10, with the `Constants` at r0.
@ lr goes through the constants once for each block.

@ Loads the next constant into every lane of a register, given as its two halves.
.macro constant low, high
    vld1.32 {{\low[], \high[]}}, [lr]!
.endm

@ Loads a block as distances from the zero point.
.macro steps bytes, a, b, c, d
    vld1.8 {{q0}}, [\bytes]!
    constant d4, d5
    constant d6, d7
    veor q0, q0, q2
    vmovl.u8 q1, d1
    vmovl.u8 q0, d0
    vaddw.u16 \a, q3, d0
    vaddw.u16 \b, q3, d1
    vaddw.u16 \c, q3, d2
    vaddw.u16 \d, q3, d3
.endm

.macro rescale values:vararg
    constant d0, d1
    .if {float}
        .irp value, \values
            vcvt.f32.s32 \value, \value
        .endr
        .irp value, \values
            vmul.f32 \value, \value, q0
        .endr
    .else
        constant d2, d3
        constant d4, d5
        round_twice \values
    .endif
.endm

2:  mov lr, r0
    steps r4, q8, q9, q10, q11
    steps r5, q12, q13, q14, q15
.if {product}
    vmul.i32 q8, q8, q12
    vmul.i32 q9, q9, q13
    vmul.i32 q10, q10, q14
    vmul.i32 q11, q11, q15
    add lr, r0, #{sum_factor}
    rescale q8, q9, q10, q11
.else
    add lr, r0, #{a_factor}
    rescale q8, q9, q10, q11
    add lr, r0, #{b_factor}
    rescale q12, q13, q14, q15
.if {float}
    vadd.f32 q8, q8, q12
    vadd.f32 q9, q9, q13
    vadd.f32 q10, q10, q14
    vadd.f32 q11, q11, q15
    round_even q8, q9, q10, q11
.else
    constant d0, d1
    vmla.i32 q8, q12, q0
    vmla.i32 q9, q13, q0
    vmla.i32 q10, q14, q0
    vmla.i32 q11, q15, q0
    rescale q8, q9, q10, q11
.endif
.endif
    add lr, r0, #{range}
    load_range lr
    to_bytes q8, q9, q10, q11
    vst1.8 {{q0}}, [r10]!
    subs r8, r8, #1
    bne 2b

.purgem constant
.purgem steps
.purgem rescale
