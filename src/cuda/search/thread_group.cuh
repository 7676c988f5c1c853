#pragma once

#include "core/search/quadratic_state.h"
#include "cuda/runtime/executor.cuh"

// The GPU's thread group (core/search/quadratic_state.h) is a thread block, in which one warp
// searches each partition.
namespace cubreed::cuda {

constexpr int kGroupThreads = kPartitions * kWarp;

struct Partition {
  __device__ static Choice best_in_warp(Choice own) {
    for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      const Choice other{__shfl_xor_sync(kAllLanes, own.score, distance),
                         __shfl_xor_sync(kAllLanes, own.rank, distance),
                         __shfl_xor_sync(kAllLanes, own.out, distance),
                         __shfl_xor_sync(kAllLanes, own.in, distance)};
      if (other.beats(own)) own = other;
    }
    return own;
  }

  template <class Judge>
  __device__ Choice best(int first, int last, int stride, const Judge& judge) const {
    Choice best;
#pragma unroll 4
    for (int i = first + threadIdx.x % kWarp * stride; i < last; i += kWarp * stride) {
      const Choice choice = judge(i);
      if (choice.beats(best)) best = choice;
    }
    return best_in_warp(best);
  }

  /// Screening would save nothing here, since a whole warp waits for any lane that passes.
  template <class Screen, class Judge>
  __device__ Choice best_screened(int first, int last, const Screen&, const Judge& judge) const {
    return best(first, last, 1, judge);
  }
};

template <class Step>
__global__ void __launch_bounds__(kGroupThreads) island_kernel(const __grid_constant__ Step step);

struct ThreadGroup {
  template <class Step>
  static void run(Executor& executor, int islands, const Step& step) {
    executor.launch(island_kernel<Step>, {dim3(islands), dim3(kGroupThreads)}, step);
  }

  __device__ bool leads() const { return threadIdx.x == 0; }
  __device__ void sync() const { __syncthreads(); }

  template <class Work>
  __device__ void distribute(int count, const Work& work) const {
    for (int i = threadIdx.x; i < count; i += kGroupThreads) work(i);
  }

  template <class Work>
  __device__ void each(int count, const Work& work) const {
    distribute(count, work);
    sync();
  }

  template <class Term>
  __device__ double sum(int count, const Term& term) const {
    double total = 0;
    distribute(count, [&](int i) { total += term(i); });
    return warp_sum(gather(warp_sum(total)));
  }

  template <class Search>
  __device__ Choice best_of_partitions(const Search& search) const {
    return Partition::best_in_warp(
        gather(search(static_cast<int>(threadIdx.x / kWarp), Partition{})));
  }

 private:
  /// Collects a value from each warp. In every warp, lane k gets warp k's value, and the remaining
  /// lanes get T{}.
  template <class T>
  __device__ T gather(T value) const {
    __shared__ __align__(16) char room[kPartitions * sizeof(T)];
    T* by_warp = reinterpret_cast<T*>(room);
    const int lane = threadIdx.x % kWarp;
    if (lane == 0) by_warp[threadIdx.x / kWarp] = value;
    sync();
    value = lane < kPartitions ? by_warp[lane] : T{};
    sync();
    return value;
  }
};

template <class Step>
__global__ void __launch_bounds__(kGroupThreads) island_kernel(const __grid_constant__ Step step) {
  step(blockIdx.x, ThreadGroup{});
}

}  // namespace cubreed::cuda
