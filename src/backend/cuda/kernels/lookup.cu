// The gradient of an embedding's table. A block owns the entries that have its number as their
// remainder, and adds to them in the order of the ids. That needs no atomics, so the sums repeat.

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/kernel.cuh"
#include "ops/rows/lookup.h"

namespace singa::cuda {
namespace {

/// A block looks at so many ids at a time, a run of neighbours for each thread.
constexpr int kIdsPerThread = 8;
constexpr int kIdsAtOnce = kIdsPerThread * kBlockThreads;
constexpr int kRowsInFlight = 8;

struct Ids {
  ops::StoredElements values;
  int64_t count, stride, entries;

  /// The entry that id i names, or -1 if that is not this block's.
  __device__ int OwnEntry(int64_t i) const {
    const int64_t entry = i < count ? values.EntryAt(i * stride, entries) : -1;
    return entry >= 0 && static_cast<unsigned>(entry) % gridDim.x == blockIdx.x
               ? static_cast<int>(entry)
               : -1;
  }
};

struct Hit {
  int position, entry;
};

/// Lists in order which of the ids from `first` on are this block's, and returns their number.
__device__ int FindHits(const Ids& ids, int64_t first, Hit* hits) {
  __shared__ int counts[kBlockThreads];
  const int own = static_cast<int>(threadIdx.x) * kIdsPerThread;
  int entries[kIdsPerThread];
  int count = 0;
#pragma unroll
  for (int k = 0; k < kIdsPerThread; ++k) {
    entries[k] = ids.OwnEntry(first + own + k);
    count += static_cast<int>(entries[k] >= 0);
  }
  counts[threadIdx.x] = count;
  const int total = BlockReduce(count);  // Its barriers also order the uses of `counts` and `hits`.
  int place = 0;
  for (unsigned thread = 0; count > 0 && thread < threadIdx.x; ++thread) place += counts[thread];
#pragma unroll
  for (int k = 0; k < kIdsPerThread; ++k) {
    if (entries[k] >= 0) hits[place++] = {own + k, entries[k]};
  }
  __syncthreads();
  return total;
}

__global__ void AddToEntries(Ids ids, int64_t width, const float* dy, float* dtable) {
  __shared__ Hit hits[kIdsAtOnce];
  for (int64_t first = 0; first < ids.count; first += kIdsAtOnce) {
    const int count = FindHits(ids, first, hits);
    for (const int64_t j : BlockRange(count > 0 ? width : 0)) {
      // While the entry stays the same, as it does in a small vocabulary, its sum stays here.
      int entry = hits[0].entry;
      float sum = dtable[entry * width + j];
      for (int begin = 0; begin < count; begin += kRowsInFlight) {
        float terms[kRowsInFlight]{};
#pragma unroll
        for (int k = 0; k < kRowsInFlight; ++k) {
          if (begin + k < count) terms[k] = dy[(first + hits[begin + k].position) * width + j];
        }
#pragma unroll
        for (int k = 0; k < kRowsInFlight; ++k) {
          if (begin + k < count && hits[begin + k].entry != entry) {
            dtable[entry * width + j] = sum;
            entry = hits[begin + k].entry;
            sum = dtable[entry * width + j];
          }
          sum += terms[k];
        }
      }
      dtable[entry * width + j] = sum;
    }
  }
}

}  // namespace

bool CudaBackend::TryLookUpBackward(const Tensor& ids, const Tensor& dy, const Tensor& dtable) {
  const int64_t entries = dtable.shape()[0];
  if (entries > INT32_MAX) return false;
  const auto owners =
      static_cast<unsigned>(std::min(entries, int64_t{4} * queue().multiprocessors()));
  Launch(queue(), AddToEntries, {owners, kBlockThreads},
         Ids{ops::StoredElements(ids), ids.size(), ids.strides()[0], entries}, dtable.shape()[1],
         dy.device_data(), dtable.device_data());
  return true;
}

}  // namespace singa::cuda
