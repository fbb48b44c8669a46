/* The one timing loop, and its variants. Each appends 64-bit nanoseconds to `times`. */
#pragma once

#include "adapter.h"

/* Each call, from inputs in place to outputs readable. */
void time_calls(const Adapter *adapter, const Sample *sample, long calls, Buffer *times);
/* Copying the inputs in and the outputs out, around each real call. */
void time_copies(const Adapter *adapter, const Sample *sample, long calls, Buffer *times);
/* One call for each frame, skipping those that a newer one has overtaken. Three figures a call:
 * its frame's number, its time, and the time from the frame's arrival until its outputs were read.
 */
void time_paced(const Adapter *adapter, const Sample *samples, size_t sample_count, long frames,
                long period_ns, Buffer *times);
