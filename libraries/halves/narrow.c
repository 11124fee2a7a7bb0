#include "halves.h"

gs_status narrow_infer(const gs_call *call) {
  const gs_tensor *x = call->inputs[0];
  gs_status status = call->host->declare_output(call, 0, GS_F16, x->ndim, x->shape);
  return status != GS_OK ? status : call->host->declare_output(call, 1, GS_BF16, x->ndim, x->shape);
}

GS_INLINE void narrow(int64_t i, const void *x, void *half, void *brain) {
  ((gs_f16 *)half)[i] = gs_float_to_f16(((const float *)x)[i]);
  ((gs_bf16 *)brain)[i] = gs_float_to_bf16(((const float *)x)[i]);
}

gs_status narrow_on_cpu(const gs_call *call) {
  for (int64_t i = 0, count = gs_count(call->inputs[0]); i < count; i++)
    narrow(i, call->inputs[0]->data, call->outputs[0]->data, call->outputs[1]->data);
  return GS_OK;
}

#ifdef __CUDACC__
static __global__ void narrow_each(int64_t count, const void *x, void *half, void *brain) {
  int64_t i = blockIdx.x * (int64_t)blockDim.x + threadIdx.x;
  if (i < count) narrow(i, x, half, brain);
}

gs_status narrow_on_gpu(const gs_call *call) {
  int64_t count = gs_count(call->inputs[0]);
  narrow_each<<<(unsigned)(count / 256 + 1), 256, 0, (cudaStream_t)call->stream>>>(
      count, call->inputs[0]->data, call->outputs[0]->data, call->outputs[1]->data);
  cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? GS_OK : call->host->fail(call, GS_FAILED, cudaGetErrorString(error));
}
#endif
