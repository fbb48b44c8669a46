/* What the kernel says of this process: its clocks, memory and cores. */
#pragma once

#include "frame.h"

#define SECOND 1000000000L

long now_ns(void);
long processor_ns(void);
void sleep_until(long moment_ns);

/* Resident bytes, from the kernel's own high-water mark; -1 if it does not say. */
long peak_bytes(void);
void reset_peak(void);

/* Confines every thread to a request's list "core", as far as the kernel allows. */
void pin_to_cores(const Frame *request);
/* Adds the list "core": those that any thread of a process may run on. */
void report_cores(Frame *reply, pid_t process);
