/* The memory layout of LiteRT's C interface, as far as a delegate needs it. With it the test
 * delegate builds without TensorFlow's headers. Fields that it never reads are placeholders. */
#ifndef ABI_H
#define ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OK = 0, FAILED = 1 };
enum { FLOAT32 = 1, INT32 = 2, UINT8 = 3, INT8 = 9 };
enum { PADDING_SAME = 1 };
enum { RELU = 1, RELU_N1_TO_1 = 2, RELU6 = 3 };
enum {
    ADD = 0,
    AVERAGE_POOL_2D = 1,
    CONV_2D = 3,
    DEPTHWISE_CONV_2D = 4,
    FULLY_CONNECTED = 9,
    MAX_POOL_2D = 17,
    DELEGATE = 51,
};

typedef struct { int size, at[]; } Ints;
typedef struct { int size; float at[]; } Floats;
typedef struct { Floats *scales; } ChannelQuantization;

typedef struct {
    int type;
    void *data;
    Ints *shape;
    float scale;
    int32_t zero_point;
    int allocation_kind;
    size_t bytes;
    void *allocation;
    const char *name;
    void *delegate;
    int handle;
    bool flags[2];
    struct { int kind; ChannelQuantization *channels; } quantization;
    void *unread[2];
} Tensor;

typedef struct {
    Ints *inputs, *outputs;
    void *unread[2];
    void *state;
    /* The options of these operators are all of int size. */
    const int *options;
} Node;

typedef struct Context Context;
typedef struct Delegate Delegate;

typedef struct {
    void *(*create)(Context *, const char *, size_t);
    void (*destroy)(Context *, void *);
    int (*prepare)(Context *, Node *);
    int (*invoke)(Context *, Node *);
    void *profiling;
    int32_t code;
    const char *name;
    int version;
    void *later_fields[8];
} Registration;

struct Context {
    size_t tensor_count;
    int (*execution_plan)(Context *, Ints **);
    Tensor *tensors;
    void *unread[2];
    void (*report_error)(Context *, const char *, ...);
    void *add_tensors;
    int (*node)(Context *, int, Node **, Registration **);
    int (*replace_nodes)(Context *, Registration, const Ints *, Delegate *);
};

struct Delegate {
    void *state;
    int (*prepare)(Context *, Delegate *);
    void *buffer_functions[3];
    int64_t flags;
    void *later_fields[4];
};

/* What `create` gets for each group of nodes that the delegate took. */
typedef struct {
    Delegate *delegate;
    Ints *nodes, *inputs, *outputs;
} Partition;

#endif
