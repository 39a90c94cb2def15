/* An external LiteRT delegate for the tests. It computes the operators that it takes, and plants
 * the fault that its options name.
 *
 *     cc -O2 -shared -fPIC -o delegate.so tests/delegate/delegate.c -lm
 *
 * ops=LIST     the operators to take, with commas between them, or `none` [default: all of KINDS]
 * fault=NAME   one of FAULTS [default: none]
 * in=KIND      plant the fault only in operators of this kind
 * tensor=NAME  plant it only in the operator that computes this tensor
 * when=fused   plant it only where the operator reads a result of its own partition
 * after=N      let the first N inferences of each partition be healthy
 * every=N      let all but every N-th inference be healthy
 * leak=KB      lose this much memory in each inference that is not healthy
 * delay=MICROS sleep this long in each inference that is not healthy
 * file=PATH    take further options, a KEY=VALUE on each line, from this file if it exists. A
 *              relative path starts at $HOME, so that boards with one suite can differ.
 *
 * The variable TEST_DELEGATE gives further options too, with spaces between them.
 */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "operators.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

static const char *const KINDS[] = {
    [ADD] = "ADD",
    [AVERAGE_POOL_2D] = "AVERAGE_POOL_2D",
    [CONV_2D] = "CONV_2D",
    [DEPTHWISE_CONV_2D] = "DEPTHWISE_CONV_2D",
    [FULLY_CONNECTED] = "FULLY_CONNECTED",
    [MAX_POOL_2D] = "MAX_POOL_2D",
};

static const char *const FAULTS[] = {
    "dropped-bias", "last-bias", "one-scale", "ignored-zero-point", "truncation", "floor",
    "missing-activation", "shifted-padding", "16-bit-accumulator", "saturating-accumulator",
    "no-saturation", "narrow-range", "last-value", "half-precision", "lost-2-bits", "lost-6-bits", "jitter", "gain",
    "reused-buffer", "negation",
    "crash", "crash-at-load", "hang", "error",
};

enum { OPS, FAULT, IN, TENSOR, WHEN, AFTER, EVERY, LEAK, DELAY, OPTIONS_FILE };
static const char *const KEYS[] = {
    "ops", "fault", "in", "tensor", "when", "after", "every", "leak", "delay", "file",
};

typedef struct {
    Delegate delegate;
    /* By their place in KEYS. One that is not given is empty. */
    char *options[LENGTH(KEYS)];
    int partitions;
} TestDelegate;

typedef struct {
    int code;
    Node node;
    /* The result's place, unless it leaves the partition and so has one from LiteRT. */
    void *buffer;
    bool is_faulty;
} Step;

typedef struct {
    char *const *options;
    int inferences, length;
    /* What happens once in an inference happens in this partition. */
    bool is_first;
    Step steps[];
} Kernel;

static int position(const char *word, const char *const *words, size_t length) {
    for (size_t index = 0; index < length; index++)
        if (strcmp(word, words[index]) == 0) return index;
    return -1;
}

static bool is_listed(const char *word, const char *list) {
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ',')) return true;
    return false;
}

/* A converter joins the names of fused operators with semicolons. The first of them will do. */
static bool selects(const char *option, const char *name) {
    size_t length = strlen(option);
    return !length || (name && strncmp(option, name, length) == 0 && strchr(";", name[length]));
}

static bool takes(char *const *options, const Context *context, const Node *node, int code) {
    if ((size_t)code >= LENGTH(KINDS) || !KINDS[code]) return false;
    if (*options[OPS] && !is_listed(KINDS[code], options[OPS])) return false;
    const Tensor *input = &context->tensors[node->inputs->at[0]];
    if (input->type != FLOAT32 && input->type != INT8 && input->type != UINT8) return false;
    if (node->inputs->size == 1) return true;
    const Tensor *second = &context->tensors[node->inputs->at[1]];
    if (second->type != input->type) return false;
    if (code == CONV_2D) return input->shape->size == 4 && second->shape->at[3] == input->shape->at[3];
    return code != ADD || count(second) == count(input);
}

/* The step of `kernel` that computes `tensor`. */
static const Step *producer(const Kernel *kernel, int tensor) {
    for (int index = 0; index < kernel->length; index++)
        if (kernel->steps[index].node.outputs->at[0] == tensor) return &kernel->steps[index];
    return NULL;
}

static void *create(Context *context, const char *description, size_t unused) {
    (void)unused;
    const Partition *partition = (const Partition *)description;
    Kernel *kernel = calloc(1, sizeof *kernel + partition->nodes->size * sizeof(Step));
    char *const *options = kernel->options = ((TestDelegate *)partition->delegate)->options;
    kernel->is_first = ((TestDelegate *)partition->delegate)->partitions++ == 0;
    for (; kernel->length < partition->nodes->size; kernel->length++) {
        Node *node;
        Registration *registration;
        context->node(context, partition->nodes->at[kernel->length], &node, &registration);
        const Tensor *output = &context->tensors[node->outputs->at[0]];
        bool leaves = false, is_fused = false;
        for (int index = 0; index < partition->outputs->size; index++)
            leaves |= partition->outputs->at[index] == node->outputs->at[0];
        for (int index = 0; index < node->inputs->size; index++)
            is_fused |= producer(kernel, node->inputs->at[index]) != NULL;
        bool is_faulty = selects(options[IN], KINDS[registration->code]) &&
                         selects(options[TENSOR], output->name) && (is_fused || !*options[WHEN]);
        if (is_faulty && strcmp(options[FAULT], "crash-at-load") == 0) abort();
        void *buffer = leaves ? NULL : malloc(output->bytes);
        kernel->steps[kernel->length] = (Step){registration->code, *node, buffer, is_faulty};
    }
    return kernel;
}

static void destroy(Context *context, void *state) {
    (void)context;
    Kernel *kernel = state;
    for (int index = 0; index < kernel->length; index++) free(kernel->steps[index].buffer);
    free(kernel);
}

/* The tensor at `place` in `list`, or one without data. */
static Tensor operand(const Context *context, const Kernel *kernel, const Ints *list, int place) {
    if (place >= list->size || list->at[place] < 0) return (Tensor){0};
    Tensor tensor = context->tensors[list->at[place]];
    const Step *step = producer(kernel, list->at[place]);
    if (step && step->buffer) tensor.data = step->buffer;
    return tensor;
}

static void waste(char *const *options) {
    size_t bytes = atof(options[LEAK]) * 1024;
    /* Only what is written to becomes resident. */
    volatile char *lost = bytes ? malloc(bytes) : NULL;
    for (size_t at = 0; lost && at < bytes; at += 512) lost[at] = 1;
    long micros = atol(options[DELAY]);
    if (micros) nanosleep(&(struct timespec){micros / 1000000, micros % 1000000 * 1000}, NULL);
}

static int invoke(Context *context, Node *node) {
    Kernel *kernel = node->state;
    int number = ++kernel->inferences, every = atoi(kernel->options[EVERY]);
    bool is_due = number > atoi(kernel->options[AFTER]) && (!every || number % every == 0);
    if (is_due && kernel->is_first) waste(kernel->options);
    for (const Step *step = kernel->steps; step < kernel->steps + kernel->length; step++) {
        const Ints *inputs = step->node.inputs;
        Call call = {
            .code = step->code,
            .options = step->node.options,
            .input = operand(context, kernel, inputs, 0),
            .second = operand(context, kernel, inputs, 1),
            .bias = operand(context, kernel, inputs, 2),
            .output = operand(context, kernel, step->node.outputs, 0),
            .fault = step->is_faulty && is_due ? kernel->options[FAULT] : "",
        };
        if (has(&call, "crash")) {
            fprintf(stderr, "test delegate: crashing in %s\n", KINDS[step->code]);
            abort();
        }
        while (has(&call, "hang")) pause();
        if (has(&call, "error")) {
            context->report_error(context, "test delegate: failing in %s", KINDS[step->code]);
            return FAILED;
        }
        if (has(&call, "reused-buffer") && step->code == ADD) {
            const Step *first = producer(kernel, inputs->at[0]);
            const Step *second = producer(kernel, inputs->at[1]);
            /* The later result has overwritten the earlier. */
            if (first && second && first < second) call.input.data = call.second.data;
            if (first && second && first > second) call.second.data = call.input.data;
        }
        compute(&call);
    }
    return OK;
}

static int take_nodes(Context *context, Delegate *delegate) {
    Ints *plan;
    if (context->execution_plan(context, &plan) != OK) return FAILED;
    Ints *taken = calloc(1 + plan->size, sizeof(int));
    for (int index = 0; index < plan->size; index++) {
        Node *node;
        Registration *registration;
        context->node(context, plan->at[index], &node, &registration);
        if (takes(((TestDelegate *)delegate)->options, context, node, registration->code))
            taken->at[taken->size++] = plan->at[index];
    }
    Registration kernel = {
        .create = create, .destroy = destroy, .invoke = invoke,
        .code = DELEGATE, .name = "TestDelegate", .version = 1,
    };
    int status = context->replace_nodes(context, kernel, taken, delegate);
    free(taken);
    return status;
}

static bool set(TestDelegate *own, const char *name, const char *value) {
    int key = position(name, KEYS, LENGTH(KEYS));
    if (key < 0 || (key == FAULT && position(value, FAULTS, LENGTH(FAULTS)) < 0)) return false;
    free(own->options[key]);
    own->options[key] = strdup(value);
    return true;
}

/* Sets each KEY=VALUE in `text`, which may be null. */
static bool set_all(TestDelegate *own, const char *text) {
    char name[32], value[256];
    for (int used; text && sscanf(text, " %31[^=]=%255s%n", name, value, &used) == 2; text += used)
        if (!set(own, name, value)) return false;
    return true;
}

static bool set_from_file(TestDelegate *own) {
    const char *name = own->options[OPTIONS_FILE], *home = getenv("HOME");
    char path[4096], text[4096] = "";
    snprintf(path, sizeof path, "%s/%s", *name == '/' || !home ? "" : home, name);
    FILE *file = *name ? fopen(path, "r") : NULL;
    if (!file) return true;
    text[fread(text, 1, sizeof text - 1, file)] = 0;
    fclose(file);
    return set_all(own, text);
}

void tflite_plugin_destroy_delegate(Delegate *delegate) {
    TestDelegate *own = (TestDelegate *)delegate;
    for (size_t key = 0; own && key < LENGTH(KEYS); key++) free(own->options[key]);
    free(own);
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t length,
                                        void (*report_error)(const char *)) {
    TestDelegate *own = calloc(1, sizeof *own);
    own->delegate.prepare = take_nodes;
    for (size_t key = 0; key < LENGTH(KEYS); key++) own->options[key] = strdup("");
    bool is_known = true;
    for (size_t index = 0; index < length; index++) is_known &= set(own, keys[index], values[index]);
    if (is_known && set_all(own, getenv("TEST_DELEGATE")) && set_from_file(own)) return &own->delegate;
    if (report_error) report_error("test delegate: unknown option or fault");
    tflite_plugin_destroy_delegate(&own->delegate);
    return NULL;
}
