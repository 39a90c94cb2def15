/* Lets boardcheck test the model in your firmware over a serial line:
 *
 *     boardcheck run model.tflite -d images --compute serial:/dev/ttyACM0
 *
 * Add boardcheck.c to the build, fill in a boardcheck_device, call boardcheck_start once, and then
 * call boardcheck_poll again and again. It is C99, and uses no heap and no library. The firmware
 * may go on printing on the same line. */

#ifndef BOARDCHECK_H
#define BOARDCHECK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The memory of an input or an output, in the model's own type and layout, little-endian. */
typedef struct {
    void *data;
    size_t bytes;
} boardcheck_tensor;

/* Start from all zeros, which leaves out whatever is optional. */
typedef struct {
    /* Returns the next byte that has arrived, or at once -1. It must clear a UART's overrun. */
    int (*read)(void);
    /* Sends all the bytes as they are: a console that turns \n into \r\n will not do. */
    void (*write)(const uint8_t *bytes, size_t count);
    /* Counts up through all 32 bits, clock_hz times a second: microseconds or cycles. */
    uint32_t (*clock)(void);
    uint32_t clock_hz;
    /* Computes the outputs from the inputs, and returns 0 if that went well. Only this is timed. */
    int (*infer)(void);

    /* In the model's order. Inputs and outputs may share memory. */
    const boardcheck_tensor *inputs;
    size_t input_count;
    const boardcheck_tensor *outputs;
    size_t output_count;

    /* The bytes of the model's file, where the runtime reads them. They are hashed at the start of
     * each job and after each reset. */
    const void *model;
    size_t model_bytes;
    /* In place of those, if the model was turned into code: what sha256sum prints for its file. */
    const char *model_sha256;

    /* How many bytes can wait for `read`: the size of the driver's buffer, or 4096 for USB, which
     * loses none. No more are sent ahead. With 0, one request of up to 256 bytes comes at a time,
     * which suits a bare UART if boardcheck_poll is called in a tight loop. */
    uint16_t receive_buffer;

    /* Optional: the runtime's working memory. */
    uint32_t arena_bytes;
    /* Optional: the firmware's name and version, for the record. */
    const char *version;
    /* Needed for a model that keeps state: makes it as it was at the start, and returns 0. */
    int (*reset_state)(void);
    /* Optional: why the model cannot run, such as an arena that is too small. */
    const char *refusal;
    /* Needed if the model is neither TFLite nor ONNX, or a converter changed its inputs or outputs:
     * the worker protocol's `input`, `output` and `stateful` lines, each ending in \n. */
    const char *description;
} boardcheck_device;

/* `device` and all that it points to must last. Call this again after a change of model. */
void boardcheck_start(const boardcheck_device *device);

/* Answers what has arrived, which may take an inference, and returns when `read` has no more. */
void boardcheck_poll(void);

#ifdef __cplusplus
}
#endif

#endif

/* The wire format, version 1. Only a port to another language needs it.
 *
 * A frame is up to 250 bytes and their CRC-32 (zlib's), in COBS, which leaves no zero byte, and then
 * a zero. The device also sends a zero before each frame, so whatever lies between frames is its
 * log. Numbers are little-endian, and have 4 bytes unless a size is given.
 *
 * A request is a letter, a job number, an argument and data. Its reply starts with the same letter
 * in lower case, job number and argument. Each inference has a new job number. Any request may come
 * twice, and a job is run only once. All inputs count as one string of bytes, as do all outputs.
 *
 *   Request   Argument        Data              The reply goes on with
 *   D         offset                            the description from there, as much as fits
 *   I         offset          input bytes
 *   R         inputs' CRC-32  their last bytes  outcome (1), infer's result, the clock before and
 *                                               after, the outputs' CRC-32, their first bytes
 *   O         offset                            output bytes, or none if the job is not the last run
 *   Z         0                                 reset_state's result
 *
 * The outcome is 0 if the job has run, or 1, with nothing after it, if the inputs have another CRC.
 *
 * The description is: the model's SHA-256 (32), model_bytes, arena_bytes, clock_hz, the clock, flags
 * (1: bit 0 for a hash from model_sha256, bit 1 for reset_state), input_count and each input's size,
 * output_count and each output's size, and then version, refusal and description, each with a zero
 * after it. D with offset 0 greets the device, which until then serves no other request.
 *
 * Every zero that does not end a request that is served gets a status: `s`, the format's version
 * (1), flags (1: bit 0 if greeted, bit 1 if bytes came before the zero) and receive_buffer (2). The
 * device also sends one when it starts. After a silence boardcheck sends a lone zero, and the status
 * tells it that the requests without a reply were lost, or that the device was reset.
 *
 * Unless receive_buffer is 0, the device sends the bytes 6 and 0 each time that it has read another
 * receive_buffer / 2 bytes of a frame, or 1 if that is more, not counting the zero. */
