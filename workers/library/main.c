/* Speaks version 2 of the protocol in docs/worker-protocol.md.
 *
 *     worker litert|onnxruntime LIBRARY DEVICE OPERATOR,NAMES,BY,CODE
 */
#include "reply.h"

#include <stdio.h>
#include <unistd.h>

enum { REQUESTS = 3, REPLIES = 4 };

void *library;
const char *library_path, *device;

static const Runtime *runtime;
static FILE *requests, *replies;
/* The settings so far, and those of the model that is loaded. */
static Request next = {.threads = 1, .batch = 1}, loaded;
static bool has_model;

/* Reads digits, and moves `*at` past them and one separator. */
static int64_t number(const char **at) {
    uint64_t value = 0;
    while (**at >= '0' && **at <= '9') value = value * 10 + (*(*at)++ - '0');
    if (**at) ++*at;
    return value;
}

static char *copy_of(const char *original) { return strcpy(resized(NULL, strlen(original) + 1), original); }

static void note_option(const char *setting) {
    char *key = copy_of(setting), *value = key + strcspn(key, "=");
    if (*value) *value++ = '\0';
    /* The last use of a key counts. */
    size_t at = 0;
    while (at < next.option_count && strcmp(next.keys[at], key) != 0) at++;
    if (at < next.option_count) free(next.keys[at]);
    else next.option_count++;
    next.keys = resized(next.keys, next.option_count * sizeof(char *));
    next.values = resized(next.values, next.option_count * sizeof(char *));
    next.keys[at] = key;
    next.values[at] = value;
}

static void note_setting(const char *word, const char *rest) {
    if (strcmp(word, "threads") == 0) next.threads = number(&rest);
    if (strcmp(word, "batch") == 0) next.batch = number(&rest);
    if (strcmp(word, "option") == 0) note_option(rest);
    if (strcmp(word, "shape") == 0) {
        const char *name = rest + strcspn(rest, " ");
        next.has_shape = true;
        for (next.shape.rank = 0; rest < name && next.shape.rank < MAX_RANK;)
            next.shape.sizes[next.shape.rank++] = number(&rest);
        next.input_name = copy_of(name + (*name != '\0'));
    }
}

static void unload(void) {
    has_model = false;
    input_bytes = 0;
    runtime->unload();
    free_kept();
    while (loaded.option_count) free(loaded.keys[--loaded.option_count]);
    free(loaded.keys);
    free(loaded.values);
    free((char *)loaded.input_name);
}

static void load(const char *path) {
    /* The last model lets go of its device first. */
    unload();
    loaded = next;
    next = (Request){.threads = 1, .batch = 1};
    loaded.path = text("%s", path);
    runtime->load(&loaded);
    /* A runtime may have run the model to learn its shapes. */
    outputs.length = 0;
    has_model = true;
    say("ready");
}

static void infer(size_t bytes) {
    static Buffer inputs;
    inputs.length = 0;
    if (fread(extend(&inputs, bytes), 1, bytes, requests) != bytes) _exit(1);
    if (!has_model || bytes != input_bytes) fail("the inputs are not those of a loaded model");
    long long time = runtime->infer(inputs.bytes);
    say("result %lld %zu", time, outputs.length);
}

/* getrusage would count the parent's memory too. */
static long long peak_memory_kb(void) {
    char line[256];
    long long peak = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status)) {
        const char *digits = line + strcspn(line, "0123456789");
        if (strncmp(line, "VmHWM:", 6) == 0) peak = number(&digits);
    }
    if (status) fclose(status);
    return peak;
}

static void answer(const char *word, const char *rest) {
    if (strcmp(word, "infer") == 0) infer(number(&rest));
    else if (strcmp(word, "sync") == 0) say("sync %s", rest);
    else if (strcmp(word, "memory") == 0) say("memory %lld", peak_memory_kb());
    else if (strcmp(word, "load") == 0) load(rest);
    else if (strcmp(word, "reset") != 0) note_setting(word, rest);
    else {
        if (has_model && runtime->reset) runtime->reset();
        say("ready");
    }
}

static void greet(const char *name, const char *operator_names) {
    /* Linux builds of ONNX Runtime send telemetry unless this is set when they are loaded. */
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    /* Global, as in an application that is linked to it: a delegate may need its functions. */
    library = open_library(library_path, RTLD_GLOBAL, "library",
                           text("give the runtime's shared library on the machine that runs the model. If it needs "
                                "others, name their folder with %s LD_LIBRARY_PATH=FOLDER", SETTING("env")));
    const char *version;
    bool is_litert = strcmp(name, "litert") == 0;
    runtime = is_litert ? open_litert(operator_names, &version) : open_onnxruntime(&version);
    if (!runtime)
        unusable("%s is not a library of %s", library_path,
                 is_litert ? "LiteRT: give libLiteRt.so, or one with the TfLite C API, such as libtensorflowlite_c.so"
                           : "ONNX Runtime: give libonnxruntime.so");
    const char *slash = strrchr(library_path, '/');
    say("hello 2 %s %s (%s)", name, version, slash ? slash + 1 : library_path);
}

void say_compiling(void) {
    fprintf(replies, "compiling %d\n", (int)getpid());
    fflush(replies);
}

static void send(bool is_last) {
    if (lines.length) fwrite(lines.bytes, 1, lines.length, replies);
    if (outputs.length) fwrite(outputs.bytes, 1, outputs.length, replies);
    lines.length = outputs.length = 0;
    if (is_last && fflush(replies) != 0) _exit(1);
}

int main(int count, char **arguments) {
    requests = fdopen(REQUESTS, "r");
    replies = fdopen(REPLIES, "w");
    if (count != 5 || !requests || !replies) {
        dprintf(2, "this program is started by `boardcheck run --runtime-library PATH`\n");
        return 1;
    }
    library_path = arguments[2];
    device = arguments[3];
    if (setjmp(on_failure) == 0) greet(arguments[1], arguments[4]);
    send(true);
    if (!runtime) _exit(1);

    static char *line;
    static size_t capacity;
    while (getline(&line, &capacity, requests) > 0) {
        line[strcspn(line, "\n")] = '\0';
        char *volatile rest = line + strcspn(line, " ");
        if (*rest) *rest++ = '\0';
        if (setjmp(on_failure) == 0) answer(line, rest);
        /* One follows every other request. */
        send(strcmp(line, "sync") == 0);
    }
    unload();
    return 0;
}
