/* The C ABI of gridstride's operator libraries, for C11, C++17 and CUDA.
 *
 * A library exports `gridstride_library`, and links against nothing of gridstride's: whatever it
 * needs from its host comes with each call. docs/libraries/abi.md is the specification.
 *
 * A struct that starts with `size` holds its own `sizeof` there, and later versions only add to its
 * end. The other structs never change. So a library loads in every later host. Names that start with
 * `gs_` or `GS_` are kept for this header.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef GRIDSTRIDE_H
#define GRIDSTRIDE_H

#ifdef __CUDACC_RTC__ /* NVRTC has no standard headers. */
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#else
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#endif

/* Every function here is `static`, so any number of source files can include this. */
#ifdef __CUDACC__
#define GS_INLINE static inline __host__ __device__
#else
#define GS_INLINE static inline
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define GS_ABI_VERSION 1

/* ---- Tensors ---- */

#if defined(DLPACK_MAJOR_VERSION) || defined(DLPACK_VERSION)
typedef DLTensor gs_tensor;
#else
/* DLPack's `DLTensor`, which it is also by name if dlpack.h was included first. */
typedef struct gs_tensor {
  void *data;
  struct { int32_t device_type, device_id; } device;
  int32_t ndim;
  struct { uint8_t code, bits; uint16_t lanes; } dtype;
  int64_t *shape;
  int64_t *strides;     /* In elements, and never null. */
  uint64_t byte_offset; /* Always 0. */
} gs_tensor;
#endif

/* Each dtype is a bit, so that `|` makes a set. */
enum {
  GS_BOOL = 1 << 0,
  GS_I8 = 1 << 1, GS_I16 = 1 << 2, GS_I32 = 1 << 3, GS_I64 = 1 << 4,
  GS_U8 = 1 << 5, GS_U16 = 1 << 6, GS_U32 = 1 << 7, GS_U64 = 1 << 8,
  GS_F16 = 1 << 9, GS_BF16 = 1 << 10, GS_F32 = 1 << 11, GS_F64 = 1 << 12,
  GS_C64 = 1 << 13, GS_C128 = 1 << 14,
  GS_FLOATS = GS_F16 | GS_BF16 | GS_F32 | GS_F64
};

GS_INLINE uint32_t gs_dtype(const gs_tensor *tensor) {
  uint32_t bytes = tensor->dtype.bits / 8u;
  switch (tensor->dtype.code) {
    case 0: return GS_I8 * bytes;
    case 1: return GS_U8 * bytes;
    case 2: return bytes == 2 ? GS_F16 : bytes == 4 ? GS_F32 : GS_F64;
    case 4: return GS_BF16;
    case 5: return bytes == 8 ? GS_C64 : GS_C128;
    default: return GS_BOOL;
  }
}

/* The number of elements. */
GS_INLINE int64_t gs_count(const gs_tensor *tensor) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < tensor->ndim; axis++) count *= tensor->shape[axis];
  return count;
}

/* ---- Half precision: store narrow, compute in float. Narrowing rounds to nearest even. ---- */

typedef struct gs_f16 { uint16_t bits; } gs_f16;
typedef struct gs_bf16 { uint16_t bits; } gs_bf16;

GS_INLINE uint32_t gs_float_to_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

GS_INLINE float gs_bits_to_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* `bits >> shift`, rounded to nearest even. */
GS_INLINE uint32_t gs_shift_rounding(uint32_t bits, uint32_t shift) {
  return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

GS_INLINE float gs_f16_to_float(gs_f16 half) {
  uint32_t sign = (half.bits & 0x8000u) << 16, rest = half.bits & 0x7fffu;
  if (rest < 0x400) return gs_bits_to_float(sign | gs_float_to_bits((float)rest / 16777216.0f));
  return gs_bits_to_float(sign | ((rest << 13) + (rest < 0x7c00 ? 0x38000000u : 0x70000000u)));
}

GS_INLINE gs_f16 gs_float_to_f16(float value) {
  uint32_t bits = gs_float_to_bits(value), rest = bits & 0x7fffffffu, narrow = 0;
  gs_f16 half;
  if (rest > 0x7f800000u) narrow = 0x7e00;
  else if (rest >= 0x47800000u) narrow = 0x7c00;
  else if (rest >= 0x38800000u) narrow = gs_shift_rounding(rest - 0x38000000u, 13);
  else if (rest >= 0x33000000u) /* It is subnormal. */
    narrow = gs_shift_rounding((rest & 0x7fffffu) | 0x800000u, 126 - (rest >> 23));
  half.bits = (uint16_t)((bits >> 16 & 0x8000u) | narrow);
  return half;
}

GS_INLINE float gs_bf16_to_float(gs_bf16 half) {
  return gs_bits_to_float((uint32_t)half.bits << 16);
}

GS_INLINE gs_bf16 gs_float_to_bf16(float value) {
  uint32_t bits = gs_float_to_bits(value);
  gs_bf16 half;
  half.bits = (uint16_t)((bits & 0x7fffffffu) > 0x7f800000u ? bits >> 16 | 0x40
                                                            : gs_shift_rounding(bits, 16));
  return half;
}

/* ---- Calls ---- */

/* What a function returns. With any but the first, it has called `fail`, or a service has failed. */
typedef int32_t gs_status;
enum { GS_OK = 0, GS_FAILED = 1, GS_BAD_SHAPE = 2, GS_BAD_DTYPE = 3, GS_BAD_VALUE = 4 };

/* An attribute's value, in the field for its type. */
typedef struct gs_value {
  int64_t integer; /* Also a bool, as 0 or 1. */
  double real;
  const char *text; /* UTF-8. */
  const int64_t *integers;
  const double *reals;
  size_t count; /* Of the integers or the reals. */
} gs_value;

typedef struct gs_host gs_host;

/* All that a function is given. Each array follows the order of the operator's description. */
typedef struct gs_call {
  size_t size;
  const gs_host *host;
  void *context;    /* The host's own. */
  const void *data; /* The operator's. */
  void *state;      /* What its `create` made. Null in `infer`. */
  const gs_value *attributes;
  const gs_tensor *const *inputs;           /* Null for an optional one that was left out. */
  const gs_tensor *const *outputs;          /* Not in `infer`. */
  const gs_tensor *const *output_gradients; /* In a backward pass; null for a constant output. */
  const gs_tensor *const *input_gradients;  /* Likewise; null for one that is not wanted. */
  uint64_t seed;                            /* For GS_RANDOM: the same forward and backward. */
  void *stream;                             /* On a GPU: the `cudaStream_t` for all work. */
  size_t multiprocessors;                   /* On a GPU. */
  size_t shared_bytes;                      /* On a GPU: the most that a block can have. */
} gs_call;

typedef gs_status (*gs_function)(const gs_call *call);

/* CUDA C for the host to compile. It and its strings must not change or move, since the host knows
 * it by its address. */
typedef struct gs_kernel {
  size_t size;
  const char *name;   /* Of an `extern "C" __global__` function. */
  const char *source; /* Its only include can be "gridstride.h". */
  uint32_t flags;
  /* With any, the function takes `uint64_t *fault, uint64_t tag` after its own parameters. If it does
   * `atomicCAS(fault, 0, tag + 1 + k)`, the stream's next wait fails with `checks[k]`. */
  const char *const *checks;
  size_t check_count;
} gs_kernel;
enum { GS_FAST_MATH = 1 };

/* An argument of a kernel. */
typedef union gs_word {
  uint64_t u64;
  int64_t i64;
  uint32_t u32;
  int32_t i32;
  double f64;
  float f32;
  const void *pointer;
} gs_word;

/* An extent that `infer` cannot know. */
#define GS_UNKNOWN (-1)

/* The host's services. Only the thread that was called may use them, and only during the call. */
struct gs_host {
  size_t size;
  uint32_t abi_version;
  /* Says why the call fails, and returns `status`. The first failure counts. */
  gs_status (*fail)(const gs_call *call, gs_status status, const char *message);
  /* In `infer`, for each output. */
  gs_status (*declare_output)(const gs_call *call, size_t output, uint32_t dtype, int32_t ndim,
                              const int64_t *shape);
  /* In a forward pass, once for each output that is GS_SIZED_AT_RUN_TIME. */
  gs_status (*allocate_output)(const gs_call *call, size_t output, const int64_t *shape,
                               void **data);
  /* Memory on the call's device, aligned to 64 bytes, which lasts until the call's work is done. */
  gs_status (*scratch)(const gs_call *call, size_t bytes, int32_t is_zero, void **data);
  /* Gives such memory back early. Work that is queued already may still use it. */
  gs_status (*release)(const gs_call *call, void *data);
  /* Copies between the host and the call's device. A download first waits for the work so far. */
  gs_status (*upload)(const gs_call *call, void *to, const void *from, size_t bytes);
  gs_status (*download)(const gs_call *call, void *to, const void *from, size_t bytes);
  /* Runs `body` on the host's threads for pieces of 0..count, of about `weight` steps an index. The
   * pieces depend on these two numbers alone. */
  gs_status (*parallel_for)(const gs_call *call, size_t count, size_t weight,
                            void (*body)(void *context, size_t begin, size_t end), void *context);
  /* Compiles for the call's GPU ahead of a launch. On `sim` it only checks the source, if asked to. */
  gs_status (*compile)(const gs_call *call, const gs_kernel *kernel);
  /* Compiles once, and queues the kernel on the call's stream. */
  gs_status (*launch)(const gs_call *call, const gs_kernel *kernel, size_t blocks, size_t threads,
                      size_t shared_bytes, const gs_word *arguments, size_t argument_count);
};

/* ---- Descriptions ---- */

/* The flags of an argument. */
enum {
  GS_CONSTANT = 1 << 0, /* It has no gradient, as no integer has. */
  GS_SAVED = 1 << 1,    /* The backward pass reads it. Of the others it gets no `data`. */
  GS_ZEROED = 1 << 2,   /* This output, or this input's gradient, starts as zeros. */
  /* For inputs: */
  GS_OPTIONAL = 1 << 3,
  GS_MUTATED = 1 << 4, /* The forward pass writes it. It has no gradient. */
  GS_COMMON = 1 << 5,  /* All inputs with this flag have one dtype. */
  GS_STRIDED = 1 << 6, /* It may have any strides. Any other tensor is contiguous. */
  /* For outputs: */
  GS_HIDDEN = 1 << 7, /* It is only saved for the backward pass, and not returned. */
  GS_SIZED_AT_RUN_TIME = 1 << 8
};

/* An input or an output. */
typedef struct gs_argument {
  size_t size;
  const char *name;
  uint32_t flags;
  uint32_t dtypes; /* Those that an input may have, or 0 for any of this header's. */
  /* The input that `gridstride library check` tries. Without a shape it is 3 by 5, and without values
   * they are random. */
  const int64_t *example_shape;
  size_t example_ndim;
  const double *example_values;
} gs_argument;

#define GS_ARGUMENT(name, flags, dtypes) {sizeof(gs_argument), name, flags, dtypes, NULL, 0, NULL}

enum { GS_TYPE_BOOL, GS_TYPE_INT, GS_TYPE_FLOAT, GS_TYPE_TEXT, GS_TYPE_INTS, GS_TYPE_FLOATS };

typedef struct gs_attribute {
  size_t size;
  const char *name;
  uint32_t type;
  uint32_t is_required;
  gs_value value; /* The default, or for a required one what `check` tries. */
} gs_attribute;

#define GS_BOOL_ATTRIBUTE(name, value) \
  {sizeof(gs_attribute), name, GS_TYPE_BOOL, 0, {value, 0, NULL, NULL, NULL, 0}}
#define GS_INT_ATTRIBUTE(name, value) \
  {sizeof(gs_attribute), name, GS_TYPE_INT, 0, {value, 0, NULL, NULL, NULL, 0}}
#define GS_FLOAT_ATTRIBUTE(name, value) \
  {sizeof(gs_attribute), name, GS_TYPE_FLOAT, 0, {0, value, NULL, NULL, NULL, 0}}
#define GS_TEXT_ATTRIBUTE(name, value) \
  {sizeof(gs_attribute), name, GS_TYPE_TEXT, 0, {0, 0, value, NULL, NULL, 0}}

/* The flags of an operator. */
enum { GS_RANDOM = 1 };

/* It needs a name, an input that comes first and is not optional, and one forward function. What it
 * does not have is null. */
typedef struct gs_operator {
  size_t size;
  const char *name;
  const char *doc;
  const gs_argument *inputs;
  size_t input_count;
  const gs_argument *outputs;
  size_t output_count;
  const gs_attribute *attributes;
  size_t attribute_count;
  /* Checks shapes and attributes, and declares the outputs. Without it, each is like the first input. */
  gs_function infer;
  gs_function cpu_forward, cpu_backward;
  gs_function cuda_forward, cuda_backward;
  /* `sim` has the host's memory. Without these it runs the CPU's. */
  gs_function sim_forward, sim_backward;
  /* State, which is made before the first call. Calls that share it take turns. */
  gs_status (*create)(const gs_call *call, void **state);
  void (*destroy)(void *state);
  const void *data;
  uint64_t flags;
} gs_operator;

typedef struct gs_library {
  size_t size;
  uint32_t abi_version; /* GS_ABI_VERSION. */
  const char *name;
  const char *doc;
  const gs_operator *operators;
  size_t operator_count;
} gs_library;

/* An array, and its length. */
#define GS_ALL(array) array, sizeof(array) / sizeof((array)[0])

#ifndef __CUDACC_RTC__
/* The one symbol that a library defines. What it returns lasts as long as the process. */
#ifdef __GNUC__
__attribute__((visibility("default")))
#endif
const gs_library *gridstride_library(void);
#endif

#ifdef __cplusplus
}
#endif

#endif
