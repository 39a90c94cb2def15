/* What the runtimes' parts share: memory, the lines of a reply, and loading libraries. */
#include "reply.h"

#include <elf.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

Buffer lines, outputs;
size_t input_bytes;
jmp_buf on_failure;

typedef struct Block {
    struct Block *earlier;
    long double content[];
} Block;

static Block *kept;

void *resized(void *memory, size_t bytes) {
    if ((memory = realloc(memory, bytes ? bytes : 1))) return memory;
    dprintf(2, "out of memory\n");
    _Exit(1);
}

char *extend(Buffer *buffer, size_t bytes) {
    if (!buffer->bytes || buffer->capacity - buffer->length < bytes) {
        buffer->capacity = buffer->length + bytes + buffer->length / 2;
        buffer->bytes = resized(buffer->bytes, buffer->capacity);
    }
    buffer->length += bytes;
    return buffer->bytes + buffer->length - bytes;
}

void *keep(size_t count, size_t size) {
    if (size && count > PTRDIFF_MAX / size) fail("a tensor is too large for this machine");
    Block *block = resized(NULL, sizeof *block + count * size);
    block->earlier = kept;
    kept = block;
    return memset(block->content, 0, count * size);
}

void free_kept(void) {
    for (Block *block; (block = kept); free(block)) kept = block->earlier;
}

static char *formatted(const char *format, va_list arguments) {
    char *made;
    if (vasprintf(&made, format, arguments) < 0) _Exit(1);
    return made;
}

char *text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *made = formatted(format, arguments), *copy = strcpy(keep(strlen(made) + 1, 1), made);
    va_end(arguments);
    free(made);
    return copy;
}

static void add_line(const char *start, const char *format, va_list arguments) {
    char *line = formatted(format, arguments);
    size_t length = strlen(line);
    while (length && line[length - 1] == '\n') length--;
    for (char *at = line; (at = strpbrk(at, "\r\n"));) *at = ' ';
    memcpy(extend(&lines, strlen(start)), start, strlen(start));
    memcpy(extend(&lines, length), line, length);
    *extend(&lines, 1) = '\n';
    free(line);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_line("", format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    lines.length = outputs.length = 0;
    add_line("error ", format, arguments);
    va_end(arguments);
    longjmp(on_failure, 1);
}

void unusable(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    lines.length = outputs.length = 0;
    add_line("unusable ", format, arguments);
    va_end(arguments);
    longjmp(on_failure, 1);
}

void warm_up(int64_t (*infer)(const char *), const char *inputs) {
    const Buffer said = lines;
    jmp_buf outer;
    memcpy(outer, on_failure, sizeof outer);
    lines = (Buffer){0};
    if (setjmp(on_failure) == 0) infer(inputs);
    free(lines.bytes);
    lines = said;
    memcpy(on_failure, outer, sizeof outer);
}

void give(const void *output, size_t bytes) {
    if (bytes) memcpy(extend(&outputs, bytes), output, bytes);
}

static const char *sizes_of(const Shape *shape, const char *separator) {
    const char *list = "";
    for (size_t axis = 0; axis < shape->rank; axis++) {
        long long size = shape->sizes[axis];
        list = text("%s%s%s", list, axis ? separator : "", size < 0 ? "?" : text("%lld", size));
    }
    return list;
}

size_t bytes_of(const Port *port) {
    if (!port->type.name)
        fail("'%s' holds no plain numbers: export the model with numbers there, or use the Python package", port->name);
    size_t bytes = port->type.bytes;
    for (size_t axis = 0; axis < port->shape.rank; axis++) {
        uint64_t size = port->shape.sizes[axis];
        if (size && bytes > PTRDIFF_MAX / size) fail("'%s' is too large for this machine", port->name);
        bytes *= size;
    }
    return bytes;
}

void describe(const char *role, const Port *port) {
    size_t bytes = bytes_of(port);
    if (*role == 'i') input_bytes += bytes;
    const char *sizes = port->shape.rank ? sizes_of(&port->shape, ",") : "-";
    say("%s %s %s %.17g %lld %s", role, port->type.name, sizes, port->scale, port->zero_point, port->name);
}

void settle(const Request *request, Port *input, bool is_only_input) {
    Shape *shape = &input->shape;
    if (request->has_shape && (is_only_input || strcmp(input->name, request->input_name) == 0)) {
        *shape = request->shape;
        return;
    }
    for (size_t axis = 1; axis < shape->rank; axis++)
        if (shape->sizes[axis] == OPEN_SIZE)
            fail("the input '%s' has the shape [%s], which leaves sizes open: give them all with %s",
                 input->name, sizes_of(shape, ", "), SETTING("input-shape"));
    if (shape->rank && shape->sizes[0] == OPEN_SIZE) shape->sizes[0] = request->batch;
}

/* The architecture of an ELF file, or 0. The field is at one place for 32 and 64 bits. */
static int machine_of(const char *path) {
    Elf32_Ehdr header;
    FILE *file = fopen(path, "rb");
    bool is_elf = file && fread(&header, sizeof header, 1, file) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    if (file) fclose(file);
    return is_elf ? header.e_machine : 0;
}

void *open_library(const char *path, int flags, const char *what, const char *remedy) {
    void *opened = dlopen(path, RTLD_NOW | flags);
    if (opened) return opened;
    const char *cause = text("%s", dlerror());
    /* The loader would say that there is no such file. */
    int machine = machine_of(path), own = machine_of("/proc/self/exe");
    if (machine && own && machine != own) cause = "it is built for another architecture";
    unusable("cannot load the %s %s (%s): %s", what, path, cause, remedy);
}

void *function(const char *name) {
    void *found = dlsym(library, name);
    if (!found) unusable("%s lacks the function %s: give a complete build of the runtime", library_path, name);
    return found;
}

const char *file_of(const void *address) {
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fname : NULL;
}

int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
