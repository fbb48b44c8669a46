/* ncnn, on the CPU or through Vulkan, by its C API. */
#include "../adapter.h"

/* The first release whose C API can set the precision. */
enum { OLDEST_VERSION = 20260113, MOST_NCNN_AXES = 4 };

typedef int Getter(void *);

static struct {
    const char *(*version)(void);
    void *(*net_create)(void);
    void *(*net_get_option)(void *);
    int (*net_load_param)(void *, const char *), (*net_load_model)(void *, const char *);
    void (*option_set_num_threads)(void *, int);
    void *(*mat_create_1d)(int, void *);
    void *(*mat_create_2d)(int, int, void *);
    void *(*mat_create_3d)(int, int, int, void *);
    void *(*mat_create_4d)(int, int, int, int, void *);
    Getter *option_get_num_threads, *mat_get_dims, *mat_get_w, *mat_get_h, *mat_get_d, *mat_get_c;
    size_t (*mat_get_elemsize)(void *);
    void *(*mat_get_channel_data)(void *, int);
    void *(*extractor_create)(void *);
    int (*extractor_input)(void *, const char *, void *);
    int (*extractor_extract)(void *, const char *, void **);
    void (*net_destroy)(void *), (*mat_destroy)(void *), (*extractor_destroy)(void *);
} api;

static const struct {
    const char *option, *flag;
} SWITCHES[] = {{"winograd", "winograd_convolution"},
                {"sgemm", "sgemm_convolution"},
                {"packing", "packing_layout"}};

static const Job *job;
static void *library, *net, **inputs, **outputs;
static char **input_names;
static size_t input_count;

#define NEED(name) BIND(api, library, "ncnn_", name)

static const char *open_runtime(const char *path) {
    library = open_library(path);
    NEED(version);
    const char *dot = strrchr(api.version(), '.');
    if (strtol(dot ? dot + 1 : api.version(), NULL, 10) < OLDEST_VERSION)
        fail(UNSUPPORTED, "the library is ncnn %s; the native worker drives %d and later",
             api.version(), OLDEST_VERSION);
    NEED(net_create), NEED(net_get_option), NEED(net_load_param), NEED(net_load_model);
    NEED(option_set_num_threads), NEED(option_get_num_threads), NEED(net_destroy),
        NEED(mat_destroy);
    NEED(mat_create_1d), NEED(mat_create_2d), NEED(mat_create_3d), NEED(mat_create_4d);
    NEED(mat_get_dims), NEED(mat_get_w), NEED(mat_get_h), NEED(mat_get_d), NEED(mat_get_c);
    NEED(mat_get_elemsize), NEED(mat_get_channel_data), NEED(extractor_create);
    NEED(extractor_input), NEED(extractor_extract), NEED(extractor_destroy);
    return api.version();
}

static void *flag_function(const char *verb, const char *flag) {
    char *name = format("ncnn_option_%s_use_%s", verb, flag);
    void *function = require_function(library, name);
    free(name);
    return function;
}

static void set_flag(const char *flag, bool on) {
    ((void (*)(void *, int))flag_function("set", flag))(api.net_get_option(net), on);
}

static bool get_flag(const char *flag) {
    return ((Getter *)flag_function("get", flag))(api.net_get_option(net));
}

static void load(const Job *asked) {
    job = asked;
    net = api.net_create();
    if (job->threads) api.option_set_num_threads(api.net_get_option(net), job->threads);
    const char *precision = job_option(job, "precision");
    /* ncnn's own default is fp16 wherever it has such a path. */
    bool half = equal(precision, "fp16") || equal(precision, "auto");
    set_flag("vulkan_compute", equal(job->backend, "vulkan"));
    set_flag("fp16_storage", half);
    set_flag("fp16_packed", half);
    set_flag("fp16_arithmetic", half);
    set_flag("bf16_storage", equal(precision, "bf16"));
    for (size_t i = 0; i < COUNT(SWITCHES); i++)
        set_flag(SWITCHES[i].flag, equal(job_option(job, SWITCHES[i].option), "on"));
    if (api.net_load_param(net, job->model)) fail(FAILED, "load_param refused the graph");
}

/* ncnn keeps the batch apart from the shape. A line of "batch_axis" is "AXIS NAME". */
static size_t batch_axis(const char *name) {
    for (size_t i = 0; i < job->request->count; i++) {
        const Field *field = &job->request->fields[i];
        char *rest;
        if (!field_within(field, "batch_axis")) continue;
        size_t axis = (size_t)strtol(field->value, &rest, 10);
        if (equal(rest + 1, name)) return axis;
    }
    return MOST_AXES;
}

static void *create_mat(const Tensor *tensor) {
    int sizes[MOST_AXES];
    size_t rank = 0, batch = batch_axis(tensor->name);
    if (!equal(tensor->type->name, "float32") && !equal(tensor->type->name, "int32"))
        fail(UNSUPPORTED, "ncnn takes no %s inputs", tensor->type->name);
    if (batch < tensor->rank && tensor->shape[batch] != 1)
        fail(UNSUPPORTED, "the native worker gives ncnn only batches of 1");
    for (size_t axis = tensor->rank; axis-- > 0;)
        if (axis != batch) sizes[rank++] = (int)tensor->shape[axis];
    switch (rank) {
        case 1:
            return api.mat_create_1d(sizes[0], NULL);
        case 2:
            return api.mat_create_2d(sizes[0], sizes[1], NULL);
        case 3:
            return api.mat_create_3d(sizes[0], sizes[1], sizes[2], NULL);
        case 4:
            return api.mat_create_4d(sizes[0], sizes[1], sizes[2], sizes[3], NULL);
        default:
            fail(UNSUPPORTED, "ncnn has no tensors with %zu dimensions", tensor->rank);
    }
}

static void prepare(const Sample *first) {
    const char *dot = strrchr(job->model, '.');
    size_t stem = dot && !strchr(dot, '/') ? (size_t)(dot - job->model) : strlen(job->model);
    char *weights = format("%.*s.bin", (int)stem, job->model);
    /* This call also builds each layer's pipeline. Running after it failed would crash. */
    if (api.net_load_model(net, weights)) fail(FAILED, "load_model refused the weights");
    free(weights);
    input_count = first->count;
    input_names = allocate(input_count, sizeof(char *));
    inputs = allocate(input_count, sizeof(void *));
    outputs = allocate(job->output_count, sizeof(void *));
    for (size_t i = 0; i < input_count; i++) {
        input_names[i] = format("%s", first->tensors[i].name);
        inputs[i] = create_mat(&first->tensors[i]);
    }
}

static void report_placement(Frame *reply) {
    bool on_cpu = equal(job->backend, "cpu");
    if (!on_cpu && !get_flag("vulkan_compute"))
        fail(FALLBACK,
             "ncnn has no Vulkan or finds no device, so the model would have run on the CPU");
    bool half = get_flag("fp16_storage") || get_flag("fp16_packed");
    if (on_cpu) half &= processor_has("asimdhp") || processor_has("f16c");
    frame_put(reply, "backend", "%s", job->backend);
    frame_put(reply, "precision", get_flag("bf16_storage") ? "bf16" : half ? "fp16" : "fp32");
    if (on_cpu)
        frame_put(reply, "threads", "%d", api.option_get_num_threads(api.net_get_option(net)));
    for (size_t i = 0; i < COUNT(SWITCHES); i++) {
        char *key = format("option.%s", SWITCHES[i].option);
        frame_put(reply, key, get_flag(SWITCHES[i].flag) ? "on" : "off");
        free(key);
    }
}

/* Channels are padded apart, so each is copied by itself. */
static size_t channel_bytes(void *mat) {
    size_t plane = (size_t)api.mat_get_w(mat) * (size_t)api.mat_get_h(mat);
    return plane * (size_t)api.mat_get_d(mat) * api.mat_get_elemsize(mat);
}

static void set_inputs(const Sample *sample) {
    for (size_t i = 0; i < input_count; i++) {
        size_t bytes = channel_bytes(inputs[i]);
        for (int channel = 0; bytes && channel < api.mat_get_c(inputs[i]); channel++)
            memcpy(api.mat_get_channel_data(inputs[i], channel),
                   sample->tensors[i].data + (size_t)channel * bytes, bytes);
    }
}

static void destroy_mats(void **mats, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (mats[i]) api.mat_destroy(mats[i]);
        mats[i] = NULL;
    }
}

static void invoke(void) {
    destroy_mats(outputs, job->output_count);
    /* An extractor remembers its results, so a second call on it would compute nothing. */
    void *extractor = api.extractor_create(net);
    for (size_t i = 0; i < input_count; i++)
        api.extractor_input(extractor, input_names[i], inputs[i]);
    for (size_t i = 0; i < job->output_count; i++) {
        int code = api.extractor_extract(extractor, job->outputs[i], &outputs[i]);
        if (code) fail(FAILED, "extracting \"%s\" returned %d", job->outputs[i], code);
    }
    api.extractor_destroy(extractor);
}

static Tensor describe(void *mat, const char *name) {
    Tensor tensor = {.name = name, .type = type_named("float32")};
    int rank = api.mat_get_dims(mat);
    if (rank && api.mat_get_elemsize(mat) != tensor.type->size)
        fail(UNSUPPORTED, "ncnn's output \"%s\" is not float32", name);
    const int sizes[] = {api.mat_get_c(mat), api.mat_get_d(mat), api.mat_get_h(mat),
                         api.mat_get_w(mat)};
    const bool present[] = {rank >= 3, rank == 4, rank >= 2, true};
    size_t batch = rank ? batch_axis(name) : MOST_AXES;
    for (size_t axis = 0; axis < MOST_NCNN_AXES; axis++) {
        if (tensor.rank == batch) tensor.shape[tensor.rank++] = 1;
        if (present[axis]) tensor.shape[tensor.rank++] = sizes[axis];
    }
    if (tensor.rank == batch) tensor.shape[tensor.rank++] = 1;
    return tensor;
}

static void read_outputs(Frame *reply) {
    for (size_t i = 0; i < job->output_count; i++) {
        Tensor tensor = describe(outputs[i], job->outputs[i]);
        Buffer values = {0};
        for (int channel = 0; channel < api.mat_get_c(outputs[i]); channel++)
            buffer_append(&values, api.mat_get_channel_data(outputs[i], channel),
                          channel_bytes(outputs[i]));
        tensor.data = values.data;
        tensor.bytes = values.size;
        pack_tensor(reply, &tensor);
        buffer_free(&values);
    }
}

static void unload(void) {
    destroy_mats(inputs, input_count);
    destroy_mats(outputs, job->output_count);
    api.net_destroy(net);
    for (size_t i = 0; i < input_count; i++) free(input_names[i]);
    free(input_names);
    free(inputs);
    free(outputs);
}

const Adapter NCNN = {"ncnn",           open_runtime, load,   prepare,
                      report_placement, set_inputs,   invoke, read_outputs,
                      unload,           NULL,         NULL,   NULL};
