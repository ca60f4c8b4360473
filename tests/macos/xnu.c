// Stands in for the two functions of macOS that spectax calls, so that scripts/check-macos can run
// its code for macOS on Linux. It describes an Intel Mac, or one with Apple silicon if the variable
// APPLE_SILICON is set.
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static const struct {
    const char *name, *intel, *apple;
} TEXTS[] = {
    {"kern.version", "Darwin Kernel Version 23.6.0", "Darwin Kernel Version 24.1.0"},
    {"machdep.cpu.brand_string", "Intel(R) Core(TM) i7-8850H CPU @ 2.60GHz", "Apple M2"},
    {"machdep.cpu.features", "FPU VME PCID", NULL},
};
static const struct {
    const char *name;
    uint32_t intel, apple;
} NUMBERS[] = {{"hw.logicalcpu", 12, 8}, {"hw.physicalcpu", 6, 8}, {"kern.tcsm_available", 1, 0}};

int sysctlbyname(const char *name, void *value, size_t *length, void *new_value, size_t new_length) {
    int apple = getenv("APPLE_SILICON") != NULL;
    for (size_t i = 0; i < sizeof TEXTS / sizeof *TEXTS; i++) {
        const char *text = apple ? TEXTS[i].apple : TEXTS[i].intel;
        if (text && !strcmp(name, TEXTS[i].name)) return memcpy(value, text, *length = strlen(text) + 1), 0;
    }
    for (size_t i = 0; i < sizeof NUMBERS / sizeof *NUMBERS; i++) {
        uint32_t number = apple ? NUMBERS[i].apple : NUMBERS[i].intel;
        if (!strcmp(name, NUMBERS[i].name)) return memcpy(value, &number, *length = sizeof number), 0;
    }
    return errno = ENOENT, -1;
}

// Like the real flags, a limit belongs to the whole process and survives exec. This one has no effect
// on ordinary programs, and bash prints it with `ulimit -R`.
int proc_set_csm(uint32_t flags) {
    return setrlimit(RLIMIT_RTTIME, &(struct rlimit){flags, flags});
}
