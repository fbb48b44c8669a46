#include "supervisor.h"

#include "child.h"
#include "controller.h"
#include "device.h"
#include "process.h"

/* Per request. Draining more than this would disturb the very calls being timed. */
enum { FLOOD_MEBIBYTES = 16 };

typedef struct {
    double seconds;
    long end_ns;
} Deadline;

static Child *children;

/* Functions that return a "trouble" return NULL, or text to free that follows the child's name. */

static Deadline deadline_in(const char *seconds_text) {
    double seconds = strtod(seconds_text, NULL);
    return (Deadline){seconds, now_ns() + (long)((seconds < 1e9 ? seconds : 1e9) * SECOND)};
}

static Child *find(const char *name) {
    Child *child = children;
    while (child && !equal(child->name, name)) child = child->next;
    return child;
}

static void dismiss_by(Child *child, long deadline_ns) {
    Child **link = &children;
    while (*link != child) link = &(*link)->next;
    *link = child->next;
    child_destroy(child, deadline_ns);
}

static void dismiss(Child *child) { dismiss_by(child, child_signal_deadline()); }

static void report_lost(Frame *reply, char *trouble) {
    frame_free(reply);
    frame_put(reply, "error", "lost");
    frame_put(reply, "reason", "%s", trouble);
    free(trouble);
}

static char *check_flood(size_t bytes) {
    if (bytes <= (size_t)FLOOD_MEBIBYTES << 20) return NULL;
    return format("flooded its output with more than %d MiB of text", FLOOD_MEBIBYTES);
}

/* Waits for one event, keeping the child's log drained and its deadline enforced. With no
 * descriptor it waits only a moment. */
static char *pump(Child *child, int descriptor, short events, Deadline deadline) {
    if (now_ns() >= deadline.end_ns)
        return format("hung: no answer within %.3g s", deadline.seconds);
    struct pollfd watched[] = {{descriptor, events, 0}, {child->errors, POLLIN, 0}};
    controller_wait(watched, 2, descriptor < 0 ? now_ns() + SECOND / 500 : deadline.end_ns);
    if (watched[1].revents) child_read_log(child);
    return check_flood(child->log_bytes);
}

/* Adds to what the child has said, or sets `closed`. A terminal reports its end as an error. */
static char *hear(Child *child, Deadline deadline, bool *closed) {
    for (;;) {
        char *trouble = pump(child, child->output, POLLIN, deadline);
        if (trouble) return trouble;
        ssize_t count = buffer_read(&child->said, child->output);
        if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
        *closed = count <= 0;
        return NULL;
    }
}

static char *await_end(Child *child, Deadline deadline) {
    char *trouble = NULL;
    while (!trouble && !child_has_ended(child)) trouble = pump(child, -1, 0, deadline);
    return trouble;
}

static char *tell(Child *child, const Frame *request, Deadline deadline) {
    Buffer bytes = frame_encode(request);
    char *trouble = NULL;
    for (size_t done = 0; done < bytes.size && !trouble;) {
        ssize_t count = write(child->input, bytes.data + done, bytes.size - done);
        if (count >= 0) done += (size_t)count;
        else if (errno == EAGAIN || errno == EINTR)
            trouble = pump(child, child->input, POLLOUT, deadline);
        else break;
    }
    buffer_free(&bytes);
    return trouble;
}

static FrameState take_reply(Child *child, Frame *reply) {
    const char *greeting =
        child->greeted || !child->said.size ? NULL : strstr(child->said.data, HANDSHAKE);
    if (greeting) {
        buffer_drop(&child->said, (size_t)(greeting - child->said.data) + strlen(HANDSHAKE));
        child->greeted = true;
    }
    if (child->greeted) return frame_take(&child->said, reply);
    return child->said.size > 1 << 20 ? FRAME_BROKEN : FRAME_INCOMPLETE;
}

static char *converse(Child *child, const Frame *request, Deadline deadline, Frame *reply) {
    char *trouble = request ? tell(child, request, deadline) : NULL;
    for (bool closed = false; !trouble; trouble = hear(child, deadline, &closed)) {
        FrameState state = take_reply(child, reply);
        if (state == FRAME_TAKEN) return NULL;
        if (state == FRAME_BROKEN) return format("broke the protocol: it wrote other than a frame");
        if (closed) {
            free(await_end(child, deadline_in("2")));
            return child_describe_end(child);
        }
    }
    return trouble;
}

static void exchange(const char *name, const Frame *request, const char *seconds, Frame *reply) {
    Child *child = find(name);
    if (!child) {
        report_lost(reply, format("is no longer running"));
        return;
    }
    child->log_bytes = 0;
    child_signal(child, SIGCONT);
    char *trouble = converse(child, request, deadline_in(seconds), reply);
    if (!trouble && !child_pause(child))
        trouble = format("could not be paused, and is probably stuck in a driver");
    if (trouble) {
        child_signal(child, SIGKILL);
        report_lost(reply, trouble);
    }
    child_report_log(child, reply);
    if (trouble) dismiss(child);
}

static Child *launch(const Frame *request, bool speaks_protocol, Frame *reply) {
    Child *child = child_start(request, speaks_protocol);
    if (!child) {
        const char *cause = strerror(errno);
        report_lost(reply,
                    format("could not be started: %s: %s", frame_text(request, "arg.0"), cause));
        return NULL;
    }
    child->next = children;
    return children = child;
}

static void start(const Frame *request, Frame *reply) { launch(request, true, reply); }

static void greet(const Frame *request, Frame *reply) {
    exchange(frame_text(request, "worker"), NULL, frame_text(request, "deadline"), reply);
}

static void ask(const Frame *request, Frame *reply) {
    exchange(frame_text(request, "worker"), request, frame_text(request, "deadline"), reply);
}

/* A line is "WORKER SAMPLE CALLS DEADLINE". */
static void play_turn(size_t index, char *line, Frame *reply) {
    char *rest = strchr(line, ' ');
    if (!rest) return;
    *rest++ = 0;
    long sample = strtol(rest, &rest, 10), calls = strtol(rest, &rest, 10);
    Frame turn = {0}, answer = {0};
    frame_put(&turn, "op", "turn");
    frame_put(&turn, "sample", "%ld", sample);
    frame_put(&turn, "calls", "%ld", calls);
    exchange(line, &turn, rest, &answer);
    if (!frame_get(&answer, "error")) {
        buffer_append(&reply->body, answer.body.data, answer.body.size);
        frame_put_item(reply, "outcome", index, "%ld %s %s", calls, frame_text(&answer, "wall_ns"),
                       frame_text(&answer, "cpu_ns"));
    } else {
        frame_put_item(reply, "outcome", index, "0 0 0");
        for (size_t i = 0; i < answer.count; i++) {
            char *key = format("failure.%s.%s", line, answer.fields[i].key);
            /* The first failure is the cause; later turns only find the worker gone. */
            if (!frame_get(reply, key)) frame_put(reply, key, "%s", answer.fields[i].value);
            free(key);
        }
        if (find(line)) dismiss(find(line));
    }
    frame_free(&turn);
    frame_free(&answer);
}

/* All the turns of a generation, with no word from the controller between them. */
static void play(const Frame *request, Frame *reply) {
    cpu_set_t before = {0};
    sched_getaffinity(0, sizeof before, &before);
    /* On the workers' core a hand-over wakes no other core, and theirs never falls idle. */
    pin_to_cores(request);
    size_t count;
    char **turns = frame_list(request, "turn", &count);
    for (size_t i = 0; i < count; i++) play_turn(i, turns[i], reply);
    free(turns);
    sched_setaffinity(0, sizeof before, &before);
}

static void stop(const Frame *request, Frame *reply) {
    (void)reply;
    size_t count;
    char **names = frame_list(request, "worker", &count);
    long deadline_ns = child_signal_deadline();
    for (size_t i = 0; i < count; i++)
        if (find(names[i])) dismiss_by(find(names[i]), deadline_ns);
    free(names);
}

/* Runs a program that does not speak the protocol to its end. */
static void execute(const Frame *request, Frame *reply) {
    Child *child = launch(request, false, reply);
    if (!child) return;
    Deadline deadline = deadline_in(frame_text(request, "deadline"));
    char *trouble = NULL;
    for (bool closed = false; !closed && !trouble;) {
        trouble = hear(child, deadline, &closed);
        if (!trouble) trouble = check_flood(child->said.size);
    }
    /* At its end, since a program may choose other cores than it was started on. */
    report_cores(reply, child->pid);
    if (trouble || (trouble = await_end(child, deadline))) {
        report_lost(reply, trouble);
    } else {
        char *ending = child_describe_end(child);
        buffer_append(&reply->body, child->said.data, child->said.size);
        frame_put(reply, "status", "%d", child->status);
        frame_put(reply, "reason", "%s", ending);
        free(ending);
    }
    child_report_log(child, reply);
    dismiss(child);
}

static void farewell(void) {
    for (const Child *child = children; child; child = child->next) child_signal(child, SIGKILL);
    for (long deadline_ns = child_signal_deadline(); children;) dismiss_by(children, deadline_ns);
    device_release();
    exit(0);
}

_Noreturn void supervise(double silence_seconds) {
    static const struct {
        const char *name;
        void (*obey)(const Frame *, Frame *);
    } COMMANDS[] = {
        {"start", start},      {"greet", greet},        {"ask", ask},
        {"play", play},        {"stop", stop},          {"execute", execute},
        {"size", device_size}, {"put", device_put},     {"get", device_get},
        {"lock", device_lock}, {"defer", device_defer},
    };
    /* A crashing runtime costs one row; it should not also leave a core file. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    controller_open(silence_seconds, farewell);
    for (;;) {
        Frame request = controller_next_request(), reply = {0};
        size_t i = 0;
        while (i < COUNT(COMMANDS) && !equal(COMMANDS[i].name, frame_get(&request, "command"))) i++;
        if (i < COUNT(COMMANDS)) COMMANDS[i].obey(&request, &reply);
        else report_lost(&reply, format("was sent an unknown command"));
        controller_send(&reply);
        frame_free(&request);
        frame_free(&reply);
    }
}
