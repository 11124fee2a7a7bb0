#include "halves.h"

#ifndef __CUDACC__
#define narrow_on_gpu NULL
#endif

static const gs_argument FLOATS[] = {GS_ARGUMENT("x", GS_CONSTANT, GS_F32)};
static const gs_argument HALVES[] = {GS_ARGUMENT("x", GS_CONSTANT, GS_F16 | GS_BF16)};
static const gs_argument BOTH[] = {GS_ARGUMENT("half", 0, 0), GS_ARGUMENT("brain", 0, 0)};
static const gs_argument WIDE[] = {GS_ARGUMENT("y", 0, 0)};

static const gs_operator OPERATORS[] = {
    {sizeof(gs_operator), "narrow", "x in both half types.", GS_ALL(FLOATS), GS_ALL(BOTH), NULL, 0,
     narrow_infer, narrow_on_cpu, NULL, narrow_on_gpu, NULL, NULL, NULL, NULL, NULL, NULL, 0},
    {sizeof(gs_operator), "widen", "x in float32.", GS_ALL(HALVES), GS_ALL(WIDE), NULL, 0,
     widen_infer, widen_on_cpu, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0},
};

const gs_library *gridstride_library(void) {
  static const gs_library library = {sizeof(gs_library), GS_ABI_VERSION, "halves", NULL,
                                     GS_ALL(OPERATORS)};
  int works = gs_f16_to_float(gs_float_to_f16(1)) == gs_bf16_to_float(gs_float_to_bf16(1));
  return works ? &library : NULL;
}
