/* The older TfLite C API, as in libtensorflowlite_c.so. */
#include "tflite.h"

#define FUNCTIONS(each)                                                      \
    each(const char *, Version, (void))                                      \
    each(void *, ModelCreateFromFile, (const char *))                        \
    each(void, ModelDelete, (void *))                                        \
    each(void *, InterpreterOptionsCreate, (void))                           \
    each(void, InterpreterOptionsSetNumThreads, (void *, int32_t))           \
    each(void, InterpreterOptionsAddDelegate, (void *, Delegate *))          \
    each(void, InterpreterOptionsDelete, (void *))                           \
    each(void *, InterpreterCreate, (void *, void *))                        \
    each(void, InterpreterDelete, (void *))                                  \
    each(int32_t, InterpreterGetInputTensorCount, (void *))                  \
    each(int32_t, InterpreterGetOutputTensorCount, (void *))                 \
    each(Tensor *, InterpreterGetInputTensor, (void *, int32_t))             \
    each(Tensor *, InterpreterGetOutputTensor, (void *, int32_t))            \
    each(int, InterpreterResizeInputTensor, (void *, int32_t, const int *, int32_t)) \
    each(int, InterpreterAllocateTensors, (void *))                          \
    each(int, InterpreterInvoke, (void *))

#define DECLARE(result, name, parameters) static result(*name) parameters;
FUNCTIONS(DECLARE)

static void *model, *interpreter;

static void start(const Request *request, Delegate *observer, Delegate *external) {
    if (*device && !external)
        unusable("the TfLite C API has no `litert:%s`: give a delegate's path, or libLiteRt.so as the library",
                 device);
    if (!(model = ModelCreateFromFile(request->path))) fail("TFLite cannot read the model");
    void *options = InterpreterOptionsCreate();
    InterpreterOptionsSetNumThreads(options, request->threads);
    /* First, since old versions take no further delegate once one has fixed the graph's shapes. */
    InterpreterOptionsAddDelegate(options, observer);
    if (external) InterpreterOptionsAddDelegate(options, external);
    interpreter = InterpreterCreate(model, options);
    InterpreterOptionsDelete(options);
    if (!interpreter) fail("TFLite cannot make an interpreter for the model%s", external ? " with this delegate" : "");
}

static size_t count(bool of_outputs) {
    return (of_outputs ? InterpreterGetOutputTensorCount : InterpreterGetInputTensorCount)(interpreter);
}

static Shape shape_of(const Ints *sizes) {
    Shape shape = {.rank = sizes ? sizes->size : 0};
    if (shape.rank > MAX_RANK) fail("a tensor has over %d axes", MAX_RANK);
    for (size_t axis = 0; axis < shape.rank; axis++) shape.sizes[axis] = sizes->at[axis];
    return shape;
}

static Port port(bool is_output, size_t index, Shape *declared) {
    const Tensor *tensor = (is_output ? InterpreterGetOutputTensor : InterpreterGetInputTensor)(interpreter, index);
    *declared = shape_of(tensor->declared);
    const char *name = tensor->name ? tensor->name : "";
    return (Port){name, tflite_type(tensor->type), shape_of(tensor->shape), tensor->scale, tensor->zero_point};
}

static void resize(size_t input, const int *sizes, size_t rank) {
    if (InterpreterResizeInputTensor(interpreter, input, sizes, rank) != 0) fail("TFLite cannot resize an input");
}

static void allocate(void) {
    if (InterpreterAllocateTensors(interpreter) != 0) fail("TFLite cannot prepare the model's operators");
}

static int64_t infer(const char *inputs) {
    for (size_t index = 0; index < count(false); index++) {
        Tensor *input = InterpreterGetInputTensor(interpreter, index);
        if (input->data) memcpy(input->data, inputs, input->bytes);
        inputs += input->bytes;
    }
    int64_t started = nanoseconds();
    if (InterpreterInvoke(interpreter) != 0) fail("TFLite's Invoke gave an error");
    int64_t time = nanoseconds() - started;
    for (size_t index = 0; index < count(true); index++) {
        const Tensor *output = InterpreterGetOutputTensor(interpreter, index);
        if (output->bytes && !output->data) fail("TFLite left the output %zu without values", index);
        give(output->data, output->bytes);
    }
    return time;
}

static void stop(void) {
    if (interpreter) InterpreterDelete(interpreter);
    if (model) ModelDelete(model);
    model = interpreter = NULL;
}

const Interpreter *open_tflite_c(const char **version) {
    static const Interpreter INTERPRETER = {start, count, port, resize, allocate, infer, stop};
    if (!dlsym(library, "TfLiteInterpreterCreate")) return NULL;
#define FIND(result, name, parameters) name = function("TfLite" #name);
    FUNCTIONS(FIND)
    *version = Version();
    return &INTERPRETER;
}
