#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/genotypes/panel.h"
#include "core/linalg/matrix.h"

#if defined(__x86_64__) && !defined(_WIN32)  // MinGW misaligns spilled AVX registers.
#define CUBREED_X86 1
#endif

// The CPU's inner loops. Those of the sweep work on strips: the codes of kBlock markers for kStrip
// slots, marker after marker. Dosages are in slot order. A marker's calls are one cache line of
// 32-bit words, in which field f of word w is slot kWords f + w, so that one shift of the words
// gives consecutive slots.
namespace cubreed::cpu {

constexpr int kBlock = 256;
constexpr int kStrip = 256;
constexpr int kWords = 16;
constexpr int kFields = 16;  // Of a word.
constexpr int kLineBytes = 64;
constexpr int kLineFloats = kLineBytes / sizeof(float);
constexpr int kLongestRun = 32;  // Strips: these stay in cache for all chains, and overflow no sum.
static_assert(kSlotMultiple % kStrip == 0 && kMarkerMultiple % kBlock == 0);
static_assert(kWords * kFields == kStrip && Calls::bytes(kStrip) == kLineBytes);

/// The largest residual is scaled to this, which three signed 8-bit digits hold.
constexpr float kLargestResidual = 8.3e6F;

inline float scale_for(float peak) { return kLargestResidual / std::max(peak, kLeastPeak); }

/// Sums of scaled residuals over slots. They are integers, so the order of adding does not matter.
struct alignas(64) ProductSums {
  std::int64_t by_code[kBlock];  // Times the marker's code; for dosages, times the centred code.
  std::int64_t missing[kBlock];  // Where the marker's call is missing. Zero for dosages.
  std::int64_t all;              // Zero for dosages.

  /// x'residual for one marker, in codes times the scale.
  double centred(int marker, double centre) const {
    return centred_product(static_cast<double>(by_code[marker]),
                           static_cast<double>(missing[marker]), static_cast<double>(all), centre);
  }
};

struct MissingCall {
  std::uint8_t slot;    // In its strip.
  std::uint8_t marker;  // In its block.
};

constexpr int kMissingAtOnce = 4;  // A list can be read this far past its end.

/// Up to four missing calls for each of a group of markers, for kernels that look up 64 bytes at
/// once. They are all in the low half of their byte of codes, or all in the high half.
struct MissingRow {
  static constexpr int kMarkers = 16;
  static constexpr int kFewestCalls = 12;  // Fewer are cheaper one by one.
  static constexpr int kUsed = 0x80;

  /// kUsed, plus the byte of the marker's line, plus kLineBytes for the upper call of the half.
  std::uint8_t places[kMarkers][4];
  std::uint8_t group;
  std::uint8_t half;
};

inline void prefetch_bytes(const void* first, Index bytes) {
  for (Index at = 0; at < bytes; at += kLineBytes) {
    __builtin_prefetch(static_cast<const char*>(first) + at);
  }
  asm volatile("");  // GCC may drop a call to a function that does nothing but prefetch.
}

/// Each missing call is either single or in a row.
struct Strip {
  const std::uint8_t* codes = nullptr;
  const MissingCall* singles = nullptr;
  const MissingRow* rows = nullptr;
  int single_count = 0;
  int row_count = 0;

  void prefetch_missing() const {
    prefetch_bytes(singles, single_count * Index{sizeof(MissingCall)});
    prefetch_bytes(rows, row_count * Index{sizeof(MissingRow)});
  }
};

/// Up to kLongestRun consecutive strips of one block.
struct StripRun {
  const Strip* strips;
  int count;
  const double* centre;  // By marker.
  int first_marker;      // Earlier ones are not wanted.
  const Strip* next;     // The one that the caller will want after these.

  /// What to prefetch during a strip: the hardware does not look past a page or to the next block.
  const Strip& after(int strip) const { return strip + 1 < count ? strips[strip + 1] : *next; }
};

struct Kernels {
  /// Applies moves, whose markers count from the block's first, to one strip's values.
  void (*apply_moves)(const std::uint8_t* strip, const Move* moves, int count, double* value);
  /// Writes one strip's target - weight * value to `residual`, and returns the largest in size.
  float (*weigh)(const double* target, const double* weight, const double* value, float* residual);
  /// Adds the run's share of X' (residual * scale) to `sums`.
  void (*multiply)(const StripRun& run, const float* residual, float scale, ProductSums& sums);
  /// Takes `row` times `change` from a block's `rhs`, over `markers` that fill whole cache lines.
  void (*correct)(float* rhs, const float* row, Range markers, float change);
  bool takes_missing_rows = false;
};

// Relationships are made from unpacked calls, in bands of individuals. A band holds a quad after a
// quad, and a quad is a 32-bit word for each individual, with its calls at four markers.
constexpr int kRowBand = 16;
constexpr int kColumnBand = 8;
constexpr int kMostQuads = 1024;  // These overflow no 16-bit sum.

constexpr int kTermBand = 128;

/// What a missing call at one marker adds to the products with a band of other individuals.
struct alignas(64) MissingTerms {
  double by_code[4];
  std::uint8_t codes[Calls::bytes(kTermBand)];  // The others', as in a GenotypeView.
};

/// One row of four vectors.
struct alignas(32) VectorRow {
  double of[4];
};

/// Rows of vectors, and of their products with a matrix.
struct VectorRows {
  const VectorRow* vectors;
  VectorRow* products;
};

struct RelationshipKernels {
  /// Adds the products of some bands of rows with one of columns to `to`, which has their shape.
  void (*multiply_bands)(const std::uint32_t* rows, const std::uint32_t* columns, int quads,
                         Matrix to);
  /// Sums the terms at the listed markers into `total`, for each of the kTermBand others.
  void (*sum_terms)(const MissingTerms* terms, const std::uint16_t* markers, int count,
                    double* total);
  /// Adds what four columns of a symmetric matrix, and their mirror image, give to the products.
  /// `down` starts at the cells' first row, and `across` at their first column. It prefetches as
  /// many cells from `ahead`.
  void (*multiply_mirrored)(Matrix cells, const double* ahead, VectorRows down, VectorRows across);
};

struct InstructionSet {
  const char* name;
  Kernels calls;
  Kernels dosages;
  RelationshipKernels relationships;
};

/// Those that this build has and this CPU can run, slowest first.
std::vector<InstructionSet> usable_instruction_sets();

// Each of these adds its own to the list, if they are usable.
void add_portable(std::vector<InstructionSet>& sets);
void add_avx2(std::vector<InstructionSet>& sets);
void add_avx512(std::vector<InstructionSet>& sets);
void add_neon(std::vector<InstructionSet>& sets);

}  // namespace cubreed::cpu
