#include "cpu/runtime/kernels.h"

#ifdef CUBREED_AMX

#include <cpuid.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string_view>

#define CUBREED_TILES __attribute__((target("amx-tile,amx-int8,avx512f")))

// The product of calls for x86 processors with AMX, whose eight matrix registers each hold one
// square of 16 by 16 words. Registers 0 to 3 hold sums, 4 and 5 columns, and 6 and 7 rows.
namespace cubreed::cpu {
namespace {

constexpr int kSquareRowBytes = kSquareSide * sizeof(std::uint32_t);
constexpr Index kPatchSide = Index{2} * kSquareSide;

/// The processor's format for the shapes of the registers.
struct alignas(64) RegisterShapes {
  std::uint8_t palette = 1;
  std::uint8_t reserved[15] = {};
  std::uint16_t row_bytes[16] = {};
  std::uint8_t rows[16] = {};

  constexpr RegisterShapes() {
    for (int k = 0; k < 8; ++k) {
      row_bytes[k] = kSquareRowBytes;
      rows[k] = kSquareSide;
    }
  }
};

/// Multiplies one or two bands of rows by one or two of columns. A single band is taken twice, and
/// its second product ignored.
CUBREED_TILES void multiply_patch(const std::uint32_t* rows, const std::uint32_t* columns,
                                  Index quads, Matrix to) {
  const Index band_words = quads * kSquareSide;
  const std::uint32_t* next_rows = to.rows > kSquareSide ? rows + band_words : rows;
  const std::uint32_t* next_columns = to.columns > kSquareSide ? columns + band_words : columns;
  for (Index k = 0; k < to.columns; ++k) prefetch_bytes(&to(0, k), to.rows * Index{sizeof(double)});
  _tile_zero(0);
  _tile_zero(1);
  _tile_zero(2);
  _tile_zero(3);
  for (Index at = 0; at < band_words; at += Index{kSquareSide} * kSquareSide) {
    _tile_loadd(4, columns + at, kSquareRowBytes);
    _tile_loadd(6, rows + at, kSquareRowBytes);
    _tile_dpbuud(0, 4, 6);
    _tile_loadd(7, next_rows + at, kSquareRowBytes);
    _tile_dpbuud(1, 4, 7);
    _tile_loadd(5, next_columns + at, kSquareRowBytes);
    _tile_dpbuud(2, 5, 6);
    _tile_dpbuud(3, 5, 7);
  }
  std::int32_t sums[kPatchSide][kPatchSide] __attribute__((aligned(64)));
  _tile_stored(0, &sums[0][0], sizeof sums[0]);
  _tile_stored(1, &sums[0][kSquareSide], sizeof sums[0]);
  _tile_stored(2, &sums[kSquareSide][0], sizeof sums[0]);
  _tile_stored(3, &sums[kSquareSide][kSquareSide], sizeof sums[0]);
  for (Index k = 0; k < to.columns; ++k) {
    for (Index i = 0; i < to.rows; i += kSquareSide) {
      double* cells = &to(i, k);
      for (int at = 0; at < kSquareSide; ++at) cells[at] += sums[k][i + at];
    }
  }
}

CUBREED_TILES void multiply_squares(const std::uint32_t* rows, const std::uint32_t* columns,
                                    int quads, Matrix to) {
  static constexpr RegisterShapes kShapes;
  _tile_loadconfig(&kShapes);
  for (Index k = 0; k < ceil_div(to.columns, kPatchSide); ++k) {
    const Range across = Range{0, to.columns}.piece(k, kPatchSide);
    for (Index i = 0; i < ceil_div(to.rows, kPatchSide); ++i) {
      const Range down = Range{0, to.rows}.piece(i, kPatchSide);
      multiply_patch(rows + down.first * quads, columns + across.first * quads, quads,
                     to.block(down, across));
    }
  }
  _tile_release();
}

/// Linux lets a process use the registers only after it has asked, and may refuse.
bool may_use_amx() {
  constexpr unsigned kTilesAndBytes = 3U << 24;
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
         (edx & kTilesAndBytes) == kTilesAndBytes &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

}  // namespace

/// Every other kernel is that of AVX-512.
void add_amx(std::vector<InstructionSet>& sets) {
  if (std::string_view(sets.back().name) != "avx512") return;
  static const bool is_allowed = may_use_amx();
  if (!is_allowed) return;
  InstructionSet set = sets.back();
  set.name = "amx";
  set.relationships.multiply_squares = multiply_squares;
  sets.push_back(set);
}

}  // namespace cubreed::cpu

#endif
