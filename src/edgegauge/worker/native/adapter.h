/* What a runtime's adapter implements. It holds no clock, and one model for the process's life.
 *
 * Its backends and options are declared in ../runtimes/NAME.py, and checked by the controller. */
#pragma once

#include "events.h"
#include "tensor.h"

typedef enum { FAILED, UNSUPPORTED, FALLBACK, DECLINED } Failure;

typedef struct {
    const Frame *request;
    const char *model, *backend;
    /* 0 leaves the choice to the runtime. */
    int threads;
    bool profiling;
    /* The file's outputs, in its order. */
    char **outputs;
    size_t output_count;
} Job;

typedef struct {
    const char *name;
    /* Opens the library, checks that its version can be driven, and returns that version. */
    const char *(*open)(const char *library);
    void (*load)(const Job *job);
    /* Fixes the shapes to those of a first sample, compiles and allocates. */
    void (*prepare)(const Sample *first);
    /* Reads back where and how the model runs, or fails with FALLBACK. */
    void (*report_placement)(Frame *reply);
    void (*set_inputs)(const Sample *sample);
    /* Returns when the outputs are readable. */
    void (*invoke)(void);
    void (*read_outputs)(Frame *reply);
    /* Undoes `load` and `prepare`, which then run again: that is how state is reset. */
    void (*unload)(void);
    /* A profiler has one of these: the last call's events, or the path of a trace of all calls. */
    void (*add_events)(Buffer *events);
    const char *(*end_trace)(void);
    /* Computes a sample of any shapes. Without it, the model is loaded again for each change. */
    void (*call)(const Sample *sample);
} Adapter;

extern const Adapter LITERT, TFLITE, ONNXRUNTIME, NCNN;

/* Answers the present request with an error, and ends the worker. */
_Noreturn void fail(Failure kind, const char *text, ...) PRINTF(2, 3);

/* NULL if it was not given. */
const char *job_option(const Job *job, const char *name);

typedef struct {
    char **keys, **values;
    size_t count;
} Settings;

/* The option "settings", KEY:VALUE+..., with room for two more pairs. */
Settings job_settings(const Job *job);
void settings_free(Settings *settings);

/* By its name in /proc/cpuinfo. */
bool processor_has(const char *feature);

void *open_library(const char *path);
/* The first fails the request where the second returns NULL. */
void *require_function(void *library, const char *name);
void *find_function(void *library, const char *name);

/* Sets a member of a struct of function pointers that is named after the function. */
#define BIND(table, library, prefix, name) \
    (table).name = (__typeof__((table).name))require_function(library, prefix #name)
#define BIND_IF_PRESENT(table, library, prefix, name) \
    (table).name = (__typeof__((table).name))find_function(library, prefix #name)
