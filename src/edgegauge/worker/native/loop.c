#include "loop.h"

#include "process.h"

static void record(Buffer *times, int64_t value) { buffer_append(times, &value, sizeof value); }

static long time_call(const Adapter *adapter) {
    long start = now_ns();
    adapter->invoke();
    return now_ns() - start;
}

static void read_and_discard(const Adapter *adapter) {
    Frame outputs = {0};
    adapter->read_outputs(&outputs);
    frame_free(&outputs);
}

void time_calls(const Adapter *adapter, const Sample *sample, long calls, Buffer *times) {
    if (calls) adapter->set_inputs(sample);
    for (long call = 0; call < calls; call++) record(times, time_call(adapter));
}

void time_copies(const Adapter *adapter, const Sample *sample, long calls, Buffer *times) {
    for (long call = 0; call < calls; call++) {
        long start = now_ns();
        adapter->set_inputs(sample);
        long computing = time_call(adapter);
        read_and_discard(adapter);
        record(times, now_ns() - start - computing);
    }
}

void time_paced(const Adapter *adapter, const Sample *samples, size_t sample_count, long frames,
                long period_ns, Buffer *times) {
    long origin = now_ns();
    for (long frame = 0; frame < frames;) {
        long arrival = origin + frame * period_ns;
        sleep_until(arrival);
        adapter->set_inputs(&samples[(size_t)frame % sample_count]);
        long computing = time_call(adapter);
        read_and_discard(adapter);
        long done = now_ns(), newest = (done - origin) / period_ns;
        record(times, frame);
        record(times, computing);
        record(times, done - arrival);
        frame = newest > frame ? newest : frame + 1;
    }
    /* So that the rate holds across requests. */
    sleep_until(origin + frames * period_ns);
}
