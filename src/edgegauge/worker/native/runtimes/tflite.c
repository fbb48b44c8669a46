/* TensorFlow Lite's C API, as LiteRT 1.x ships it for Android, with its delegates. */
#include "../adapter.h"
#include "../process.h"

/* The beginnings of structs in the C API's common.h, which are stable throughout version 2. */
typedef struct {
    int size, data[];
} IntArray;

typedef struct {
    void *delegate;
    IntArray *nodes_to_replace;
} Partition;

typedef struct {
    void *tensor_lists[4], *user_data;
    Partition *partition;
    const void *custom_data;
    int custom_data_size;
    void *delegate;
} Node;

typedef struct Context {
    size_t tensor_count;
    int (*get_execution_plan)(struct Context *, IntArray **);
    void *unused[5];
    int (*get_node)(struct Context *, int, Node **, void **);
} Context;

typedef struct Delegate {
    void *data;
    int (*prepare)(Context *, struct Delegate *);
    void *buffer_functions[3];
    int64_t flags;
    void *later_fields[8];
} Delegate;

/* Options grow with each release, so each has room beyond the fields that we set. */
typedef struct {
    int32_t threads;
    uint32_t words[2];
    void *rest[32];
} XnnpackOptions;

typedef struct {
    int32_t allows_precision_loss, usage, first_priority;
    void *rest[32];
} GpuOptions;

typedef struct {
    int preference;
    const char *accelerator, *cache_folder, *model_token;
    int disallows_cpu, allows_fp16;
    void *rest[32];
} NnapiOptions;

/* TfLiteTelemetryProfilerStruct */
typedef struct {
    void *data;
    void (*report_event)(void *, const char *, uint64_t);
    void (*report_operator_event)(void *, const char *, int64_t, int64_t, uint64_t);
    void (*report_settings)(void *, const char *, const void *);
    uint32_t (*begin_operator)(void *, const char *, int64_t, int64_t);
    void (*end_operator)(void *, uint32_t);
    void (*report_kernel)(void *, const char *, uint64_t, int64_t, int64_t);
} Profiler;

/* An operator of the last call, or with no node a delegate's kernel. */
typedef struct {
    const char *tag;
    long node, ns;
} Span;

enum { NO_NODE = -1 };
enum { ALLOWS_DYNAMIC_TENSORS = 1, GPU_MOST_PRECISION = 1, GPU_LEAST_LATENCY = 2 };
enum { XNNPACK_8_BIT_KERNELS = 3, XNNPACK_FORCE_FP16 = 4, OLDEST_MINOR_VERSION = 12 };

static struct {
    const char *(*Version)(void);
    void *(*ModelCreateFromFile)(const char *);
    void (*ModelDelete)(void *);
    void *(*InterpreterOptionsCreate)(void);
    void (*InterpreterOptionsDelete)(void *);
    void (*InterpreterOptionsSetNumThreads)(void *, int32_t);
    void (*InterpreterOptionsAddDelegate)(void *, void *);
    void (*InterpreterOptionsSetUseNNAPI)(void *, bool);
    void (*InterpreterOptionsSetTelemetryProfiler)(void *, Profiler *);
    void *(*InterpreterCreate)(void *, void *);
    void (*InterpreterDelete)(void *);
    int (*InterpreterResizeInputTensor)(void *, int32_t, const int *, int32_t);
    int (*InterpreterModifyGraphWithDelegate)(void *, void *);
    int (*InterpreterAllocateTensors)(void *);
    int (*InterpreterInvoke)(void *);
    void *(*InterpreterGetInputTensor)(void *, int32_t);
    void *(*InterpreterGetOutputTensor)(void *, int32_t);
    int (*TensorType)(void *);
    int32_t (*TensorNumDims)(void *);
    int32_t (*TensorDim)(void *, int32_t);
    size_t (*TensorByteSize)(void *);
    void *(*TensorData)(void *);
    int (*TensorRealloc)(size_t, void *);
    XnnpackOptions (*XNNPackDelegateOptionsDefault)(void);
    void *(*XNNPackDelegateCreate)(const XnnpackOptions *);
    int (*XNNPackDelegateGetFlags)(void *);
    void (*XNNPackDelegateDelete)(void *);
    GpuOptions (*GpuDelegateOptionsV2Default)(void);
    void *(*GpuDelegateV2Create)(const GpuOptions *);
    void (*GpuDelegateV2Delete)(void *);
    NnapiOptions (*NnapiDelegateOptionsDefault)(void);
    void *(*NnapiDelegateCreate)(const NnapiOptions *);
    void (*NnapiDelegateDelete)(void *);
} api;

static const Job *job;
static void *library, *model, *interpreter, *delegate;
static void (*delete_delegate)(void *);
static const char *precision;
/* The main graph, and the functions that list its nodes, which only a delegate is ever shown. */
static Context *graph, graph_functions;

static Buffer spans;
static bool is_in_operator;

#define NEED(name) BIND(api, library, "TfLite", name)

static const char *open_runtime(const char *path) {
    library = open_library(path);
    NEED(Version);
    char *rest;
    if (strtol(api.Version(), &rest, 10) != 2 || strtol(rest + 1, NULL, 10) < OLDEST_MINOR_VERSION)
        fail(UNSUPPORTED,
             "the library is TensorFlow Lite %s; the native worker drives 2.%d and "
             "later versions 2",
             api.Version(), OLDEST_MINOR_VERSION);
    NEED(ModelCreateFromFile), NEED(ModelDelete), NEED(InterpreterOptionsCreate);
    NEED(InterpreterOptionsDelete), NEED(InterpreterOptionsSetNumThreads);
    NEED(InterpreterOptionsAddDelegate), NEED(InterpreterCreate), NEED(InterpreterDelete);
    NEED(InterpreterResizeInputTensor), NEED(InterpreterModifyGraphWithDelegate);
    NEED(InterpreterAllocateTensors), NEED(InterpreterInvoke), NEED(InterpreterGetInputTensor);
    NEED(InterpreterGetOutputTensor), NEED(TensorType), NEED(TensorNumDims), NEED(TensorDim);
    NEED(TensorByteSize), NEED(TensorData);
    BIND_IF_PRESENT(api, library, "TfLite", NnapiDelegateCreate);
    static char *version;
    return version = format("TFLite %s", api.Version());
}

static int observe_graph(Context *context, Delegate *observer) {
    (void)observer;
    if (!graph) graph_functions = *(graph = context);
    return 0;
}

static bool wants_fp16(void) { return equal(job_option(job, "precision"), "fp16"); }

static void skip_event(void *self, const char *name, uint64_t status) {
    (void)self, (void)name, (void)status;
}

static void skip_operator_event(void *self, const char *name, int64_t node, int64_t subgraph,
                                uint64_t status) {
    (void)self, (void)name, (void)node, (void)subgraph, (void)status;
}

static void skip_settings(void *self, const char *name, const void *settings) {
    (void)self, (void)name, (void)settings;
}

/* Returns 0 for one that is left out: what begins inside another operator is part of that. */
static uint32_t begin_operator(void *self, const char *tag, int64_t node, int64_t subgraph) {
    (void)self;
    if (subgraph || is_in_operator) return 0;
    is_in_operator = true;
    buffer_append(&spans, &(Span){tag, (long)node, -now_ns()}, sizeof(Span));
    return (uint32_t)(spans.size / sizeof(Span));
}

static void end_operator(void *self, uint32_t handle) {
    (void)self;
    if (!handle || handle > spans.size / sizeof(Span)) return;
    ((Span *)spans.data)[handle - 1].ns += now_ns();
    is_in_operator = false;
}

static void report_kernel(void *self, const char *tag, uint64_t us, int64_t index,
                          int64_t subgraph) {
    (void)self, (void)index;
    /* A delegate may free its names once it has reported them. */
    if (!subgraph)
        buffer_append(&spans, &(Span){format("%s", tag), NO_NODE, 1000 * (long)us}, sizeof(Span));
}

static void forget_spans(void) {
    for (size_t i = 0; i < spans.size / sizeof(Span); i++)
        if (((Span *)spans.data)[i].node == NO_NODE) free((char *)((Span *)spans.data)[i].tag);
    spans.size = 0;
}

static void add_events(Buffer *events) {
    for (size_t i = 0; i < spans.size / sizeof(Span); i++) {
        const Span *span = (Span *)spans.data + i;
        Node *node = NULL;
        void *kernel;
        if (span->node != NO_NODE) graph_functions.get_node(graph, (int)span->node, &node, &kernel);
        Part part = !node ? KERNEL : node->delegate ? PARTITION : OPERATOR;
        add_event(events, part, span->tag, span->ns, "builtin", span->node);
    }
}

static void load(const Job *asked) {
    /* It takes no nodes. The C API has no other way to tell what the real delegate took. */
    static Delegate observer = {.prepare = observe_graph, .flags = ALLOWS_DYNAMIC_TENSORS};
    job = asked;
    if (equal(job->backend, "reference"))
        fail(UNSUPPORTED, "TensorFlow Lite's C API has no reference kernels");
    if (job_option(job, "ops")) fail(UNSUPPORTED, "the native worker loads no custom operators");
    if (!(model = api.ModelCreateFromFile(job->model)))
        fail(FAILED, "the library refused the file");
    void *options = api.InterpreterOptionsCreate();
    api.InterpreterOptionsSetNumThreads(options, job->threads ? job->threads : -1);
    api.InterpreterOptionsAddDelegate(options, &observer);
    if (equal(job->backend, "nnapi") && !api.NnapiDelegateCreate) {
        if (job_option(job, "accelerator"))
            fail(UNSUPPORTED, "this library cannot be told which NNAPI accelerator to use");
        NEED(InterpreterOptionsSetUseNNAPI);
        api.InterpreterOptionsSetUseNNAPI(options, true);
    }
    if (job->profiling) {
        static Profiler profiler = {NULL,          skip_event,     skip_operator_event,
                                    skip_settings, begin_operator, end_operator,
                                    report_kernel};
        NEED(InterpreterOptionsSetTelemetryProfiler);
        api.InterpreterOptionsSetTelemetryProfiler(options, &profiler);
    }
    precision = "fp32";
    interpreter = api.InterpreterCreate(model, options);
    api.InterpreterOptionsDelete(options);
    if (!interpreter) fail(FAILED, "the interpreter could not be made");
}

static void create_xnnpack(void) {
    NEED(XNNPackDelegateOptionsDefault), NEED(XNNPackDelegateCreate), NEED(XNNPackDelegateDelete);
    XnnpackOptions options = api.XNNPackDelegateOptionsDefault();
    options.threads = job->threads;
    /* A release put another field before the flags, which are known by their default bits. */
    uint32_t *flags = &options.words[!(options.words[0] & XNNPACK_8_BIT_KERNELS)];
    if (wants_fp16() && (*flags & XNNPACK_8_BIT_KERNELS)) *flags |= XNNPACK_FORCE_FP16;
    delegate = api.XNNPackDelegateCreate(&options);
    delete_delegate = api.XNNPackDelegateDelete;
    if (!delegate || !wants_fp16()) return;
    NEED(XNNPackDelegateGetFlags);
    if (api.XNNPackDelegateGetFlags(delegate) & XNNPACK_FORCE_FP16) precision = "fp16";
}

static void create_gpu(void) {
    const char *path = frame_get(job->request, "gpu_library");
    if (!path)
        fail(FALLBACK,
             "the GPU delegate's library is not installed, so the model would have run "
             "on the CPU");
    void *gpu = open_library(path);
    BIND(api, gpu, "TfLite", GpuDelegateOptionsV2Default);
    BIND(api, gpu, "TfLite", GpuDelegateV2Create);
    BIND(api, gpu, "TfLite", GpuDelegateV2Delete);
    GpuOptions options = api.GpuDelegateOptionsV2Default();
    options.allows_precision_loss = wants_fp16();
    options.first_priority = wants_fp16() ? GPU_LEAST_LATENCY : GPU_MOST_PRECISION;
    precision = wants_fp16() ? "fp16" : "fp32";
    delegate = api.GpuDelegateV2Create(&options);
    delete_delegate = api.GpuDelegateV2Delete;
}

static void create_nnapi(void) {
    NEED(NnapiDelegateOptionsDefault), NEED(NnapiDelegateDelete);
    NnapiOptions options = api.NnapiDelegateOptionsDefault();
    options.accelerator = job_option(job, "accelerator");
    /* Or NNAPI's own slow CPU code would be timed as an accelerator. */
    options.disallows_cpu = true;
    options.allows_fp16 = wants_fp16();
    precision = wants_fp16() ? "fp16" : "fp32";
    delegate = api.NnapiDelegateCreate(&options);
    delete_delegate = api.NnapiDelegateDelete;
}

static void print_error(const char *message) { write_all(2, message, strlen(message)); }

static void create_external(void) {
    const char *path = job_option(job, "library");
    if (!path) fail(UNSUPPORTED, "name the delegate's file: litert:external,library=PATH");
    struct {
        void *(*create_delegate)(char **, char **, size_t, void (*)(const char *));
        void (*destroy_delegate)(void *);
    } plugin;
    void *external = open_library(path);
    BIND(plugin, external, "tflite_plugin_", create_delegate);
    BIND(plugin, external, "tflite_plugin_", destroy_delegate);
    Settings settings = job_settings(job);
    delegate = plugin.create_delegate(settings.keys, settings.values, settings.count, print_error);
    delete_delegate = plugin.destroy_delegate;
    settings_free(&settings);
    precision = NULL;
}

static void apply_delegate(void) {
    if (equal(job->backend, "xnnpack")) create_xnnpack();
    else if (equal(job->backend, "gpu")) create_gpu();
    else if (equal(job->backend, "external")) create_external();
    else if (equal(job->backend, "nnapi") && api.NnapiDelegateCreate) create_nnapi();
    else return;
    if (!delegate) fail(FAILED, "the %s delegate could not be made", job->backend);
    if (api.InterpreterModifyGraphWithDelegate(interpreter, delegate))
        fail(FAILED, "the %s delegate could not be applied", job->backend);
}

static Tensor describe(void *theirs) {
    Tensor tensor = {.type = type_in_tflite(api.TensorType(theirs))};
    int32_t rank = api.TensorNumDims(theirs);
    tensor_set_rank(&tensor, rank < 0 ? 0 : (size_t)rank);
    for (int32_t axis = 0; axis < rank; axis++) tensor.shape[axis] = api.TensorDim(theirs, axis);
    tensor.data = api.TensorData(theirs);
    tensor.bytes = api.TensorByteSize(theirs);
    return tensor;
}

/* Returns whether any input had another shape. */
static bool resize_inputs(const Sample *sample) {
    bool has_changed = false;
    for (int32_t i = 0; (size_t)i < sample->count; i++) {
        const Tensor *wanted = &sample->tensors[i];
        Tensor stored = describe(api.InterpreterGetInputTensor(interpreter, i));
        if (same_shape(&stored, wanted)) continue;
        has_changed = true;
        int sizes[MOST_AXES];
        for (size_t axis = 0; axis < wanted->rank; axis++) sizes[axis] = (int)wanted->shape[axis];
        if (api.InterpreterResizeInputTensor(interpreter, i, sizes, (int32_t)wanted->rank))
            fail(FAILED, "input \"%s\" could not be resized", wanted->name);
    }
    return has_changed;
}

static void allocate_tensors(void) {
    if (api.InterpreterAllocateTensors(interpreter)) fail(FAILED, "tensors could not be allocated");
}

static void prepare(const Sample *first) {
    resize_inputs(first);
    /* After the resize: a delegate plans for the shapes that it first sees. */
    apply_delegate();
    allocate_tensors();
}

static void report_placement(Frame *reply) {
    IntArray *plan;
    if (!graph || graph_functions.get_execution_plan(graph, &plan))
        fail(UNSUPPORTED, "this library does not show where the operators run");
    int delegated = 0, plain = 0, foreign = 0;
    for (int i = 0; i < plan->size; i++) {
        Node *node;
        void *kernel;
        graph_functions.get_node(graph, plan->data[i], &node, &kernel);
        if (!node->delegate) plain++;
        else if (node->delegate == delegate || (!delegate && equal(job->backend, "nnapi")))
            delegated += node->partition->nodes_to_replace->size;
        else foreign += node->partition->nodes_to_replace->size;
    }
    int total = delegated + plain + foreign;
    if (equal(job->backend, "builtin")) {
        if (foreign)
            fail(FALLBACK,
                 "this library applies a delegate unasked, so the model would have run "
                 "on that");
    } else if (delegated) {
        frame_put(reply, "delegated", "%d", delegated);
        frame_put(reply, "total", "%d", total);
    } else {
        fail(DECLINED,
             "the %s delegate takes none of the %d operators, so the model would have "
             "run on the builtin kernels",
             job->backend, total);
    }
    frame_put(reply, "backend", "%s", job->backend);
    if (precision) frame_put(reply, "precision", "%s", precision);
    if (!equal(job->backend, "gpu") && !equal(job->backend, "nnapi"))
        frame_put(reply, "threads", "%d", job->threads ? job->threads : 1);
    if (job_option(job, "cache")) frame_put(reply, "option.cache", "off");
}

/* A string tensor is a count, the offset of each string and of the end, and then the bytes. */
static void set_strings(void *theirs, const Tensor *tensor) {
    int32_t count = (int32_t)tensor_elements(tensor);
    uint32_t offset = (uint32_t)(count + 2) * sizeof(int32_t), length;
    Buffer packed = {0}, texts = {0};
    buffer_append(&packed, &count, sizeof count);
    buffer_append(&packed, &offset, sizeof offset);
    for (const char *cursor = tensor->data; count--;) {
        const char *text = next_string(&cursor, &length);
        buffer_append(&texts, text, length);
        offset += length;
        buffer_append(&packed, &offset, sizeof offset);
    }
    buffer_append(&packed, texts.data, texts.size);
    NEED(TensorRealloc);
    api.TensorRealloc(packed.size, theirs);
    if (api.TensorByteSize(theirs) != packed.size) fail(FAILED, "a string input could not be set");
    memcpy(api.TensorData(theirs), packed.data, packed.size);
    buffer_free(&packed);
    buffer_free(&texts);
}

static void set_inputs(const Sample *sample) {
    for (size_t i = 0; i < sample->count; i++) {
        const Tensor *tensor = &sample->tensors[i];
        void *theirs = api.InterpreterGetInputTensor(interpreter, (int32_t)i);
        if (!tensor->type->size) set_strings(theirs, tensor);
        else if (api.TensorByteSize(theirs) != tensor->bytes)
            fail(FAILED, "input \"%s\" has another size than the model's", tensor->name);
        else if (tensor->bytes) memcpy(api.TensorData(theirs), tensor->data, tensor->bytes);
    }
}

static void invoke(void) {
    if (spans.size) forget_spans();
    if (api.InterpreterInvoke(interpreter)) fail(FAILED, "the interpreter reported an error");
}

static void read_outputs(Frame *reply) {
    for (size_t i = 0; i < job->output_count; i++) {
        Tensor tensor = describe(api.InterpreterGetOutputTensor(interpreter, (int32_t)i));
        tensor.name = job->outputs[i];
        Buffer strings = {0};
        if (!tensor.type->size) {
            for (size_t n = 0; n < tensor_elements(&tensor); n++) {
                uint32_t ends[2];
                memcpy(ends, tensor.data + (n + 1) * sizeof(int32_t), sizeof ends);
                append_string(&strings, tensor.data + ends[0], ends[1] - ends[0]);
            }
            tensor.data = strings.data;
            tensor.bytes = strings.size;
        }
        pack_tensor(reply, &tensor);
        buffer_free(&strings);
    }
}

static void call(const Sample *sample) {
    if (resize_inputs(sample)) allocate_tensors();
    set_inputs(sample);
    invoke();
}

static void unload(void) {
    api.InterpreterDelete(interpreter);
    if (delegate) delete_delegate(delegate);
    api.ModelDelete(model);
    delegate = graph = NULL;
}

const Adapter TFLITE = {"tflite",         open_runtime, load,   prepare,
                        report_placement, set_inputs,   invoke, read_outputs,
                        unload,           add_events,   NULL,   call};
