/* Stands in for an NPU's delegate. It takes real nodes through TFLite's real interface, but computes nothing.
 *
 * It takes the custom operators, or with TAKES_ALL every one. Variables steer it:
 *   STAND_IN_LEAVE    the builtin code of an operator to leave on the CPU
 *   STAND_IN_FAULT    idle (take nothing), crash, crash_with_zero_copy, crash_when_profiled or fail
 *   STAND_IN_SAY      a line to print when it is created
 *   STAND_IN_PRINT    a file to print at each inference, if the driver's profiling is on
 *   STAND_IN_PROFILE  a file to copy into the NeutronProfile tensor, if zero-copy is off
 * It prints its options and the drivers' variables, so that the raw log shows what it was given.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { int size; int data[]; } IntArray;
typedef struct { IntArray *inputs, *outputs; } Node;
typedef struct { int type; void *data; } Tensor;
typedef struct {
  void *init, *free;
  int (*prepare)(void *, Node *), (*invoke)(void *, Node *);
  void *profiling_string;
  int32_t builtin_code;
  const char *custom_name;
  int version;
  void *external, *async_kernel;
  uint64_t in_place;
} Registration;
typedef struct Context {
  size_t tensor_count;
  int (*get_plan)(struct Context *, IntArray **);
  void *tensors, *impl, *resize_tensor, *report_error, *add_tensors;
  int (*get_node)(struct Context *, int, Node **, Registration **);
  int (*replace)(struct Context *, Registration, const IntArray *, void *);
} Context;
typedef struct { void *data; int (*prepare)(Context *, void *); void *buffers[3]; int64_t flags; void *builder; } Delegate;

void *TfLiteOpaqueContextGetOpaqueTensor(void *, int);
void *TfLiteTensorData(void *);
size_t TfLiteTensorByteSize(void *);
const char *TfLiteTensorName(void *);

enum { CUSTOM = 32, DELEGATE = 51 };
static int counters;

static int is(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }
static FILE *open_named(const char *name) { return getenv(name) ? fopen(getenv(name), "rb") : NULL; }

/* Nothing allocates Vela's scratch tensors. NXP's delegate points them somewhere, as TFLite insists. */
static int prepare(void *context, Node *node) {
  for (int i = 0; i < node->inputs->size; i++) {
    if (node->inputs->data[i] < 0) continue;
    Tensor *tensor = TfLiteOpaqueContextGetOpaqueTensor(context, node->inputs->data[i]);
    if (!tensor->data && strstr(TfLiteTensorName(tensor), "scratch")) tensor->data = &counters;
  }
  return 0;
}

static int invoke(void *context, Node *node) {
  int profiled = counters || is("CNN_PERF", "1"), zero_copy = !is("NEUTRON_ENABLE_ZERO_COPY", "0");
  FILE *file;
  if (is("STAND_IN_FAULT", "fail")) return fputs("ERROR: fail to create inference job\n", stderr), 1;
  if (is("STAND_IN_FAULT", "crash") || (is("STAND_IN_FAULT", "crash_with_zero_copy") && zero_copy) ||
      (is("STAND_IN_FAULT", "crash_when_profiled") && profiled)) {
    puts("internal fault 442: error in the driver");
    raise(SIGSEGV);
  }
  usleep(500);
  for (int i = 0; i < node->outputs->size; i++) {
    void *tensor = TfLiteOpaqueContextGetOpaqueTensor(context, node->outputs->data[i]);
    if (!TfLiteTensorData(tensor)) continue;
    memset(TfLiteTensorData(tensor), 0, TfLiteTensorByteSize(tensor));
    if (!zero_copy && !strcmp(TfLiteTensorName(tensor), "NeutronProfile") && (file = open_named("STAND_IN_PROFILE"))) {
      fread(TfLiteTensorData(tensor), 1, TfLiteTensorByteSize(tensor), file);
      fclose(file);
    }
  }
  if (profiled && (file = open_named("STAND_IN_PRINT"))) {
    for (int c; (c = fgetc(file)) != EOF;) putchar(c);
    fclose(file);
  }
  return 0;
}

static int take_nodes(Context *context, void *delegate) {
  IntArray *plan;
  context->get_plan(context, &plan);
  IntArray *taken = calloc(plan->size + 1, sizeof(int));
  int left = getenv("STAND_IN_LEAVE") ? atoi(getenv("STAND_IN_LEAVE")) : -1;
  for (int i = 0; i < plan->size && !is("STAND_IN_FAULT", "idle"); i++) {
    Node *node;
    Registration *op;
    context->get_node(context, plan->data[i], &node, &op);
    if (op->builtin_code != left && (TAKES_ALL || op->builtin_code == CUSTOM)) taken->data[taken->size++] = plan->data[i];
  }
  Registration kernel = {.prepare = prepare, .invoke = invoke, .builtin_code = DELEGATE, .custom_name = NODE_NAME, .version = 1};
  int status = context->replace(context, kernel, taken, delegate);
  free(taken);
  return status;
}

void *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report)(const char *)) {
  const char *variables[] = {"USE_GPU_INFERENCE", "CNN_PERF", "NEUTRON_ENABLE_ZERO_COPY"};
  for (int i = 0; i < 3; i++)
    if (getenv(variables[i])) printf("stand-in variable %s is %s\n", variables[i], getenv(variables[i]));
  for (size_t i = 0; i < count; i++) {
    printf("stand-in option %s is %s\n", keys[i], values[i]);
    counters |= !strcmp(keys[i], "enable_cycle_counter");
    if (!strcmp(keys[i], "refuse")) return report("this option is not known"), NULL;
  }
  if (getenv("STAND_IN_SAY")) puts(getenv("STAND_IN_SAY"));
  Delegate *delegate = calloc(1, sizeof *delegate);
  delegate->prepare = take_nodes;
  delegate->flags = 1; /* allow dynamic tensors; otherwise TFLite prepares the custom operators first */
  return delegate;
}

void tflite_plugin_destroy_delegate(void *delegate) { free(delegate); }
