/* A worker that gives its three inputs back as scores. Files in its folder change it: `version`,
 * `description`, `time` and `memory` hold what it says of itself, and `broken` negates its scores. */
#include <stdio.h>
#include <string.h>

static const char *content(const char *name, const char *otherwise) {
    static char text[1024];
    FILE *file = fopen(name, "r");
    if (!file) return otherwise;
    text[fread(text, 1, sizeof text - 1, file)] = 0;
    fclose(file);
    return text;
}

int main(void) {
    FILE *in = fdopen(3, "r"), *out = fdopen(4, "w");
    char line[4096];
    fprintf(out, "hello 2 echo %s\n", content("version", "1.0"));
    while (fflush(out) == 0 && fgets(line, sizeof line, in)) {
        if (!strncmp(line, "load", 4)) {
            fputs(content("description", ""), out);
            fputs("input float32 1,3 0 0 x\noutput float32 1,3 0 0 y\nready\n", out);
        } else if (!strncmp(line, "infer", 5)) {
            float scores[3];
            if (fread(scores, sizeof scores, 1, in) != 1) return 1;
            if (content("broken", NULL))
                for (int class = 0; class < 3; class++) scores[class] *= -1;
            fprintf(out, "result %s %zu\n", content("time", "10000"), sizeof scores);
            fwrite(scores, sizeof scores, 1, out);
        } else if (!strncmp(line, "sync", 4)) {
            fputs(line, out);
        } else if (!strncmp(line, "memory", 6)) {
            fprintf(out, "memory %s\n", content("memory", "30000"));
        }
    }
}
