/* The TfLite C API over the real interpreter of TensorFlow Lite 2.14, since no registry has a build
 * of that API. The wheel tflite-runtime exports the C++ classes that the real one wraps. */
#include <stdio.h>
#include <stdlib.h>

#include "../../delegate/abi.h"

/* Large enough to be returned through memory, as a std::unique_ptr is. */
typedef struct { void *pointer, *unused[3]; } Owner;
typedef struct { const int *start, *end, *room; } Vector;
typedef struct Interpreter Interpreter;

void *default_reporter(void) __asm__("_ZN6tflite20DefaultErrorReporterEv");
Owner read_model(const char *, void *)
    __asm__("_ZN6tflite4impl15FlatBufferModel13BuildFromFileEPKcPNS_13ErrorReporterE");
void make_resolver(void *) __asm__("_ZN6tflite3ops7builtin17BuiltinOpResolverC1Ev");
void make_builder(void *, void *, void *, void *)
    __asm__("_ZN6tflite4impl18InterpreterBuilderC1ERKNS0_15FlatBufferModelERKNS_10OpResolverEPKNS_18InterpreterOptionsE");
int build(void *, Interpreter **, int)
    __asm__("_ZN6tflite4impl18InterpreterBuilderclEPSt10unique_ptrINS0_11InterpreterESt14default_deleteIS3_EEi");
int add_delegate(Interpreter *, Delegate *)
    __asm__("_ZN6tflite4impl11Interpreter23ModifyGraphWithDelegateEP14TfLiteDelegate");
int resize(Interpreter *, int, const Vector *)
    __asm__("_ZN6tflite4impl11Interpreter17ResizeInputTensorEiRKSt6vectorIiSaIiEE");
int allocate(Interpreter *) __asm__("_ZN6tflite4impl11Interpreter15AllocateTensorsEv");
int invoke(Interpreter *) __asm__("_ZN6tflite4impl11Interpreter6InvokeEv");
void destroy(Interpreter *) __asm__("_ZN6tflite4impl11InterpreterD1Ev");

typedef struct { void *real; char *bytes; const Ints *inputs, *outputs; } Model;
typedef struct { int threads, count; Delegate *delegates[4]; } Options;
typedef struct { Delegate finder; Context *graph; Interpreter *real; const Model *model; } Session;

/* The function that gives a tensor is inline, and so not in the library. A delegate sees the main graph first. */
static int find_graph(Context *graph, Delegate *finder) {
    Session *session = (Session *)finder;
    if (!session->graph) session->graph = graph;
    return OK;
}

static const char *follow(const char *offset) { return offset + *(const uint32_t *)offset; }

static const void *field(const char *table, int place) {
    const uint16_t *offsets = (const uint16_t *)(table - *(const int32_t *)table);
    return follow(table + offsets[2 + place]);
}

const char *TfLiteVersion(void) { return "2.14.0"; }

Model *TfLiteModelCreateFromFile(const char *path) {
    Model model = {.real = read_model(path, default_reporter()).pointer};
    FILE *file = fopen(path, "rb");
    size_t length = 0;
    if (!model.real || fseek(file, 0, SEEK_END) != 0) return NULL;
    model.bytes = malloc(length = ftell(file));
    rewind(file);
    if (fread(model.bytes, 1, length, file) != length || fclose(file) != 0) return NULL;
    /* The C++ functions that list these are inline too. */
    const char *main_graph = follow((const char *)field(follow(model.bytes), 2) + 4);
    model.inputs = field(main_graph, 1);
    model.outputs = field(main_graph, 2);
    Model *made = malloc(sizeof model);
    *made = model;
    return made;
}

void TfLiteModelDelete(Model *model) { free(model->bytes), free(model); }
Options *TfLiteInterpreterOptionsCreate(void) { return calloc(1, sizeof(Options)); }
void TfLiteInterpreterOptionsSetNumThreads(Options *options, int threads) { options->threads = threads; }
void TfLiteInterpreterOptionsAddDelegate(Options *options, Delegate *added) {
    options->delegates[options->count++] = added;
}
void TfLiteInterpreterOptionsDelete(Options *options) { free(options); }

Session *TfLiteInterpreterCreate(const Model *model, const Options *options) {
    static void *resolver[512], *builder[512];
    if (!*resolver) make_resolver(resolver);
    make_builder(builder, model->real, resolver, NULL);
    Session *session = calloc(1, sizeof *session);
    session->model = model;
    if (build(builder, &session->real, options->threads) != OK) return NULL;
    session->finder = (Delegate){.prepare = find_graph, .flags = 1};
    if (add_delegate(session->real, &session->finder) != OK) return NULL;
    for (int at = 0; at < options->count; at++)
        if (add_delegate(session->real, options->delegates[at]) != OK) return NULL;
    return session;
}

void TfLiteInterpreterDelete(Session *session) { destroy(session->real), free(session); }
int TfLiteInterpreterGetInputTensorCount(Session *session) { return session->model->inputs->size; }
int TfLiteInterpreterGetOutputTensorCount(Session *session) { return session->model->outputs->size; }
int TfLiteInterpreterAllocateTensors(Session *session) { return allocate(session->real); }
int TfLiteInterpreterInvoke(Session *session) { return invoke(session->real); }

Tensor *TfLiteInterpreterGetInputTensor(Session *session, int index) {
    return &session->graph->tensors[session->model->inputs->at[index]];
}

Tensor *TfLiteInterpreterGetOutputTensor(Session *session, int index) {
    return &session->graph->tensors[session->model->outputs->at[index]];
}

int TfLiteInterpreterResizeInputTensor(Session *session, int index, const int *sizes, int rank) {
    return resize(session->real, session->model->inputs->at[index], &(Vector){sizes, sizes + rank, sizes + rank});
}
