#include "events.h"

static void append(Buffer *events, char *text) {
    buffer_append(events, text, strlen(text));
    free(text);
}

static bool is_in_a_line(const Buffer *events) {
    return events->size && events->data[events->size - 1] != '\n';
}

void add_event(Buffer *events, Part part, const char *type, long ns, const char *backend,
               long node) {
    append(events, format("%s[\"", is_in_a_line(events) ? "," : "["));
    for (const char *c = type; *c; c++)
        buffer_append(events, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "?" : c, 1);
    if (part == OPERATOR) append(events, format("\",%ld,\"%s\",%ld]", ns, backend, node));
    else
        append(events,
               format("\",%ld,null,null,[],\"%s\"]", ns, part == KERNEL ? "kernel" : "partition"));
}

void end_events(Buffer *events) {
    append(events, format("%s]\n", is_in_a_line(events) ? "" : "["));
}
