/* Firmware for the tests: main.c and interpreter.c, on host.c or mps2.c. */

#include "boardcheck.h"

/* Words such as "crash_on=5 buffer=16". */
extern const char *settings;
/* 0 for one that is not given. */
long setting(const char *name);

/* The board fills in the line, the clock and the model, and calls this. */
void serve(boardcheck_device *device);
void board_wait_for_input(void);
void board_reset(void);

/* Fills in the tensors and `infer`, or `refusal`. */
void load_tflite(boardcheck_device *device);
