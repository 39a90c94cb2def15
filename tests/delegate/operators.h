/* The test delegate's operators, and the faults in their arithmetic. They compute in doubles and
 * round ties to even, so that even without a fault they differ a little from LiteRT's kernels. */
#ifndef OPERATORS_H
#define OPERATORS_H

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"

/* One operator, with its tensors' data in place. */
typedef struct {
    int code;
    const int *options;
    Tensor input, second, bias, output;
    /* Empty in a healthy operator. */
    const char *fault;
} Call;

typedef struct {
    int padding, stride_x, stride_y, width, height, dilation_x, dilation_y, activation;
} Window;

static bool has(const Call *call, const char *fault) { return strcmp(call->fault, fault) == 0; }

static int count(const Tensor *tensor) {
    int product = 1;
    for (int axis = 0; axis < tensor->shape->size; axis++) product *= tensor->shape->at[axis];
    return product;
}

static double scale(const Tensor *tensor, int channel) {
    if (tensor->type == FLOAT32) return 1;
    const Floats *scales = tensor->quantization.channels->scales;
    return scales->at[scales->size > 1 ? channel : 0];
}

static double stored(const Tensor *tensor, int index) {
    switch (tensor->type) {
    case FLOAT32: return ((const float *)tensor->data)[index];
    case INT32: return ((const int32_t *)tensor->data)[index];
    case UINT8: return ((const uint8_t *)tensor->data)[index];
    default: return ((const int8_t *)tensor->data)[index];
    }
}

/* Each element's distance from `zero_point`. The caller frees the list. */
static double *centred(const Tensor *tensor, int zero_point) {
    int length = count(tensor);
    double *values = malloc(length * sizeof *values);
    for (int index = 0; index < length; index++) values[index] = stored(tensor, index) - zero_point;
    return values;
}

static double *centred_input(const Call *call) {
    return centred(&call->input, has(call, "ignored-zero-point") ? 0 : call->input.zero_point);
}

static void store(const Call *call, int index, double real, int activation) {
    const Tensor *output = &call->output;
    if (has(call, "missing-activation")) activation = 0;
    if (has(call, "gain")) real *= 1.01;
    if (has(call, "negation")) real = -real;
    double low = activation == RELU_N1_TO_1 ? -1 : activation ? 0 : -INFINITY;
    double high = activation == RELU_N1_TO_1 ? 1 : activation == RELU6 ? 6 : INFINITY;
    if (output->type == FLOAT32) {
        float value = fmin(fmax(real, low), high);
        if (has(call, "half-precision")) {
            int exponent;
            float mantissa = frexpf(value, &exponent);
            value = ldexpf(rintf(ldexpf(mantissa, 11)), exponent - 11);
        }
        ((float *)output->data)[index] = value;
        return;
    }
    double steps = real / output->scale;
    if (strncmp(call->fault, "lost-", 5) == 0) {
        int bits = atoi(call->fault + 5);
        steps = ldexp(rint(ldexp(steps, -bits)), bits);
    }
    steps = has(call, "truncation") ? trunc(steps) : has(call, "floor") ? floor(steps) : rint(steps);
    steps = fmin(fmax(steps, round(low / output->scale)), round(high / output->scale));
    if (has(call, "last-value") && index == count(output) - 1) steps = 0;
    double least = output->type == INT8 ? -128 : 0, value = steps + output->zero_point;
    /* Away from the ends, where it would lean one way. */
    if (has(call, "jitter") && fabs(value - least - 128) < 100) value += rint(12 * sin(real * 1e6));
    if (has(call, "narrow-range")) value = fmax(value, least + 1);
    if (!has(call, "no-saturation")) value = fmin(fmax(value, least), least + 255);
    ((uint8_t *)output->data)[index] = (uint8_t)(int64_t)value;
}

static double accumulated(const Call *call, double sum) {
    if (call->input.type == FLOAT32) return sum;
    if (has(call, "saturating-accumulator")) return fmin(fmax(sum, INT16_MIN), INT16_MAX);
    return has(call, "16-bit-accumulator") ? (int16_t)(int64_t)sum : sum;
}

/* Turns a sum of products into the output of `channel`. */
static void finish(const Call *call, int index, int channel, double sum, int activation) {
    int channels = call->output.shape->at[call->output.shape->size - 1];
    bool drops_bias = has(call, "dropped-bias") || (has(call, "last-bias") && channel == channels - 1);
    sum = accumulated(call, sum);
    if (call->bias.data && !drops_bias) sum += stored(&call->bias, channel);
    double weight_scale = scale(&call->second, has(call, "one-scale") ? 0 : channel);
    store(call, index, sum * scale(&call->input, 0) * weight_scale, activation);
}

static Window window_of(const Call *call) {
    const int *o = call->options;
    if (call->code == AVERAGE_POOL_2D || call->code == MAX_POOL_2D)
        return (Window){o[0], o[1], o[2], o[3], o[4], 1, 1, o[5]};
    const int *filter = call->second.shape->at, *rest = o + (call->code == CONV_2D ? 3 : 4);
    return (Window){o[0], o[1], o[2], filter[2], filter[1], rest[1], rest[2], rest[0]};
}

static int padding_before(const Call *call, int axis, int stride, int span) {
    int total = (call->output.shape->at[axis] - 1) * stride + span - call->input.shape->at[axis];
    if (window_of(call).padding != PADDING_SAME || total <= 0) return 0;
    return total / 2 + has(call, "shifted-padding");
}

/* Convolutions and pooling. */
static void slide(const Call *call) {
    const Window window = window_of(call);
    const int *in = call->input.shape->at, *out = call->output.shape->at;
    int top = padding_before(call, 1, window.stride_y, (window.height - 1) * window.dilation_y + 1);
    int left = padding_before(call, 2, window.stride_x, (window.width - 1) * window.dilation_x + 1);
    double *input = centred_input(call);
    double *weights = call->second.data ? centred(&call->second, call->second.zero_point) : NULL;
    for (int index = 0, length = count(&call->output); index < length; index++) {
        int channel = index % out[3], x = index / out[3] % out[2];
        int y = index / out[3] / out[2] % out[1], image = index / out[3] / out[2] / out[1];
        int taps = window.height * window.width, inside = 0;
        double sum = 0, largest = -INFINITY;
        for (int tap = 0; tap < taps; tap++) {
            int row = y * window.stride_y - top + tap / window.width * window.dilation_y;
            int column = x * window.stride_x - left + tap % window.width * window.dilation_x;
            if (row < 0 || row >= in[1] || column < 0 || column >= in[2]) continue;
            const double *pixel = input + ((image * in[1] + row) * in[2] + column) * in[3];
            inside++;
            if (call->code == CONV_2D) {
                const double *filter = weights + (channel * taps + tap) * in[3];
                for (int depth = 0; depth < in[3]; depth++) sum += pixel[depth] * filter[depth];
            } else if (call->code == DEPTHWISE_CONV_2D) {
                sum += pixel[channel / (out[3] / in[3])] * weights[tap * out[3] + channel];
            } else {
                sum += pixel[channel];
                largest = fmax(largest, pixel[channel]);
            }
        }
        if (weights) {
            finish(call, index, channel, sum, window.activation);
        } else {
            double pooled = call->code == MAX_POOL_2D ? largest : accumulated(call, sum) / inside;
            store(call, index, pooled * scale(&call->input, 0), window.activation);
        }
    }
    free(input);
    free(weights);
}

static void fully_connected(const Call *call) {
    int channels = call->second.shape->at[0], depth = call->second.shape->at[1];
    double *input = centred_input(call), *weights = centred(&call->second, call->second.zero_point);
    for (int index = 0, length = count(&call->output); index < length; index++) {
        const double *row = input + index / channels * depth;
        const double *filter = weights + index % channels * depth;
        double sum = 0;
        for (int at = 0; at < depth; at++) sum += row[at] * filter[at];
        finish(call, index, index % channels, sum, call->options[0]);
    }
    free(input);
    free(weights);
}

static void add(const Call *call) {
    double *first = centred_input(call), *second = centred(&call->second, call->second.zero_point);
    for (int index = 0, length = count(&call->output); index < length; index++) {
        double sum = first[index] * scale(&call->input, 0) + second[index] * scale(&call->second, 0);
        store(call, index, sum, call->options[0]);
    }
    free(first);
    free(second);
}

static void compute(const Call *call) {
    (call->code == ADD ? add : call->code == FULLY_CONNECTED ? fully_connected : slide)(call);
}

#endif
