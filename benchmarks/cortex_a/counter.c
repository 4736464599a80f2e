/* A QEMU plugin that prints how many instructions the guest has run, each time that it calls getppid. */

#include <stdint.h>
#include <stdio.h>

/* QEMU's packages ship no header, so these are declared here. They are of version 5 of its interface. */
int qemu_plugin_version = 5;
size_t qemu_plugin_tb_n_insns(void *block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void (*)(uint64_t, unsigned, int64_t));

enum { GETPPID = 173 };
static __thread uintptr_t instructions;

static void ran(unsigned cpu, void *size) { instructions += (uintptr_t)size; }

static void translated(uint64_t id, void *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, ran, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void called(uint64_t id, unsigned cpu, int64_t number) {
    if (number == GETPPID) dprintf(1, "%lu ", instructions);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_cb(id, called);
    return 0;
}
