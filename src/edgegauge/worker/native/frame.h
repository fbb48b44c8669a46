/* The protocol's frames. docs/architecture.md is the specification. */
#pragma once

#include "buffer.h"

#define HANDSHAKE "\nedgegauge-protocol 1\n"

typedef struct {
    char *key, *value;
} Field;

typedef struct {
    Field *fields;
    size_t count;
    Buffer body;
} Frame;

typedef enum { FRAME_INCOMPLETE, FRAME_TAKEN, FRAME_BROKEN } FrameState;

/* Moves the first frame out of a stream, if all of it has arrived. */
FrameState frame_take(Buffer *stream, Frame *frame);
Buffer frame_encode(const Frame *frame);
void frame_free(Frame *frame);

void frame_put(Frame *frame, const char *key, const char *text, ...) PRINTF(3, 4);
void frame_put_item(Frame *frame, const char *list, size_t index, const char *text, ...)
    PRINTF(4, 5);

/* NULL, "" and 0 stand for a field that is absent. */
const char *frame_get(const Frame *frame, const char *key);
const char *frame_text(const Frame *frame, const char *key);
long frame_integer(const Frame *frame, const char *key);
/* What follows "GROUP." in a field's key, or NULL if it is not in that group. */
const char *field_within(const Field *field, const char *group);
/* The values of a list, and a NULL after them. The caller frees the array alone. */
char **frame_list(const Frame *frame, const char *list, size_t *count);
