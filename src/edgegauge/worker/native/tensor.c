#include "tensor.h"

#include "adapter.h"

static const ElementType TYPES[] = {
    {"float32", 4, 1, 1}, {"float16", 2, 10, 10},  {"float64", 8, 11, 11},
    {"bool", 1, 6, 9},    {"int8", 1, 9, 3},       {"int16", 2, 7, 5},
    {"int32", 4, 2, 6},   {"int64", 8, 4, 7},      {"uint8", 1, 3, 2},
    {"uint16", 2, 17, 4}, {"uint32", 4, 16, 12},   {"uint64", 8, 13, 13},
    {"string", 0, 5, 8},  {"complex64", 8, 8, 14}, {"complex128", 16, 12, 15},
};

static const ElementType *find_type(const char *name, int tflite, int onnx) {
    for (const ElementType *type = TYPES; type < TYPES + COUNT(TYPES); type++)
        if (equal(type->name, name) || type->tflite == tflite || type->onnx == onnx) return type;
    fail(UNSUPPORTED, "an input or output has a type that the native worker cannot pass");
}

const ElementType *type_named(const char *name) { return find_type(name, 0, 0); }

const ElementType *type_in_tflite(int number) { return find_type(NULL, number, 0); }

const ElementType *type_in_onnx(int number) { return find_type(NULL, 0, number); }

size_t tensor_elements(const Tensor *tensor) {
    size_t elements = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) elements *= (size_t)tensor->shape[axis];
    return elements;
}

void tensor_set_rank(Tensor *tensor, size_t rank) {
    if (rank > MOST_AXES) fail(UNSUPPORTED, "a tensor has more than %d dimensions", MOST_AXES);
    tensor->rank = rank;
}

bool same_shape(const Tensor *first, const Tensor *second) {
    return first->rank == second->rank &&
           !memcmp(first->shape, second->shape, first->rank * sizeof first->shape[0]);
}

void take_top_of_stack(Tensor *tensor, size_t count) {
    if (!tensor->rank) fail(FAILED, "an input of the batch is no stack");
    tensor->rank--;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = tensor->shape[axis + 1];
    tensor->bytes /= count;
}

const char *next_string(const char **cursor, uint32_t *length) {
    memcpy(length, *cursor, sizeof *length);
    *cursor += sizeof *length + *length;
    return *cursor - *length;
}

void append_string(Buffer *strings, const char *text, uint32_t length) {
    buffer_append(strings, &length, sizeof length);
    buffer_append(strings, text, length);
}

void pack_tensor(Frame *reply, const Tensor *tensor) {
    char *shape = format("%s", "");
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        char *longer = format("%s%s%ld", shape, axis ? "," : "", (long)tensor->shape[axis]);
        free(shape);
        shape = longer;
    }
    frame_put_item(reply, "tensor", reply->count, "0 %s [%s] %zu %s", tensor->type->name, shape,
                   tensor->bytes, tensor->name);
    buffer_append(&reply->body, tensor->data, tensor->bytes);
    free(shape);
}

static char *next_word(char **line) {
    char *word = *line, *space = strchr(word, ' ');
    if (!space) fail(FAILED, "a tensor's description is damaged");
    *space = 0;
    *line = space + 1;
    return word;
}

Tensor parse_tensor(char *line, size_t *sample) {
    *sample = (size_t)strtol(next_word(&line), NULL, 10);
    Tensor tensor = {.type = type_named(next_word(&line))};
    for (char *size = next_word(&line); *size && *size != ']' && size[1] != ']';) {
        tensor_set_rank(&tensor, tensor.rank + 1);
        tensor.shape[tensor.rank - 1] = strtol(size + 1, &size, 10);
    }
    tensor.bytes = (size_t)strtol(next_word(&line), NULL, 10);
    tensor.name = line;
    return tensor;
}

Sample *unpack_samples(Frame *frame, size_t *count) {
    *count = (size_t)frame_integer(frame, "samples");
    Sample *samples = allocate(*count, sizeof(Sample));
    size_t lines_count, offset = 0;
    char **lines = frame_list(frame, "tensor", &lines_count);
    for (size_t i = 0; i < lines_count; i++) {
        size_t index;
        Tensor tensor = parse_tensor(lines[i], &index);
        tensor.data = frame->body.data + offset;
        if (index >= *count || tensor.bytes > frame->body.size - offset)
            fail(FAILED, "the inputs arrived incomplete");
        offset += tensor.bytes;
        Sample *sample = &samples[index];
        sample->tensors = reallocate(sample->tensors, sample->count + 1, sizeof(Tensor));
        sample->tensors[sample->count++] = tensor;
    }
    free(lines);
    return samples;
}
