#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "core/genotypes/panel.h"
#include "core/linalg/matrix.h"

#if defined(__x86_64__) && !defined(_WIN32)  // MinGW misaligns spilled AVX registers.
#define CUBREED_X86 1
#if defined(__linux__) && (__GNUC__ >= 11 || __clang_major__ >= 12)
#define CUBREED_AMX 1
#endif
#endif

// The CPU's inner loops, as tables of functions that each instruction set fills in.
//
// Those of the sweep work on strips. A strip holds the codes of one block of kBlock markers for
// kStrip slots, marker after marker. Dosages are in slot order. A marker's calls fill one cache
// line of 32-bit words, in which the 2-bit field f of word w is slot kWords f + w. So one shift of
// the words gives consecutive slots.
namespace cubreed::cpu {

constexpr int kBlock = 256;  // Markers in a block.
constexpr int kStrip = 256;  // Slots in a strip.
constexpr int kWords = 16;   // Words of one marker's calls in a strip.
constexpr int kFields = 16;  // Calls in a word.
constexpr int kLineBytes = 64;
constexpr int kLineFloats = kLineBytes / sizeof(float);
// The most strips in one product. So few stay in cache for all chains, and overflow no 32-bit sum.
constexpr int kLongestRun = 32;
static_assert(kSlotMultiple % kStrip == 0 && kMarkerMultiple % kBlock == 0);
static_assert(kWords * kFields == kStrip && Calls::bytes(kStrip) == kLineBytes);

/// No scaled residual is larger than this, which three signed 8-bit digits can hold.
constexpr float kLargestResidual = 8.3e6F;

inline float scale_for(float peak) { return kLargestResidual / std::max(peak, kLeastPeak); }

/// The three sums of centred_product(), of residuals that are scaled and rounded. They are
/// integers, so the order of adding does not matter.
struct alignas(64) ProductSums {
  std::int64_t by_code[kBlock];  // Times the marker's code; for dosages, times the centred code.
  std::int64_t missing[kBlock];  // Where the marker's call is missing. Zero for dosages.
  std::int64_t all;              // Zero for dosages.

  void clear(int count) {
    std::fill_n(by_code, count, 0);
    std::fill_n(missing, count, 0);
    all = 0;
  }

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

constexpr int kMissingAtOnce = 4;  // Kernels read this many at once, so lists are padded.

/// Up to four missing calls for each of 16 consecutive markers in a strip, for kernels that can
/// look up 64 bytes at once. A byte of codes holds four calls, two in each half, and all the calls
/// of one row are in the same half of their bytes.
struct MissingRow {
  static constexpr int kMarkers = 16;
  static constexpr int kFewestCalls = 12;  // Fewer are cheaper one by one.
  static constexpr int kUsed = 0x80;

  /// Zero if unused. Otherwise it is kUsed, plus the call's byte within its marker's cache line,
  /// plus kLineBytes if it is the upper call of its half.
  std::uint8_t places[kMarkers][4];
  std::uint8_t group;  // Which kMarkers of the block.
  std::uint8_t half;   // 0 for the low half of a byte, and 1 for the high.
};

inline void prefetch_bytes(const void* first, Index bytes) {
  for (Index at = 0; at < bytes; at += kLineBytes) {
    __builtin_prefetch(static_cast<const char*>(first) + at);
  }
  asm volatile("");  // GCC may drop a call to a function that does nothing but prefetch.
}

/// A strip's codes, and where its missing calls are. Each of those is listed once, either as a
/// single or in a row.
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
  int first_marker;      // The sums of earlier markers are not needed.
  const Strip* next;     // The strip that the caller will multiply after these.

  /// The strip to prefetch during `strip`. The hardware does not prefetch across a page boundary,
  /// or into the next block.
  const Strip& after(int strip) const { return strip + 1 < count ? strips[strip + 1] : *next; }
};

/// Some of a block's markers.
struct MarkerList {
  const std::uint8_t* markers;  // The first can be read even if there are none.
  int count;
};

/// The listed markers in one block, from some strip on.
struct ListedStrips {
  const std::uint8_t* codes;  // Of the first strip.
  MarkerList list;
};

/// Up to kLongestRun strips, of which only the listed markers are multiplied.
struct ListedRun : ListedStrips {
  int strips;
  const double* centre;  // By marker.
  /// The slots of each marker's missing calls, counted from the run's first.
  const Index* missing_start;
  const std::uint16_t* missing_slots;
  ListedStrips next;  // What the caller will multiply after these, to prefetch.
};

/// The sweep's inner loops for one coding of genotypes: hard calls or dosages.
struct Kernels {
  /// Applies moves, whose markers count from the block's first, to one strip's values.
  void (*apply_moves)(const std::uint8_t* strip, const Move* moves, int count, double* value);
  /// Writes one strip's target - weight * value to `residual`, and returns the largest in size.
  float (*weigh)(const double* target, const double* weight, const double* value, float* residual);
  /// Adds X' round(residual * scale), over the slots of the run, to `sums`.
  void (*multiply)(const StripRun& run, const float* residual, float scale, ProductSums& sums);
  /// Does the same for the listed markers alone, whose sums go to their places in the list.
  void (*multiply_listed)(const ListedRun& run, const float* residual, float scale,
                          ProductSums& sums);
  /// Takes `row` times `change` from a block's `rhs`, over `markers` that fill whole cache lines.
  void (*correct)(float* rhs, const float* row, Range markers, float change);
  bool takes_missing_rows = false;  // Otherwise all missing calls must be listed as singles.
};

// Relationships are made from calls unpacked to a byte each, in bands of a few individuals. A quad
// is a 32-bit word for each individual of a band, with its calls at four markers, and a band holds
// its quads one after another.
constexpr int kRowBand = 16;
constexpr int kColumnBand = 8;
constexpr int kMostQuads = 1024;  // In one product, so that no 16-bit sum overflows.
/// A square is this many quads of a band of as many individuals.
constexpr int kSquareSide = kRowBand;

constexpr int kTermBand = 128;  // Individuals in one MissingTerms.

/// The correction to an individual's relationships for a missing call at one marker. It depends on
/// the other individual's code, so this holds a table by code, and the codes of a band of others.
struct alignas(64) MissingTerms {
  double by_code[4];
  std::uint8_t codes[Calls::bytes(kTermBand)];  // Packed as in a GenotypeView.
};

// Calls with any other coding are multiplied by patterns (cpu/products/pattern_products.h).
constexpr int kPatternBand = 8;  // Individuals, whose doubles fill a cache line.
constexpr int kGroupQuads = 8;   // So few that the common patterns' entries stay in the L1 cache.
constexpr int kGroupMarkers = 4 * kGroupQuads;
constexpr int kMostPatterns = 256 * kGroupQuads;  // In a group.

/// The value of each code at one marker.
using CodeValues = std::array<double, 4>;

struct alignas(64) BandValues {
  double of[kPatternBand];
};

/// Where a group's table has an individual's pattern at each quad, counted in doubles.
struct PatternPlaces {
  std::uint16_t of[kGroupQuads];
};

/// The calls of some individuals at a group of markers.
struct PatternGroup {
  CodeValues by_code[kGroupMarkers];
  std::uint8_t patterns[kMostPatterns];  // Those that occur, quad after quad.
  int start[kGroupQuads + 1];            // Of each quad's patterns.
  PatternPlaces* places;                 // By individual.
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
  /// Multiplies vectors by four columns of a symmetric matrix's triangle, and by their mirror
  /// image, reading each cell once. `down` starts at the cells' first row, and `across` at their
  /// first column. It prefetches as many cells from `ahead`.
  void (*multiply_mirrored)(Matrix cells, const double* ahead, VectorRows down, VectorRows across);
  /// Adds the products of a band, whose values are given by marker, with each of the group's
  /// `others` to that individual's `sums`. `table` is room for kMostPatterns entries.
  void (*add_patterns)(const PatternGroup& group, const BandValues* band, Range others,
                       BandValues* table, BandValues* sums);
  /// Beyond this fraction of missing calls, add_patterns() beats the integers and their correction.
  double most_missing = 0.04;
  /// If this is not null, it replaces multiply_bands(), and takes any number of bands of columns.
  /// Both sides are in whole squares, and those of the columns are transposed.
  void (*multiply_squares)(const std::uint32_t* rows, const std::uint32_t* columns, int quads,
                           Matrix to) = nullptr;
};

constexpr int kTileMarkers = 128;
constexpr int kLineCalls = 4 * kLineBytes;

/// Some lines of kLineBytes from each of kTileMarkers columns of a GenotypeView's calls.
struct CallTile {
  const std::uint8_t* columns[kTileMarkers];
  int lines;
};

/// Rows of signed digits, with a column for each of a tile's markers or individuals.
struct DigitRows {
  const std::int8_t* first;
  Index stride;  // From one row to the next.
  int count;     // At least two.
};

/// Where DigitKernels::sum_individuals() expects an individual in a row of digits.
constexpr Index digit_place(Index individual) {
  return individual / kLineCalls * kLineCalls + individual % 4 * kLineBytes +
         individual % kLineCalls / 4;
}

/// Where DigitKernels::sum_markers() puts an individual among the sums of its line.
constexpr Index sum_place(Index individual) {
  return individual % kFields * kWords + individual % kLineCalls / kFields;
}

/// Each adds the products of a tile's raw codes with rows of digits to `sums`, and prefetches
/// `next` meanwhile.
struct DigitKernels {
  /// For each line in turn, `sums` has kLineCalls cells for each row of digits.
  void (*sum_markers)(const CallTile& tile, const CallTile& next, DigitRows digits,
                      std::int32_t* sums);
  /// `sums` has kTileMarkers cells for each row of digits.
  void (*sum_individuals)(const CallTile& tile, const CallTile& next, DigitRows digits,
                          std::int64_t* sums);
};

struct InstructionSet {
  const char* name;
  Kernels calls;
  Kernels dosages;
  RelationshipKernels relationships;
  DigitKernels digits;
};

/// The instruction sets that this build has and this CPU can run, slowest first.
std::vector<InstructionSet> usable_instruction_sets();

// Each of these adds its instruction sets to the list, if this CPU can run them.
void add_portable(std::vector<InstructionSet>& sets);
void add_avx2(std::vector<InstructionSet>& sets);
void add_avx512(std::vector<InstructionSet>& sets);
void add_amx(std::vector<InstructionSet>& sets);
void add_neon(std::vector<InstructionSet>& sets);

}  // namespace cubreed::cpu
