#include "process.h"

static long read_clock(int clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

long now_ns(void) { return read_clock(CLOCK_MONOTONIC); }

long processor_ns(void) { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

void sleep_until(long moment_ns) {
    struct timespec moment = {moment_ns / SECOND, moment_ns % SECOND};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &moment, NULL) == EINTR) {}
}

long peak_bytes(void) {
    Buffer status = {0};
    const char *line = NULL;
    if (buffer_read_file(&status, "/proc/self/status")) line = strstr(status.data, "VmHWM:");
    long bytes = line ? 1024 * strtol(line + strlen("VmHWM:"), NULL, 10) : -1;
    buffer_free(&status);
    return bytes;
}

void reset_peak(void) {
    /* Android may forbid this. A fresh process's peak is then as good as its present size. */
    int control = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);
    if (control < 0) return;
    write_all(control, "5", 1);
    close(control);
}

static DIR *list_threads(pid_t process) {
    char *path = format("/proc/%d/task", process);
    DIR *threads = opendir(path);
    free(path);
    return threads;
}

/* 0 after the last one, when the list is also closed. */
static pid_t next_thread(DIR *threads) {
    if (!threads) return 0;
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.') return (pid_t)strtol(entry->d_name, NULL, 10);
    closedir(threads);
    return 0;
}

void pin_to_cores(const Frame *request) {
    size_t count;
    char **cores = frame_list(request, "core", &count);
    cpu_set_t set = {0};
    for (size_t i = 0; i < count; i++) {
        size_t core = (size_t)strtol(cores[i], NULL, 10);
        if (core < CPU_SETSIZE) CPU_SET(core, &set);
    }
    free(cores);
    DIR *threads = count ? list_threads(getpid()) : NULL;
    /* A phone refuses a core that it has parked. The controller reads back what applied. */
    for (pid_t thread; (thread = next_thread(threads));)
        sched_setaffinity(thread, sizeof set, &set);
}

void report_cores(Frame *reply, pid_t process) {
    bool allowed[CPU_SETSIZE] = {0};
    DIR *threads = list_threads(process);
    for (pid_t thread; (thread = next_thread(threads));) {
        cpu_set_t set = {0};
        sched_getaffinity(thread, sizeof set, &set);
        for (size_t core = 0; core < CPU_SETSIZE; core++)
            allowed[core] |= CPU_ISSET(core, &set) != 0;
    }
    for (size_t core = 0, count = 0; core < CPU_SETSIZE; core++)
        if (allowed[core]) frame_put_item(reply, "core", count++, "%zu", core);
}
