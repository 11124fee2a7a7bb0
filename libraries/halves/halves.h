/* A library for the tests, whose source files all use the helpers for half precision. They are C, C++
 * and CUDA at once. As CUDA, `narrow` also runs on a GPU. */
#include "gridstride.h"

gs_status narrow_infer(const gs_call *call);
gs_status narrow_on_cpu(const gs_call *call);
gs_status narrow_on_gpu(const gs_call *call);
gs_status widen_infer(const gs_call *call);
gs_status widen_on_cpu(const gs_call *call);
