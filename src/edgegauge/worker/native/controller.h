/* The supervisor's end of its link. Whatever it waits for, it also watches its stdin: when that
 * ends or falls silent the controller is gone, and `farewell` is called, which does not return. */
#pragma once

#include "frame.h"

void controller_open(double silence_seconds, void (*farewell)(void));
Frame controller_next_request(void);
void controller_send(const Frame *frame);
/* Returns at the first event among one or two descriptors, or at a moment; or earlier. */
void controller_wait(struct pollfd *watched, size_t count, long until_ns);
