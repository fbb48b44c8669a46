/* What a profiler reports, as one line of JSON a call. Its fields are those of profiler.py. */
#pragma once

#include "buffer.h"

typedef enum { OPERATOR, PARTITION, KERNEL } Part;

/* `backend` and `node` count only for an OPERATOR. */
void add_event(Buffer *events, Part part, const char *type, long ns, const char *backend,
               long node);
void end_events(Buffer *events);
