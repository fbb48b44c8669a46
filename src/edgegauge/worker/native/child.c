#include "child.h"

#include "process.h"

enum { LOG_TAIL_BYTES = 32 << 10, OURS = 0, THEIRS = 1 };
/* A process that is inside a driver takes no signal until the driver returns, which may be never.
 */
enum { SIGNAL_SECONDS = 5, FIRST_PAUSE_NS = 10000, LONGEST_PAUSE_NS = 2000000 };

/* A program that aborts loses what it has buffered, and into a terminal it buffers nothing. */
static bool open_terminal(int ends[2]) {
    ends[OURS] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[OURS] < 0) return false;
    const char *name = unlockpt(ends[OURS]) == 0 ? ptsname(ends[OURS]) : NULL;
    ends[THEIRS] = name ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (ends[THEIRS] < 0) close(ends[OURS]);
    return ends[THEIRS] >= 0;
}

static void become(const Frame *request, int input, int output, int errors) {
    setpgid(0, 0);
    /* Covers a supervisor that is itself killed, when nobody is left to clean up. */
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
    signal(SIGPIPE, SIG_DFL);
    pin_to_cores(request);
    dup2(input < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : input, 0);
    dup2(output, 1);
    dup2(errors < 0 ? output : errors, 2);
    for (size_t i = 0; i < request->count; i++) {
        const char *variable = field_within(&request->fields[i], "env");
        if (variable) setenv(variable, request->fields[i].value, 1);
    }
    const char *folder = frame_get(request, "folder");
    size_t count;
    char **arguments = frame_list(request, "arg", &count);
    if (count && (!folder || chdir(folder) == 0)) execvp(arguments[0], arguments);
}

static void close_if_open(int descriptor) {
    if (descriptor >= 0) close(descriptor);
}

Child *child_start(const Frame *request, bool speaks_protocol) {
    int input[2] = {-1, -1}, output[2] = {-1, -1}, errors[2] = {-1, -1}, outcome[2] = {-1, -1};
    bool merged = frame_integer(request, "terminal");
    bool ready = ((merged && open_terminal(output)) || pipe2(output, O_CLOEXEC) == 0) &&
                 (merged || pipe2(errors, O_CLOEXEC) == 0) &&
                 (!speaks_protocol || pipe2(input, O_CLOEXEC) == 0) &&
                 pipe2(outcome, O_CLOEXEC) == 0;
    pid_t pid = ready ? fork() : -1;
    if (pid == 0) {
        become(request, input[0], output[THEIRS], errors[THEIRS]);
        write_all(outcome[THEIRS], &errno, sizeof errno);
        _exit(127);
    }
    int failure = pid < 0 ? errno : 0;
    const int theirs[] = {input[0], output[THEIRS], errors[THEIRS], outcome[THEIRS]};
    for (size_t i = 0; i < COUNT(theirs); i++) close_if_open(theirs[i]);
    /* A successful exec closes this pipe without a word. */
    while (pid > 0 && read(outcome[OURS], &failure, sizeof failure) < 0 && errno == EINTR) {}
    close_if_open(outcome[OURS]);

    Child *child = allocate(1, sizeof(Child));
    *child = (Child){.name = format("%s", frame_text(request, "worker")),
                     .pid = pid,
                     .input = input[1],
                     .output = output[OURS],
                     .errors = errors[OURS]};
    if (failure) {
        child_destroy(child, child_signal_deadline());
        errno = failure;
        return NULL;
    }
    const int ours[] = {child->input, child->output, child->errors};
    for (size_t i = 0; i < COUNT(ours); i++)
        if (ours[i] >= 0) fcntl(ours[i], F_SETFL, O_NONBLOCK);
    return child;
}

void child_read_log(Child *child) {
    if (child->errors < 0) return;
    ssize_t count = buffer_read(&child->log, child->errors);
    if (count > 0) child->log_bytes += (size_t)count;
    if (child->log.size > LOG_TAIL_BYTES)
        buffer_drop(&child->log, child->log.size - LOG_TAIL_BYTES);
    if (count == 0) {
        close(child->errors);
        child->errors = -1;
    }
}

void child_report_log(Child *child, Frame *reply) {
    child_read_log(child);
    for (size_t i = 0; i < child->log.size; i++)
        if (!child->log.data[i]) child->log.data[i] = ' ';
    frame_put(reply, "log", "%s", child->log.size ? child->log.data : "");
    buffer_drop(&child->log, child->log.size);
}

/* Whether it has ended or, with WUNTRACED, stopped. */
static bool has_changed(Child *child, int flags) {
    int status;
    if (child->ended) return true;
    if (waitpid(child->pid, &status, flags | WNOHANG) != child->pid) return false;
    if (WIFSTOPPED(status)) return true;
    child->ended = true;
    child->status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    return true;
}

static bool await(Child *child, int flags, long deadline_ns) {
    for (long pause = FIRST_PAUSE_NS; !has_changed(child, flags);) {
        if (now_ns() >= deadline_ns) return false;
        sleep_until(now_ns() + pause);
        if (pause < LONGEST_PAUSE_NS) pause *= 2;
    }
    return true;
}

long child_signal_deadline(void) { return now_ns() + SIGNAL_SECONDS * SECOND; }

void child_signal(const Child *child, int number) {
    /* The whole group, since drivers start helpers of their own. */
    if (child->pid > 0) kill(-child->pid, number);
}

bool child_pause(Child *child) {
    child_signal(child, SIGSTOP);
    return await(child, WUNTRACED, child_signal_deadline());
}

bool child_has_ended(Child *child) { return has_changed(child, 0); }

char *child_describe_end(const Child *child) {
    static const char *const NAMES[] = {
        [SIGILL] = "SIGILL", [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",
        [SIGFPE] = "SIGFPE", [SIGSEGV] = "SIGSEGV", [SIGTERM] = "SIGTERM", [SIGSYS] = "SIGSYS"};
    if (!child->ended) return format("closed its output without answering");
    if (child->status >= 0) return format("exited with status %d", child->status);
    size_t number = (size_t)-child->status;
    if (number == SIGKILL) return format("was killed (SIGKILL), most often for lack of memory");
    if (number < COUNT(NAMES) && NAMES[number]) return format("crashed with %s", NAMES[number]);
    return format("crashed with signal %zu", number);
}

void child_destroy(Child *child, long deadline_ns) {
    child_signal(child, SIGKILL);
    if (child->pid > 0) await(child, 0, deadline_ns);
    close_if_open(child->input);
    close_if_open(child->output);
    close_if_open(child->errors);
    buffer_free(&child->said);
    buffer_free(&child->log);
    free(child->name);
    free(child);
}
