/* An example worker with no dependencies. Its runtime is a linear classifier: replace `load` and
 * `infer` with calls to yours. docs/worker-protocol.md has the protocol.
 *
 *     cc -O2 -o linear_worker workers/linear_worker.c
 *     boardcheck run weights.txt -d table.csv --compute worker:./linear_worker
 *
 * A model is a text file: the number of features, the number of classes, and then for each class
 * its weights and its bias.
 */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_SIZE = 4096 };

static int features, classes;
static float *weights, input[MAX_SIZE], scores[MAX_SIZE];

/* Gives what is wrong with the model, or NULL. */
static const char *load(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) return "the model cannot be opened";
    int good = fscanf(file, "%d %d", &features, &classes) == 2 && features > 0 && classes > 0 &&
               features <= MAX_SIZE && classes <= MAX_SIZE;
    int count = good ? classes * (features + 1) : 0;
    free(weights);
    weights = good ? malloc(count * sizeof *weights) : NULL;
    for (int at = 0; weights && good && at < count; at++) good = fscanf(file, "%f", &weights[at]) == 1;
    fclose(file);
    return weights && good ? NULL : "the model is no table of weights";
}

static void infer(void) {
    for (int row = 0; row < classes; row++) {
        const float *own = weights + row * (features + 1);
        scores[row] = own[features];
        for (int at = 0; at < features; at++) scores[row] += own[at] * input[at];
    }
}

static long long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Of the process that runs the model, or 0 if it is unknown. */
static long peak_memory_kb(void) {
    long peak = 0;
    char text[256];
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) return 0;
    while (fgets(text, sizeof text, status)) sscanf(text, "VmHWM: %ld", &peak);
    fclose(status);
    return peak;
}

int main(void) {
    FILE *requests = fdopen(3, "r"), *replies = fdopen(4, "w");
    if (!requests || !replies) {
        fputs("this program is started by `boardcheck run --compute worker:PROGRAM`\n", stderr);
        return 1;
    }
    char *line = NULL;
    size_t capacity = 0;
    fputs("hello 2 linear 1.0\n", replies);
    /* Any other line is a setting, which this runtime has no use for. */
    while (fflush(replies) == 0 && getline(&line, &capacity, requests) > 0) {
        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, "load ", 5) == 0) {
            const char *problem = load(line + 5);
            if (problem) {
                fprintf(replies, "error %s\n", problem);
                continue;
            }
            fprintf(replies, "input float32 1,%d 0 0 features\n", features);
            fprintf(replies, "output float32 1,%d 0 0 scores\nready\n", classes);
        } else if (strncmp(line, "infer ", 6) == 0) {
            if (fread(input, sizeof *input, features, requests) != (size_t)features) return 1;
            long long start = nanoseconds();
            infer();
            fprintf(replies, "result %lld %zu\n", nanoseconds() - start, classes * sizeof *scores);
            fwrite(scores, sizeof *scores, classes, replies);
        } else if (strncmp(line, "sync ", 5) == 0) {
            fprintf(replies, "%s\n", line);
        } else if (strcmp(line, "memory") == 0) {
            fprintf(replies, "memory %ld\n", peak_memory_kb());
        }
    }
    return 0;
}
