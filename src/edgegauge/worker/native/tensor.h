/* Named tensors inside a frame: one header line each, raw little-endian values in the body. */
#pragma once

#include "frame.h"

enum { MOST_AXES = 16 };

typedef struct {
    /* As NumPy calls it. */
    const char *name;
    /* 0 for strings, each of which is a 32-bit length and its bytes. */
    size_t size;
    /* Its number in the two file formats. */
    int tflite, onnx;
} ElementType;

typedef struct {
    const char *name;
    const ElementType *type;
    size_t rank;
    int64_t shape[MOST_AXES];
    const char *data;
    size_t bytes;
} Tensor;

typedef struct {
    Tensor *tensors;
    size_t count;
} Sample;

/* These fail the request for a type that the protocol lacks. */
const ElementType *type_named(const char *name);
const ElementType *type_in_tflite(int number);
const ElementType *type_in_onnx(int number);

size_t tensor_elements(const Tensor *tensor);
void tensor_set_rank(Tensor *tensor, size_t rank);
bool same_shape(const Tensor *first, const Tensor *second);
/* From a stack of `count` tensors to the first of them. */
void take_top_of_stack(Tensor *tensor, size_t count);
/* The string at `*cursor`, which moves on to the next. */
const char *next_string(const char **cursor, uint32_t *length);
void append_string(Buffer *strings, const char *text, uint32_t length);

/* Copies a tensor to the end of a reply that holds one sample. */
void pack_tensor(Frame *reply, const Tensor *tensor);
/* From a line "SAMPLE TYPE [SHAPE] BYTES NAME", which its name points into. It has no data. */
Tensor parse_tensor(char *line, size_t *sample);
/* The tensors point into the frame. */
Sample *unpack_samples(Frame *frame, size_t *count);
