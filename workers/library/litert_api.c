/* Finds the functions of libLiteRt.so, and sets up the environment in which it runs models. */
#include "litert_api.h"

#include <stdio.h>

struct Litert litert;
static Delegate *observer, *external;

/* LiteRT prints the cause, and boardcheck shows that below the error. */
void check_status(const char *name, int status) {
    if (status != 0) fail("LiteRt%s gave status %d", name, status);
}

/* The API does not tell its release, so a hash of the file stands for that. */
static const char *build_of(const char *path) {
    uint64_t hash = 0, words[512];
    FILE *file = fopen(path, "rb");
    if (!file) fail("cannot read %s", path);
    for (size_t read; (read = fread(words, sizeof *words, LENGTH(words), file));)
        for (size_t at = 0; at < read; at++)
            hash = ((hash << 23 | hash >> 41) ^ words[at]) * UINT64_C(0x9e3779b97f4a7c15);
    fclose(file);
    return text("build %08x", (unsigned)(hash >> 32));
}

const char *find_litert(void) {
    if (!dlsym(library, "LiteRtCreateCompiledModel")) return NULL;
    /* It came with the release in which several functions got other parameters. */
    if (!dlsym(library, "LiteRtDestroyDelegateWrapper"))
        unusable("%s is older than LiteRT 2.1.6, whose C API differs: give a newer one, or use the Python package",
                 library_path);
#define FIND(name, parameters) litert.name = function("LiteRt" #name);
    FUNCTIONS(FIND)
    return build_of(file_of(litert.CreateCompiledModel));
}

/* A delegate gets into this API as an accelerator, which these functions describe. */
static int give_name(Handle accelerator, const char **name) {
    (void)accelerator;
    *name = "boardcheck";
    return 0;
}

static int give_version(Handle accelerator, int parts[3]) {
    (void)accelerator;
    parts[0] = parts[1] = parts[2] = 0;
    return 0;
}

static int give_hardware(Handle accelerator, int *hardware) {
    (void)accelerator;
    *hardware = CPU;
    return 0;
}

static void leave_delegate(Delegate *delegate) { (void)delegate; }

static int wrap_observer(Handle context, Handle owner, Handle accelerator, Handle settings, Handle *wrapper) {
    (void)context, (void)owner, (void)accelerator, (void)settings;
    return litert.WrapDelegate(observer, leave_delegate, wrapper);
}

static int wrap_external(Handle context, Handle owner, Handle accelerator, Handle settings, Handle *wrapper) {
    (void)context, (void)owner, (void)accelerator, (void)settings;
    return litert.WrapDelegate(external, leave_delegate, wrapper);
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
Handle environment_for(int hardware, Delegate *given_observer, Delegate *given_external) {
    static Handle environment;
    observer = given_observer;
    external = given_external;
    if (environment) return environment;
    Handle made = environment_with(external ? 0 : hardware), xnnpack;
    if (external) {
        add_accelerator(made, wrap_external);
        CALL(GetAccelerator, environment_with(CPU), 0, &xnnpack);
        CALL(RegisterAccelerator, made, xnnpack, NULL, NULL);
    }
    add_accelerator(made, wrap_observer);
    return environment = made;
}
