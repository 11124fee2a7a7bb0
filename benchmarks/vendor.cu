// The peer on a GPU: cuSPARSE and cuBLAS at their best. Scalars stay on the device, the work is
// replayed from a CUDA graph, and the faster of cuSPARSE's two algorithms counts.
//
// Usage: vendor FOLDER product | vendor FOLDER cg|jacobi ITERATIONS. It prints microseconds as JSON.
// Jacobi costs it nothing, since it scales the system beforehand. It then counts its iterations to 1e-8.

#include <cublas_v2.h>
#include <cusparse.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

// Success is zero in all three libraries.
#define CHECK(call)                                                \
  if (int status = (call)) {                                       \
    std::fprintf(stderr, "%s failed with %d\n", #call, status);    \
    std::exit(1);                                                  \
  }

template <class T>
struct Array {
  T* data;
  size_t size;

  explicit Array(size_t size) : size(size) { CHECK(cudaMalloc(&data, size * sizeof(T) + 1)); }

  static Array read(const std::filesystem::path& path) {
    std::vector<char> bytes(std::filesystem::file_size(path));
    std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size());
    Array array(bytes.size() / sizeof(T));
    CHECK(cudaMemcpy(array.data, bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
    return array;
  }
};

struct Scalars {
  double rr, next_rr, pq, alpha, minus_alpha, beta;
};

__global__ void choose_step(Scalars* s) {
  s->alpha = s->rr / s->pq;
  s->minus_alpha = -s->alpha;
}

__global__ void choose_turn(Scalars* s) {
  s->beta = s->next_rr / s->rr;
  s->rr = s->next_rr;
}

// One pass, where cuBLAS would need two.
__global__ void turn(int rows, const Scalars* s, const double* r, double* p) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < rows) p[row] = r[row] + s->beta * p[row];
}

__global__ void find_roots(int rows, const int* offsets, const int* columns, const double* values,
                           double* roots) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  for (int at = offsets[row]; at < offsets[row + 1]; at++)
    if (columns[at] == row) roots[row] = sqrt(values[at]);
}

__global__ void scale_system(int rows, const int* offsets, const int* columns, double* values,
                             const double* roots, double* b) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  for (int at = offsets[row]; at < offsets[row + 1]; at++)
    values[at] /= roots[row] * roots[columns[at]];
  b[row] /= roots[row];
}

// The median time of one `step`, in a graph of `steps` of them. `reset` runs before each replay.
double time_steps(cudaStream_t stream, int steps, std::function<void()> reset,
                  std::function<void()> step) {
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < steps; i++) step();
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&replay, graph));

  cudaEvent_t start, end;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&end));
  std::vector<float> milliseconds(7);
  for (float& sample : milliseconds) {
    reset();
    CHECK(cudaEventRecord(start, stream));
    CHECK(cudaGraphLaunch(replay, stream));
    CHECK(cudaEventRecord(end, stream));
    CHECK(cudaEventSynchronize(end));
    CHECK(cudaEventElapsedTime(&sample, start, end));
  }
  std::sort(milliseconds.begin(), milliseconds.end());
  return milliseconds[milliseconds.size() / 2] * 1e3 / steps;
}

int main(int argc, char** argv) {
  const std::filesystem::path folder = argv[1];
  const bool scales = std::string(argv[2]) == "jacobi", solves = std::string(argv[2]) != "product";
  const int steps = solves ? std::atoi(argv[3]) : 50;

  auto offsets = Array<int>::read(folder / "offsets"), columns = Array<int>::read(folder / "columns");
  auto values = Array<double>::read(folder / "values"), b = Array<double>::read(folder / "b");
  const int rows = b.size;
  const int blocks = (rows + 255) / 256;
  Array<double> x(rows), r(rows), p(rows), q(rows), roots(rows);
  if (scales) {
    find_roots<<<blocks, 256>>>(rows, offsets.data, columns.data, values.data, roots.data);
    scale_system<<<blocks, 256>>>(rows, offsets.data, columns.data, values.data, roots.data, b.data);
  }
  Scalars* s = Array<Scalars>(1).data;
  CHECK(cudaDeviceSynchronize());

  cudaStream_t stream;
  cublasHandle_t blas;
  cusparseHandle_t sparse;
  Array<char> workspace(32 << 20);
  CHECK(cudaStreamCreate(&stream));
  CHECK(cublasCreate(&blas));
  CHECK(cublasSetStream(blas, stream));
  CHECK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE));
  CHECK(cublasSetWorkspace(blas, workspace.data, workspace.size));
  CHECK(cusparseCreate(&sparse));
  CHECK(cusparseSetStream(sparse, stream));

  auto dot = [&](Array<double> u, Array<double> v, double* result) {
    CHECK(cublasDdot(blas, rows, u.data, 1, v.data, 1, result));
  };
  auto reset = [&] {
    CHECK(cudaMemsetAsync(x.data, 0, rows * sizeof(double), stream));
    CHECK(cublasDcopy(blas, rows, b.data, 1, r.data, 1));
    CHECK(cublasDcopy(blas, rows, b.data, 1, p.data, 1));
    dot(r, r, &s->rr);
  };
  auto norm = [&](Array<double> v) {
    double squares;
    dot(v, v, &s->pq);
    CHECK(cudaMemcpy(&squares, &s->pq, sizeof squares, cudaMemcpyDeviceToHost));
    return std::sqrt(squares);
  };
  auto unscaled_residual = [&] {
    CHECK(cublasDdgmm(blas, CUBLAS_SIDE_LEFT, rows, 1, r.data, rows, roots.data, 1, q.data, rows));
    return norm(q);
  };
  reset();

  double best = INFINITY;
  int iterations = 0;
  for (auto algorithm : {CUSPARSE_SPMV_CSR_ALG1, CUSPARSE_SPMV_CSR_ALG2}) {
    cusparseSpMatDescr_t a;
    cusparseDnVecDescr_t from, to;
    CHECK(cusparseCreateCsr(&a, rows, rows, values.size, offsets.data, columns.data, values.data,
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                            CUDA_R_64F));
    CHECK(cusparseCreateDnVec(&from, rows, p.data, CUDA_R_64F));
    CHECK(cusparseCreateDnVec(&to, rows, q.data, CUDA_R_64F));
    const double one = 1, zero = 0;
    auto spmv = [&](auto function, auto last) {
      CHECK(function(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a, from, &zero, to,
                     CUDA_R_64F, algorithm, last));
    };
    size_t bytes;
    spmv(cusparseSpMV_bufferSize, &bytes);
    Array<char> scratch(bytes);
    spmv(cusparseSpMV_preprocess, scratch.data);

    auto step = [&] {
      spmv(cusparseSpMV, scratch.data);
      if (!solves) return;
      dot(p, q, &s->pq);
      choose_step<<<1, 1, 0, stream>>>(s);
      CHECK(cublasDaxpy(blas, rows, &s->alpha, p.data, 1, x.data, 1));
      CHECK(cublasDaxpy(blas, rows, &s->minus_alpha, q.data, 1, r.data, 1));
      dot(r, r, &s->next_rr);
      choose_turn<<<1, 1, 0, stream>>>(s);
      turn<<<blocks, 256, 0, stream>>>(rows, s, r.data, p.data);
    };
    best = std::min(best, time_steps(stream, steps, reset, step));
    if (scales && iterations == 0) {
      reset();
      for (double target = 1e-8 * unscaled_residual(); unscaled_residual() > target; iterations++)
        step();
    }
  }

  // The norm of the last residual or product, which shows that the work was done.
  std::printf("{\"microseconds\": %.4f, \"iterations\": %d, \"check\": %.17g}\n", best, iterations,
              norm(solves ? r : q));
}
