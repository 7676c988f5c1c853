#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "core/base/steps.h"
#include "core/base/team.h"
#include "core/genotypes/panel.h"
#include "cuda/runtime/runtime.cuh"
#include "cuda/runtime/snapshot.cuh"

// Runs the steps that are written once for both back ends (core/base/steps.h) as CUDA kernels.
namespace cubreed::cuda {

constexpr int kStepThreads = 128;

template <class Step>
__global__ void each_kernel(Index count, const __grid_constant__ Step step) {
  const Index i = Index{blockIdx.x} * kStepThreads + threadIdx.x;
  await_previous();
  if (i < count) run_range(step, blockIdx.y, {i, i + 1});
}

/// Into how many pieces each segment of a sum is cut. A warp takes each.
__host__ __device__ inline int pieces_of(SumShape shape) {
  constexpr Index kPieceLength = 64;
  constexpr Index kMostPieces = 1024;
  const Index pieces = shape.typical_length / kPieceLength;
  return static_cast<int>(pieces < 1 ? 1 : pieces > kMostPieces ? kMostPieces : pieces);
}

/// The shape of the largest chain's sum. Another chain may have fewer segments and pieces.
struct SumPlan {
  Index segments;
  int pieces;
  double* partial;  // Pieces by segments by chains. It is unused if there is one piece.
};

__device__ inline Index warp_in_grid() {
  return (Index{blockIdx.x} * kStepThreads + threadIdx.x) / kWarp;
}

template <class Step>
__global__ void sum_pieces_kernel(SumPlan plan, const __grid_constant__ Step step) {
  const Index warp = warp_in_grid();
  const int chain = blockIdx.y;
  const int lane = threadIdx.x % kWarp;
  const Index segment = warp / plan.pieces;
  const SumShape own = step.shape(chain);
  await_previous();
  if (segment >= own.segments || warp % plan.pieces >= pieces_of(own)) return;
  const Range range{warp % plan.pieces * kWarp + lane, step.length(chain, segment)};
  const double total = warp_sum(add_up(step, chain, segment, range, pieces_of(own) * kWarp));
  __syncwarp();  // finish() may write what addend() read.
  if (lane != 0) return;
  if (plan.pieces == 1) {
    step.finish(chain, segment, total);
  } else {
    plan.partial[chain * plan.segments * plan.pieces + warp] = total;
  }
}

template <class Step>
__global__ void sum_finish_kernel(SumPlan plan, const __grid_constant__ Step step) {
  const Index segment = warp_in_grid();
  const SumShape own = step.shape(blockIdx.y);
  await_previous();
  if (segment >= own.segments) return;
  const int lane = threadIdx.x % kWarp;
  const double* partial = plan.partial + (blockIdx.y * plan.segments + segment) * plan.pieces;
  double total = 0;
  for (int piece = lane; piece < pieces_of(own); piece += kWarp) total += partial[piece];
  total = warp_sum(total);
  if (lane == 0) step.finish(blockIdx.y, segment, total);
}

/// Owns an engine's device memory and stream, and queues kernels on that stream. cpu::Executor has
/// the same interface for memory and steps.
class Executor {
 public:
  Executor(int device, Team& team) : device_(device), team_(team) {
    check(cudaSetDevice(device), "choosing the device");
    stream_ = new_stream();
  }

  ~Executor() { cudaStreamSynchronize(stream_.get()); }
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  int device() const { return device_; }
  Team& team() const { return team_; }
  cudaStream_t stream() const { return stream_.get(); }

  void* reserve(Index bytes) { return allocate<char>(1, bytes).data; }

  /// Allocates `count` zeros for each chain. They last as long as the executor.
  template <class T>
  PerChain<T> allocate(int chains, Index count) {
    const Index bytes = std::max<Index>(chains * count, 1) * Index{sizeof(T)};
    void* memory = owned_.emplace_back(device_memory(bytes)).get();
    check(cudaMemsetAsync(memory, 0, bytes, stream_.get()), "clearing memory");
    return {static_cast<T*>(memory), count};
  }

  /// Waits for the copy, so the caller may reuse `from` at once.
  void copy(void* to, const void* from, Index bytes, cudaMemcpyKind kind) {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream_.get()), "copying");
    wait();
  }

  template <class T>
  void overwrite(T* to, const std::vector<T>& values) {
    copy(to, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  }

  template <class T>
  const T* upload(const std::vector<T>& values) {
    T* memory = allocate<T>(1, static_cast<Index>(values.size())).data;
    overwrite(memory, values);
    return memory;
  }

  template <class T>
  std::vector<T> download(const T* from, Index count) {
    std::vector<T> values(count);
    copy(values.data(), from, count * sizeof(T), cudaMemcpyDeviceToHost);
    return values;
  }

  /// Queues a copy to the host, which snapshot() waits for and returns.
  void snap(const float* from, Index count) { snapshot_.take(from, count, stream_.get()); }
  const float* snapshot() const { return snapshot_.read(); }

  /// Waits for the queue, and checks for an interrupt.
  void wait() {
    check(cudaStreamSynchronize(stream_.get()), "running kernels");
    team_.poll();
  }

  int attribute(cudaDeviceAttr which) const {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device_), "describing the GPU");
    return value;
  }

  /// How many thread blocks of a kernel the whole card runs at once.
  template <class Kernel>
  int resident_blocks(Kernel kernel, int threads) const {
    int each = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, 0),
          "loading a kernel");
    return each * attribute(cudaDevAttrMultiProcessorCount);
  }

  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), LaunchShape shape, Arguments... arguments) {
    if (is_dry_run_) return;
    kernel<<<shape.grid, shape.block, shape.shared_bytes, stream_.get()>>>(arguments...);
    check(cudaGetLastError(), "launching a kernel");
  }

  /// Whether launch_early() really starts kernels early. That needs code compiled for Hopper or
  /// later, and CUDA 12.3 to record it in a graph. The driver can be older than the toolkit, so
  /// both are checked.
  template <class Kernel>
  bool starts_early(Kernel kernel) {
    if (code_version_ == 0) {
      cudaFuncAttributes attributes{};
      check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
      check(cudaDriverGetVersion(&driver_version_), "looking for a driver");
      code_version_ = attributes.ptxVersion;
    }
    return std::min(CUDART_VERSION, driver_version_) >= 12030 && code_version_ >= 90;
  }

  /// Launches a kernel that may start while the one before it still runs, which CUDA calls a
  /// programmatic dependent launch. The kernel must call await_previous().
  template <class... Parameters, class... Arguments>
  void launch_early(void (*kernel)(Parameters...), LaunchShape shape, Arguments... arguments) {
    if (is_dry_run_) return;
    cudaLaunchAttribute early{};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t launch{shape.grid,    shape.block, shape.shared_bytes,
                                    stream_.get(), &early,      starts_early(kernel) ? 1U : 0U};
    check(cudaLaunchKernelEx(&launch, kernel, arguments...), "launching a kernel");
  }

  template <class Step>
  void each(int chains, Index count, const Step& step) {
    if (count > 0) launch_early(each_kernel<Step>, threads(count, chains), count, step);
  }

  template <class Step>
  void sum(int chains, SumShape shape, const Step& step) {
    const int pieces = pieces_of(shape);
    const Index partials = pieces > 1 ? shape.segments * pieces : 0;
    if (chains * partials > partial_.stride) partial_ = allocate<double>(1, chains * partials);
    const SumPlan plan{shape.segments, pieces, partial_.data};
    launch_early(sum_pieces_kernel<Step>, threads(shape.segments * pieces * kWarp, chains), plan,
                 step);
    if (pieces == 1) return;
    launch_early(sum_finish_kernel<Step>, threads(shape.segments * kWarp, chains), plan, step);
  }

  /// Records the launches of `work` as a CUDA graph at the first call with this `number`, and
  /// replays them at every call. So `work` must launch the same kernels with the same arguments
  /// each time.
  template <class Work>
  void repeat(int number, const Work& work) {
    Graph& graph = graphs_[number];
    if (!graph) graph = record(work);
    check(cudaGraphLaunch(graph.get(), stream_.get()), "launching an iteration");
  }

 private:
  using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  static LaunchShape threads(Index count, int chains) {
    return {dim3(ceil_div(count, kStepThreads), chains), dim3(kStepThreads)};
  }

  template <class Work>
  Graph record(const Work& work) {
    // Nothing may be allocated while recording, so a run without launches sizes `partial_` first.
    is_dry_run_ = true;
    work();
    is_dry_run_ = false;
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal), "recording");
    cudaGraph_t recorded = nullptr;
    try {
      work();
    } catch (...) {
      if (cudaStreamEndCapture(stream_.get(), &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
      cudaGetLastError();
      throw;
    }
    check(cudaStreamEndCapture(stream_.get(), &recorded), "recording");
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(recorded);
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiate(&graph, recorded, 0), "preparing an iteration");
    return Graph(graph);
  }

  int device_;
  Team& team_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  std::vector<DeviceMemory> owned_;
  std::map<int, Graph> graphs_;
  int driver_version_ = 0;
  int code_version_ = 0;
  PerChain<double> partial_;
  Snapshot snapshot_;
  bool is_dry_run_ = false;
};

}  // namespace cubreed::cuda
