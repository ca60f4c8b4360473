// Small workloads for bench/estimate-accuracy.
//
//   work empty COUNT         makes so many empty system calls.
//   work pingpong COUNT      sends a byte to another process and back, so many times.
//   work time NAME ARGV...   runs a program, and prints NAME and its CPU seconds.
//   work filters N ARGV...   runs a program under N seccomp filters that the kernel cannot skip.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int pingpong(long count) {
    int there[2], back[2];
    char byte = 0;
    if (pipe(there) || pipe(back)) return 1;
    int is_child = fork() == 0;
    while (count--) {
        if (is_child && read(there[0], &byte, 1) != 1) return 1;
        if (write(is_child ? back[1] : there[1], &byte, 1) != 1) return 1;
        if (!is_child && read(back[0], &byte, 1) != 1) return 1;
    }
    return !is_child && wait(NULL) < 0;
}

static int timed(const char *name, char **argv) {
    struct rusage used;
    int status;
    if (fork() == 0) return execvp(argv[0], argv);
    if (wait3(&status, 0, &used) < 0 || status) return 1;
    long seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec;
    printf("%s seconds %f\n", name, seconds + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6);
    return 0;
}

static int filtered(long count, char **argv) {
    // A filter that loads an argument has to be run at every call.
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {2, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) return 1;
    while (count--)
        if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program))
            return 1;
    return execvp(argv[0], argv);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    long count = atol(argv[2]);
    if (!strcmp(argv[1], "time")) return timed(argv[2], argv + 3);
    if (!strcmp(argv[1], "filters")) return filtered(count, argv + 3);
    if (!strcmp(argv[1], "pingpong")) return pingpong(count);
    while (count--) syscall(SYS_getppid);
    return 0;
}
