#include "adapter.h"

const char *job_option(const Job *job, const char *name) {
    char *key = format("option.%s", name);
    const char *value = frame_get(job->request, key);
    free(key);
    return value;
}

Settings job_settings(const Job *job) {
    const char *pair = frame_text(job->request, "option.settings");
    size_t room = strlen(pair) + 2;
    Settings settings = {allocate(room, sizeof(char *)), allocate(room, sizeof(char *)), 0};
    while (*pair) {
        const char *plus = strchr(pair, '+'), *end = plus ? plus : pair + strlen(pair);
        const char *colon = memchr(pair, ':', (size_t)(end - pair)),
                   *value = colon ? colon + 1 : end;
        settings.keys[settings.count] = format("%.*s", (int)((colon ? colon : end) - pair), pair);
        settings.values[settings.count++] = format("%.*s", (int)(end - value), value);
        pair = plus ? plus + 1 : end;
    }
    return settings;
}

void settings_free(Settings *settings) {
    for (size_t i = 0; i < settings->count; i++) {
        free(settings->keys[i]);
        free(settings->values[i]);
    }
    free(settings->keys);
    free(settings->values);
}

bool processor_has(const char *feature) {
    Buffer text = {0};
    char *inside = format(" %s ", feature), *last = format(" %s\n", feature);
    bool found = buffer_read_file(&text, "/proc/cpuinfo") &&
                 (strstr(text.data, inside) || strstr(text.data, last));
    free(inside);
    free(last);
    buffer_free(&text);
    return found;
}

void *open_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) fail(FAILED, "%s", dlerror());
    return library;
}

void *find_function(void *library, const char *name) { return dlsym(library, name); }

void *require_function(void *library, const char *name) {
    void *function = find_function(library, name);
    if (!function) fail(UNSUPPORTED, "the library lacks %s. Install a newer or fuller build", name);
    return function;
}
