/* The firmware on Arm's MPS2 board with a Cortex-M4, as QEMU's mps2-an386 emulates it. */

#include <string.h>

#include "firmware.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_CLEAR_INTERRUPT REGISTER(0x4000400c)
#define UART_DIVIDER REGISTER(0x40004010)
#define TIMER_CONTROL REGISTER(0x40000000)
#define TIMER_VALUE REGISTER(0x40000004)
#define TIMER_RELOAD REGISTER(0x40000008)
#define NVIC_ENABLE REGISTER(0xe000e100)
#define NVIC_CLEAR_PENDING REGISTER(0xe000e280)
#define RESET_CONTROL REGISTER(0xe000ed0c)
enum { SENDING = 1, RECEIVED = 2, CLOCK_HZ = 25000000 };

/* From mps2.ld and from the assembly in `flash`. */
extern uint8_t stack_top[], bss_start[], bss_end[];
extern const uint8_t model_start[], model_end[];
extern const char flashed_settings[];

static int receive(void) { return UART_STATE & RECEIVED ? (int)(UART_DATA & 0xff) : -1; }

static void send(const uint8_t *bytes, size_t count) {
    while (count--) {
        while (UART_STATE & SENDING) {}
        UART_DATA = *bytes++;
    }
}

static uint32_t ticks(void) { return ~TIMER_VALUE; }

/* Interrupts are masked, so the UART's only ends the sleep. */
void board_wait_for_input(void) {
    UART_CLEAR_INTERRUPT = RECEIVED, NVIC_CLEAR_PENDING = 1;
    if (!(UART_STATE & RECEIVED)) __asm__ volatile("wfi");
}

void board_reset(void) {
    for (;;) RESET_CONTROL = 0x05fa0004;
}

void start(void) {
    __asm__ volatile("cpsid i");
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    UART_DIVIDER = CLOCK_HZ / 115200, UART_CONTROL = 0xb, NVIC_ENABLE = 1;
    /* QEMU passes on no input until this has been read once. */
    (void)UART_DATA;
    TIMER_RELOAD = TIMER_VALUE = 0xffffffff, TIMER_CONTROL = 1;
    boardcheck_device device = {.read = receive, .write = send, .clock = ticks, .clock_hz = CLOCK_HZ};
    device.model = model_start, device.model_bytes = (size_t)(model_end - model_start);
    settings = flashed_settings;
    serve(&device);
}

/* The stack, and the handlers of a reset, a non-maskable interrupt and a hard fault. */
__attribute__((section(".vectors"))) void *const vectors[] = {stack_top, start, board_reset, board_reset};
