#include "cpu/products/call_products.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace cubreed::cpu {
namespace {

using FourWords = std::uint32_t __attribute__((vector_size(16)));

/// Returns a table that expands a byte into its four calls, one in each 32-bit word, with zero for
/// a missing call.
const std::array<FourWords, 256>& spread_calls() {
  static const auto table = [] {
    std::array<FourWords, 256> words{};
    for (unsigned byte = 0; byte < 256; ++byte) {
      for (int i = 0; i < 4; ++i) words[byte][i] = (byte >> 2 * i & 3U) % Calls::kMissing;
    }
    return words;
  }();
  return table;
}

/// Returns the codes of up to 32 individuals, starting at `first`, which must be a multiple of 4.
/// It reads no byte beyond the one that holds individual `last` - 1, and pads with zeros.
inline std::uint64_t load_codes(const std::uint8_t* column, Index first, Index last) {
  std::uint64_t codes = 0;
  if (last - first >= 32) {
    std::memcpy(&codes, column + first / 4, sizeof codes);
  } else {
    for (Index i = 0; i < last - first; i += 4)
      codes |= std::uint64_t{column[(first + i) / 4]} << 2 * i;
  }
  return codes;
}

void tabulate_terms(const GenotypeView& genotypes, Range band, Range markers,
                    const std::vector<double>& fill, MissingTerms* terms) {
  const Index column_bytes = genotypes.column_bytes();
  for (Index marker = markers.first; marker < markers.last; ++marker, ++terms) {
    const std::uint8_t* column = genotypes.data + marker * column_bytes;
    if (marker + 16 < markers.last) __builtin_prefetch(column + 16 * column_bytes + band.first / 4);
    for (unsigned code = 0; code < 4; ++code) {
      terms->by_code[code] = missing_call_term(fill[marker], code);
    }
    std::memcpy(terms->codes, column + band.first / 4, Calls::bytes(band.size()));
  }
}

void add_cells(const double* __restrict from, Index count, double* __restrict cells, Index stride) {
  if (stride == 1 && count == kTermBand) {  // The compiler vectorises a loop of fixed length.
    for (int k = 0; k < kTermBand; ++k) cells[k] += from[k];
  } else {
    for (Index k = 0; k < count; ++k) cells[k * stride] += from[k];
  }
}

}  // namespace

CallProducts::CallProducts(Executor& executor, Index items, Index markers)
    : team_(executor.team()),
      kernels_(executor.instruction_set().relationships),
      chunk_(std::min<Index>(round_up(markers, Index{4} * kSquareSide), 4 * kMostQuads)),
      rows_(executor.allocate<std::uint32_t>(1, round_up(items, kRowBand) * chunk_ / 4).data),
      columns_(executor.allocate<std::uint32_t>(1, round_up(items, kRowBand) * chunk_ / 4).data),
      terms_(executor.allocate<MissingTerms>(team_.size(), chunk_)) {}

void CallProducts::multiply(const FilledCalls& calls, const Tile& tile, Matrix to) {
  team_.for_each(round_up(to.columns, kRowBand),
                 [&](Index k) { std::fill_n(&to(0, k), round_up(to.rows, kRowBand), 0.0); });
  for (Index k = 0; k < ceil_div(calls.left.markers, chunk_); ++k) {
    const Range markers = Range{0, calls.left.markers}.piece(k, chunk_);
    const Patch rows{calls.left, tile.rows, markers};
    const Patch columns{calls.right, tile.columns, markers};
    const Index quads = round_up(ceil_div(markers.size(), 4), kSquareSide);
    unpack<kRowBand>(rows, quads, rows_);
    if (kernels_.multiply_squares != nullptr) {
      unpack<kSquareSide, true>(columns, quads, columns_);
    } else {
      unpack<kColumnBand>(columns, quads, columns_);
    }
    multiply_bands(tile, static_cast<int>(quads), to);
    if (!calls.any_missing) continue;
    list_missing(columns);
    correct(rows, *calls.fill, true, tile.is_diagonal(), to);
    if (!tile.is_diagonal()) list_missing(rows);
    correct(columns, *calls.fill, false, tile.is_diagonal(), to);
  }
}

/// Unpacks calls to a byte each, for the kernels. Individuals are grouped in bands of kBand, and
/// each word holds one individual's calls at four markers, a quad. Quads past the last marker are
/// zero. A band's padding after the last individual is not cleared, since it affects only cells
/// that are never read.
template <int kBand, bool kTransposed>
void CallProducts::unpack(const Patch& patch, Index quads, std::uint32_t* bands) {
  const std::array<FourWords, 256>& spread = spread_calls();
  const Index column_bytes = patch.genotypes.column_bytes();
  team_.for_each(quads / kSquareSide, [&](Index group) {
    const Range markers = patch.markers.piece(group, Index{4} * kSquareSide);
    const std::uint8_t* first = patch.genotypes.column(markers.first) + patch.individuals.first / 4;
    for (Index i = 0; i < patch.individuals.size(); i += 4) {
      std::uint32_t* out = bands + (i / kBand * quads + group * kSquareSide) * kBand;
      for (Index quad = 0; quad < kSquareSide; ++quad) {
        FourWords words{};
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) {
          const Index marker = 4 * quad + j;
          if (marker < markers.size())
            words |= spread[first[marker * column_bytes + i / 4]] << 8 * j;
        }
        if constexpr (kTransposed) {
#pragma GCC unroll 4
          for (int k = 0; k < 4; ++k) out[(i % kBand + k) * kSquareSide + quad] = words[k];
        } else {
          std::memcpy(out + quad * kBand + i % kBand, &words, sizeof words);
        }
      }
    }
  });
}

void CallProducts::multiply_bands(const Tile& tile, int quads, Matrix to) {
  // This many rows stay in cache while they are multiplied by every column.
  constexpr Index kRowsAtOnce = 96;
  const Index groups = ceil_div(to.rows, kRowsAtOnce);
  team_.for_each(groups, [&](Index group) {
    const Range rows = Range{0, round_up(to.rows, kRowBand)}.piece(group, kRowsAtOnce);
    const Range columns{tile.is_diagonal() ? rows.first : 0, round_up(to.columns, kSquareSide)};
    if (kernels_.multiply_squares != nullptr) {
      kernels_.multiply_squares(rows_ + rows.first * quads, columns_ + columns.first * quads, quads,
                                to.block(rows, columns));
      return;
    }
    for (Index k = columns.first; k < to.columns; k += kColumnBand) {
      kernels_.multiply_bands(rows_ + rows.first * quads, columns_ + k * quads, quads,
                              to.block(rows, {k, k + kColumnBand}));
    }
  });
}

/// Lists, for each individual of the patch, the markers at which its call is missing.
void CallProducts::list_missing(const Patch& patch) {
  constexpr Index kAtOnce = 256;  // This many individuals fill one cache line of a marker's column.
  missing_.resize(patch.individuals.size());
  team_.for_each(ceil_div(patch.individuals.size(), kAtOnce), [&](Index group) {
    const Range own = patch.individuals.piece(group, kAtOnce);
    for (Index i = own.first; i < own.last; ++i) missing_[i - patch.individuals.first].clear();
    for (Index j = 0; j < patch.markers.size(); ++j) {
      const std::uint8_t* column = patch.genotypes.column(patch.markers.first + j);
      for (Index first = own.first; first < own.last; first += 32) {
        const std::uint64_t codes = load_codes(column, first, own.last);
        for (auto flags = codes & codes >> 1 & 0x5555555555555555U; flags != 0;
             flags &= flags - 1) {
          missing_[first - patch.individuals.first + __builtin_ctzll(flags) / 2].push_back(j);
        }
      }
    }
  });
}

void CallProducts::correct(const Patch& others, const std::vector<double>& fill,
                           bool others_are_rows, bool diagonal, Matrix to) {
  constexpr Index kAhead = 8;
  const Index own_stride = others_are_rows ? to.stride : 1;
  const Index other_stride = others_are_rows ? 1 : to.stride;
  const auto correct_band = [&](Index which, int thread) {
    const Range band = others.individuals.piece(which, kTermBand);
    tabulate_terms(others.genotypes, band, others.markers, fill, terms_[thread]);
    Range own{0, static_cast<Index>(missing_.size())};
    if (diagonal && others_are_rows) own.first = which * kTermBand;
    if (diagonal && !others_are_rows) own.last = which * kTermBand + band.size();
    for (Index i = own.first; i < own.last; ++i) {
      double* cells = to.data + i * own_stride + which * kTermBand * other_stride;
      if (i + kAhead < own.last) {
        // Whether the cells lie along a row or a column, this fetches each of their cache lines
        // once.
        for (Index k = i % 8; k < band.size(); k += 8) {
          __builtin_prefetch(cells + kAhead * own_stride + k * other_stride);
        }
        __builtin_prefetch(missing_[i + kAhead].data());
      }
      if (missing_[i].empty()) continue;
      alignas(64) double total[kTermBand];
      kernels_.sum_terms(terms_[thread], missing_[i].data(), static_cast<int>(missing_[i].size()),
                         total);
      add_cells(total, band.size(), cells, other_stride);
    }
  };
  team_.for_each(ceil_div(others.individuals.size(), kTermBand), team_.size(), correct_band);
}

}  // namespace cubreed::cpu
