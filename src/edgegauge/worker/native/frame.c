#include "frame.h"

typedef struct {
    char magic[4];
    uint32_t header_size;
    uint64_t body_size;
} Prefix;

static const uint32_t MOST_HEADER_BYTES = 64u << 20;
static const uint64_t MOST_BODY_BYTES = 8ull << 30;

static void add_field(Frame *frame, char *key, char *value) {
    /* The array doubles whenever the count reaches a power of two. */
    if ((frame->count & (frame->count - 1)) == 0)
        frame->fields = reallocate(frame->fields, 2 * frame->count + 1, sizeof(Field));
    frame->fields[frame->count++] = (Field){key, value};
}

static char *unescape(const char *start, const char *end) {
    char *text = allocate((size_t)(end - start) + 1, 1), *next = text;
    while (start < end) {
        if (*start == '%' && end - start >= 3) {
            /* A C string cannot hold the third escape, a zero byte. */
            *next++ = start[1] == '2' ? '%' : start[2] == 'A' ? '\n' : ' ';
            start += 3;
        } else {
            *next++ = *start++;
        }
    }
    return text;
}

FrameState frame_take(Buffer *stream, Frame *frame) {
    Prefix prefix;
    *frame = (Frame){0};
    if (stream->size < sizeof prefix) return FRAME_INCOMPLETE;
    memcpy(&prefix, stream->data, sizeof prefix);
    if (memcmp(prefix.magic, "EGF1", 4) != 0 || prefix.header_size > MOST_HEADER_BYTES ||
        prefix.body_size > MOST_BODY_BYTES)
        return FRAME_BROKEN;
    size_t size = sizeof prefix + prefix.header_size + prefix.body_size;
    if (stream->size < size) return FRAME_INCOMPLETE;

    const char *line = stream->data + sizeof prefix, *body = line + prefix.header_size, *end;
    for (; (end = memchr(line, '\n', (size_t)(body - line))); line = end + 1) {
        const char *sign = memchr(line, '=', (size_t)(end - line));
        if (sign)
            add_field(frame, format("%.*s", (int)(sign - line), line), unescape(sign + 1, end));
    }
    buffer_append(&frame->body, body, prefix.body_size);
    buffer_drop(stream, size);
    return FRAME_TAKEN;
}

Buffer frame_encode(const Frame *frame) {
    Prefix prefix = {{'E', 'G', 'F', '1'}, 0, frame->body.size};
    Buffer bytes = {0};
    buffer_append(&bytes, &prefix, sizeof prefix);
    for (size_t i = 0; i < frame->count; i++) {
        buffer_append(&bytes, frame->fields[i].key, strlen(frame->fields[i].key));
        buffer_append(&bytes, "=", 1);
        for (const char *next = frame->fields[i].value; *next; next++) {
            const char *escape = *next == '%' ? "%25" : *next == '\n' ? "%0A" : NULL;
            buffer_append(&bytes, escape ? escape : next, escape ? 3 : 1);
        }
        buffer_append(&bytes, "\n", 1);
    }
    prefix.header_size = (uint32_t)(bytes.size - sizeof prefix);
    memcpy(bytes.data, &prefix, sizeof prefix);
    buffer_append(&bytes, frame->body.data, frame->body.size);
    return bytes;
}

void frame_free(Frame *frame) {
    for (size_t i = 0; i < frame->count; i++) {
        free(frame->fields[i].key);
        free(frame->fields[i].value);
    }
    free(frame->fields);
    buffer_free(&frame->body);
    *frame = (Frame){0};
}

void frame_put(Frame *frame, const char *key, const char *text, ...) {
    va_list values;
    va_start(values, text);
    add_field(frame, format("%s", key), format_list(text, values));
    va_end(values);
}

void frame_put_item(Frame *frame, const char *list, size_t index, const char *text, ...) {
    va_list values;
    va_start(values, text);
    add_field(frame, format("%s.%zu", list, index), format_list(text, values));
    va_end(values);
}

const char *frame_get(const Frame *frame, const char *key) {
    for (size_t i = frame->count; i-- > 0;)
        if (equal(frame->fields[i].key, key)) return frame->fields[i].value;
    return NULL;
}

const char *frame_text(const Frame *frame, const char *key) {
    const char *value = frame_get(frame, key);
    return value ? value : "";
}

long frame_integer(const Frame *frame, const char *key) {
    return strtol(frame_text(frame, key), NULL, 10);
}

const char *field_within(const Field *field, const char *group) {
    size_t length = strlen(group);
    bool inside = strncmp(field->key, group, length) == 0 && field->key[length] == '.';
    return inside ? field->key + length + 1 : NULL;
}

char **frame_list(const Frame *frame, const char *list, size_t *count) {
    char **values = allocate(frame->count + 1, sizeof(char *));
    *count = 0;
    for (size_t i = 0; i < frame->count; i++)
        if (field_within(&frame->fields[i], list)) values[(*count)++] = frame->fields[i].value;
    return values;
}
