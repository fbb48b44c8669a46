/* An external delegate that implements the custom operator "Negate" for one float tensor.
 * The wheel ships no headers, so the start of each structure of LiteRT's C interface is declared. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { int size; int data[]; } Ints;
typedef struct { Ints *inputs, *outputs; } Node;
typedef struct {
  int type;
  float *data;
  Ints *dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  void *rest[8];
} Tensor;
typedef struct Context Context;
typedef struct {
  void *init, *free, *prepare;
  int (*invoke)(Context *, Node *);
  void *profiling_string;
  int32_t builtin_code;
  const char *custom_name;
  int version;
  void *rest[3];
} Registration;
typedef struct Delegate {
  void *data;
  int (*prepare)(Context *, struct Delegate *);
  void *buffer_functions[3];
  int64_t flags;
  void *builder;
} Delegate;
struct Context {
  size_t tensor_count;
  int (*get_plan)(Context *, Ints **);
  Tensor *tensors;
  void *unused[4];
  int (*get_node)(Context *, int, Node **, Registration **);
  int (*replace_nodes)(Context *, Registration, const Ints *, Delegate *);
};

enum { DELEGATE_OPERATOR = 51, ALLOW_DYNAMIC_TENSORS = 1 };
static float factor = -1;

static int invoke(Context *context, Node *node) {
  const Tensor *in = &context->tensors[node->inputs->data[0]];
  float *out = context->tensors[node->outputs->data[0]].data;
  for (size_t i = 0; i < in->bytes / sizeof(float); i++) out[i] = factor * in->data[i];
  return 0;
}

static int prepare(Context *context, Delegate *delegate) {
  Ints *plan;
  context->get_plan(context, &plan);
  Ints *ours = calloc(1 + (size_t)plan->size, sizeof(int));
  for (int i = 0; i < plan->size; i++) {
    Node *node;
    Registration *kind;
    context->get_node(context, plan->data[i], &node, &kind);
    if (kind->custom_name && !strcmp(kind->custom_name, "Negate")) ours->data[ours->size++] = plan->data[i];
  }
  Registration kernel = {.invoke = invoke, .builtin_code = DELEGATE_OPERATOR, .custom_name = "negate", .version = 1};
  int status = context->replace_nodes(context, kernel, ours, delegate);
  free(ours);
  return status;
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void *report) {
  static Delegate delegate = {.prepare = prepare, .flags = ALLOW_DYNAMIC_TENSORS};
  for (size_t i = 0; i < count; i++)
    if (!strcmp(keys[i], "factor")) factor = (float)atof(values[i]);
  (void)report;
  return &delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) { (void)delegate; }

/* Registering a kernel takes LiteRT's C++ headers, so this only shows that it was called. */
void RegisterNothing(void *resolver) {
  if (resolver) exit(42);
}

/* The same delegate under the names of TFLite's GPU delegate. */
typedef struct { int32_t words[16]; } GpuOptions;
GpuOptions TfLiteGpuDelegateOptionsV2Default(void) { return (GpuOptions){{0}}; }
Delegate *TfLiteGpuDelegateV2Create(const GpuOptions *options) {
  (void)options;
  return tflite_plugin_create_delegate(NULL, NULL, 0, NULL);
}
void TfLiteGpuDelegateV2Delete(Delegate *delegate) { (void)delegate; }
