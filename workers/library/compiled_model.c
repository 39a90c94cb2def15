/* The CompiledModel API of libLiteRt.so, as it has been since LiteRT 2.1.6. */
#include "tflite.h"

#include <stdio.h>

enum { CPU = 1, GPU = 2, NPU = 4 };
enum { TO_READ, TO_WRITE };
enum { PER_TENSOR = 1, HOST_MEMORY = 1, LAYOUT_RANK = 8 };
/* The keys of an environment's options, and the kinds of their values. */
enum { COMPILER_FOLDER = 0, DISPATCH_FOLDER = 1, ACCELERATOR_FOLDER = 22, ACCELERATORS = 24 };
enum { INTEGER = 2, TEXT = 8 };

typedef struct {
    int key;
    struct {
        int kind;
        union {
            int64_t integer;
            const char *text;
        };
    } value;
} Option;

typedef struct {
    unsigned rank : 7, has_strides : 1;
    int32_t sizes[LAYOUT_RANK], strides[LAYOUT_RANK];
} Layout;

typedef struct {
    int element;
    Layout layout;
} TensorType;

typedef struct {
    float scale;
    int64_t zero_point;
} Quantization;

/* Every object of the API is known by a pointer. */
typedef void *Handle;
typedef int MakeDelegate(Handle, Handle, Handle, Handle, Handle *);

/* All give a status, which means nothing for those that destroy. */
#define FUNCTIONS(each)                                                                     \
    each(CreateEnvironment, (int, const Option *, Handle *))                                \
    each(GetAccelerator, (Handle, size_t, Handle *))                                        \
    each(CreateAccelerator, (Handle *))                                                     \
    each(SetAcceleratorGetName, (Handle, int (*)(Handle, const char **)))                   \
    each(SetAcceleratorGetVersion, (Handle, int (*)(Handle, int[3])))                       \
    each(SetAcceleratorGetHardwareSupport, (Handle, int (*)(Handle, int *)))                \
    each(SetDelegateFunction, (Handle, MakeDelegate *))                                     \
    each(RegisterAccelerator, (Handle, Handle, void *, void (*)(void *)))                   \
    each(WrapDelegate, (Delegate *, void (*)(Delegate *), Handle *))                        \
    each(CreateModelFromFile, (Handle, const char *, Handle *))                             \
    each(GetModelSubgraph, (Handle, size_t, Handle *))                                      \
    each(GetNumModelSignatures, (Handle, size_t *))                                         \
    each(GetModelSignature, (Handle, size_t, Handle *))                                     \
    each(GetSignatureSubgraph, (Handle, Handle *))                                          \
    each(GetNumSubgraphInputs, (Handle, size_t *))                                          \
    each(GetNumSubgraphOutputs, (Handle, size_t *))                                         \
    each(GetSubgraphInput, (Handle, size_t, Handle *))                                      \
    each(GetSubgraphOutput, (Handle, size_t, Handle *))                                     \
    each(GetTensorName, (Handle, const char **))                                            \
    each(GetTensorIndex, (Handle, uint32_t *))                                              \
    each(GetRankedTensorType, (Handle, TensorType *))                                       \
    each(GetQuantizationTypeId, (Handle, int *))                                            \
    each(GetPerTensorQuantization, (Handle, Quantization *))                                \
    each(CreateOptions, (Handle *))                                                         \
    each(SetOptionsHardwareAccelerators, (Handle, int))                                     \
    each(CreateOpaqueOptions, (const char *, void *, void (*)(void *), Handle *))           \
    each(AddOpaqueOptions, (Handle, Handle))                                                \
    each(CreateCompiledModel, (Handle, Handle, Handle, Handle *))                           \
    each(CompiledModelResizeInputTensor, (Handle, size_t, size_t, const int *, size_t))     \
    each(GetCompiledModelInputTensorLayout, (Handle, size_t, size_t, Layout *))             \
    each(GetCompiledModelOutputTensorLayouts, (Handle, size_t, size_t, Layout *, bool))     \
    each(GetCompiledModelInputBufferRequirements, (Handle, size_t, size_t, Handle *))       \
    each(GetCompiledModelOutputBufferRequirements, (Handle, size_t, size_t, Handle *))      \
    each(CreateManagedTensorBufferFromRequirements, (Handle, const TensorType *, Handle, Handle *)) \
    each(CreateManagedTensorBuffer, (Handle, int, const TensorType *, size_t, Handle *))    \
    each(LockTensorBuffer, (Handle, void **, int))                                          \
    each(UnlockTensorBuffer, (Handle))                                                      \
    each(RunCompiledModel, (Handle, size_t, size_t, Handle *, size_t, Handle *))            \
    each(DestroyTensorBuffer, (Handle))                                                     \
    each(DestroyCompiledModel, (Handle))                                                    \
    each(DestroyOptions, (Handle))                                                          \
    each(DestroyModel, (Handle))

#define DECLARE(name, parameters) static int(*name) parameters;
FUNCTIONS(DECLARE)

/* LiteRT prints the cause, and boardcheck shows that below the error. */
static void check(const char *name, int status) {
    if (status != 0) fail("LiteRt%s gave status %d", name, status);
}
#define CALL(name, ...) check(#name, name(__VA_ARGS__))

/* The inputs or the outputs. */
typedef struct {
    size_t count, *bytes;
    Handle *buffers;
    Layout *layouts;
} Ends;

static Handle environment, model, options, compiled, graph;
static size_t signature;
static Ends ends[2];
static Delegate *observer, *external;

/* A delegate gets into this API as an accelerator, which these functions describe. */
static int give_name(Handle accelerator, const char **name) { return (void)accelerator, *name = "boardcheck", 0; }
static int give_version(Handle accelerator, int parts[3]) { return (void)accelerator, parts[0] = parts[1] = parts[2] = 0; }
static int give_hardware(Handle accelerator, int *hardware) { return (void)accelerator, *hardware = CPU, 0; }
static void leave_delegate(Delegate *delegate) { (void)delegate; }

static int wrap_observer(Handle context, Handle owner, Handle accelerator, Handle settings, Handle *wrapper) {
    (void)context, (void)owner, (void)accelerator, (void)settings;
    return WrapDelegate(observer, leave_delegate, wrapper);
}

static int wrap_external(Handle context, Handle owner, Handle accelerator, Handle settings, Handle *wrapper) {
    (void)context, (void)owner, (void)accelerator, (void)settings;
    return WrapDelegate(external, leave_delegate, wrapper);
}

static void add_accelerator(Handle to, MakeDelegate *make) {
    Handle accelerator;
    CALL(CreateAccelerator, &accelerator);
    CALL(SetAcceleratorGetName, accelerator, give_name);
    CALL(SetAcceleratorGetVersion, accelerator, give_version);
    CALL(SetAcceleratorGetHardwareSupport, accelerator, give_hardware);
    CALL(SetDelegateFunction, accelerator, make);
    CALL(RegisterAccelerator, to, accelerator, NULL, NULL);
}

/* It is never destroyed. Its plug-ins are those beside the library. */
static Handle environment_with(int hardware) {
    char *folder = strdup(library_path), *slash = strrchr(folder, '/');
    if (slash) *slash = '\0';
    const Option settings[] = {
        {ACCELERATORS, {INTEGER, .integer = hardware}},
        {ACCELERATOR_FOLDER, {TEXT, .text = folder}},
        {DISPATCH_FOLDER, {TEXT, .text = folder}},
        {COMPILER_FOLDER, {TEXT, .text = folder}},
    };
    Handle made;
    CALL(CreateEnvironment, hardware & NPU ? 4 : 2, settings, &made);
    return made;
}

/* Accelerators take operators in the order in which they came, and the built-in ones come first.
 * So to go before XNNPACK, a delegate starts in an empty environment, which then borrows XNNPACK. */
static void make_environment(int hardware) {
    Handle made = environment_with(external ? 0 : hardware), xnnpack;
    if (external) {
        add_accelerator(made, wrap_external);
        CALL(GetAccelerator, environment_with(CPU), 0, &xnnpack);
        CALL(RegisterAccelerator, made, xnnpack, NULL, NULL);
    }
    add_accelerator(made, wrap_observer);
    environment = made;
}

static void add_options(const char *identifier, const char *toml) {
    Handle added;
    CALL(CreateOpaqueOptions, identifier, strdup(toml), free, &added);
    CALL(AddOpaqueOptions, options, added);
}

/* The API runs signatures, and gives one to a model that has none. */
static void find_main_graph(void) {
    size_t count;
    CALL(GetModelSubgraph, model, 0, &graph);
    CALL(GetNumModelSignatures, model, &count);
    for (signature = 0; signature < count; signature++) {
        Handle found, its_graph;
        CALL(GetModelSignature, model, signature, &found);
        CALL(GetSignatureSubgraph, found, &its_graph);
        if (its_graph == graph) return;
    }
    fail("no signature of the model runs its main graph: convert it with one signature");
}

static Handle tensor_at(bool is_output, size_t index) {
    Handle tensor;
    if (is_output) CALL(GetSubgraphOutput, graph, index, &tensor);
    else CALL(GetSubgraphInput, graph, index, &tensor);
    return tensor;
}

static const char *name_of(bool is_output, size_t index) {
    const char *name;
    CALL(GetTensorName, tensor_at(is_output, index), &name);
    return name;
}

/* Without a signature, LiteRT finds a buffer's tensor by its name, and mixes up those that share one. */
static void rename_namesakes(bool of_outputs) {
    for (size_t index = 1; index < ends[of_outputs].count; index++) {
        const char *name = name_of(of_outputs, index);
        size_t first = 0;
        while (strcmp(name_of(of_outputs, first), name) != 0) first++;
        uint32_t place;
        CALL(GetTensorIndex, tensor_at(of_outputs, index), &place);
        Tensor *tensor = first < index ? tflite_tensor(place) : NULL;
        if (tensor && tensor->name && strcmp(tensor->name, name) == 0) tensor->name = text("%s#%zu", name, index);
    }
}

static void start(const Request *request, Delegate *given_observer, Delegate *given_external) {
    observer = given_observer;
    external = given_external;
    int hardware = CPU | (device_is("gpu") ? GPU : 0) | (device_is("npu") ? NPU : 0);
    if (hardware != CPU && request->option_count)
        unusable("`litert:%s` takes no --compute-option with --runtime-library: leave one of them out", device);
    if (!environment) make_environment(hardware);
    CALL(CreateModelFromFile, environment, request->path, &model);
    find_main_graph();
    CALL(CreateOptions, &options);
    CALL(SetOptionsHardwareAccelerators, options, hardware);
    char toml[80];
    int length = snprintf(toml, sizeof toml, "num_threads = %d\n", request->threads);
    if (device_is("reference") || device_is("builtin")) snprintf(toml + length, 40, "kernel_mode = \"%s\"\n", device);
    /* The CPU's options got the second name in LiteRT 2.4. */
    add_options("xnnpack", toml);
    add_options("cpu_options", toml);
    CALL(CreateCompiledModel, environment, model, options, &compiled);

    size_t counts[2];
    CALL(GetNumSubgraphInputs, graph, &counts[0]);
    CALL(GetNumSubgraphOutputs, graph, &counts[1]);
    for (int side = 0; side < 2; side++) {
        size_t count = counts[side];
        Ends made = {count, calloc(count + 1, sizeof(size_t)), calloc(count + 1, sizeof(Handle)), calloc(count + 1, sizeof(Layout))};
        ends[side] = made;
        rename_namesakes(side);
    }
}

static size_t count(bool of_outputs) { return ends[of_outputs].count; }

static Shape shape_of(const Layout *layout) {
    Shape shape = {.rank = layout->rank};
    if (shape.rank > LAYOUT_RANK) fail("a tensor has over %d axes", LAYOUT_RANK);
    for (size_t axis = 0; axis < shape.rank; axis++) shape.sizes[axis] = layout->sizes[axis];
    return shape;
}

static Port port(bool is_output, size_t index, Shape *declared) {
    Handle tensor = tensor_at(is_output, index);
    Layout *layouts = ends[is_output].layouts;
    if (!is_output) CALL(GetCompiledModelInputTensorLayout, compiled, signature, index, &layouts[index]);
    TensorType type;
    CALL(GetRankedTensorType, tensor, &type);
    *declared = shape_of(&type.layout);
    int kind;
    Quantization quantization = {0};
    CALL(GetQuantizationTypeId, tensor, &kind);
    if (kind == PER_TENSOR) CALL(GetPerTensorQuantization, tensor, &quantization);
    const char *name = name_of(is_output, index);
    return (Port){name, tflite_type(type.element), shape_of(&layouts[index]), quantization.scale, quantization.zero_point};
}

static void resize(size_t input, const int *sizes, size_t rank) {
    CALL(CompiledModelResizeInputTensor, compiled, signature, input, sizes, rank);
}

/* Notes the sizes that the tensors have now, and tells whether one needed a larger buffer. */
static bool fit_buffers(bool of_outputs) {
    bool has_grown = false;
    Ends *side = &ends[of_outputs];
    if (of_outputs) CALL(GetCompiledModelOutputTensorLayouts, compiled, signature, side->count, side->layouts, false);
    for (size_t index = 0; index < side->count; index++) {
        TensorType type;
        CALL(GetRankedTensorType, tensor_at(of_outputs, index), &type);
        type.layout = side->layouts[index];
        Port sized = {name_of(of_outputs, index), tflite_type(type.element), shape_of(&type.layout), 0, 0};
        size_t earlier = side->bytes[index];
        side->bytes[index] = bytes_of(&sized);
        Handle *buffer = &side->buffers[index], needs, small = *buffer;
        if (!small) {
            if (of_outputs) CALL(GetCompiledModelOutputBufferRequirements, compiled, signature, index, &needs);
            else CALL(GetCompiledModelInputBufferRequirements, compiled, signature, index, &needs);
            CALL(CreateManagedTensorBufferFromRequirements, environment, &type, needs, buffer);
        } else if (side->bytes[index] > earlier) {
            CALL(CreateManagedTensorBuffer, environment, HOST_MEMORY, &type, side->bytes[index], buffer);
            DestroyTensorBuffer(small);
            has_grown = true;
        }
    }
    return has_grown;
}

static void allocate(void) {
    for (size_t index = 0; index < count(false); index++)
        CALL(GetCompiledModelInputTensorLayout, compiled, signature, index, &ends[0].layouts[index]);
    CALL(GetCompiledModelOutputTensorLayouts, compiled, signature, count(true), ends[1].layouts, true);
    fit_buffers(false);
    fit_buffers(true);
}

static int64_t infer(const char *inputs) {
    void *memory;
    for (size_t index = 0; index < count(false); inputs += ends[0].bytes[index++]) {
        CALL(LockTensorBuffer, ends[0].buffers[index], &memory, TO_WRITE);
        memcpy(memory, inputs, ends[0].bytes[index]);
        CALL(UnlockTensorBuffer, ends[0].buffers[index]);
    }
    int status;
    int64_t time;
    /* An output whose shape is computed shows its size only when a run finds its buffer too small. */
    do {
        time = -nanoseconds();
        status = RunCompiledModel(compiled, signature, count(false), ends[0].buffers, count(true), ends[1].buffers);
        time += nanoseconds();
    } while (fit_buffers(true));
    check("RunCompiledModel", status);
    for (size_t index = 0; index < count(true); index++) {
        /* A GPU may be at work until its output is locked. */
        time -= nanoseconds();
        CALL(LockTensorBuffer, ends[1].buffers[index], &memory, TO_READ);
        time += nanoseconds();
        give(memory, ends[1].bytes[index]);
        CALL(UnlockTensorBuffer, ends[1].buffers[index]);
    }
    return time;
}

static void stop(void) {
    if (compiled) DestroyCompiledModel(compiled);
    for (Ends *side = ends; side < ends + 2; *side++ = (Ends){0}) {
        for (size_t index = 0; index < side->count; index++)
            if (side->buffers[index]) DestroyTensorBuffer(side->buffers[index]);
        free(side->bytes);
        free(side->buffers);
        free(side->layouts);
    }
    if (options) DestroyOptions(options);
    if (model) DestroyModel(model);
    model = options = compiled = NULL;
}

/* The API does not tell its release, so a hash of the file stands for that. */
static const char *build_of(const char *path) {
    uint64_t hash = 0, words[512];
    FILE *file = fopen(path, "rb");
    if (!file) fail("cannot read %s", path);
    for (size_t read; (read = fread(words, sizeof *words, LENGTH(words), file));)
        for (size_t at = 0; at < read; at++) hash = ((hash << 23 | hash >> 41) ^ words[at]) * UINT64_C(0x9e3779b97f4a7c15);
    fclose(file);
    return text("build %08x", (unsigned)(hash >> 32));
}

const Interpreter *open_compiled_model(const char **version) {
    static const Interpreter INTERPRETER = {start, count, port, resize, allocate, infer, stop};
    if (!dlsym(library, "LiteRtCreateCompiledModel")) return NULL;
    /* It came with the release in which several functions got other parameters. */
    if (!dlsym(library, "LiteRtDestroyDelegateWrapper"))
        unusable("%s is older than LiteRT 2.1.6, whose C API differs: give a newer one, or use the Python package", library_path);
#define FIND(name, parameters) name = function("LiteRt" #name);
    FUNCTIONS(FIND)
    *version = build_of(file_of(CreateCompiledModel));
    return &INTERPRETER;
}
