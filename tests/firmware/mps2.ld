/* All of it lies in the RAM at address 0, which QEMU fills again at each reset. */
ENTRY(start)
SECTIONS {
    .text 0 : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .data : { *(.data*) }
    .bss : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; }
    stack_top = 0x100000;
}
