/* Uses every field, flag and service of version 1. */
#include "gridstride.h"

#include <stdlib.h>

#ifndef STEP
#define STEP 1
#endif
#define TRY(call)                       \
  do {                                  \
    gs_status status = (call);          \
    if (status != GS_OK) return status; \
  } while (0)

/* Each build of this file exports these names, and must get its own. */
float bump_step(void) { return STEP; }
int live_states = 0;

/* ---- bump: y = x + STEP, on every device ---- */

typedef struct job {
  const float *from;
  float *to;
  float added;
} job;

static void add_range(void *context, size_t begin, size_t end) {
  const job *it = (const job *)context;
  for (size_t i = begin; i < end; i++) it->to[i] = it->from[i] + it->added;
}

static const char *const CHECKS[] = {"an element is not a number"};
static const gs_kernel ADD = {
    sizeof(gs_kernel), "add",
    "#include \"gridstride.h\"\n"
    "extern \"C\" __global__ void add(const float *from, float *to, float added, int64_t count,\n"
    "                                 uint64_t *fault, uint64_t tag) {\n"
    "  int64_t i = blockIdx.x * (int64_t)blockDim.x + threadIdx.x;\n"
    "  if (i >= count) return;\n"
    "  if (from[i] != from[i]) atomicCAS(fault, 0, tag + 1);\n"
    "  to[i] = from[i] + added + gs_f16_to_float(gs_float_to_f16(0));\n"
    "}\n",
    0, GS_ALL(CHECKS)};

static gs_status add(const gs_call *call, const gs_tensor *from, const gs_tensor *to, float added) {
  size_t count = (size_t)gs_count(from);
  job it = {(const float *)from->data, (float *)to->data, added};
  gs_word words[4];
  TRY(call->host->compile(call, &ADD));
  if (from->device.device_type == 1) return call->host->parallel_for(call, count, 1, add_range, &it);
  if (!call->stream || !call->multiprocessors || !call->shared_bytes) return GS_FAILED;
  words[0].pointer = it.from, words[1].pointer = it.to, words[2].f32 = added, words[3].u64 = count;
  return call->host->launch(call, &ADD, count / 256 + 1, 256, 0, GS_ALL(words));
}

static gs_status bump(const gs_call *call) {
  return add(call, call->inputs[0], call->outputs[0], bump_step());
}

static gs_status bump_backward(const gs_call *call) {
  if (call->inputs[0]->data || call->outputs[0]->data) return GS_FAILED; /* Neither is saved. */
  return add(call, call->output_gradients[0], call->input_gradients[0], 0);
}

static const gs_argument BUMP_INPUTS[] = {GS_ARGUMENT("x", 0, GS_F32)};
static const gs_argument BUMP_OUTPUTS[] = {GS_ARGUMENT("y", 0, 0)};

/* ---- squares: the squares of the elements above a bound, with a report. It is for the CPU. ---- */

enum { X, TOTAL };
enum { SQUARES, PLACES, REPORT };
enum { BOUND, FLAG, COUNT, TEXT, SIZES, WEIGHTS };

static gs_status create(const gs_call *call, void **state) {
  *state = calloc(1, sizeof(int64_t));
  live_states += *state != NULL;
  return *state ? GS_OK : call->host->fail(call, GS_FAILED, "no memory");
}

static void destroy(void *state) {
  live_states--;
  free(state);
}

static gs_status squares_infer(const gs_call *call) {
  const int64_t unknown[] = {GS_UNKNOWN}, report[] = {10};
  if (call->inputs[X]->ndim != 1) return call->host->fail(call, GS_BAD_SHAPE, "`x` needs one axis");
  if (call->inputs[TOTAL] && gs_count(call->inputs[TOTAL]) != 1)
    return call->host->fail(call, GS_BAD_SHAPE, "`total` needs one element");
  if (call->attributes[SIZES].count == 0 || call->attributes[WEIGHTS].count == 0)
    return call->host->fail(call, GS_BAD_VALUE, "a list is empty");
  TRY(call->host->declare_output(call, SQUARES, gs_dtype(call->inputs[X]), 1, unknown));
  TRY(call->host->declare_output(call, PLACES, GS_I64, 1, unknown));
  return call->host->declare_output(call, REPORT, GS_I64, 1, report);
}

static double element(const gs_tensor *x, int64_t i) {
  return ((const double *)x->data)[i * x->strides[0]];
}

static gs_status squares(const gs_call *call) {
  const gs_tensor *x = call->inputs[X], *total = call->inputs[TOTAL];
  const gs_value *given = call->attributes;
  int64_t count = 0, report[10];
  void *found, *values, *places;
  TRY(call->host->scratch(call, (size_t)x->shape[0] * sizeof(int64_t), 1, &found));
  for (int64_t i = 0; i < x->shape[0]; i++)
    if (element(x, i) > given[BOUND].real) ((int64_t *)found)[count++] += i;
  TRY(call->host->allocate_output(call, PLACES, &count, &places));
  TRY(call->host->allocate_output(call, SQUARES, &count, &values));
  TRY(call->host->download(call, places, found, (size_t)count * sizeof(int64_t)));
  TRY(call->host->release(call, found));
  for (int64_t k = 0; k < count; k++) {
    double value = element(x, ((int64_t *)places)[k]);
    ((double *)values)[k] = value * value;
    if (total) *(double *)total->data += value;
  }
  report[0] = ++*(int64_t *)call->state;
  report[1] = (int64_t)call->seed;
  report[2] = given[FLAG].integer;
  report[3] = given[COUNT].integer;
  report[4] = (int64_t)strlen(given[TEXT].text);
  report[5] = given[SIZES].integers[given[SIZES].count - 1];
  report[6] = (int64_t)given[WEIGHTS].reals[given[WEIGHTS].count - 1];
  report[7] = *(const int64_t *)call->data;
  report[8] = call->size >= sizeof(gs_call) && call->host->size >= sizeof(gs_host);
  report[9] = call->host->abi_version >= GS_ABI_VERSION;
  return call->host->upload(call, call->outputs[REPORT]->data, report, sizeof report);
}

static gs_status squares_backward(const gs_call *call) {
  const int64_t *places = (const int64_t *)call->outputs[PLACES]->data;
  const double *given = (const double *)call->output_gradients[SQUARES]->data;
  double *gradient = (double *)call->input_gradients[X]->data;
  for (int64_t k = 0; k < call->outputs[PLACES]->shape[0]; k++)
    gradient[places[k]] += 2 * element(call->inputs[X], places[k]) * given[k];
  return GS_OK;
}

static const int64_t ONE[] = {1}, FOUR[] = {4}, SOME_SIZES[] = {5, 6}, DATA = 42;
static const double EXAMPLE[] = {1.5, -2, 0.25, 3}, SOME_WEIGHTS[] = {7};
static const gs_argument SQUARES_INPUTS[] = {
    {sizeof(gs_argument), "x", GS_COMMON | GS_STRIDED | GS_SAVED | GS_ZEROED, GS_F64, GS_ALL(FOUR), EXAMPLE},
    {sizeof(gs_argument), "total", GS_COMMON | GS_OPTIONAL | GS_MUTATED, GS_FLOATS, GS_ALL(ONE), NULL},
};
static const gs_argument SQUARES_OUTPUTS[] = {
    GS_ARGUMENT("squares", GS_SIZED_AT_RUN_TIME, 0),
    GS_ARGUMENT("places", GS_SIZED_AT_RUN_TIME | GS_HIDDEN, 0),
    GS_ARGUMENT("report", GS_CONSTANT, 0),
};
static const gs_attribute SQUARES_ATTRIBUTES[] = {
    GS_FLOAT_ATTRIBUTE("bound", 0.5),
    GS_BOOL_ATTRIBUTE("flag", 1),
    GS_INT_ATTRIBUTE("count", -3),
    GS_TEXT_ATTRIBUTE("text", "four"),
    {sizeof(gs_attribute), "sizes", GS_TYPE_INTS, 0, {0, 0, NULL, SOME_SIZES, NULL, 2}},
    {sizeof(gs_attribute), "weights", GS_TYPE_FLOATS, 1, {0, 0, NULL, NULL, SOME_WEIGHTS, 1}},
};

static const gs_operator OPERATORS[] = {
    {sizeof(gs_operator), "bump", "x plus a step.", GS_ALL(BUMP_INPUTS), GS_ALL(BUMP_OUTPUTS), NULL, 0,
     NULL, bump, bump_backward, bump, bump_backward, bump, bump_backward, NULL, NULL, NULL, 0},
    {sizeof(gs_operator), "squares", "The squares of the elements above a bound.",
     GS_ALL(SQUARES_INPUTS), GS_ALL(SQUARES_OUTPUTS), GS_ALL(SQUARES_ATTRIBUTES), squares_infer,
     squares, squares_backward, NULL, NULL, NULL, NULL, create, destroy, &DATA, GS_RANDOM},
};

const gs_library *gridstride_library(void) {
  static const gs_library library = {sizeof(gs_library), GS_ABI_VERSION, "first",
                                     "A library of version 1.", GS_ALL(OPERATORS)};
  return &library;
}
