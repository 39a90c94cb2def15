/* The worker that runs a model from a runtime's shared library, and so needs no Python.
 *
 * It declares the few items of each runtime's C API that it calls, and finds them with dlsym.
 * compile.rs says which functions of the C library it may use. */
#ifndef WORKER_H
#define WORKER_H

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
/* How advice names one of boardcheck's options: as a flag, or as a key while a suite runs. */
#define SETTING(name) (getenv("BOARDCHECK_KEYS") ? "'" name "'" : "--" name)
#define FORMATTED __attribute__((format(printf, 1, 2)))

enum { MAX_RANK = 16, OPEN_SIZE = -1 };

typedef struct {
    size_t rank;
    int64_t sizes[MAX_RANK];
} Shape;

/* A model to load, with the settings that came before it. */
typedef struct {
    const char *path, *input_name;
    int threads, batch;
    bool has_shape;
    Shape shape;
    size_t option_count;
    char **keys, **values;
} Request;

/* A type of the protocol. One that it lacks has no name. */
typedef struct {
    const char *name;
    size_t bytes;
} Type;

/* An input or an output. A scale of 0 means that it is not quantized. */
typedef struct {
    const char *name;
    Type type;
    Shape shape;
    double scale;
    long long zero_point;
} Port;

/* One of a library's APIs. Any of these may call `fail`. */
typedef struct {
    /* Loads a model, and describes it with `describe` and `say`. */
    void (*load)(const Request *request);
    /* Passes each output to `give`, and returns the nanoseconds that the runtime took. */
    int64_t (*infer)(const char *inputs);
    /* Only for a model that was described as stateful. */
    void (*reset)(void);
    /* Lets go of a model, of which only a part may have been loaded. */
    void (*unload)(void);
} Runtime;

/* The library, and what followed the colon in --compute. */
extern void *library;
extern const char *library_path, *device;

/* Each gives NULL if the library has no such API, and otherwise sets the version. */
const Runtime *open_litert(const char *operator_names, const char **version);
const Runtime *open_onnxruntime(const char **version);

/* Ends the current request with an `error` line. Never call it from a library's callback. */
void fail(const char *format, ...) FORMATTED __attribute__((noreturn));
/* The same, for a cause that no other model would escape. */
void unusable(const char *format, ...) FORMATTED __attribute__((noreturn));
/* Runs the model on `inputs`. A failure does not count, since the next inference would report it. */
void warm_up(int64_t (*infer)(const char *), const char *inputs);
/* Asks for more time, before a call in which a device may compile. */
void say_compiling(void);
/* Adds a line to the reply. */
void say(const char *format, ...) FORMATTED;
/* `role` is "input" or "output". */
void describe(const char *role, const Port *port);
void give(const void *output, size_t bytes);

/* Zeroed memory and text that last as long as the model does. */
void *keep(size_t count, size_t size);
char *text(const char *format, ...) FORMATTED;

/* A function of the library. It fails if there is none. */
void *function(const char *name);
/* Loads a shared library, or fails with the cause and `remedy`. */
void *open_library(const char *path, int flags, const char *what, const char *remedy);
/* The file that holds `address`. */
const char *file_of(const void *address);
int64_t nanoseconds(void);

size_t bytes_of(const Port *port);
/* Fills in the sizes of an input that are OPEN_SIZE. */
void settle(const Request *request, Port *input, bool is_only_input);

#endif
