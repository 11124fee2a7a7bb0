// The peer of the primitives on a GPU: CUB, with its scratch memory allocated once. The inputs and
// the check are those of crates/gridstride/benches/primitives/inputs.rs.
//
// Usage: cub CASE... For each case it prints a line of JSON, as gridstride's side does.

#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <thrust/transform_reduce.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cub/cub.cuh>
#include <cuda/std/functional>
#include <sstream>
#include <string>
#include <vector>

#define CHECK(call)                                                            \
  if (cudaError_t status = (call)) {                                           \
    std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(status));         \
    std::exit(1);                                                              \
  }

using u32 = uint32_t;
using u64 = uint64_t;
template <class T>
using Vector = thrust::device_vector<T>;
constexpr double ALL_BITS = 4294967296.0;

template <class T>
T* at(Vector<T>& x) {
  return x.data().get();
}

__host__ __device__ u32 hash(size_t i) {
  u64 z = (i + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  return (z ^ z >> 27) * 0x94d049bb133111eb >> 32;
}

template <class T>
Vector<T> uniform(size_t first, size_t len, double limit) {
  Vector<T> x(len);
  thrust::tabulate(x.begin(), x.end(), [=] __device__(size_t i) -> T {
    return hash(first + i) * (limit / ALL_BITS);
  });
  return x;
}

Vector<u32> sorted(size_t first, size_t len, double limit) {
  auto x = uniform<u32>(first, len, limit);
  thrust::sort(x.begin(), x.end());
  return x;
}

Vector<int> segments(int len, int mean) {
  std::vector<int> offsets{0};
  while (offsets.back() < len) {
    u32 draw = hash(offsets.size());
    int length = mean > 0 ? draw % (2 * mean + 1) : (1 << 20) / (draw % (1 << 20) + 1);
    offsets.push_back(std::min(len, offsets.back() + length));
  }
  return offsets;
}

template <class T>
double check(Vector<T>& x, size_t len) {
  thrust::counting_iterator<size_t> indices(0);
  const T* items = at(x);
  auto weighted = [=] __host__ __device__(size_t i) { return double(items[i]) * (i % 251 + 1); };
  return thrust::transform_reduce(indices, indices + len, weighted, 0.0, cuda::std::plus<>());
}

// The median microseconds of `call(scratch, bytes)`, sampled as gridstride is.
template <class Call>
double time_calls(Call call) {
  size_t bytes = 0;
  CHECK(call(nullptr, bytes));
  Vector<char> scratch(bytes + 1);
  auto sample = [&](int calls) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; i++) CHECK(call(at(scratch), bytes));
    CHECK(cudaDeviceSynchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
  };
  sample(1);
  int calls = std::clamp(0.005 / sample(1), 1.0, 200.0);
  std::vector<double> samples(11);
  for (double& it : samples) it = sample(calls);
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2] * 1e6;
}

#define TIME(function, ...) \
  time_calls([&](void* scratch, size_t& bytes) { return cub::function(scratch, bytes, __VA_ARGS__); })

struct Outcome {
  double microseconds, check;
};

struct IsOdd {
  __device__ bool operator()(u32 x) const { return x & 1; }
};

template <class T>
Outcome sum_or_scan(bool scans, int len, double limit) {
  Vector<T> x = uniform<T>(0, len, limit), out(scans ? len : 1);
  if (scans) return {TIME(DeviceScan::InclusiveSum, at(x), at(out), len), check(out, len)};
  return {TIME(DeviceReduce::Sum, at(x), at(out), len), check(out, 1)};
}

template <class K>
Outcome sort(int len, double limit) {
  Vector<K> keys = uniform<K>(0, len, limit), out(len);
  return {TIME(DeviceRadixSort::SortKeys, at(keys), at(out), len), check(out, len)};
}

Outcome run(const std::string& task, int len, int other) {
  if (task == "sum_u32" || task == "scan_u32") return sum_or_scan<u32>(task[1] == 'c', len, ALL_BITS);
  if (task == "sum_f32" || task == "scan_f32")
    return sum_or_scan<float>(task[1] == 'c', len, std::min(1.0, 32768.0 / len));
  if (task == "sort_u32") return sort<u32>(len, ALL_BITS);
  if (task == "sort_u64") return sort<u64>(len, ALL_BITS * (ALL_BITS - 1));
  if (task == "sort_f32") return sort<float>(len, 1);

  Vector<u32> words = uniform<u32>(0, len, task == "unique" ? 2 : ALL_BITS), out(len);
  Vector<float> floats = uniform<float>(0, len, 1), sums(len);
  Vector<int> count(1);
  const cuda::std::less<> less;
  if (task == "select")
    return {TIME(DeviceSelect::If, at(words), at(out), at(count), len, IsOdd{}), check(out, count[0])};
  if (task == "unique")
    return {TIME(DeviceSelect::Unique, at(words), at(out), at(count), len), check(out, count[0])};
  if (task == "histogram")
    return {TIME(DeviceHistogram::HistogramEven, at(floats), at(out), other + 1, 0.0f, 1.0f, len),
            check(out, other)};
  if (task == "merge_sort")
    return {TIME(DeviceMergeSort::StableSortKeysCopy, at(words), at(out), len, less), check(out, len)};
  if (task == "reduce_by_key") {
    auto keys = sorted(0, len, len / other);
    return {TIME(DeviceReduce::ReduceByKey, at(keys), at(out), at(floats), at(sums), at(count),
                 cuda::std::plus<>(), len),
            check(sums, count[0])};
  }
  if (task == "merge") {
    auto a = sorted(0, len / 2, ALL_BITS), b = sorted(len, len / 2, ALL_BITS);
    return {TIME(DeviceMerge::MergeKeys, at(a), len / 2, at(b), len / 2, at(out), less), check(out, len)};
  }
  if (task == "sort_pairs") {
    Vector<u32> values = uniform<u32>(len, len, ALL_BITS), keys(len);
    return {TIME(DeviceRadixSort::SortPairs, at(words), at(keys), at(values), at(out), len),
            check(out, len)};
  }
  auto offsets = segments(len, other);
  const int parts = offsets.size() - 1, *starts = at(offsets);
  if (task == "segmented_sum")
    return {TIME(DeviceSegmentedReduce::Sum, at(floats), at(sums), parts, starts, starts + 1),
            check(sums, parts)};
  if (task == "segmented_sort")
    return {TIME(DeviceSegmentedSort::StableSortKeys, at(words), at(out), len, parts, starts, starts + 1),
            check(out, len)};
  std::fprintf(stderr, "there is no task %s\n", task.c_str());
  std::exit(2);
}

int main(int argc, char** argv) {
  for (int k = 1; k < argc; k++) {
    std::string words = argv[k], task;
    std::replace(words.begin(), words.end(), ':', ' ');
    int len = 0, other = 0;
    std::istringstream(words) >> task >> len >> other;
    auto [microseconds, check] = run(task, len, other);
    std::printf("{\"case\": \"%s\", \"microseconds\": %.3f, \"check\": %.17g}\n", argv[k], microseconds, check);
  }
}
