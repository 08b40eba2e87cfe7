/* A whole firmware must fit these, with its stack and what it takes from the C library. */
MEMORY {
    FLASH (rx) : ORIGIN = 0, LENGTH = 24K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 24K
}
ENTRY(start)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    /* The stack comes first, so that an overflow leaves the RAM and faults. */
    .stack (NOLOAD) : { . += 3K; stack_end = .; } > RAM
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    data_in_flash = LOADADDR(.data);
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM
}
