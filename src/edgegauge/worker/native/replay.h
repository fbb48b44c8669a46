/* Calls as an application makes them: arrays in and arrays out, each at its own shapes. */
#pragma once

#include "adapter.h"

/* Wraps an adapter, so that a timed call includes its copies and any change of shape. */
const Adapter *whole_calls(const Adapter *adapter);

/* The request's body has "OFFSET CALL DTYPE [SHAPE] BYTES NAME" and a NUL for each tensor. The
 * tensors' names point into it. */
void open_calls(Frame *request);
void close_calls(void);
bool has_calls(void);
/* Reads one call's inputs from the file. They are valid until the next is read. */
const Sample *read_call(long number);
