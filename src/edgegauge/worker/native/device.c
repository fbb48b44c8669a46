#include "device.h"

static int lock = -1;
/* Deferred scripts wait for the end of this pipe, which comes however the supervisor dies. */
static int lifeline[2] = {-1, -1};

static void refuse(Frame *reply) {
    int code = errno;
    frame_put(reply, "error", "failed");
    frame_put(reply, "errno", "%d", code);
    frame_put(reply, "reason", "%s", strerror(code));
}

void device_size(const Frame *request, Frame *reply) {
    int file = open(frame_text(request, "path"), O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    frame_put(reply, "size", "%ld", (long)lseek(file, 0, SEEK_END));
    close(file);
}

static bool make_parents(char *path) {
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        /* Android denies some folders on the way even though they exist. */
        bool failed = mkdir(path, 0755) != 0 && errno != EEXIST && !strchr(slash + 1, '/');
        *slash = '/';
        if (failed) return false;
    }
    return true;
}

void device_put(const Frame *request, Frame *reply) {
    const char *path = frame_text(request, "path");
    char *draft = format("%s.part", path);
    int flags =
        O_WRONLY | O_CLOEXEC | (frame_integer(request, "offset") ? O_APPEND : O_CREAT | O_TRUNC);
    int file = make_parents(draft) ? open(draft, flags, 0755) : -1;
    bool written = file >= 0 && write_all(file, request->body.data, request->body.size);
    if (file >= 0 && close(file) != 0) written = false;
    if (!written || (frame_integer(request, "last") && rename(draft, path) != 0)) {
        refuse(reply);
        unlink(draft);
    }
    free(draft);
}

void device_get(const Frame *request, Frame *reply) {
    const char *path = frame_text(request, "path");
    if (buffer_read_file(&reply->body, path)) unlink(path);
    else refuse(reply);
}

void device_lock(const Frame *request, Frame *reply) {
    if (lock < 0) lock = open(frame_text(request, "path"), O_RDONLY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0) return;
    if (errno == EAGAIN) frame_put(reply, "busy", "1");
    else refuse(reply);
}

void device_defer(const Frame *request, Frame *reply) {
    pid_t pid = lifeline[0] >= 0 || pipe2(lifeline, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0) refuse(reply);
    if (pid != 0) return;
    setsid();
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(lifeline[0], 0);
    dup2(nowhere, 1);
    dup2(nowhere, 2);
    /* It keeps the lock, so that the next job finds the device as it was. */
    if (lock >= 0) fcntl(lock, F_SETFD, 0);
    char *script = format("trap '' HUP TERM; read line; %s", frame_text(request, "script"));
    execvp("sh", (char *[]){"sh", "-c", script, NULL});
    _exit(127);
}

void device_release(void) {
    if (lifeline[1] >= 0) close(lifeline[1]);
    while (waitpid(-1, NULL, 0) > 0) {}
}
