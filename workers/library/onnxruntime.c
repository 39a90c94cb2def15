/* Runs ONNX models as workers/onnxruntime_worker.py does, through ONNX Runtime's C API. */
#include "onnxruntime_api.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define SUFFIX "ExecutionProvider"
#define CPU "CPU" SUFFIX

#define DECLARE(place, result, name, parameters) static result(*name) parameters;
FUNCTIONS(DECLARE)

/* The inputs, or those outputs that hold numbers. */
typedef struct {
    size_t count;
    const char **names;
    Port *ports;
    Handle *values;
} Ends;

static Handle environment, allocator, options, session;
static Ends inputs, outputs;
static char **providers;
static int provider_count;

static void check(Handle status) {
    if (!status) return;
    const char *message = text("%s", GetErrorMessage(status));
    ReleaseStatus(status);
    fail("%s", message);
}

/* Takes over a text of the runtime's. */
static const char *kept(char *own) {
    const char *copy = text("%s", own);
    check(AllocatorFree(allocator, own));
    return copy;
}

/* Fills in a tensor's type and shape, and returns ONNX's number for the type. */
static int read_tensor(Handle info, Port *port) {
    static const Type TYPES[] = {
        [1] = {"float32", 4}, [2] = {"uint8", 1},    [3] = {"int8", 1},     [4] = {"uint16", 2},
        [5] = {"int16", 2},   [6] = {"int32", 4},    [7] = {"int64", 8},    [9] = {"bool", 1},
        [10] = {"float16", 2}, [11] = {"float64", 8}, [12] = {"uint32", 4}, [13] = {"uint64", 8},
    };
    int element;
    check(GetTensorElementType(info, &element));
    port->type = TYPES[(size_t)element < LENGTH(TYPES) ? element : 0];
    check(GetDimensionsCount(info, &port->shape.rank));
    if (port->shape.rank > MAX_RANK) fail("'%s' has over %d axes", port->name, MAX_RANK);
    check(GetDimensions(info, port->shape.sizes, port->shape.rank));
    return element;
}

/* As `read_tensor`, but it gives 0 for what is no tensor, and -1 for ZipMap's scores. Frees `type`. */
static int read_declared(Handle type, Port *port) {
    int kind, element = 0;
    Handle info, item;
    check(GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind == TENSOR) {
        check(CastTypeInfoToTensorInfo(type, &info));
        element = read_tensor(info, port);
    } else if (kind == SEQUENCE) {
        check(CastTypeInfoToSequenceTypeInfo(type, &info));
        check(GetSequenceElementType(info, &item));
        check(GetOnnxTypeFromTypeInfo(item, &kind));
        ReleaseTypeInfo(item);
        element = -(kind == MAP);
    }
    ReleaseTypeInfo(type);
    return element;
}

/* Gives an output's values, and notes its type and shape. */
static void give_value(Handle value, Port *port) {
    int kind;
    check(GetValueType(value, &kind));
    if (kind == SEQUENCE) {
        size_t rows;
        check(GetValueCount(value, &rows));
        for (size_t row = 0; row < rows; row++) {
            Handle map, scores;
            check(GetValue(value, row, allocator, &map));
            check(GetValue(map, 1, allocator, &scores));
            give_value(scores, port);
            ReleaseValue(scores);
            ReleaseValue(map);
        }
        port->shape = (Shape){2, {rows, port->shape.sizes[0]}};
        return;
    }
    Handle info;
    void *data;
    check(GetTensorTypeAndShape(value, &info));
    read_tensor(info, port);
    ReleaseTensorTypeAndShapeInfo(info);
    check(GetTensorMutableData(value, &data));
    give(data, bytes_of(port));
}

static void release_values(Ends *ends) {
    for (size_t index = 0; index < ends->count; ends->values[index++] = NULL)
        if (ends->values[index]) ReleaseValue(ends->values[index]);
}

/* Without `bytes`, the inputs are zeros. */
static int64_t infer(const char *bytes) {
    for (size_t index = 0; index < inputs.count; index++) {
        void *data;
        size_t length = bytes_of(&inputs.ports[index]);
        check(GetTensorMutableData(inputs.values[index], &data));
        if (length && !bytes) memset(data, 0, length);
        if (length && bytes) memcpy(data, bytes, length);
        if (bytes) bytes += length;
    }
    release_values(&outputs);
    int64_t started = nanoseconds();
    check(Run(session, NULL, inputs.names, inputs.values, inputs.count, outputs.names, outputs.count, outputs.values));
    int64_t time = nanoseconds() - started;
    for (size_t index = 0; index < outputs.count; index++) give_value(outputs.values[index], &outputs.ports[index]);
    return time;
}

static Ends with_room_for(size_t count) {
    return (Ends){0, keep(count, sizeof(char *)), keep(count, sizeof(Port)), keep(count, sizeof(Handle))};
}

/* Gives the session's input its shape, and returns ONNX's number for its type. */
static int settle_input(const Request *request, size_t index, size_t count, Port *input) {
    char *name;
    Handle type;
    check(SessionGetInputName(session, index, allocator, &name));
    input->name = kept(name);
    check(SessionGetInputTypeInfo(session, index, &type));
    int element = read_declared(type, input);
    for (size_t axis = 0; axis < input->shape.rank; axis++)
        if (input->shape.sizes[axis] <= 0) input->shape.sizes[axis] = OPEN_SIZE;
    settle(request, input, count == 1);
    return element;
}

/* Providers that compile take no operator whose sizes are open. Only a session tells their names. */
static void fix_open_sizes(const Request *request) {
    Handle plain, type, info;
    check(CreateSessionOptions(&plain));
    check(SetSessionGraphOptimizationLevel(plain, 0));
    Handle refusal = CreateSession(environment, request->path, plain, &session);
    ReleaseSessionOptions(plain);
    /* The CPU does not take a model that is compiled already. */
    if (refusal) return ReleaseStatus(refusal);
    size_t count;
    check(SessionGetInputCount(session, &count));
    for (size_t index = 0; index < count; index++) {
        Port input = {0};
        const char *symbols[MAX_RANK] = {0};
        if (settle_input(request, index, count, &input) <= 0) continue;
        check(SessionGetInputTypeInfo(session, index, &type));
        check(CastTypeInfoToTensorInfo(type, &info));
        check(GetSymbolicDimensions(info, symbols, input.shape.rank));
        for (size_t axis = 0; axis < input.shape.rank; axis++)
            if (symbols[axis] && *symbols[axis])
                check(AddFreeDimensionOverrideByName(options, symbols[axis], input.shape.sizes[axis]));
        ReleaseTypeInfo(type);
    }
    ReleaseSession(session);
    session = NULL;
}

static void start(const Request *request) {
    check(CreateSession(environment, request->path, options, &session));
    size_t count;
    char *name;
    Handle type;
    check(SessionGetInputCount(session, &count));
    for (inputs = with_room_for(count); inputs.count < count; inputs.count++) {
        Port *input = &inputs.ports[inputs.count];
        int element = settle_input(request, inputs.count, count, input);
        inputs.names[inputs.count] = input->name;
        describe("input", input);
        check(CreateTensorAsOrtValue(allocator, input->shape.sizes, input->shape.rank, element,
                                     &inputs.values[inputs.count]));
    }
    check(SessionGetOutputCount(session, &count));
    outputs = with_room_for(count);
    for (size_t index = 0; index < count; index++) {
        check(SessionGetOutputName(session, index, allocator, &name));
        Port output = {.name = kept(name)};
        check(SessionGetOutputTypeInfo(session, index, &type));
        if (read_declared(type, &output) >= 0 && !output.type.name) continue;
        outputs.names[outputs.count] = output.name;
        outputs.ports[outputs.count++] = output;
    }
    /* What a file declares for an output is often open, and sometimes wrong. */
    infer(NULL);
    for (size_t index = 0; index < outputs.count; index++) describe("output", &outputs.ports[index]);
}

static const char *find_provider(const char *typed) {
    const char *choices = "";
    for (int at = 0; at < provider_count; at++) {
        if (!strcasecmp(providers[at], typed) || !strcasecmp(providers[at], text("%s" SUFFIX, typed)))
            return providers[at];
        choices = text("%s%s%s", choices, at ? ", " : "", providers[at]);
    }
    unusable("this ONNX Runtime has no provider '%s': choose from %s, or give a build that has it. A plug-in "
             "needs the Python package", typed, choices);
}

static void add_provider(const char *provider, char **keys, char **values, size_t count) {
    const char *name = text("%.*s", (int)(strlen(provider) - strlen(SUFFIX)), provider);
    /* Older providers, such as CUDA and ACL, have a function of their own. Its number is a device or flags. */
    const char *own_name = text("OrtSessionOptionsAppendExecutionProvider_%s", name);
    Handle (*own)(Handle, int) = dlsym(library, own_name);
    if (own && !count) return check(own(options, 0));
    /* The function for all others spells some names in its own way. */
    static const char *const SPELLINGS[] = {"AZURE", "XNNPACK", "WebGPU"};
    for (size_t at = 0; at < LENGTH(SPELLINGS); at++)
        if (strcasecmp(name, SPELLINGS[at]) == 0) name = SPELLINGS[at];
    check(SessionOptionsAppendExecutionProvider(options, name, keys, values, count));
}

/* The text that a line of the profile has for `key`, or NULL. */
static const char *field(const char *event, const char *key) {
    const char *at = strstr(event, text("\"%s\"", key));
    if (!at || !(at = strchr(at + strlen(key) + 2, '"'))) return NULL;
    return text("%.*s", (int)strcspn(at + 1, "\""), at + 1);
}

/* Every version of ONNX Runtime names each node's provider in its profile, with one event a line. */
static void start_and_place(const Request *request, const char *provider) {
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder) folder = "/tmp";
    check(EnableProfiling(options, text("%s/boardcheck-profile-%d", folder, (int)getpid())));
    start(request);
    char *path, *event = NULL;
    check(SessionEndProfiling(session, allocator, &path));
    FILE *profile = fopen(path, "r");
    unlink(kept(path));
    if (!profile) unusable("ONNX Runtime wrote no profile, which tells who ran what: check TMPDIR");
    size_t capacity, placed = 0;
    while (getline(&event, &capacity, profile) > 0) {
        const char *runner = field(event, "provider"), *kind = field(event, "op_name");
        const char *name = field(event, "name"), *end = name ? strstr(name, "_kernel_time") : NULL;
        if (!runner || !kind || !end) continue;
        say("node %s %s %.*s", strcmp(runner, provider) == 0 ? "delegated" : "fallback", kind, (int)(end - name), name);
        placed++;
    }
    free(event);
    fclose(profile);
    if (!placed) fail("ONNX Runtime's profile does not tell whether %s ran the model", provider);
}

static void load(const Request *request) {
    if (!environment) check(CreateEnv(WARNINGS, "boardcheck", &environment));
    const char *provider = find_provider(*device ? device : CPU);
    check(CreateSessionOptions(&options));
    check(SetIntraOpNumThreads(options, request->threads));
    /* Options that start so are the session's. The others are the provider's. */
    static const char *const SESSION_KEYS[] = {"session.", "ep.", "optimization.", "mlas."};
    char **keys = keep(request->option_count, sizeof *keys), **values = keep(request->option_count, sizeof *values);
    size_t count = 0;
    for (size_t at = 0; at < request->option_count; at++) {
        bool is_sessions = false;
        for (size_t start = 0; start < LENGTH(SESSION_KEYS); start++)
            is_sessions |= strncmp(request->keys[at], SESSION_KEYS[start], strlen(SESSION_KEYS[start])) == 0;
        if (is_sessions) check(AddSessionConfigEntry(options, request->keys[at], request->values[at]));
        else keys[count] = request->keys[at], values[count++] = request->values[at];
    }
    if (strcmp(provider, CPU) != 0) {
        say_compiling();
        fix_open_sizes(request);
        add_provider(provider, keys, values, count);
        start_and_place(request, provider);
    } else if (count) {
        unusable("ONNX Runtime has no option '%s' on the CPU: a session's options start with session. or ep. or "
                 "optimization. or mlas.", keys[0]);
    } else {
        start(request);
    }
}

static void unload(void) {
    release_values(&inputs);
    release_values(&outputs);
    inputs = outputs = (Ends){0};
    if (session) ReleaseSession(session);
    if (options) ReleaseSessionOptions(options);
    session = options = NULL;
}

const Runtime *open_onnxruntime(const char **version) {
    static const Runtime RUNTIME = {load, infer, NULL, unload};
    typedef struct {
        void *const *(*table)(uint32_t);
        const char *(*version)(void);
    } Base;
    const Base *(*base)(void) = dlsym(library, "OrtGetApiBase");
    if (!base) return NULL;
    *version = base()->version();
    void *const *table = base()->table(API_VERSION);
    if (!table) unusable("%s is ONNX Runtime %s: give 1.%d or later", library_path, *version, API_VERSION);
#define FIND(place, result, name, parameters) name = table[place];
    FUNCTIONS(FIND)
    check(GetAllocatorWithDefaultOptions(&allocator));
    check(GetAvailableProviders(&providers, &provider_count));
    return &RUNTIME;
}
