/* The firmware as a process on standard input and output: firmware MODEL SETTINGS.
 * $DESCRIPTION and $MODEL_SHA256 give those fields. */

#define _GNU_SOURCE
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "firmware.h"

static uint8_t arrived[1 << 16];
static long next, count;

/* As in a UART, whatever comes at once beyond `fifo` bytes is lost. */
void board_wait_for_input(void) {
    if (next < count) return;
    next = 0, count = read(0, arrived, sizeof arrived);
    if (count <= 0) exit(0);
    if (setting("fifo") && count > setting("fifo")) count = setting("fifo");
}

void board_reset(void) { exit(1); }

static int receive(void) { return next < count ? arrived[next++] : -1; }

static void send(const uint8_t *bytes, size_t size) {
    if (write(1, bytes, size) < 0) exit(0);
}

/* With `ticks`, each inference takes that many, and the clock soon runs over. */
static uint32_t microseconds(void) {
    static uint32_t ticks = 0xfffff000;
    if (setting("ticks")) return ticks += (uint32_t)setting("ticks");
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)(now.tv_sec * 1000000 + now.tv_nsec / 1000);
}

int main(int argc, char **argv) {
    static uint8_t model[1 << 20];
    FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    if (!file) return 2;
    boardcheck_device device = {.read = receive, .write = send, .clock = microseconds, .clock_hz = 1000000};
    device.model_sha256 = getenv("MODEL_SHA256");
    device.description = getenv("DESCRIPTION");
    if (!device.model_sha256) device.model = model, device.model_bytes = fread(model, 1, sizeof model, file);
    settings = argv[2];
    serve(&device);
}
