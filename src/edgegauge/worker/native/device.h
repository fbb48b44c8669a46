/* The supervisor's commands that concern the device itself: its files, its lock, and undoing. */
#pragma once

#include "frame.h"

void device_size(const Frame *request, Frame *reply);
void device_put(const Frame *request, Frame *reply);
void device_get(const Frame *request, Frame *reply);
void device_lock(const Frame *request, Frame *reply);
void device_defer(const Frame *request, Frame *reply);
/* Lets the deferred scripts run, and waits for them. */
void device_release(void);
