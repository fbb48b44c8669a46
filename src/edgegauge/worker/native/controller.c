#include "controller.h"

#include "process.h"

enum { MOST_WATCHED = 2, MILLISECOND = 1000000 };

static Buffer requests;
static long silence_ns, last_heard, last_spoke;
static void (*leave)(void);
static volatile int signalled;

static void note_signal(int number) { signalled = number; }

static bool listen_while(struct pollfd *watched, size_t count, long until_ns) {
    struct pollfd all[1 + MOST_WATCHED] = {{.fd = 0, .events = POLLIN}};
    for (size_t i = 0; i < count; i++) all[1 + i] = watched[i];
    /* No longer than a second, since a signal may come just before the wait begins. */
    long patience = until_ns - now_ns();
    patience = patience < 0 ? 0 : patience > SECOND ? SECOND : patience;
    poll(all, 1 + count, (int)((patience + MILLISECOND - 1) / MILLISECOND));
    for (size_t i = 0; i < count; i++) watched[i].revents = all[1 + i].revents;
    if (all[0].revents) {
        ssize_t received = buffer_read(&requests, 0);
        if (received == 0 || (received < 0 && errno != EAGAIN && errno != EINTR)) leave();
        last_heard = now_ns();
    }
    if (signalled || now_ns() - last_heard > silence_ns) leave();
    return all[0].revents;
}

/* Never blocks: a frozen link must not keep us from noticing its silence. */
static void send_bytes(const char *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(1, data + done, size - done);
        if (count >= 0) done += (size_t)count;
        else if (errno == EAGAIN || errno == EINTR)
            listen_while(&(struct pollfd){.fd = 1, .events = POLLOUT}, 1, now_ns() + SECOND);
        else leave();
    }
    last_spoke = now_ns();
}

void controller_send(const Frame *frame) {
    Buffer bytes = frame_encode(frame);
    send_bytes(bytes.data, bytes.size);
    buffer_free(&bytes);
}

/* During a long request, this is how the controller tells work from a dead link. */
static void show_life(void) {
    if (now_ns() - last_spoke < SECOND / 2) return;
    Frame alive = {0};
    frame_put(&alive, "alive", "1");
    controller_send(&alive);
    frame_free(&alive);
}

void controller_open(double silence_seconds, void (*farewell)(void)) {
    silence_ns = (long)(silence_seconds * SECOND);
    last_heard = now_ns();
    leave = farewell;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, note_signal);
    signal(SIGTERM, note_signal);
    fcntl(1, F_SETFL, O_NONBLOCK);
    send_bytes(HANDSHAKE, strlen(HANDSHAKE));
}

void controller_wait(struct pollfd *watched, size_t count, long until_ns) {
    if (listen_while(watched, count, until_ns)) show_life();
}

Frame controller_next_request(void) {
    for (bool heard = false;;) {
        Frame request;
        FrameState state = frame_take(&requests, &request);
        if (state == FRAME_BROKEN) leave();
        if (state == FRAME_INCOMPLETE) {
            if (heard && requests.size) show_life();
            heard = listen_while(NULL, 0, now_ns() + SECOND);
        } else if (equal(frame_get(&request, "command"), "heartbeat")) {
            frame_free(&request);
        } else {
            return request;
        }
    }
}
