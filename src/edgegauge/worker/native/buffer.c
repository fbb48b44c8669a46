#include "buffer.h"

enum { READ_BYTES = 1 << 16 };

void *reallocate(void *memory, size_t count, size_t size) {
    size_t bytes;
    memory =
        __builtin_mul_overflow(count, size, &bytes) ? NULL : realloc(memory, bytes ? bytes : 1);
    if (!memory) {
        static const char message[] = "error: out of memory\n";
        write_all(2, message, sizeof message - 1);
        _exit(1);
    }
    return memory;
}

void *allocate(size_t count, size_t size) {
    return memset(reallocate(NULL, count, size), 0, count * size);
}

char *format_list(const char *text, va_list values) {
    va_list again;
    va_copy(again, values);
    char nothing;
    size_t size = (size_t)vsnprintf(&nothing, 1, text, values) + 1;
    char *result = allocate(size, 1);
    vsnprintf(result, size, text, again);
    va_end(again);
    return result;
}

char *format(const char *text, ...) {
    va_list values;
    va_start(values, text);
    char *result = format_list(text, values);
    va_end(values);
    return result;
}

bool equal(const char *first, const char *second) {
    return first && second && strcmp(first, second) == 0;
}

static void reserve(Buffer *buffer, size_t more) {
    if (buffer->size + more >= buffer->capacity) {
        buffer->capacity = buffer->size + buffer->size / 2 + more + 64;
        buffer->data = reallocate(buffer->data, buffer->capacity, 1);
    }
}

void buffer_append(Buffer *buffer, const void *data, size_t size) {
    reserve(buffer, size);
    if (size) memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    buffer->data[buffer->size] = 0;
}

void buffer_drop(Buffer *buffer, size_t first_bytes) {
    if (!first_bytes) return;
    buffer->size -= first_bytes;
    memmove(buffer->data, buffer->data + first_bytes, buffer->size + 1);
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}

ssize_t buffer_read(Buffer *buffer, int descriptor) {
    reserve(buffer, READ_BYTES);
    ssize_t count = read(descriptor, buffer->data + buffer->size, READ_BYTES);
    if (count > 0) buffer->size += (size_t)count;
    buffer->data[buffer->size] = 0;
    return count;
}

bool buffer_read_file(Buffer *buffer, const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    ssize_t count;
    while ((count = buffer_read(buffer, file)) > 0) {}
    close(file);
    return count == 0;
}

bool write_all(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR) return false;
        if (count > 0) done += (size_t)count;
    }
    return true;
}
