/* Runs a model through the CompiledModel API of libLiteRt.so. */
#include "litert_api.h"

#include <stdio.h>

/* The inputs or the outputs. */
typedef struct {
    size_t count, *bytes;
    Handle *buffers;
    Layout *layouts;
} Ends;

static Handle environment, model, options, compiled, graph;
static size_t signature;
static Ends ends[2];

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

static void start(const Request *request, Delegate *observer, Delegate *external) {
    int hardware = CPU | (device_is("gpu") ? GPU : 0) | (device_is("npu") ? NPU : 0);
    if (hardware != CPU && request->option_count)
        unusable("`litert:%s` takes no %s with %s: leave one of them out", device, SETTING("compute-option"),
                 SETTING("runtime-library"));
    environment = environment_for(hardware, observer, external);
    CALL(CreateModelFromFile, environment, request->path, &model);
    find_main_graph();
    CALL(CreateOptions, &options);
    CALL(SetOptionsHardwareAccelerators, options, hardware);
    char toml[80];
    int length = snprintf(toml, sizeof toml, "num_threads = %d\n", request->threads);
    if (kernel_mode) snprintf(toml + length, sizeof toml - length, "kernel_mode = \"%s\"\n", kernel_mode);
    /* The CPU's options got the second name in LiteRT 2.4. */
    add_options("xnnpack", toml);
    add_options("cpu_options", toml);
    CALL(CreateCompiledModel, environment, model, options, &compiled);

    size_t counts[2];
    CALL(GetNumSubgraphInputs, graph, &counts[0]);
    CALL(GetNumSubgraphOutputs, graph, &counts[1]);
    for (int side = 0; side < 2; side++) {
        ends[side].count = counts[side];
        ends[side].bytes = calloc(counts[side], sizeof(size_t));
        ends[side].buffers = calloc(counts[side], sizeof(Handle));
        ends[side].layouts = calloc(counts[side], sizeof(Layout));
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
    return (Port){name_of(is_output, index), tflite_type(type.element), shape_of(&layouts[index]),
                  quantization.scale, quantization.zero_point};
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
            litert.DestroyTensorBuffer(small);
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
        status = litert.RunCompiledModel(compiled, signature, count(false), ends[0].buffers,
                                         count(true), ends[1].buffers);
        time += nanoseconds();
    } while (fit_buffers(true));
    check_status("RunCompiledModel", status);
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
    if (compiled) litert.DestroyCompiledModel(compiled);
    for (Ends *side = ends; side < ends + 2; *side++ = (Ends){0}) {
        for (size_t index = 0; index < side->count; index++)
            if (side->buffers[index]) litert.DestroyTensorBuffer(side->buffers[index]);
        free(side->bytes);
        free(side->buffers);
        free(side->layouts);
    }
    if (options) litert.DestroyOptions(options);
    if (model) litert.DestroyModel(model);
    model = options = compiled = NULL;
}

const Interpreter *open_compiled_model(const char **version) {
    static const Interpreter INTERPRETER = {start, count, port, resize, allocate, infer, stop};
    return (*version = find_litert()) ? &INTERPRETER : NULL;
}
