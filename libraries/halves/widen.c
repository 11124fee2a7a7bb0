#include "halves.h"

gs_status widen_infer(const gs_call *call) {
  return call->host->declare_output(call, 0, GS_F32, call->inputs[0]->ndim, call->inputs[0]->shape);
}

gs_status widen_on_cpu(const gs_call *call) {
  const gs_tensor *x = call->inputs[0];
  float *y = (float *)call->outputs[0]->data;
  for (int64_t i = 0, count = gs_count(x); i < count; i++)
    y[i] = gs_dtype(x) == GS_F16 ? gs_f16_to_float(((const gs_f16 *)x->data)[i])
                                 : gs_bf16_to_float(((const gs_bf16 *)x->data)[i]);
  return GS_OK;
}
