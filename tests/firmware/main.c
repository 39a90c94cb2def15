/* Serves a TFLite model or one of two toys, and goes wrong as `settings` say. */

#include <stdlib.h>
#include <string.h>

#include "firmware.h"

const char *settings;
static boardcheck_device *device;
static int (*compute)(void);
static long inferences;

long setting(const char *name) {
    const char *found = strstr(settings, name);
    return found ? atol(found + strlen(name) + 1) : 0;
}

static void print(const char *text) { device->write((const uint8_t *)text, strlen(text)); }

static float values[2048], total;
static boardcheck_tensor toy_input = {values, 0}, toy_outputs[2];

/* Reverses its input in place, as runtimes reuse an input's memory, and has half in each output. */
static int mirror(void) {
    for (size_t low = 0, high = toy_input.bytes / sizeof *values - 1; low < high; low++, high--) {
        float kept = values[low];
        values[low] = values[high], values[high] = kept;
    }
    return 0;
}

/* Adds all that it has seen since `forget` to its first value. */
static int accumulate(void) { return values[0] = total += values[0], 0; }
static int forget(void) { return total = 0, 0; }

static uint32_t stopped_clock(void) { return 7; }

/* `_on` counts the inferences since the start, and `_for` is the first input value, as a float. */
static int infer(void) {
    inferences++;
    if (setting("chatter")) print("[app] inference starts\r\n");
    if (inferences == setting("crash_on") || (setting("crash_for") && values[0] == setting("crash_for"))) {
        print("\x1b[31mHardFault in conv\r\n");
        board_reset();
    }
    if (inferences == setting("hang_on")) {
        print("waiting for the NPU");
        for (;;) board_wait_for_input(), device->read();
    }
    return inferences == setting("fail_on") ? -7 : compute();
}

void serve(boardcheck_device *board) {
    device = board;
    print("booting\r\n");
    size_t count = (size_t)(setting("mirror") + setting("accumulate"));
    if (count) {
        size_t second = (size_t)setting("second_output");
        toy_input.bytes = count * sizeof *values;
        toy_outputs[0] = (boardcheck_tensor){values, (count - second) * sizeof *values};
        toy_outputs[1] = (boardcheck_tensor){values + count - second, second * sizeof *values};
        device->inputs = &toy_input, device->input_count = 1;
        device->outputs = toy_outputs, device->output_count = second ? 2 : 1;
        device->infer = setting("mirror") ? mirror : accumulate;
        device->reset_state = setting("accumulate") ? forget : NULL;
    } else {
        load_tflite(device);
    }
    compute = device->infer, device->infer = infer;
    device->receive_buffer = (uint16_t)setting("buffer");
    device->version = "test firmware 1";
    if (setting("stop_clock")) device->clock = stopped_clock;
    boardcheck_start(device);
    for (;;) {
        boardcheck_poll();
        board_wait_for_input();
    }
}
