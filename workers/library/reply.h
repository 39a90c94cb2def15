/* The reply that is being made, which only main.c sends. */
#ifndef REPLY_H
#define REPLY_H

#include "worker.h"

#include <setjmp.h>

typedef struct {
    char *bytes;
    size_t length, capacity;
} Buffer;

/* From `say` and from `give`. */
extern Buffer lines, outputs;
/* Of the inputs that were described. */
extern size_t input_bytes;
/* Where `fail` goes on. */
extern jmp_buf on_failure;

/* As realloc, but it ends the program if memory runs out. */
void *resized(void *memory, size_t bytes);
/* Makes the buffer longer, and returns the new part. */
char *extend(Buffer *buffer, size_t bytes);
/* Frees all that `keep` and `text` have given. */
void free_kept(void);

#endif
