#include "core/linalg/products.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/base/pages.h"

namespace cubreed {
namespace {

/// Cuts `whole` into squares, column by column. If it lies on the diagonal of a symmetric product,
/// the squares below the diagonal are left out.
std::vector<Tile> cut(const Tile& whole, Index side) {
  std::vector<Tile> pieces;
  for (Index k = 0; k < ceil_div(whole.columns.size(), side); ++k) {
    const Index count = whole.is_diagonal() ? k + 1 : ceil_div(whole.rows.size(), side);
    for (Index i = 0; i < count; ++i) {
      pieces.push_back({whole.rows.piece(i, side), whole.columns.piece(k, side), whole.symmetric});
    }
  }
  return pieces;
}

Range within(Range piece, Range whole) {
  return {piece.first - whole.first, piece.last - whole.first};
}

/// Sums a tile's products in floating point, staging and multiplying one chunk of the depth at a
/// time.
class Accumulator {
 public:
  /// `stage(is_left, items, depth, to)` writes an operand, with the items in rows if `by_rows`.
  using Stage = std::function<void(bool, Range, Range, Matrix)>;

  Accumulator(ProductEngine& engine, Index items, Index depth, bool by_rows)
      : algebra_(engine.algebra()),
        depth_{0, depth},
        chunk_(std::min(
            {depth, kLongestChunk, std::max<Index>(16, engine.tiling().staged_cells / items)})),
        by_rows_(by_rows),
        left_(by_rows ? algebra_.allocate(items, chunk_) : algebra_.allocate(chunk_, items)),
        right_(by_rows ? algebra_.allocate(items, chunk_) : algebra_.allocate(chunk_, items)) {}

  /// `is_square` says that the two operands are the same, so that only the upper triangle is
  /// needed.
  void sum(const Tile& tile, bool is_square, const Stage& stage, Matrix to) {
    for (Index k = 0; k < ceil_div(depth_.size(), chunk_); ++k) {
      const Range depth = depth_.piece(k, chunk_);
      const Blend blend{1, k == 0 ? 0.0 : 1.0};
      const Matrix left = shaped(left_, tile.rows, depth);
      stage(true, tile.rows, depth, left);
      if (is_square) {
        algebra_.multiply_self({left, !by_rows_}, blend, to);
      } else {
        const Matrix right = shaped(right_, tile.columns, depth);
        stage(false, tile.columns, depth, right);
        algebra_.multiply({left, !by_rows_}, {right, by_rows_}, blend, to);
      }
    }
  }

 private:
  static constexpr Index kLongestChunk = 32768;

  Matrix shaped(Matrix buffer, Range items, Range depth) const {
    return by_rows_ ? buffer.corner(items.size(), depth.size())
                    : buffer.corner(depth.size(), items.size());
  }

  Algebra& algebra_;
  Range depth_;
  Index chunk_;
  bool by_rows_;
  Matrix left_;
  Matrix right_;
};

}  // namespace

MatrixSink::MatrixSink(Matrix to, Team& team) : to_(to) {
  auto* bytes = reinterpret_cast<char*>(to.data);
  const Index size = to.stride * to.columns * Index{sizeof(double)};
  prefer_huge_pages(bytes, size);
  // Each thread touches whole huge pages, so that no two wait for the system to clear the same one.
  const auto lead = static_cast<Index>(reinterpret_cast<std::uintptr_t>(bytes) % kHugePageBytes);
  team.for_each(ceil_div(lead + size, kHugePageBytes), [&](Index page) {
    const Range piece = Range{-lead, size}.piece(page, kHugePageBytes);
    for (Index at = std::max<Index>(piece.first, 0); at < piece.last; at += kPageBytes)
      bytes[at] = 0;
  });
}

void MatrixSink::write(const Block& block) {
  const Matrix from = block.plane(0);
  const Matrix to = to_.block(block.rows, block.columns);
  for (Index k = 0; k < from.columns; ++k) std::copy_n(&from(0, k), from.rows, &to(0, k));
  if (!block.symmetric || block.is_diagonal()) return;
  // The mirror image is written eight rows at a time, so that each cache line is read once.
  const Matrix mirrored = to_.block(block.columns, block.rows);
  for (Index group = 0; group < ceil_div(from.rows, 8); ++group) {
    const Range rows = Range{0, from.rows}.piece(group, 8);
    for (Index k = 0; k < from.columns; ++k) {
      for (Index i = rows.first; i < rows.last; ++i) mirrored(k, i) = from(i, k);
    }
  }
}

/// How a product is divided into tiles and blocks.
struct Multiplier::TileGrid {
  Tile whole;
  int planes;
  Index side;

  TileGrid(Index rows, Index columns, bool symmetric, int plane_count, Tiling tiling)
      : whole{{0, rows}, {0, columns}, symmetric},
        planes(plane_count),
        side(plane_count == 1 ? tiling.side : round_up(tiling.side / 2, 16)) {}

  Index height() const { return std::min(side, whole.rows.size()); }
  Index width() const { return std::min(side, whole.columns.size()); }
  Index items() const { return std::max(height(), width()); }
  Index block_side() const { return planes == 1 ? 256 : 128; }
};

void Multiplier::run(const TileGrid& grid, const PlaneMaker& make, const BlockConsumer& finish) {
  Algebra& algebra = engine_.algebra();
  // If the stride were a power of two, the columns would compete for the same cache sets.
  const Matrix sums =
      algebra.allocate(round_up(grid.height(), 16) + 16, round_up(grid.width() * grid.planes, 16));
  const Index plane_stride = sums.stride * grid.width();
  const std::vector<Tile> tiles = cut(grid.whole, grid.side);
  double done = 0;
  for (const Tile& tile : tiles) {
    if (!sink_.wants(tile)) continue;
    const Block whole{tile, sums, plane_stride};
    for (int plane = 0; plane < grid.planes; ++plane) make(tile, plane, whole.plane(plane));
    std::vector<Block> blocks;
    for (const Tile& piece : cut(tile, grid.block_side())) {
      const Matrix cells =
          sums.block(within(piece.rows, tile.rows), within(piece.columns, tile.columns));
      blocks.push_back({piece, cells, plane_stride});
      if (piece.is_diagonal()) algebra.run(Mirror{cells});
    }
    sink_.begin(tile);
    engine_.deliver(blocks, grid.planes, [&](const Block& block) {
      finish(block);
      sink_.write(block);
    });
    sink_.end(tile);
    progress_(++done / static_cast<double>(tiles.size()));
  }
}

void Multiplier::multiply(const CentredTable& left, const CentredTable& right,
                          const std::vector<std::pair<Form, Form>>& forms,
                          const BlockConsumer& finish) {
  const TileGrid grid(left.table->columns, right.table->columns, &left == &right,
                      static_cast<int>(forms.size()), engine_.tiling());
  Accumulator accumulator(engine_, grid.items(), left.table->rows, false);
  const auto make = [&](const Tile& tile, int plane, Matrix to) {
    const auto stage = [&](bool is_left, Range items, Range depth, Matrix staged) {
      engine_.stage(is_left ? left : right, is_left ? forms[plane].first : forms[plane].second,
                    items, depth, staged);
    };
    accumulator.sum(tile, tile.is_diagonal() && plane == 0, stage, to);
  };
  run(grid, make, finish);
}

void Multiplier::multiply(const CodedGenotypes& left, const CodedGenotypes& right,
                          const BlockConsumer& finish) {
  multiply({{left, right}}, finish);
}

void Multiplier::multiply(const std::vector<std::pair<CodedGenotypes, CodedGenotypes>>& planes,
                          const BlockConsumer& finish) {
  const bool symmetric = std::all_of(planes.begin(), planes.end(), [](const auto& sides) {
    return sides.first.genotypes.is(sides.second.genotypes) &&
           sides.first.coding == sides.second.coding;
  });
  const GenotypeView& left = planes.front().first.genotypes;
  const GenotypeView& right = planes.front().second.genotypes;
  const TileGrid grid(left.individuals, right.individuals, symmetric,
                      static_cast<int>(planes.size()), engine_.tiling());
  std::optional<Accumulator> accumulator;
  const auto make = [&](const Tile& tile, int plane, Matrix to) {
    if (engine_.multiply_unstaged(planes[plane].first, planes[plane].second, tile, to)) return;
    if (!accumulator) accumulator.emplace(engine_, grid.items(), left.markers, true);
    const auto stage = [&](bool is_left, Range items, Range depth, Matrix staged) {
      engine_.stage(is_left ? planes[plane].first : planes[plane].second, items, depth, staged);
    };
    accumulator->sum(tile, tile.is_diagonal(), stage, to);
  };
  run(grid, make, finish);
}

void Multiplier::multiply(const FilledCalls& calls, const BlockConsumer& finish) {
  const TileGrid grid(calls.left.individuals, calls.right.individuals, calls.left.is(calls.right),
                      1, engine_.tiling());
  run(
      grid, [&](const Tile& tile, int, Matrix to) { engine_.multiply_calls(calls, tile, to); },
      finish);
}

}  // namespace cubreed
