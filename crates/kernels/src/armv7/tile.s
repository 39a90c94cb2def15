@ One tile, from the bias to the outputs, for the `Arguments` at r0.
@ The pixels have their sums in q4-q7, q8-q11 and q12-q15, and their inputs at r1, r2 and r3.
@ r4 goes through the weights, and r5 through the runs.

@ One instruction for each pixel that the tile has.
.macro pixels first, second, third
    \first
    .if {pixels} > 1
        \second
        \third
    .endif
.endm

@ Adds eight 16-bit weights times lane `lane` of d0, d1 and d2 to two vectors of each pixel.
.macro widening lane, low, high, a, b, c, d, e, f
    pixels "vmlal.s16 \a, \low, d0[\lane]", "vmlal.s16 \c, \low, d1[\lane]", "vmlal.s16 \e, \low, d2[\lane]"
    pixels "vmlal.s16 \b, \high, d0[\lane]", "vmlal.s16 \d, \high, d1[\lane]", "vmlal.s16 \f, \high, d2[\lane]"
.endm

@ Adds four float weights times d0, d1 and d2 to one vector of each pixel.
.macro floating weights, a, b, c
    pixels "vmla.f32 \a, \weights, d0[0]", "vmla.f32 \b, \weights, d1[0]", "vmla.f32 \c, \weights, d2[0]"
.endm

@ Adds a tap of one pixel times the 16-bit weights in q0 and q1.
.macro integer_tap inputs, a, b, c, d
    vld1.16 {{d4-d7}}, [\inputs]
    vmlal.s16 \a, d4, d0
    vmlal.s16 \b, d5, d1
    vmlal.s16 \c, d6, d2
    vmlal.s16 \d, d7, d3
.endm

@ Adds half a tap of one pixel times the float weights in q0 and q1.
.macro float_half_tap inputs, a, b
    vld1.32 {{d4-d7}}, [\inputs]!
    vmla.f32 \a, q2, q0
    vmla.f32 \b, q3, q1
.endm

@ Calls a macro with each column of sums: the same four channels of all pixels.
.macro columns name
    \name q4, q8, q12
    \name q5, q9, q13
    \name q6, q10, q14
    \name q7, q11, q15
.endm

@ The roundings of a column. r1, r2 and r3 go through the constants of its channels.
.macro upward_column values:vararg
    vld1.32 {{q0}}, [r1]!
    vld1.32 {{q1}}, [r2]!
    .irp value, \values
        vqrdmulh.s32 \value, \value, q0
    .endr
    vneg.s32 q1, q1
    .irp value, \values
        vrshl.s32 \value, \value, q1
    .endr
.endm

.macro twice_column values:vararg
    vld1.32 {{q1}}, [r2]!
    vld1.32 {{q2}}, [r3]!
    vld1.32 {{q0}}, [r1]!
    vneg.s32 q1, q1
    round_twice \values
.endm

.macro even_column values:vararg
    vld1.32 {{q0}}, [r1]!
    .irp value, \values
        vcvt.f32.s32 \value, \value
    .endr
    .irp value, \values
        vmul.f32 \value, \value, q0
    .endr
    round_even \values
.endm

@ VMAX and VMIN pass NaN on.
.macro clamp_column values:vararg
    .irp value, \values
        vmax.f32 \value, \value, q0
    .endr
    .irp value, \values
        vmin.f32 \value, \value, q1
    .endr
.endm

.macro store_bytes sums:vararg
    to_bytes \sums
    vst1.8 {{q0}}, [r4], r5
.endm

.macro store_words first, last
    vstm r4, {{\first-\last}}
    add r4, r4, r5
.endm

    ldr r12, [r0, #{block}]
    vldm r12, {{q4-q7}}
    pixels "", "vldm r12, {{q8-q11}}", "vldm r12, {{q12-q15}}"

2:  @ A run.
    ldr r12, [r5], #4
    ldm r0, {{r1, r2, r3}}
    .irp inputs, r1, r2, r3
        add \inputs, \inputs, r12, lsl #(1 + {float})
    .endr
.if {depthwise} && {float}
    vld1.32 {{d0-d3}}, [r4]!
    pixels "float_half_tap r1, q4, q5", "float_half_tap r2, q8, q9", "float_half_tap r3, q12, q13"
    vld1.32 {{d0-d3}}, [r4]!
    pixels "float_half_tap r1, q6, q7", "float_half_tap r2, q10, q11", "float_half_tap r3, q14, q15"
.elseif {depthwise}
    vld1.16 {{d0-d3}}, [r4]!
    pixels "integer_tap r1, q4, q5, q6, q7", "integer_tap r2, q8, q9, q10, q11", "integer_tap r3, q12, q13, q14, q15"
.else
    ldr lr, [r0, #{run_length}]
3:  @ A step. Weights alternate between q2 and q3, so that one is loaded while the other is used.
    vld1.32 {{q2}}, [r4]!
    .if {float}
        pixels "vld1.32 {{d0[]}}, [r1]!", "vld1.32 {{d1[]}}, [r2]!", "vld1.32 {{d2[]}}, [r3]!"
        vld1.32 {{q3}}, [r4]!
        subs lr, lr, #1
        floating q2, q4, q8, q12
        vld1.32 {{q2}}, [r4]!
        floating q3, q5, q9, q13
        vld1.32 {{q3}}, [r4]!
        floating q2, q6, q10, q14
        floating q3, q7, q11, q15
    .else
        pixels "vld1.16 {{d0}}, [r1]!", "vld1.16 {{d1}}, [r2]!", "vld1.16 {{d2}}, [r3]!"
        subs lr, lr, #4
        .irp lane, 0, 1, 2, 3
            vld1.16 {{q3}}, [r4]!
            widening \lane, d4, d5, q4, q5, q8, q9, q12, q13
            .if \lane < 3
                vld1.16 {{q2}}, [r4]!
            .endif
            widening \lane, d6, d7, q6, q7, q10, q11, q14, q15
        .endr
    .endif
    bne 3b
.endif
    ldr r12, [r0, #{runs_end}]
    cmp r5, r12
    bne 2b

    @ From here r4 goes through the outputs, by r5.
    ldr r4, [r0, #{output}]
    ldr r5, [r0, #{output_stride}]
    add lr, r0, #{bounds}
.if {float}
    vld1.32 {{d0[], d1[]}}, [lr]!
    vld1.32 {{d2[], d3[]}}, [lr]
    columns clamp_column
.else
    ldr r12, [r0, #{block}]
    add r1, r12, #{mantissa}
    add r2, r12, #{right_shift}
    add r3, r12, #{left_shift}
    ldr r0, [r0, #{rounding}]
    cmp r0, #{twice_upward}
    beq 4f
    cmp r0, #{twice}
    beq 5f
    cmp r0, #{ties_to_even}
    bne 7f
    add r1, r12, #{scale}
    columns even_column
    b 6f
4:  columns upward_column
    b 6f
5:  columns twice_column
6:  load_range lr
    pixels "store_bytes q4, q5, q6, q7", "store_bytes q8, q9, q10, q11", "store_bytes q12, q13, q14, q15"
    b 8f
.endif
7:  @ Floats, or the sums for a rounding that is left to the caller.
    pixels "store_words q4, q7", "store_words q8, q11", "store_words q12, q15"
8:

.irp name, pixels, widening, floating, integer_tap, float_half_tap, columns, upward_column, twice_column, even_column, clamp_column, store_bytes, store_words
    .purgem \name
.endr
