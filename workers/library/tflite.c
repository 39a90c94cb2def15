/* Runs TFLite models as workers/litert_worker.py does, through either of LiteRT's C APIs. */
#include "tflite.h"

#include <stdio.h>
#include <unistd.h>

enum { CONV_2D = 3, DEPTHWISE_CONV_2D = 4, FULLY_CONNECTED = 9, CUSTOM = 32, DELEGATE = 51 };
enum { ALLOWS_DYNAMIC_TENSORS = 1 };

/* The first fields of TfLiteDelegateParams, TfLiteNode, TfLiteRegistration and TfLiteContext. */
typedef struct {
    Delegate *delegate;
    Ints *nodes;
} Partition;

typedef struct {
    void *unread[5];
    const Partition *partition;
} Node;

typedef struct {
    void *unread[3], *kernel, *profiling;
    int32_t code;
    const char *name;
} Registration;

struct Context {
    size_t tensor_count;
    int (*execution_plan)(Context *, Ints **);
    Tensor *tensors;
    void *unread[4];
    int (*node)(Context *, int, Node **, Registration **);
};

const char *kernel_mode;

static const Interpreter *interpreter;
static const char *operator_names;
static const Request *request;
static Delegate *external;
static void (*destroy_external)(Delegate *);

/* The main graph. Its functions are those that it showed to a delegate. */
static Context *graph, shown;

/* Neither API tells who runs an operator, but a delegate sees the graph. This one takes nothing. */
static int observe(Context *context, Delegate *delegate) {
    (void)delegate;
    if (!graph) shown = *(graph = context);
    return 0;
}

static Delegate observer = {.prepare = observe, .flags = ALLOWS_DYNAMIC_TENSORS};

Tensor *tflite_tensor(size_t index) { return graph && index < graph->tensor_count ? &graph->tensors[index] : NULL; }

Type tflite_type(int number) {
    static const Type TYPES[] = {
        [1] = {"float32", 4}, [2] = {"int32", 4},    [3] = {"uint8", 1},     [4] = {"int64", 8},
        [6] = {"bool", 1},    [7] = {"int16", 2},    [8] = {"complex64", 8}, [9] = {"int8", 1},
        [10] = {"float16", 2}, [11] = {"float64", 8}, [13] = {"uint64", 8},   [16] = {"uint32", 4},
        [17] = {"uint16", 2},
    };
    return (size_t)number < LENGTH(TYPES) ? TYPES[number] : TYPES[0];
}

bool device_is(const char *name) { return strcmp(device, name) == 0; }

static bool is_plain_kernels(void) { return device_is("reference") || device_is("builtin"); }

static bool is_accelerated(void) { return *device && !is_plain_kernels(); }

static const char *operator_of(const Registration *registration) {
    if (registration->code == CUSTOM && registration->name) return registration->name;
    const char *name = operator_names;
    for (int code = 0; code < registration->code && name; code++)
        if ((name = strchr(name, ','))) name++;
    return name ? text("%.*s", (int)strcspn(name, ","), name) : text("BUILTIN_%d", registration->code);
}

/* What the operators of the main graph mean for loading. */
typedef struct {
    bool is_stateful, has_control_flow;
} Operators;

static void place(const char *word, const Registration *registration, Operators *found) {
    const char *name = operator_of(registration), *end = name + strlen(name);
    static const char *const STATEFUL[] = {"LSTM", "RNN", "SVDF", "VAR_HANDLE"};
    for (size_t at = 0; at < LENGTH(STATEFUL); at++) {
        size_t length = strlen(STATEFUL[at]);
        found->is_stateful |= strlen(name) >= length && strcmp(end - length, STATEFUL[at]) == 0;
    }
    found->has_control_flow |= strcmp(name, "WHILE") == 0 || strcmp(name, "IF") == 0;
    if (!is_plain_kernels()) say("%s %s", word, name);
}

static Registration *node_at(int index, Node **node) {
    Registration *registration;
    if (shown.node(graph, index, node, &registration) != 0) fail("LiteRT does not show its operators");
    return registration;
}

static const Ints *plan(void) {
    Ints *steps;
    if (!graph || shown.execution_plan(graph, &steps) != 0) fail("LiteRT does not show its operators");
    return steps;
}

/* Says who runs each operator. XNNPACK counts as the CPU if anything else was asked for. */
static Operators place_operators(void) {
    Operators found = {0};
    const Ints *steps = plan();
    for (int step = 0; step < steps->size; step++) {
        Node *node, *taken;
        const Registration *registration = node_at(steps->at[step], &node);
        if (registration->code != DELEGATE) {
            /* An NPU's compiler leaves its part of the model in such an operator. */
            bool is_npu = device_is("npu") && strcmp(operator_of(registration), "DISPATCH_OP") == 0;
            place(is_npu ? "delegated" : "fallback", registration, &found);
            continue;
        }
        if (is_plain_kernels()) unusable("this library cannot turn XNNPACK off: leave out `:%s`", device);
        bool is_xnnpack = registration->name && strcmp(registration->name, XNNPACK) == 0;
        bool is_chosen = !*device || node->partition->delegate == external || !is_xnnpack;
        for (int at = 0; at < node->partition->nodes->size; at++)
            place(is_chosen ? "delegated" : "fallback", node_at(node->partition->nodes->at[at], &taken), &found);
    }
    return found;
}

static void print_error(const char *message) { dprintf(2, "%s\n", message); }

static void create_external(void) {
    const char *remedy =
        text("after `litert:`, give `reference`, `builtin`, `gpu`, `npu` or the path of an external "
             "delegate on the machine that runs the model. %s sets the variables that it needs", SETTING("env"));
    const char *path = !strchr(device, '/') && access(device, F_OK) == 0 ? text("./%s", device) : device;
    void *plug_in = open_library(path, RTLD_LOCAL, "delegate", remedy);
    Delegate *(*create)(char **, char **, size_t, void (*)(const char *)) =
        dlsym(plug_in, "tflite_plugin_create_delegate");
    if (!create) unusable("cannot load the delegate %s (it lacks tflite_plugin_create_delegate): %s", device, remedy);
    destroy_external = dlsym(plug_in, "tflite_plugin_destroy_delegate");
    external = create(request->keys, request->values, request->option_count, print_error);
    if (!external)
        unusable("cannot load the delegate %s (it does not start): check its device and %s", device,
                 SETTING("compute-option"));
    char file[4096];
    if (file_of(create) && realpath(file_of(create), file)) say("library %s", file);
}

/* Makes the interpreter, and tells whether an input had to be resized. */
static bool start(void) {
    graph = NULL;
    if (is_accelerated()) say_compiling();
    interpreter->start(request, &observer, external);
    bool resized = false;
    size_t count = interpreter->count(false);
    for (size_t index = 0; index < count; index++) {
        Shape declared;
        Port input = interpreter->port(false, index, &declared);
        const Shape stored = input.shape;
        /* The file stores a 1 for an open size, unless the exporter knew a better one. */
        for (size_t axis = 0; axis < stored.rank && axis < declared.rank; axis++)
            if (declared.sizes[axis] < 0 && (axis == 0 || stored.sizes[axis] <= 1)) input.shape.sizes[axis] = OPEN_SIZE;
        settle(request, &input, count == 1);

        int sizes[MAX_RANK];
        bool differs = false, fits = input.shape.rank == stored.rank;
        for (size_t axis = 0; fits && axis < stored.rank; axis++) {
            sizes[axis] = input.shape.sizes[axis];
            differs |= sizes[axis] != stored.sizes[axis];
            fits = sizes[axis] == stored.sizes[axis] || (axis < declared.rank && declared.sizes[axis] < 0);
        }
        if (!fits)
            fail("the input '%s' has fixed sizes that %s would change: give the model's own", input.name,
                 SETTING("input-shape"));
        if (differs) interpreter->resize(index, sizes, stored.rank);
        resized |= differs;
    }
    interpreter->allocate();
    return resized;
}

/* LiteRT has no call that resets resource variables, or the state inside a delegate. */
static void reset(void) {
    interpreter->stop();
    start();
}

/* The function that runs the first operator of a kind that has a reference kernel, or NULL. */
static const void *first_weighted_kernel(void) {
    Node *node;
    const Ints *steps = plan();
    for (int step = 0; step < steps->size; step++) {
        const Registration *found = node_at(steps->at[step], &node);
        if (found->code == CONV_2D || found->code == DEPTHWISE_CONV_2D || found->code == FULLY_CONNECTED)
            return found->kernel;
    }
    return NULL;
}

/* Some builds lack the reference kernels, and run the optimized ones in their place without a word. */
static void require_reference_kernels(void) {
    static bool is_shown;
    const void *reference = is_shown ? NULL : first_weighted_kernel();
    if (!reference) return;
    kernel_mode = "builtin";
    reset();
    if (first_weighted_kernel() == reference)
        unusable("%s has no reference kernels: use `litert:builtin`, or the Python package", library_path);
    is_shown = true;
    kernel_mode = device;
    reset();
}

static void load(const Request *asked) {
    request = asked;
    if (is_accelerated() && !device_is("gpu") && !device_is("npu")) create_external();
    if (request->option_count && !is_accelerated())
        say("note %s has no effect on LiteRT without a delegate", SETTING("compute-option"));
    kernel_mode = is_plain_kernels() ? device : NULL;
    bool has_open_outputs = start();
    if (device_is("reference")) require_reference_kernels();
    Operators operators = place_operators();

    Shape unused;
    size_t input_bytes = 0;
    for (size_t index = 0; index < interpreter->count(false); index++) {
        Port input = interpreter->port(false, index, &unused);
        describe("input", &input);
        input_bytes += bytes_of(&input);
    }
    for (size_t index = 0; index < interpreter->count(true); index++)
        has_open_outputs |= interpreter->port(true, index, &unused).shape.rank == 0;
    has_open_outputs |= operators.has_control_flow;
    /* Some shapes are known only once the model has run, and some devices compile then. */
    if (has_open_outputs) interpreter->infer(keep(input_bytes, 1));
    else if (is_accelerated()) warm_up(interpreter->infer, keep(input_bytes, 1));
    for (size_t index = 0; index < interpreter->count(true); index++) {
        Port output = interpreter->port(true, index, &unused);
        describe("output", &output);
    }
    if (operators.is_stateful) say("stateful");
    if (operators.is_stateful && (has_open_outputs || is_accelerated())) reset();
}

static int64_t infer(const char *inputs) { return interpreter->infer(inputs); }

static void unload(void) {
    interpreter->stop();
    if (external && destroy_external) destroy_external(external);
    external = NULL;
}

const Runtime *open_litert(const char *names, const char **version) {
    static const Runtime RUNTIME = {load, infer, reset, unload};
    operator_names = names;
    if (!(interpreter = open_compiled_model(version))) interpreter = open_tflite_c(version);
    return interpreter ? &RUNTIME : NULL;
}
