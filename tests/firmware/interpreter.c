/* Just enough of a TFLite interpreter for testdata/digits-int8.tflite and its pieces. It reads the
 * model where it lies, so the bytes that are hashed are those that run. */

#include <math.h>
#include <string.h>

#include "firmware.h"

enum { CONV_2D = 3, FULLY_CONNECTED = 9, MAX_POOL_2D = 17, RESHAPE = 22, SOFTMAX = 25 };
enum { INT32 = 2, INT8 = 9, RELU = 1, MOST = 32 };
typedef const uint8_t *Place;

typedef struct {
    int8_t *data;
    /* With 1 for the axes that it lacks in front. */
    int shape[4], count, zero_point;
    Place scales;
} Tensor;

static Tensor tensors[MOST];
static int8_t arena[8192];
static Place codes, operators;
static boardcheck_tensor inputs[MOST], outputs[MOST];

/* FlatBuffers. A vector's place is that of its length. */
static int32_t word(Place at) { int32_t value; return memcpy(&value, at, 4), value; }
static float real(Place at) { float value; return memcpy(&value, at, 4), value; }
static int half(Place at) { return at[0] | at[1] << 8; }
static Place field(Place table, int index) {
    Place list = table ? table - word(table) : NULL;
    int offset = list && 4 + 2 * index < half(list) ? half(list + 4 + 2 * index) : 0;
    return offset ? table + offset : NULL;
}
static Place follow(Place at) { return at ? at + word(at) : NULL; }
static Place child(Place table, int index) { return follow(field(table, index)); }
static int length(Place vector) { return vector ? word(vector) : 0; }
static Place item(Place vector, int index) { return vector + 4 + 4 * index; }
static int number(Place table, int index) { return field(table, index) ? word(field(table, index)) : 0; }
static int byte(Place table, int index) { return field(table, index) ? *field(table, index) : 0; }

static double scale(const Tensor *tensor, int channel) {
    return real(item(tensor->scales, length(tensor->scales) > 1 ? channel : 0));
}

/* Fixed point with 31 fractional bits. */
static int32_t times(int32_t a, int32_t b) { return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31); }
static int32_t halved(int64_t value, int shift) {
    return (int32_t)(shift ? (value + ((int64_t)1 << (shift - 1)) - (value < 0)) >> shift : value);
}
static int32_t saturated(int64_t value) { return value > INT32_MAX ? INT32_MAX : (int32_t)value; }
static int32_t scaled(int32_t value, double factor) {
    int exponent;
    int32_t mantissa = saturated(llround(ldexp(frexp(factor, &exponent), 31)));
    return exponent > 0 ? times(value * (1 << exponent), mantissa) : halved(times(value, mantissa), -exponent);
}

static int8_t clamped(int32_t value, const Tensor *output, int activation) {
    int32_t least = activation == RELU ? output->zero_point : -128;
    return (int8_t)(value < least ? least : value > 127 ? 127 : value);
}

static int32_t dot(const int8_t *values, int zero_point, const int8_t *weights, int count) {
    int32_t sum = 0;
    while (count--) sum += (*values++ - zero_point) * *weights++;
    return sum;
}

/* A convolution, or without weights a pooling. */
static void slide(const Tensor *in, const Tensor *weights, const Tensor *bias, Tensor *out, Place options) {
    int rows = weights ? weights->shape[1] : number(options, 4), depth = in->shape[3];
    int columns = weights ? weights->shape[2] : number(options, 3);
    int down = number(options, 2), across = number(options, 1), activation = byte(options, weights ? 3 : 5);
    int top = ((out->shape[1] - 1) * down + rows - in->shape[1]) / 2;
    int left = ((out->shape[2] - 1) * across + columns - in->shape[2]) / 2;
    if (!weights && setting("narrow_pool")) columns--;
    for (int at = 0; at < out->count; at++) {
        int channel = at % out->shape[3], pixel = at / out->shape[3];
        int32_t value = weights ? word((Place)bias->data + 4 * channel) : -128;
        for (int tap = 0; tap < rows * columns; tap++) {
            int y = pixel / out->shape[2] * down - top + tap / columns;
            int x = pixel % out->shape[2] * across - left + tap % columns;
            if (y < 0 || x < 0 || y >= in->shape[1] || x >= in->shape[2]) continue;
            const int8_t *seen = in->data + (y * in->shape[2] + x) * depth;
            if (weights) {
                value += dot(seen, in->zero_point, weights->data + (channel * rows * columns + tap) * depth, depth);
            } else if (seen[channel] > value) {
                value = seen[channel];
            }
        }
        if (weights) value = scaled(value, scale(in, 0) * scale(weights, channel) / scale(out, 0)) + out->zero_point;
        out->data[at] = clamped(value, out, activation);
    }
}

static void connect(const Tensor *in, const Tensor *weights, const Tensor *bias, Tensor *out, Place options) {
    for (int at = 0; at < out->count; at++) {
        int32_t sum = dot(in->data, in->zero_point, weights->data + at * in->count, in->count);
        double factor = scale(in, 0) * scale(weights, at) / scale(out, 0);
        long value = lround((sum + word((Place)bias->data + 4 * at)) * factor);
        out->data[at] = clamped((int32_t)value + out->zero_point, out, byte(options, 0));
    }
}

/* Of a value up to 0 that has 26 fractional bits: a series around -1/8, times e^(-1/4), e^(-1/2)... */
static int32_t exponential(int32_t value) {
    int32_t rest = (value & ((1 << 24) - 1)) - (1 << 24), x = rest * 32 + (1 << 28);
    int32_t square = times(x, x), centre = (int32_t)llround(ldexp(exp(-0.125), 31));
    int32_t series = times(halved(times(square, square), 2) + times(square, x), 715827883) + square;
    int32_t result = centre + times(centre, x + halved(series, 1));
    for (int bit = 0; bit < 7; bit++) {
        if ((rest - value) >> (24 + bit) & 1) {
            result = times(result, (int32_t)llround(ldexp(exp(-ldexp(0.25, bit)), 31)));
        }
    }
    return value ? result : INT32_MAX;
}

static void softmax(const Tensor *in, Tensor *out, Place options) {
    double factor = ldexp(real(field(options, 0)) * scale(in, 0), 26);
    int32_t largest = -128, powers[MOST], sum = 0, exponent;
    int shift;
    frexp(factor, &shift);
    for (int at = 0; at < in->count; at++) largest = in->data[at] > largest ? in->data[at] : largest;
    for (int at = 0; at < in->count; at++) {
        int32_t below = largest - in->data[at];
        powers[at] = below <= (31 << 26) >> shift ? exponential(scaled(-below, factor)) : 0;
        sum += halved(powers[at], 12);
    }
    /* The reciprocal of the sum, by three of Newton's steps. */
    int headroom = __builtin_clz((uint32_t)sum);
    int32_t divisor = (int32_t)(((uint32_t)sum << headroom) / 2);
    int32_t guess = 1515870810 + times(divisor, -1010580540);
    for (int step = 0; step < 3; step++) guess += 4 * times(guess, (1 << 29) - times(divisor, guess));
    exponent = 12 - headroom + 23;
    for (int at = 0; at < in->count; at++) {
        out->data[at] = clamped(halved(times(saturated(2 * (int64_t)guess), powers[at]), exponent) - 128, out, 0);
    }
}

static int kind_of(Place operator) {
    Place code = follow(item(codes, number(operator, 0)));
    return byte(code, 0) > number(code, 3) ? byte(code, 0) : number(code, 3);
}

static int infer(void) {
    for (int at = 0; at < length(operators); at++) {
        Place operator = follow(item(operators, at)), read = child(operator, 1), options = child(operator, 4);
        Tensor *in[3] = {0}, *out = &tensors[word(item(child(operator, 2), 0))];
        for (int index = 0; index < length(read); index++) in[index] = &tensors[word(item(read, index))];
        switch (kind_of(operator)) {
        case CONV_2D: case MAX_POOL_2D: slide(in[0], in[1], in[2], out, options); break;
        case FULLY_CONNECTED: connect(in[0], in[1], in[2], out, options); break;
        case RESHAPE: memcpy(out->data, in[0]->data, (size_t)out->count); break;
        case SOFTMAX: softmax(in[0], out, options); break;
        default: return 1;
        }
    }
    return 0;
}

static size_t list(boardcheck_tensor *listed, Place indices) {
    for (int at = 0; at < length(indices); at++) {
        Tensor *tensor = &tensors[word(item(indices, at))];
        listed[at] = (boardcheck_tensor){tensor->data, (size_t)tensor->count};
    }
    return (size_t)length(indices);
}

void load_tflite(boardcheck_device *device) {
    Place model = follow(device->model), graph = follow(item(child(model, 2), 0));
    codes = child(model, 1), operators = child(graph, 3);
    for (int at = 0; at < length(child(graph, 0)); at++) {
        Place table = follow(item(child(graph, 0), at)), shape = child(table, 0);
        Place constant = child(follow(item(child(model, 4), number(table, 2))), 0);
        if (at == MOST || length(shape) > 4 || byte(table, 1) != (length(constant) && byte(table, 1) == INT32 ? INT32 : INT8)) {
            device->refusal = "it takes only small int8 models";
            return;
        }
        Tensor *tensor = &tensors[at];
        tensor->count = 1;
        for (int axis = 0, own = length(shape) - 4; axis < 4; axis++, own++) {
            tensor->count *= tensor->shape[axis] = own < 0 ? 1 : word(item(shape, own));
        }
        Place zero_points = child(child(table, 4), 3);
        tensor->scales = child(child(table, 4), 2);
        tensor->zero_point = length(zero_points) ? word(item(zero_points, 0)) : 0;
        tensor->data = length(constant) ? (int8_t *)constant + 4 : arena + device->arena_bytes;
        if (!length(constant)) device->arena_bytes += (uint32_t)tensor->count;
    }
    if (device->arena_bytes > sizeof arena) device->refusal = "the arena is too small";
    device->inputs = inputs, device->input_count = list(inputs, child(graph, 1));
    device->outputs = outputs, device->output_count = list(outputs, child(graph, 2));
    device->infer = infer;
}
