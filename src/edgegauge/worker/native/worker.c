#include "worker.h"

#include "loop.h"
#include "process.h"
#include "replay.h"

static const Adapter *adapter;
static int replies;
static const char *stage;
/* The samples, the calls and the job point into these requests. */
static Frame inputs_request, calls_request, load_request;
static Sample *samples;
static size_t sample_count;
static Job job;

static void send_reply(Frame *reply) {
    Buffer bytes = frame_encode(reply);
    if (!write_all(replies, bytes.data, bytes.size)) _exit(1);
    buffer_free(&bytes);
    frame_free(reply);
}

_Noreturn void fail(Failure kind, const char *text, ...) {
    static const char *const KINDS[] = {"failed", "unsupported", "fallback", "declined"};
    va_list values;
    va_start(values, text);
    Frame reply = {0};
    frame_put(&reply, "error", "%s", KINDS[kind]);
    frame_put(&reply, "stage", "%s", stage);
    frame_put(&reply, "reason", "%s", format_list(text, values));
    va_end(values);
    send_reply(&reply);
    _exit(0);
}

static const Sample *sample_at(long index) {
    if (index < 0 || (size_t)index >= sample_count) fail(FAILED, "there is no sample %ld", index);
    return &samples[index];
}

static void keep(Frame *kept, Frame *request) {
    frame_free(kept);
    *kept = *request;
    *request = (Frame){0};
}

static void take_inputs(Frame *request, Frame *reply) {
    (void)reply;
    close_calls();
    for (size_t i = 0; i < sample_count; i++) free(samples[i].tensors);
    free(samples);
    keep(&inputs_request, request);
    const char *file = frame_get(&inputs_request, "file");
    if (file && !buffer_read_file(&inputs_request.body, file))
        fail(FAILED, "%s: %s", file, strerror(errno));
    samples = unpack_samples(&inputs_request, &sample_count);
}

static void take_calls(Frame *request, Frame *reply) {
    (void)reply;
    keep(&calls_request, request);
    open_calls(&calls_request);
}

static void load(Frame *request, Frame *reply) {
    keep(&load_request, request);
    job = (Job){.request = &load_request,
                .model = frame_text(&load_request, "model"),
                .backend = frame_text(&load_request, "backend"),
                .threads = (int)frame_integer(&load_request, "threads"),
                .profiling = frame_integer(&load_request, "profile")};
    if (job.profiling && !adapter->add_events && !adapter->end_trace)
        fail(UNSUPPORTED, "its C API has no profiler; use the Python worker");
    job.outputs = frame_list(&load_request, "output", &job.output_count);
    if (frame_integer(&load_request, "whole_calls")) {
        frame_put(reply, "reloads", "%d", !adapter->call);
        adapter = whole_calls(adapter);
    }
    pin_to_cores(&load_request);
    reset_peak();
    long idle_bytes = peak_bytes();
    if (idle_bytes >= 0) frame_put(reply, "idle_bytes", "%ld", idle_bytes);
    stage = "load";
    long start = now_ns();
    adapter->load(&job);
    long loaded = now_ns();
    adapter->prepare(sample_at(0));
    frame_put(reply, "prepare_ns", "%ld", now_ns() - loaded);
    frame_put(reply, "load_ns", "%ld", loaded - start);
    adapter->report_placement(reply);
}

static void first(Frame *request, Frame *reply) {
    (void)request;
    /* A replay times its first call with the others. */
    if (!has_calls()) {
        Buffer times = {0};
        time_calls(adapter, sample_at(0), 1, &times);
        int64_t first_ns;
        memcpy(&first_ns, times.data, sizeof first_ns);
        buffer_free(&times);
        frame_put(reply, "first_ns", "%ld", (long)first_ns);
    }
    long peak = peak_bytes();
    if (peak >= 0) frame_put(reply, "peak_bytes", "%ld", peak);
    report_cores(reply, getpid());
}

static void outputs(Frame *request, Frame *reply) {
    (void)request;
    adapter->read_outputs(reply);
    frame_put(reply, "samples", "1");
}

static void forget_state(const Sample *sample) {
    adapter->unload();
    adapter->load(&job);
    adapter->prepare(sample);
}

static void infer(Frame *request, Frame *reply) {
    const Sample *sample = sample_at(frame_integer(request, "sample"));
    if (frame_integer(request, "reset")) forget_state(sample);
    for (long step = frame_integer(request, "steps"); step > 0; step--) {
        adapter->set_inputs(sample);
        adapter->invoke();
    }
    outputs(request, reply);
}

/* The inputs are stacks. Outputs are described only where their shapes change. */
static void batch(Frame *request, Frame *reply) {
    size_t stacks, count = (size_t)frame_integer(request, "count");
    Sample *sample = unpack_samples(request, &stacks);
    if (stacks != 1 || !count) fail(FAILED, "the batch is empty");
    for (size_t i = 0; i < sample->count; i++) take_top_of_stack(&sample->tensors[i], count);
    Frame known = {0};
    for (size_t index = 0; index < count; index++) {
        if (frame_integer(request, "reset")) forget_state(sample_at(0));
        time_calls(adapter, sample, 1, &reply->body);
        Frame found = {0};
        adapter->read_outputs(&found);
        buffer_append(&reply->body, found.body.data, found.body.size);
        bool is_known = found.count == known.count;
        for (size_t i = 0; is_known && i < found.count; i++)
            is_known = equal(found.fields[i].value, known.fields[i].value);
        for (size_t i = 0; !is_known && i < found.count; i++)
            frame_put_item(reply, "tensor", reply->count, "%zu%s", index,
                           found.fields[i].value + 1);
        frame_free(&known);
        known = found;
        for (size_t i = 0; i < sample->count; i++)
            sample->tensors[i].data += sample->tensors[i].bytes;
    }
    frame_free(&known);
    free(sample->tensors);
    free(sample);
}

static void turn(Frame *request, Frame *reply) {
    long index = frame_integer(request, "sample"), calls = frame_integer(request, "calls");
    long wall = now_ns(), processor = processor_ns();
    if (has_calls())
        for (long i = 0; i < calls; i++) time_calls(adapter, read_call(index + i), 1, &reply->body);
    else time_calls(adapter, sample_at(index), calls, &reply->body);
    processor = processor_ns() - processor;
    frame_put(reply, "wall_ns", "%ld", now_ns() - wall);
    frame_put(reply, "cpu_ns", "%ld", processor);
}

static void copies(Frame *request, Frame *reply) {
    const Sample *sample = sample_at(frame_integer(request, "sample"));
    time_copies(adapter, sample, frame_integer(request, "calls"), &reply->body);
}

static void paced(Frame *request, Frame *reply) {
    time_paced(adapter, sample_at(0), sample_count, frame_integer(request, "frames"),
               frame_integer(request, "period_ns"), &reply->body);
}

/* Calls come in pairs, since reading the events leaves the caches cold for the next. */
static void profile(Frame *request, Frame *reply) {
    const Sample *sample = sample_at(frame_integer(request, "sample"));
    for (size_t call = 0; call < (size_t)frame_integer(request, "calls"); call++) {
        Buffer times = {0};
        int64_t pair[2];
        time_calls(adapter, sample, 2, &times);
        memcpy(pair, times.data, sizeof pair);
        buffer_free(&times);
        frame_put_item(reply, "ns", call, "%ld", (long)pair[1]);
        if (adapter->add_events) adapter->add_events(&reply->body);
        end_events(&reply->body);
    }
    if (adapter->end_trace) frame_put(reply, "trace", "%s", adapter->end_trace());
}

static void answer(Frame *request) {
    static const struct {
        const char *name;
        void (*obey)(Frame *, Frame *);
    } OPERATIONS[] = {
        {"inputs", take_inputs}, {"load", load},   {"first", first},      {"infer", infer},
        {"outputs", outputs},    {"turn", turn},   {"copies", copies},    {"paced", paced},
        {"profile", profile},    {"batch", batch}, {"calls", take_calls},
    };
    stage = "run";
    size_t i = 0;
    while (i < COUNT(OPERATIONS) && !equal(OPERATIONS[i].name, frame_get(request, "op"))) i++;
    if (i == COUNT(OPERATIONS)) fail(FAILED, "there is no op \"%s\"", frame_text(request, "op"));
    Frame reply = {0};
    OPERATIONS[i].obey(request, &reply);
    send_reply(&reply);
    frame_free(request);
}

_Noreturn void serve(const Adapter *chosen, const char *library) {
    /* Runtimes print to descriptor 1, so the protocol moves off it before one is loaded. */
    int requests = fcntl(0, F_DUPFD_CLOEXEC, 3);
    replies = fcntl(1, F_DUPFD_CLOEXEC, 3);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
    dup2(2, 1);
    write_all(replies, HANDSHAKE, strlen(HANDSHAKE));

    adapter = chosen;
    stage = "import";
    Frame hello = {0};
    frame_put(&hello, "version", "%s", adapter->open(library));
    send_reply(&hello);

    Buffer stream = {0};
    for (ssize_t count; (count = buffer_read(&stream, requests));) {
        if (count < 0 && errno != EINTR) break;
        Frame request;
        FrameState state;
        while ((state = frame_take(&stream, &request)) == FRAME_TAKEN) answer(&request);
        if (state == FRAME_BROKEN) break;
    }
    _exit(0);
}
