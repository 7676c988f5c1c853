#pragma once

#include "core/search/quadratic_state.h"
#include "cuda/runtime/executor.cuh"

// The crew of core/search/quadratic_state.h is a thread block, and a squad is a warp.
namespace cubreed::cuda {

constexpr int kCrewThreads = kSquads * kWarp;

struct Squad {
  __device__ static Choice best_in_warp(Choice own) {
    for (int step = kWarp / 2; step > 0; step /= 2) {
      const Choice other{
          __shfl_xor_sync(kAllLanes, own.score, step), __shfl_xor_sync(kAllLanes, own.rank, step),
          __shfl_xor_sync(kAllLanes, own.out, step), __shfl_xor_sync(kAllLanes, own.in, step)};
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

  /// The lanes of a warp would wait for any one that passed the screen.
  template <class Screen, class Judge>
  __device__ Choice best_screened(int first, int last, const Screen&, const Judge& judge) const {
    return best(first, last, 1, judge);
  }
};

struct Crew {
  __device__ bool leads() const { return threadIdx.x == 0; }
  __device__ void sync() const { __syncthreads(); }

  template <class Work>
  __device__ void share(int count, const Work& work) const {
    for (int i = threadIdx.x; i < count; i += kCrewThreads) work(i);
  }

  template <class Work>
  __device__ void each(int count, const Work& work) const {
    share(count, work);
    sync();
  }

  template <class Term>
  __device__ double sum(int count, const Term& term) const {
    double total = 0;
    share(count, [&](int i) { total += term(i); });
    return warp_sum(gather(warp_sum(total)));
  }

  template <class Search>
  __device__ Choice best_of_squads(const Search& search) const {
    return Squad::best_in_warp(gather(search(static_cast<int>(threadIdx.x / kWarp), Squad{})));
  }

 private:
  /// In every warp, lane k gets warp k's value, and the other lanes an empty one.
  template <class T>
  __device__ T gather(T value) const {
    __shared__ __align__(16) char room[kSquads * sizeof(T)];
    T* by_warp = reinterpret_cast<T*>(room);
    const int lane = threadIdx.x % kWarp;
    if (lane == 0) by_warp[threadIdx.x / kWarp] = value;
    sync();
    value = lane < kSquads ? by_warp[lane] : T{};
    sync();
    return value;
  }
};

template <class Step>
__global__ void __launch_bounds__(kCrewThreads) crew_kernel(const __grid_constant__ Step step) {
  step(blockIdx.x, Crew{});
}

struct Crews {
  template <class Step>
  static void run(Executor& executor, int islands, const Step& step) {
    executor.launch(crew_kernel<Step>, {dim3(islands), dim3(kCrewThreads)}, step);
  }
};

}  // namespace cubreed::cuda
