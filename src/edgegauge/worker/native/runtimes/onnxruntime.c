/* ONNX Runtime, through its table of functions, to which releases only append. */
#include "../adapter.h"

enum { OLDEST_VERSION = 16, VERSION_WITH_PLACEMENT = 24, WARNINGS_AND_UP = 2 };
enum { NNAPI_FP16 = 1, NNAPI_WITHOUT_CPU = 4 };

/* Each function's place in the table, and its arguments. Most return an error, or NULL. */
#define ENTRY(index, result, ...) ((result (*)(__VA_ARGS__))table[index])
#define GetErrorMessage ENTRY(2, const char *, void *)
#define CreateEnv ENTRY(3, void *, int, const char *, void **)
#define DisableTelemetryEvents ENTRY(6, void *, void *)
#define CreateSession ENTRY(7, void *, void *, const char *, void *, void **)
#define Run ENTRY(9, void *, void *, void *, char **, void **, size_t, char **, size_t, void **)
#define CreateSessionOptions ENTRY(10, void *, void **)
#define EnableProfiling ENTRY(14, void *, void *, const char *)
#define DisableCpuMemArena ENTRY(19, void *, void *)
#define SetSessionGraphOptimizationLevel ENTRY(23, void *, void *, int)
#define SetIntraOpNumThreads ENTRY(24, void *, void *, int)
#define CreateTensorAsOrtValue ENTRY(48, void *, void *, const int64_t *, size_t, int, void **)
#define CreateTensorWithData \
    ENTRY(49, void *, void *, const void *, size_t, const int64_t *, size_t, int, void **)
#define IsTensor ENTRY(50, void *, void *, int *)
#define GetTensorMutableData ENTRY(51, void *, void *, void **)
#define FillStringTensor ENTRY(52, void *, void *, char **, size_t)
#define GetStringTensorDataLength ENTRY(53, void *, void *, size_t *)
#define GetStringTensorContent ENTRY(54, void *, void *, void *, size_t, size_t *, size_t)
#define GetTensorElementType ENTRY(60, void *, void *, int *)
#define GetDimensionsCount ENTRY(61, void *, void *, size_t *)
#define GetDimensions ENTRY(62, void *, void *, int64_t *, size_t)
#define GetTensorTypeAndShape ENTRY(65, void *, void *, void **)
#define CreateCpuMemoryInfo ENTRY(69, void *, int, int, void **)
#define GetAllocatorWithDefaultOptions ENTRY(78, void *, void **)
#define ReleaseSession ENTRY(95, void, void *)
#define ReleaseValue ENTRY(96, void, void *)
#define ReleaseTensorTypeAndShapeInfo ENTRY(99, void, void *)
#define ReleaseSessionOptions ENTRY(100, void, void *)
#define SessionEndProfiling ENTRY(110, void *, void *, void *, char **)
#define GetAvailableProviders ENTRY(125, void *, char ***, int *)
#define AddSessionConfigEntry ENTRY(130, void *, void *, const char *, const char *)
#define AppendExecutionProvider ENTRY(216, void *, void *, const char *, char **, char **, size_t)
#define RegisterCustomOpsLibrary ENTRY(228, void *, void *, const char *)
#define RegisterProviderLibrary ENTRY(301, void *, void *, const char *, const char *)
#define GetEpDevices ENTRY(303, void *, void *, void ***, size_t *)
#define AppendProviderForDevices \
    ENTRY(304, void *, void *, void *, void **, size_t, char **, char **, size_t)
#define GetHardwareType ENTRY(307, int, void *)
#define GetDeviceEpName ENTRY(312, const char *, void *)
#define GetDeviceHardware ENTRY(316, void *, void *)
#define GetEpGraphAssignmentInfo ENTRY(407, void *, void *, void ***, size_t *)
#define GetAssignedEpName ENTRY(408, void *, void *, const char **)
#define GetAssignedNodes ENTRY(409, void *, void *, void ***, size_t *)

typedef void (*Function)(void);

typedef struct {
    const Function *(*get_table)(uint32_t version);
    const char *(*get_version)(void);
} Base;

#define QNN "QNNExecutionProvider"
#ifdef __x86_64__
static const bool NPU_IS_EMULATED = true;
#else
static const bool NPU_IS_EMULATED = false;
#endif

static const Function *table;
static long version;
static const Job *job;
static void *library, *environment, *session, **inputs, **outputs;
static char **input_names, **providers, *folder;
static size_t input_count;
static int provider_count;

static void check(void *error) {
    if (error) fail(FAILED, "%s", GetErrorMessage(error));
}

static const char *open_runtime(const char *path) {
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    library = open_library(path);
    folder = format("%.*s", (int)(strrchr(path, '/') - path), path);
    struct {
        const Base *(*GetApiBase)(void);
    } entry;
    BIND(entry, library, "Ort", GetApiBase);
    const Base *base = entry.GetApiBase();
    const char *text = base->get_version();
    version = strncmp(text, "1.", 2) == 0 ? strtol(text + 2, NULL, 10) : VERSION_WITH_PLACEMENT;
    if (version > VERSION_WITH_PLACEMENT) version = VERSION_WITH_PLACEMENT;
    if (version < OLDEST_VERSION || !(table = base->get_table((uint32_t)version)))
        fail(UNSUPPORTED, "the library is ONNX Runtime %s; the native worker drives 1.%d and later",
             text, OLDEST_VERSION);
    check(CreateEnv(WARNINGS_AND_UP, "edgegauge", &environment));
    check(DisableTelemetryEvents(environment));
    check(GetAvailableProviders(&providers, &provider_count));
    return text;
}

static bool is_on(const char *option) { return equal(job_option(job, option), "on"); }

/* An .ort file holds the optimiser's result, which no level undoes or takes further. */
static bool is_optimised(void) {
    const char *suffix = strrchr(job->model, '.');
    return suffix && equal(suffix, ".ort");
}

static bool wants_fp16(void) { return equal(job_option(job, "precision"), "fp16"); }

/* Whether a backend's name is that of a provider, with or without "ExecutionProvider". */
static bool names_provider(const char *backend, const char *provider) {
    size_t length = strlen(backend);
    return strncasecmp(provider, backend, length) == 0 &&
           (!provider[length] || equal(provider + length, "ExecutionProvider"));
}

static bool on_qnn(void) { return names_provider(job->backend, QNN); }

/* The best device of QNN's plug-in, if that lies beside the library. */
static void *plugin_device(void) {
    static void *best;
    if (best) return best;
    char *path = format("%s/libonnxruntime_providers_qnn.so", folder);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        void **devices;
        size_t count;
        close(file);
        check(RegisterProviderLibrary(environment, QNN, path));
        check(GetEpDevices(environment, &devices, &count));
        /* The types are in the order CPU, GPU, NPU. */
        for (size_t i = 0; i < count; i++)
            if (equal(GetDeviceEpName(devices[i]), QNN) &&
                (!best || GetHardwareType(GetDeviceHardware(devices[i])) >
                              GetHardwareType(GetDeviceHardware(best))))
                best = devices[i];
    }
    free(path);
    return best;
}

static bool has_setting(const Settings *settings, const char *key) {
    for (size_t i = 0; i < settings->count; i++)
        if (equal(settings->keys[i], key)) return true;
    return false;
}

static void add_setting(Settings *settings, const char *key, char *value) {
    settings->keys[settings->count] = format("%s", key);
    settings->values[settings->count++] = value;
}

static void add_qnn_settings(Settings *settings) {
    const char *chip = job_option(job, "chip");
    /* Without a chip the emulator keeps 32 bits, and hides what would overflow. */
    if (NPU_IS_EMULATED && !chip)
        fail(FALLBACK, "there is no Snapdragon NPU here. Add chip= for an emulator of one");
    if (chip && (has_setting(settings, "soc_model") || has_setting(settings, "htp_arch")))
        fail(UNSUPPORTED, "chip= says which chip it is, so leave that out of settings=");
    if (chip)
        add_setting(settings, "soc_model", format("%s", frame_text(job->request, "number.chip")));
    if (!has_setting(settings, "backend_path") && !has_setting(settings, "backend_type"))
        add_setting(settings, "backend_path", format("%s/libQnnHtp.so", folder));
}

static void select_provider(void *options) {
    int found = 0;
    while (found < provider_count && !names_provider(job->backend, providers[found])) found++;
    bool is_built_in = found < provider_count;
    void *device =
        !is_built_in && on_qnn() && version >= VERSION_WITH_PLACEMENT ? plugin_device() : NULL;
    if (!is_built_in && !device)
        fail(FALLBACK, "this build has no %s provider, so the model would have run on the CPU",
             job->backend);
    if (version < VERSION_WITH_PLACEMENT)
        fail(UNSUPPORTED, "ONNX Runtime says where nodes run only from 1.%d on",
             VERSION_WITH_PLACEMENT);
    check(AddSessionConfigEntry(options, "session.record_ep_graph_assignment_info", "1"));
    if (is_built_in && names_provider("nnapi", providers[found])) {
        struct {
            void *(*Nnapi)(void *, uint32_t);
        } append;
        BIND(append, library, "OrtSessionOptionsAppendExecutionProvider_", Nnapi);
        /* Or NNAPI's own slow CPU code would be timed as an accelerator. */
        check(append.Nnapi(options, NNAPI_WITHOUT_CPU | (wants_fp16() ? NNAPI_FP16 : 0)));
        return;
    }
    Settings settings = job_settings(job);
    if (on_qnn()) {
        add_qnn_settings(&settings);
    } else if (names_provider("xnnpack", providers[found]) && job->threads) {
        /* Or the idle threads of the session's own pool would compete with XNNPACK's. */
        check(AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "0"));
        add_setting(&settings, "intra_op_num_threads", format("%d", job->threads));
    }
    if (device)
        check(AppendProviderForDevices(options, environment, &device, 1, settings.keys,
                                       settings.values, settings.count));
    else
        check(AppendExecutionProvider(options, providers[found], settings.keys, settings.values,
                                      settings.count));
    settings_free(&settings);
}

static void load(const Job *asked) {
    job = asked;
    const char *level = is_optimised() ? "all" : job_option(job, "optimize");
    void *options;
    check(CreateSessionOptions(&options));
    check(SetIntraOpNumThreads(options, job->threads));
    check(SetSessionGraphOptimizationLevel(options, equal(level, "off")        ? 0
                                                    : equal(level, "basic")    ? 1
                                                    : equal(level, "extended") ? 2
                                                                               : 99));
    if (equal(job_option(job, "arena"), "off")) check(DisableCpuMemArena(options));
    if (is_on("fast_math"))
        check(AddSessionConfigEntry(options, "mlas.enable_gemm_fastmath_arm64_bfloat16", "1"));
    if (is_on("exact_int8"))
        check(AddSessionConfigEntry(options, "session.x64quantprecision", "1"));
    if (job_option(job, "ops")) check(RegisterCustomOpsLibrary(options, job_option(job, "ops")));
    if (job->profiling) {
        char *prefix = format("%s/trace%d", frame_text(job->request, "cache_folder"), getpid());
        check(EnableProfiling(options, prefix));
        free(prefix);
    }
    if (!equal(job->backend, "cpu")) select_provider(options);
    check(CreateSession(environment, job->model, options, &session));
    ReleaseSessionOptions(options);
}

static void *new_value(const Tensor *tensor) {
    void *allocator, *value;
    check(GetAllocatorWithDefaultOptions(&allocator));
    check(
        CreateTensorAsOrtValue(allocator, tensor->shape, tensor->rank, tensor->type->onnx, &value));
    return value;
}

static void prepare(const Sample *first) {
    input_count = first->count;
    input_names = allocate(input_count, sizeof(char *));
    inputs = allocate(input_count, sizeof(void *));
    outputs = allocate(job->output_count, sizeof(void *));
    for (size_t i = 0; i < input_count; i++) {
        input_names[i] = format("%s", first->tensors[i].name);
        inputs[i] = new_value(&first->tensors[i]);
    }
}

static void report_placement(Frame *reply) {
    frame_put(reply, "backend", "%s", job->backend);
    if (is_optimised()) frame_put(reply, "option.optimize", "as-saved");
    if (job->threads) frame_put(reply, "threads", "%d", job->threads);
    if (equal(job->backend, "cpu")) {
        bool fast = is_on("fast_math") && processor_has("bf16");
        frame_put(reply, "precision", fast ? "bf16" : "fp32");
        frame_put(reply, "option.fast_math", fast ? "on" : "off");
        return;
    }
    void **parts, **nodes;
    size_t part_count, total = 0, delegated = 0, pieces = 0;
    check(GetEpGraphAssignmentInfo(session, &parts, &part_count));
    for (size_t i = 0, count; i < part_count; i++) {
        const char *provider;
        check(GetAssignedEpName(parts[i], &provider));
        check(GetAssignedNodes(parts[i], &nodes, &count));
        total += count;
        if (!names_provider("cpu", provider)) delegated += count, pieces++;
    }
    if (!delegated)
        fail(DECLINED,
             "the %s provider takes none of the %zu nodes, so the model would have run on "
             "the CPU provider",
             job->backend, total);
    frame_put(reply, "delegated", "%zu", delegated);
    frame_put(reply, "total", "%zu", total);
    if (equal(job->backend, "xnnpack") || equal(job->backend, "nnapi"))
        frame_put(reply, "precision", wants_fp16() ? "fp16" : "fp32");
    if (!on_qnn()) return;
    frame_put(reply, "precision", "fp16");
    frame_put(reply, "pieces", "%zu", pieces);
    if (NPU_IS_EMULATED) {
        frame_put(reply, "device", "the emulator of %s's NPU", job_option(job, "chip"));
        frame_put(reply, "checked_only", "1");
    }
}

static void set_strings(void *value, const Tensor *tensor) {
    size_t count = tensor_elements(tensor);
    char **texts = allocate(count, sizeof(char *));
    const char *cursor = tensor->data;
    for (size_t i = 0; i < count; i++) {
        uint32_t length;
        const char *text = next_string(&cursor, &length);
        texts[i] = format("%.*s", (int)length, text);
    }
    check(FillStringTensor(value, texts, count));
    for (size_t i = 0; i < count; i++) free(texts[i]);
    free(texts);
}

static void copy_into(void *value, const Tensor *tensor) {
    void *data;
    if (!tensor->type->size) {
        set_strings(value, tensor);
    } else if (tensor->bytes) {
        check(GetTensorMutableData(value, &data));
        memcpy(data, tensor->data, tensor->bytes);
    }
}

static void set_inputs(const Sample *sample) {
    for (size_t i = 0; i < input_count; i++) copy_into(inputs[i], &sample->tensors[i]);
}

static void release(void **values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (values[i]) ReleaseValue(values[i]);
        values[i] = NULL;
    }
}

static void invoke(void) {
    /* Given the last call's outputs, it would refuse ones of another shape. */
    release(outputs, job->output_count);
    check(Run(session, NULL, input_names, inputs, input_count, job->outputs, job->output_count,
              outputs));
}

/* The inputs are lent and not copied, where their type and their alignment allow that. */
static void call(const Sample *sample) {
    static void *memory;
    if (!memory) check(CreateCpuMemoryInfo(0, 0, &memory));
    release(inputs, input_count);
    for (size_t i = 0; i < input_count; i++) {
        const Tensor *tensor = &sample->tensors[i];
        if (tensor->type->size && (uintptr_t)tensor->data % tensor->type->size == 0)
            check(CreateTensorWithData(memory, tensor->data, tensor->bytes, tensor->shape,
                                       tensor->rank, tensor->type->onnx, &inputs[i]));
        else copy_into(inputs[i] = new_value(tensor), tensor);
    }
    invoke();
}

static Buffer read_strings(void *value, size_t count) {
    size_t bytes, *offsets = allocate(count + 1, sizeof(size_t));
    check(GetStringTensorDataLength(value, &bytes));
    char *texts = allocate(bytes, 1);
    check(GetStringTensorContent(value, texts, bytes, offsets, count));
    offsets[count] = bytes;
    Buffer strings = {0};
    for (size_t i = 0; i < count; i++)
        append_string(&strings, texts + offsets[i], (uint32_t)(offsets[i + 1] - offsets[i]));
    free(texts);
    free(offsets);
    return strings;
}

static Tensor describe(void *value) {
    Tensor tensor = {0};
    int is_tensor, type;
    size_t rank;
    void *description;
    check(IsTensor(value, &is_tensor));
    if (!is_tensor) fail(UNSUPPORTED, "edgegauge handles only tensors, and an output is none");
    check(GetTensorTypeAndShape(value, &description));
    check(GetTensorElementType(description, &type));
    check(GetDimensionsCount(description, &rank));
    tensor_set_rank(&tensor, rank);
    check(GetDimensions(description, tensor.shape, rank));
    ReleaseTensorTypeAndShapeInfo(description);
    tensor.type = type_in_onnx(type);
    return tensor;
}

static void read_outputs(Frame *reply) {
    for (size_t i = 0; i < job->output_count; i++) {
        Tensor tensor = describe(outputs[i]);
        Buffer strings = {0};
        void *data = NULL;
        if (tensor.type->size) check(GetTensorMutableData(outputs[i], &data));
        else strings = read_strings(outputs[i], tensor_elements(&tensor));
        tensor.name = job->outputs[i];
        tensor.data = data ? data : strings.data;
        tensor.bytes = data ? tensor_elements(&tensor) * tensor.type->size : strings.size;
        pack_tensor(reply, &tensor);
        buffer_free(&strings);
    }
}

static void unload(void) {
    release(inputs, input_count);
    release(outputs, job->output_count);
    ReleaseSession(session);
    for (size_t i = 0; i < input_count; i++) free(input_names[i]);
    free(input_names);
    free(inputs);
    free(outputs);
}

static const char *end_trace(void) {
    static char *path;
    void *allocator;
    check(GetAllocatorWithDefaultOptions(&allocator));
    check(SessionEndProfiling(session, allocator, &path));
    return path;
}

const Adapter ONNXRUNTIME = {"onnxruntime",    open_runtime, load,      prepare,
                             report_placement, set_inputs,   invoke,    read_outputs,
                             unload,           NULL,         end_trace, call};
