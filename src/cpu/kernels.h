#pragma once

#include <cstdint>

#include "core/matrix.h"
#include "core/panel.h"

#if defined(__x86_64__) && !defined(_WIN32)  // MinGW misaligns spilled AVX registers.
#define CUBREED_HAS_AVX2 1
#endif

// The CPU's inner loops. Those of the sweep work on strips: the codes of kBlock markers for kStrip
// slots, marker after marker. Dosages are in slot order. Calls come in tiles of 32 bytes, in which
// field f of byte b is slot 32 f + b, so that a shift and a mask give 32 consecutive slots.
namespace cubreed::cpu {

constexpr int kBlock = 128;
constexpr int kStrip = 512;
constexpr int kTileBytes = 32;
constexpr int kTileSlots = 4 * kTileBytes;
constexpr int kLongestRun = 16;  // Strips: these stay in cache for all chains, and overflow no sum.
static_assert(kSlotMultiple % kStrip == 0 && kMarkerMultiple % kBlock == 0);

/// The largest residual is scaled to this, which three signed 8-bit digits hold.
constexpr float kLargestResidual = 8.3e6F;

/// Sums of scaled residuals over slots. They are integers, so the order of adding does not matter.
struct alignas(64) ProductSums {
  std::int64_t by_code[kBlock];  // Times the marker's code; for dosages, times the centred code.
  std::int64_t missing[kBlock];  // Where the marker's call is missing. Zero for dosages.
  std::int64_t all;              // Zero for dosages.
};

/// Up to kLongestRun consecutive strips of one block.
struct StripRun {
  const std::uint8_t* codes;
  int strips;
  const std::uint16_t* missing;  // slot * kBlock + marker, for each missing call of a strip.
  const Index* missing_start;    // By strip, and one past the last.
  const double* centre;          // By marker.
  int first_marker;              // Earlier ones are not wanted.
};

struct Kernels {
  /// Applies moves, whose markers count from the block's first, to one strip's values.
  void (*apply_moves)(const std::uint8_t* strip, const Move* moves, int count, double* value);
  /// Writes one strip's target - weight * value to `residual`, and returns the largest in size.
  float (*weigh)(const double* target, const double* weight, const double* value, float* residual);
  /// Adds the run's share of X' (residual * scale) to `sums`.
  void (*multiply)(const StripRun& run, const float* residual, float scale, ProductSums& sums);
};

// Relationships are made from unpacked calls, in bands of individuals. A band holds a quad after a
// quad, and a quad is a 32-bit word for each individual, with its calls at four markers.
constexpr int kRowBand = 16;
constexpr int kColumnBand = 4;
constexpr int kMostQuads = 1024;  // These overflow no 16-bit sum.

/// What a missing call at one marker adds to the products with a band of other individuals.
struct alignas(64) MissingTerms {
  double with[kRowBand];
};

struct RelationshipKernels {
  /// Adds the products of two bands to `to`, which has kRowBand rows and kColumnBand columns.
  void (*multiply_bands)(const std::uint32_t* rows, const std::uint32_t* columns, int quads,
                         Matrix to);
  /// Sums the terms at the listed markers.
  MissingTerms (*sum_terms)(const MissingTerms* terms, const std::uint16_t* markers, int count);
};

struct InstructionSet {
  const char* name;
  Kernels calls;
  Kernels dosages;
  RelationshipKernels relationships;
};

InstructionSet portable_instruction_set();
#ifdef CUBREED_HAS_AVX2
InstructionSet avx2_instruction_set();
#endif

}  // namespace cubreed::cpu
