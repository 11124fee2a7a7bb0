// The peer on a GPU: the same kernels in CUDA C, with 32-bit indices and no bounds checks. Each is
// tried in several shapes, and the fastest counts.
//
// Usage: by_hand TASK SIZE. It prints the sum of the output's magnitudes, and microseconds.

#include <cuda.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#define CHECK(call)                                             \
  if (int status = (call)) {                                    \
    std::fprintf(stderr, "%s failed with %d\n", #call, status); \
    std::exit(1);                                               \
  }

template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T items[N];
};

template <class T>
__global__ void axpy(unsigned len, float a, const T* __restrict__ x, T* __restrict__ y) {
  constexpr int N = 16 / sizeof(T);
  unsigned first = (blockIdx.x * blockDim.x + threadIdx.x) * N;
  if (first + N <= len) {
    auto from = *(const Pack<T, N>*)(x + first), to = *(const Pack<T, N>*)(y + first);
    for (int k = 0; k < N; k++) to.items[k] = fmaf(a, from.items[k], to.items[k]);
    *(Pack<T, N>*)(y + first) = to;
  } else {
    for (unsigned k = first; k < len; k++) y[k] = fmaf(a, x[k], y[k]);
  }
}

// A thread takes `depth` points, one behind the other.
__global__ void stencil(int side, int depth, const float* __restrict__ u, float* __restrict__ out) {
  int k = blockIdx.x * blockDim.x + threadIdx.x, j = 1 + blockIdx.y * blockDim.y + threadIdx.y;
  if (k < 1 || k >= side - 1 || j >= side - 1) return;
  int first = 1 + blockIdx.z * depth, plane = side * side;
  for (int i = first; i < min(first + depth, side - 1); i++) {
    const float* at = u + (i * plane + j * side + k);
    float around = at[-plane] + at[plane] + at[-side] + at[side] + at[-1] + at[1];
    out[at - u] = fmaf(*at, 6, -around);
  }
}

__device__ float warp_sum(float value) {
  for (int delta = 16; delta > 0; delta /= 2) value += __shfl_down_sync(~0u, value, delta);
  return value;
}

template <class T, int N>
__global__ void row_sum(int columns, const T* __restrict__ x, float* __restrict__ sums) {
  __shared__ float warps[32];
  auto row = (const Pack<T, N>*)(x + (size_t)blockIdx.x * columns);
  float sum = 0;
#pragma unroll 4
  for (int k = threadIdx.x; k < columns / N; k += blockDim.x) {
    Pack<T, N> pack = row[k];
    for (T item : pack.items) sum += (float)item;
  }
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x < 32) sum = warp_sum(threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : 0);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

template <int TILE, int UNROLL>
__global__ void accelerate(int count, const float4* __restrict__ bodies, float3* __restrict__ out) {
  __shared__ float4 tile[TILE];
  float4 own = bodies[blockIdx.x * TILE + threadIdx.x];
  float3 sum = {};
  for (int first = 0; first < count; first += TILE) {
    tile[threadIdx.x] = bodies[first + threadIdx.x];
    __syncthreads();
#pragma unroll UNROLL
    for (int k = 0; k < TILE; k++) {
      float x = tile[k].x - own.x, y = tile[k].y - own.y, z = tile[k].z - own.z, inverse;
      // What `rsqrtf` becomes with --use_fast_math.
      asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(fmaf(x, x, fmaf(y, y, fmaf(z, z, 0.01f)))));
      float scale = tile[k].w * inverse * (inverse * inverse);
      sum = {fmaf(x, scale, sum.x), fmaf(y, scale, sum.y), fmaf(z, scale, sum.z)};
    }
    __syncthreads();
  }
  out[blockIdx.x * TILE + threadIdx.x] = sum;
}

template <class T>
__global__ void fill(unsigned len, float scale, T* x) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < len) x[i] = scale * ((i * 2654435761u >> 8) * 0x1p-23f - 1);
}

unsigned covering(unsigned len, unsigned each) { return (len + each - 1) / each; }

template <class T>
T* inputs(unsigned len, float scale = 1) {
  T* x;
  CHECK(cudaMalloc(&x, len * sizeof(T)));
  fill<<<covering(len, 256), 256>>>(len, scale, x);
  CHECK(cudaDeviceSynchronize());
  return x;
}

using Variants = std::vector<std::function<void()>>;

double microseconds(const std::function<void()>& launch, int count) {
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; i++) launch();
  CHECK(cudaDeviceSynchronize() || cudaGetLastError());
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / count;
}

// As gridstride is timed.
template <class T>
void report(const T* out, size_t len, const Variants& variants) {
  microseconds(variants[0], 1);
  std::vector<T> host(len);
  CHECK(cudaMemcpy(host.data(), out, len * sizeof(T), cudaMemcpyDeviceToHost));
  double check = 0, best = INFINITY;
  for (T value : host) check += std::fabs((float)value);
  for (auto& launch : variants) {
    microseconds(launch, 1);
    int count = std::clamp(20000 / microseconds(launch, 3), 1.0, 500.0);
    std::vector<double> samples(variants.size() > 8 ? 7 : 21);
    for (double& sample : samples) sample = microseconds(launch, count);
    std::sort(samples.begin(), samples.end());
    best = std::min(best, samples[samples.size() / 2]);
  }
  std::printf("%.17g %.4f\n", check, best);
}

template <class T>
void time_axpy(unsigned len) {
  T *x = inputs<T>(len), *y = inputs<T>(len);
  Variants variants;
  for (int threads : {128, 256, 1024})
    variants.push_back([=] { axpy<<<covering(len, threads * 16 / sizeof(T)), threads>>>(len, 0.125f, x, y); });
  report(y, len, variants);
}

// The bare call of the driver.
void time_launch(unsigned len) {
  float a = 0.125f, *x = inputs<float>(len), *y = inputs<float>(len);
  CUfunction function;
  CUstream stream;
  CHECK(cudaGetFuncBySymbol(&function, (void*)axpy<float>));
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  void* params[] = {&len, &a, &x, &y};
  report(y, len, {[&] { CHECK(cuLaunchKernel(function, covering(len, 1024), 1, 1, 256, 1, 1, 0, stream, params, nullptr)); }});
}

void time_stencil(int side) {
  const unsigned len = side * side * side;
  float *u = inputs<float>(len), *out = inputs<float>(len, 0);
  Variants variants;
  for (dim3 block : {dim3(32, 8), dim3(64, 4), dim3(128, 2), dim3(256, 1)})
    for (int depth : {1, 4, 8, 32}) {
      dim3 grid(covering(side - 1, block.x), covering(side - 2, block.y), covering(side - 2, depth));
      variants.push_back([=] { stencil<<<grid, block>>>(side, depth, u, out); });
    }
  report(out, len, variants);
}

template <class T>
void time_rows(int columns) {
  constexpr int N = 16 / sizeof(T);
  const int rows = (1 << 28) / columns;
  T* x = inputs<T>(rows * columns);
  float* sums = inputs<float>(rows, 0);
  Variants variants;
  for (int threads : {64, 128, 256}) {
    variants.push_back([=] { row_sum<T, 1><<<rows, threads>>>(columns, x, sums); });
    if (columns % N == 0) variants.push_back([=] { row_sum<T, N><<<rows, threads>>>(columns, x, sums); });
  }
  report(sums, rows, variants);
}

void time_nbody(int count) {
  auto bodies = (float4*)inputs<float>(4 * count);
  auto out = (float3*)inputs<float>(3 * count, 0);
  report((float*)out, 3 * count,
         {[=] { accelerate<256, 16><<<count / 256, 256>>>(count, bodies, out); },
          [=] { accelerate<256, 64><<<count / 256, 256>>>(count, bodies, out); },
          [=] { accelerate<128, 32><<<count / 128, 128>>>(count, bodies, out); }});
}

int main(int, char** argv) {
  const std::string task = argv[1];
  const int size = std::atoi(argv[2]);
  if (task == "axpy_f32") time_axpy<float>(size);
  if (task == "axpy_f16") time_axpy<half>(size);
  if (task == "launch") time_launch(size);
  if (task == "stencil") time_stencil(size);
  if (task == "rows_f32") time_rows<float>(size);
  if (task == "rows_f16") time_rows<half>(size);
  if (task == "nbody") time_nbody(size);
}
