#include "replay.h"

static const Adapter *inner;
static Adapter wrapper;
static const Job *job;
static const Sample *present;
/* Those that the runtime was last prepared for. Only their shapes are valid. */
static Sample prepared;

static void load(const Job *asked) {
    job = asked;
    inner->load(job);
}

static void prepare(const Sample *first) {
    inner->prepare(first);
    prepared.count = first->count;
    prepared.tensors = reallocate(prepared.tensors, first->count, sizeof(Tensor));
    memcpy(prepared.tensors, first->tensors, first->count * sizeof(Tensor));
}

static void set_inputs(const Sample *sample) { present = sample; }

static void call(void) {
    if (inner->call) {
        inner->call(present);
        return;
    }
    size_t same = 0;
    while (same < present->count && same_shape(&present->tensors[same], &prepared.tensors[same]))
        same++;
    if (same < present->count) {
        inner->unload();
        inner->load(job);
        prepare(present);
    }
    inner->set_inputs(present);
    inner->invoke();
}

const Adapter *whole_calls(const Adapter *adapter) {
    inner = adapter;
    wrapper = *adapter;
    wrapper.load = load;
    wrapper.prepare = prepare;
    wrapper.set_inputs = set_inputs;
    wrapper.invoke = call;
    return &wrapper;
}

/* A tensor in the file, and the memory that it was last read into. */
typedef struct {
    long offset;
    size_t bytes;
    char *data;
} Slot;

static int file = -1;
static size_t call_count, input_count;
/* For each call, one after the other. */
static Tensor *tensors;
static long *offsets;
/* For each input. */
static Slot *slots;

bool has_calls(void) { return file >= 0; }

void close_calls(void) {
    if (!has_calls()) return;
    close(file);
    file = -1;
    for (size_t i = 0; i < input_count; i++) free(slots[i].data);
    free(slots);
    free(tensors);
    free(offsets);
}

void open_calls(Frame *request) {
    close_calls();
    const char *path = frame_text(request, "file");
    if ((file = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        fail(FAILED, "%s: %s", path, strerror(errno));
    size_t count = 0, last_call = 0;
    for (size_t i = 0; i < request->body.size; i++) count += !request->body.data[i];
    tensors = allocate(count, sizeof(Tensor));
    offsets = allocate(count, sizeof(long));
    char *line = request->body.data;
    for (size_t i = 0; i < count; i++) {
        char *next = line + strlen(line) + 1;
        offsets[i] = strtol(line, &line, 10);
        tensors[i] = parse_tensor(line + 1, &last_call);
        line = next;
    }
    call_count = last_call + 1;
    input_count = count / call_count;
    slots = allocate(input_count, sizeof(Slot));
}

static void fill(Slot *slot, long offset, size_t bytes) {
    /* An input that does not change is read once, as it was computed once. */
    if (slot->data && slot->offset == offset && slot->bytes == bytes) return;
    *slot = (Slot){offset, bytes, reallocate(slot->data, bytes + 1, 1)};
    lseek(file, offset, SEEK_SET);
    for (size_t done = 0; done < bytes;) {
        ssize_t count = read(file, slot->data + done, bytes - done);
        if (count > 0) done += (size_t)count;
        else if (!count || errno != EINTR) fail(FAILED, "the file of calls is cut short");
    }
}

const Sample *read_call(long number) {
    static Sample sample;
    if (number < 0 || (size_t)number >= call_count) fail(FAILED, "there is no call %ld", number);
    size_t first = (size_t)number * input_count;
    sample = (Sample){&tensors[first], input_count};
    for (size_t i = 0; i < input_count; i++) {
        fill(&slots[i], offsets[first + i], sample.tensors[i].bytes);
        sample.tensors[i].data = slots[i].data;
    }
    return &sample;
}
