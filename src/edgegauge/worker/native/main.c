/* The supervisor and the worker for devices without Python, in one executable. */
#include "supervisor.h"
#include "worker.h"

int main(int count, char **arguments) {
    const Adapter *const adapters[] = {&LITERT, &TFLITE, &ONNXRUNTIME, &NCNN};
    if (count == 3 && equal(arguments[1], "supervisor")) supervise(strtod(arguments[2], NULL));
    if (count == 4 && equal(arguments[1], "worker"))
        for (size_t i = 0; i < COUNT(adapters); i++)
            if (equal(arguments[2], adapters[i]->name)) serve(adapters[i], arguments[3]);
    static const char usage[] = "usage: supervisor SILENCE_SECONDS | worker ADAPTER LIBRARY\n";
    write_all(2, usage, sizeof usage - 1);
    return 2;
}
