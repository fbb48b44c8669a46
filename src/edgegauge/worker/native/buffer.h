/* Growing runs of bytes and text. Where memory runs out, the process says so and ends. */
#pragma once

#include "system.h"

/* A zero byte always follows the data, so that it can be read as a string. */
typedef struct {
    char *data;
    size_t size, capacity;
} Buffer;

void *allocate(size_t count, size_t size);
void *reallocate(void *memory, size_t count, size_t size);
char *format(const char *text, ...) PRINTF(1, 2);
char *format_list(const char *text, va_list values) PRINTF(1, 0);
bool equal(const char *first, const char *second);

void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_drop(Buffer *buffer, size_t first_bytes);
void buffer_free(Buffer *buffer);
/* One read, with its result. */
ssize_t buffer_read(Buffer *buffer, int descriptor);
bool buffer_read_file(Buffer *buffer, const char *path);
bool write_all(int descriptor, const void *data, size_t size);
