/* What LiteRT's two C APIs share: the same interpreter lies below both. */
#ifndef TFLITE_H
#define TFLITE_H

#include "worker.h"

/* The name that the fast CPU kernels give to their nodes. */
#define XNNPACK "TfLiteXNNPackDelegate"

typedef struct {
    int size, at[];
} Ints;

/* The runtime's TfLiteTensor, as it has been since TensorFlow 2.2. No function gives `declared`. */
typedef struct {
    int type;
    void *data;
    const Ints *shape;
    float scale;
    int32_t zero_point;
    int allocation_kind;
    size_t bytes;
    void *allocation;
    const char *name;
    void *delegate;
    int handle;
    bool flags[2];
    int quantization_kind;
    void *quantization, *sparsity;
    const Ints *declared;
} Tensor;

typedef struct Context Context;

/* The runtime's TfLiteDelegate. Later versions add fields, which are zero here. */
typedef struct Delegate {
    void *state;
    int (*prepare)(Context *, struct Delegate *);
    void *buffer_functions[3];
    int64_t flags;
    void *later_fields[8];
} Delegate;

/* One way to drive the interpreter. `start` makes it, and `stop` may follow a failed `start`. */
typedef struct {
    /* Applies `observer`, and `external` unless it is NULL. */
    void (*start)(const Request *request, Delegate *observer, Delegate *external);
    size_t (*count)(bool of_outputs);
    /* With the shape that it has now. `declared` has OPEN_SIZE where the model leaves one open. */
    Port (*port)(bool is_output, size_t index, Shape *declared);
    void (*resize)(size_t input, const int *sizes, size_t rank);
    void (*allocate)(void);
    int64_t (*infer)(const char *inputs);
    void (*stop)(void);
} Interpreter;

/* Each gives NULL if the library has no such API, and otherwise sets the version. */
const Interpreter *open_compiled_model(const char **version);
const Interpreter *open_tflite_c(const char **version);

/* "reference" or "builtin", or NULL to leave the CPU to XNNPACK. */
extern const char *kernel_mode;

/* The main graph's, once `observer` has seen that. NULL if there is no such tensor. */
Tensor *tflite_tensor(size_t index);
/* By the runtime's number for it. */
Type tflite_type(int number);
bool device_is(const char *name);

#endif
