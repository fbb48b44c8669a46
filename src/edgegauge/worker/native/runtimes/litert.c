/* LiteRT's compiled model, through the C API of version 2. */
#include "../adapter.h"

enum { CPU = 1, GPU = 2, FOR_READING = 0, FOR_WRITING = 1, MOST_LITERT_AXES = 8 };
enum { GPU_FP16 = 1, GPU_FP32 = 2, KNOWN_ABI = 1 };
/* Signed and unsigned 8-bit kernels as by default, and FORCE_FP16. */
enum { XNNPACK_FP16_FLAGS = 7 };

typedef struct {
    unsigned rank : 7, has_strides : 1;
    int32_t sizes[MOST_LITERT_AXES];
    uint32_t strides[MOST_LITERT_AXES];
} Layout;

typedef struct {
    int element_type;
    Layout layout;
} TensorType;

/* The inputs or the outputs, in the signature's order. */
typedef struct {
    size_t count;
    /* Each one's position in the file's order. */
    size_t *positions;
    TensorType *types;
    void **buffers;
} Side;

enum { OPERATOR_EVENT = 2, KERNEL_EVENT = 4, PROFILED_KERNEL_EVENT = 8 };

typedef struct {
    const char *tag;
    int kind;
    uint64_t start_us, elapsed_us;
    size_t memory[6];
    uint64_t node, subgraph;
    int source;
} ProfiledEvent;

typedef int Lookup(void *, size_t, void **);
typedef int FindRequirements(void *, size_t, size_t, void **);

static struct {
    int (*GetRuntimeAbiVersion)(const char **);
    int (*CreateEnvironment)(int, void *, void **);
    int (*CreateModelFromFile)(void *, const char *, void **);
    int (*CreateOptions)(void **);
    int (*SetOptionsHardwareAccelerators)(void *, int);
    int (*CreateOpaqueOptions)(const char *, void *, void (*)(void *), void **);
    int (*AddOpaqueOptions)(void *, void *);
    int (*CreateCompiledModel)(void *, void *, void *, void **);
    Lookup *GetModelSignature, *GetSignatureInputTensorByIndex, *GetSignatureOutputTensorByIndex;
    int (*GetTensorName)(void *, const char **);
    int (*GetRankedTensorType)(void *, TensorType *);
    int (*GetCompiledModelInputTensorLayout)(void *, size_t, size_t, Layout *);
    int (*CompiledModelResizeInputTensorNonStrict)(void *, size_t, size_t, const int *, size_t);
    int (*GetCompiledModelOutputTensorLayouts)(void *, size_t, size_t, Layout *, bool);
    FindRequirements *GetCompiledModelInputBufferRequirements;
    FindRequirements *GetCompiledModelOutputBufferRequirements;
    int (*CreateManagedTensorBufferFromRequirements)(void *, const TensorType *, void *, void **);
    int (*LockTensorBuffer)(void *, void **, int);
    int (*UnlockTensorBuffer)(void *);
    int (*RunCompiledModel)(void *, size_t, size_t, void **, size_t, void **);
    int (*CompiledModelGetDelegationMetrics)(void *, void **);
    Lookup *GetDelegationMetricsAccelerator;
    /* Given a wide, zeroed result, these read right whether they write an int or a size_t. */
    int (*GetDelegationMetricsTotalNodeCount)(void *, size_t *);
    int (*GetNumDelegationMetricsAccelerators)(void *, size_t *);
    int (*GetAcceleratorDelegationMetricsHardwareType)(void *, size_t *);
    int (*GetAcceleratorDelegationMetricsDelegatedNodeCount)(void *, size_t *);
    void (*DestroyTensorBuffer)(void *), (*DestroyCompiledModel)(void *), (*DestroyModel)(void *);
    void (*DestroyOptions)(void *);
    int (*CompiledModelGetProfiler)(void *, void **);
    int (*ResetProfiler)(void *), (*StartProfiler)(void *);
    int (*GetNumProfilerEvents)(void *, size_t *);
    int (*GetProfilerEvents)(void *, int, ProfiledEvent *);
} api;

static const Job *job;
static void *environment, *model, *options, *compiled, *profiler;
static Side inputs, outputs;
static bool on_gpu;
static char *cache_file;
static const Sample *present;
static Frame downloaded;

#define NEED(name) BIND(api, library, "LiteRt", name)
#define CALL(name, ...) check(api.name(__VA_ARGS__), #name)

static void check(int status, const char *function) {
    if (status) fail(FAILED, "LiteRt%s returned status %d", function, status);
}

static const char *open_runtime(const char *path) {
    void *library = open_library(path);
    /* Functions have changed their arguments under the same name; these two came afterwards. */
    BIND_IF_PRESENT(api, library, "LiteRt", GetRuntimeAbiVersion);
    BIND_IF_PRESENT(api, library, "LiteRt", CompiledModelGetDelegationMetrics);
    if (!api.GetRuntimeAbiVersion || !api.CompiledModelGetDelegationMetrics)
        fail(UNSUPPORTED, "the library is older than LiteRT 2.4.1, and its C API differs");
    const char *abi;
    CALL(GetRuntimeAbiVersion, &abi);
    if (strtol(abi, NULL, 10) != KNOWN_ABI)
        fail(UNSUPPORTED, "the library has LiteRT's ABI %s, and the native worker %d", abi,
             KNOWN_ABI);
    NEED(CreateEnvironment), NEED(CreateModelFromFile), NEED(CreateOptions), NEED(AddOpaqueOptions);
    NEED(SetOptionsHardwareAccelerators), NEED(CreateOpaqueOptions), NEED(CreateCompiledModel);
    NEED(GetModelSignature), NEED(GetTensorName), NEED(GetRankedTensorType), NEED(RunCompiledModel);
    NEED(GetSignatureInputTensorByIndex), NEED(GetSignatureOutputTensorByIndex);
    NEED(GetCompiledModelInputTensorLayout), NEED(GetCompiledModelOutputTensorLayouts);
    NEED(GetCompiledModelInputBufferRequirements), NEED(GetCompiledModelOutputBufferRequirements);
    NEED(CompiledModelResizeInputTensorNonStrict), NEED(CreateManagedTensorBufferFromRequirements);
    NEED(LockTensorBuffer), NEED(UnlockTensorBuffer), NEED(GetDelegationMetricsAccelerator);
    NEED(GetDelegationMetricsTotalNodeCount), NEED(GetNumDelegationMetricsAccelerators);
    NEED(GetAcceleratorDelegationMetricsHardwareType);
    NEED(GetAcceleratorDelegationMetricsDelegatedNodeCount);
    NEED(DestroyTensorBuffer), NEED(DestroyCompiledModel), NEED(DestroyModel), NEED(DestroyOptions);
    NEED(CompiledModelGetProfiler), NEED(ResetProfiler), NEED(StartProfiler);
    NEED(GetNumProfilerEvents), NEED(GetProfilerEvents);
    static char *version;
    return version = format("ABI %s", abi);
}

static void load(const Job *asked) {
    job = asked;
    on_gpu = equal(job->backend, "gpu");
    if (equal(job->backend, "nnapi"))
        fail(FALLBACK, "LiteRT's own C API has no NNAPI, so the model would have run on the CPU");
    if (equal(job->backend, "external"))
        fail(UNSUPPORTED, "an external delegate needs TensorFlow Lite's C library, or Python");
    if (job_option(job, "ops")) fail(UNSUPPORTED, "the native worker loads no custom operators");
    /* LiteRT asks for its accelerators by name alone, and so finds one that is already open. */
    const char *accelerator = frame_get(job->request, "gpu_library");
    if (on_gpu && accelerator) open_library(accelerator);
    if (!environment) CALL(CreateEnvironment, 0, NULL, &environment);
    CALL(CreateModelFromFile, environment, job->model, &model);
}

static bool wants_fp16(void) { return equal(job_option(job, "precision"), "fp16"); }

static void add_line(Buffer *lines, char *line) {
    buffer_append(lines, line, strlen(line));
    buffer_append(lines, "\n", 1);
    free(line);
}

/* In TOML, as LiteRT's own option builders write them. */
static char *write_options(void) {
    Buffer lines = {0};
    if (on_gpu) {
        add_line(&lines, format("precision = %d", wants_fp16() ? GPU_FP16 : GPU_FP32));
        return lines.data;
    }
    add_line(&lines, format("num_threads = %d", job->threads ? job->threads : 1));
    if (!equal(job->backend, "xnnpack"))
        add_line(&lines, format("kernel_mode = \"%s\"", job->backend));
    if (wants_fp16()) add_line(&lines, format("flags = %d", XNNPACK_FP16_FLAGS));
    if (equal(job_option(job, "cache"), "on")) {
        free(cache_file);
        cache_file = format("%s/weights.xnnpack", frame_text(job->request, "cache_folder"));
        add_line(&lines, format("weight_cache_file_path = \"%s\"", cache_file));
    }
    return lines.data;
}

static void compile(void) {
    void *group;
    CALL(CreateOptions, &options);
    CALL(SetOptionsHardwareAccelerators, options, on_gpu ? CPU | GPU : CPU);
    CALL(CreateOpaqueOptions, on_gpu ? "gpu_options" : "cpu_options", write_options(), free,
         &group);
    CALL(AddOpaqueOptions, options, group);
    if (job->profiling) {
        char *lines = format("enable_profiling = true\n");
        CALL(CreateOpaqueOptions, "runtime_options_string", lines, free, &group);
        CALL(AddOpaqueOptions, options, group);
    }
    int status = api.CreateCompiledModel(environment, model, options, &compiled);
    if (status && on_gpu) fail(FAILED, "the GPU accelerator could not be set up");
    check(status, "CreateCompiledModel");
    if (job->profiling) CALL(CompiledModelGetProfiler, compiled, &profiler);
}

/* A signature may order its tensors differently from the graph, whose names are `names`. */
static Side read_side(Lookup *find_tensor, const char *const *names, size_t count) {
    Side side = {count, allocate(count, sizeof(size_t)), allocate(count, sizeof(TensorType)),
                 allocate(count, sizeof(void *))};
    void *signature, *tensor;
    CALL(GetModelSignature, model, 0, &signature);
    for (size_t i = 0; i < count; i++) {
        const char *name;
        check(find_tensor(signature, i, &tensor), "GetSignatureTensorByIndex");
        CALL(GetTensorName, tensor, &name);
        CALL(GetRankedTensorType, tensor, &side.types[i]);
        if (!type_in_tflite(side.types[i].element_type)->size)
            fail(UNSUPPORTED, "LiteRT's compiled model takes only numeric inputs and outputs");
        side.positions[i] = i;
        for (size_t other = 0; other < count && !equal(names[i], name); other++)
            if (equal(names[other], name)) side.positions[i] = other;
    }
    return side;
}

static void fix_input(size_t index, const Tensor *wanted) {
    Layout *layout = &inputs.types[index].layout;
    CALL(GetCompiledModelInputTensorLayout, compiled, 0, index, layout);
    if (wanted->rank > MOST_LITERT_AXES) fail(UNSUPPORTED, "an input has too many dimensions");
    bool differs = layout->rank != wanted->rank;
    layout->rank = (unsigned)wanted->rank & 0x7f;
    for (size_t axis = 0; axis < wanted->rank; axis++) {
        differs |= layout->sizes[axis] != wanted->shape[axis];
        layout->sizes[axis] = (int32_t)wanted->shape[axis];
    }
    if (differs)
        CALL(CompiledModelResizeInputTensorNonStrict, compiled, 0, index, layout->sizes,
             wanted->rank);
}

static void make_buffers(Side *side, FindRequirements *find_requirements) {
    for (size_t i = 0; i < side->count; i++) {
        void *requirements;
        check(find_requirements(compiled, 0, i, &requirements),
              "GetCompiledModelBufferRequirements");
        CALL(CreateManagedTensorBufferFromRequirements, environment, &side->types[i], requirements,
             &side->buffers[i]);
    }
}

static void prepare(const Sample *first) {
    compile();
    const char **names = allocate(first->count, sizeof(char *));
    for (size_t i = 0; i < first->count; i++) names[i] = first->tensors[i].name;
    inputs = read_side(api.GetSignatureInputTensorByIndex, names, first->count);
    free(names);
    outputs = read_side(api.GetSignatureOutputTensorByIndex, (const char *const *)job->outputs,
                        job->output_count);
    for (size_t i = 0; i < inputs.count; i++) fix_input(i, &first->tensors[inputs.positions[i]]);
    Layout *layouts = allocate(outputs.count, sizeof(Layout));
    CALL(GetCompiledModelOutputTensorLayouts, compiled, 0, outputs.count, layouts, true);
    for (size_t i = 0; i < outputs.count; i++) outputs.types[i].layout = layouts[i];
    free(layouts);
    make_buffers(&inputs, api.GetCompiledModelInputBufferRequirements);
    make_buffers(&outputs, api.GetCompiledModelOutputBufferRequirements);
}

/* "Fully accelerated" is true of a run on XNNPACK too. Only the metrics tell where it runs. */
static size_t count_delegated(size_t *total) {
    void *metrics, *entry;
    size_t accelerators = 0, delegated = 0;
    CALL(CompiledModelGetDelegationMetrics, compiled, &metrics);
    CALL(GetDelegationMetricsTotalNodeCount, metrics, total);
    CALL(GetNumDelegationMetricsAccelerators, metrics, &accelerators);
    for (size_t i = 0; i < accelerators; i++) {
        size_t hardware = 0, nodes = 0;
        CALL(GetDelegationMetricsAccelerator, metrics, i, &entry);
        CALL(GetAcceleratorDelegationMetricsHardwareType, entry, &hardware);
        CALL(GetAcceleratorDelegationMetricsDelegatedNodeCount, entry, &nodes);
        if (hardware == (on_gpu ? GPU : CPU)) delegated += nodes;
    }
    return delegated;
}

static void report_placement(Frame *reply) {
    size_t total = 0, delegated = count_delegated(&total);
    if (on_gpu || equal(job->backend, "xnnpack")) {
        if (!delegated)
            fail(DECLINED,
                 "%s takes none of the %zu operators, so the model would have run on the %s",
                 on_gpu ? "the GPU" : "XNNPACK", total, on_gpu ? "CPU" : "builtin kernels");
        frame_put(reply, "delegated", "%zu", delegated);
        frame_put(reply, "total", "%zu", total);
    } else if (delegated) {
        fail(FALLBACK,
             "this library ignores the choice of kernels, so the model would have run on "
             "XNNPACK");
    }
    frame_put(reply, "backend", "%s", job->backend);
    frame_put(reply, "precision", wants_fp16() ? "fp16" : "fp32");
    if (!on_gpu) frame_put(reply, "threads", "%d", job->threads ? job->threads : 1);
    /* LiteRT ignores option keys that it does not know, so look for the effect. */
    int cache = cache_file ? open(cache_file, O_RDONLY | O_CLOEXEC) : -1;
    if (cache >= 0) close(cache);
    else if (cache_file) frame_put(reply, "option.cache", "off");
}

static void upload(const Sample *sample) {
    for (size_t i = 0; i < inputs.count; i++) {
        const Tensor *tensor = &sample->tensors[inputs.positions[i]];
        void *mapped;
        CALL(LockTensorBuffer, inputs.buffers[i], &mapped, FOR_WRITING);
        if (tensor->bytes) memcpy(mapped, tensor->data, tensor->bytes);
        CALL(UnlockTensorBuffer, inputs.buffers[i]);
    }
}

/* The sample outlives the calls that are made on it. */
static void set_inputs(const Sample *sample) {
    present = sample;
    if (!on_gpu) upload(sample);
}

static void download(Frame *reply) {
    for (size_t i = 0; i < outputs.count; i++) {
        const TensorType *type = &outputs.types[i];
        Tensor tensor = {.name = job->outputs[outputs.positions[i]],
                         .type = type_in_tflite(type->element_type),
                         .rank = type->layout.rank};
        for (size_t axis = 0; axis < tensor.rank; axis++)
            tensor.shape[axis] = type->layout.sizes[axis];
        void *mapped;
        CALL(LockTensorBuffer, outputs.buffers[i], &mapped, FOR_READING);
        tensor.data = mapped;
        tensor.bytes = tensor_elements(&tensor) * tensor.type->size;
        pack_tensor(reply, &tensor);
        CALL(UnlockTensorBuffer, outputs.buffers[i]);
    }
}

static void invoke(void) {
    if (profiler) api.ResetProfiler(profiler), api.StartProfiler(profiler);
    if (on_gpu) upload(present);
    CALL(RunCompiledModel, compiled, 0, inputs.count, inputs.buffers, outputs.count,
         outputs.buffers);
    /* On a GPU the call above only enqueues. Reading the outputs waits for the work. */
    if (on_gpu) {
        frame_free(&downloaded);
        download(&downloaded);
    }
}

static void read_outputs(Frame *reply) {
    if (!on_gpu) {
        download(reply);
        return;
    }
    for (size_t i = 0; i < downloaded.count; i++)
        frame_put(reply, downloaded.fields[i].key, "%s", downloaded.fields[i].value);
    buffer_append(&reply->body, downloaded.body.data, downloaded.body.size);
}

static void add_events(Buffer *events) {
    size_t count = 0, nodes = 0;
    count_delegated(&nodes);
    CALL(GetNumProfilerEvents, profiler, &count);
    ProfiledEvent *found = allocate(count, sizeof *found);
    CALL(GetProfilerEvents, profiler, (int)count, found);
    const char *plain = equal(job->backend, "reference") ? "reference" : "builtin";
    for (const ProfiledEvent *event = found; event < found + count; event++) {
        bool is_kernel = event->kind == KERNEL_EVENT || event->kind == PROFILED_KERNEL_EVENT;
        if (event->subgraph || (!is_kernel && event->kind != OPERATOR_EVENT)) continue;
        Part part = is_kernel ? KERNEL : event->node >= nodes ? PARTITION : OPERATOR;
        add_event(events, part, event->tag, 1000 * (long)event->elapsed_us, plain,
                  (long)event->node);
    }
    free(found);
}

static void free_side(Side *side) {
    for (size_t i = 0; i < side->count; i++) api.DestroyTensorBuffer(side->buffers[i]);
    free(side->positions);
    free(side->types);
    free(side->buffers);
}

static void unload(void) {
    free_side(&inputs);
    free_side(&outputs);
    api.DestroyCompiledModel(compiled);
    api.DestroyOptions(options);
    api.DestroyModel(model);
}

const Adapter LITERT = {"litert",         open_runtime, load,   prepare,
                        report_placement, set_inputs,   invoke, read_outputs,
                        unload,           add_events,   NULL,   NULL};
