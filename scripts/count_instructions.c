// A QEMU plug-in for count_instructions.py. It appends the count of instructions executed so far to the
// file that INSTRUCTION_COUNTS names, whenever the guest calls getppid and when it exits.
//
// Debian ships no header for plug-ins, so this declares the part of version 1 that it uses.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef uint64_t plugin_id;
struct block;

void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct block *));
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, int operation, void *counter, uint64_t step);
void qemu_plugin_register_vcpu_syscall_ret_cb(plugin_id, void (*)(plugin_id, unsigned, int64_t, int64_t));
void qemu_plugin_register_atexit_cb(plugin_id, void (*)(plugin_id, void *), void *);
size_t qemu_plugin_tb_n_insns(const struct block *);

enum { INLINE_ADD = 0, AARCH64_GETPPID = 173 };

int qemu_plugin_version = 1;

// Threads would race on this. The guests that are counted do their work on one.
static uint64_t executed;

static void report(const char *event) {
    FILE *file = fopen(getenv("INSTRUCTION_COUNTS"), "a");
    if (!file) abort();
    fprintf(file, "%s %" PRIu64 "\n", event, executed);
    fclose(file);
}

static void translated(plugin_id id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD, &executed, qemu_plugin_tb_n_insns(block));
}

static void returned(plugin_id id, unsigned cpu, int64_t call, int64_t result) {
    if (call == AARCH64_GETPPID) report("mark");
}

static void exited(plugin_id id, void *unused) { report("exit"); }

int qemu_plugin_install(plugin_id id, const void *info, int count, char **arguments) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, returned);
    qemu_plugin_register_atexit_cb(id, exited, NULL);
    return 0;
}
