/* One process owned by the supervisor: its pipes, its log, and pausing and killing it. */
#pragma once

#include "frame.h"

typedef struct Child {
    struct Child *next;
    char *name;
    pid_t pid;
    /* Our ends of its three streams; -1 where there is none. */
    int input, output, errors;
    Buffer said, log;
    /* Printed since the present request began. */
    size_t log_bytes;
    bool greeted, ended;
    /* Once it has ended; negative for a signal. */
    int status;
} Child;

/* From a request's "arg", "env", "folder", "terminal" and "core". NULL, with errno, on failure. */
Child *child_start(const Frame *request, bool speaks_protocol);
void child_read_log(Child *child);
/* Moves the end of what it has printed into a reply. */
void child_report_log(Child *child, Frame *reply);
/* The latest moment at which a signal that is sent now is still waited for. */
long child_signal_deadline(void);
/* Waits until it has stopped, so that the next turn has the machine. False if it does not stop. */
bool child_pause(Child *child);
void child_signal(const Child *child, int number);
bool child_has_ended(Child *child);
/* Completes a sentence that starts with its name. The caller frees it. */
char *child_describe_end(const Child *child);
void child_destroy(Child *child, long deadline_ns);
