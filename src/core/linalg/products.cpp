#include "core/linalg/products.h"

#include <algorithm>
#include <cstdint>

#include "core/base/pages.h"

namespace cubreed {
namespace {

/// Cuts `whole` into squares, column by column, and leaves out those below a diagonal.
std::vector<Tile> cut(const Tile& whole, Index side) {
  std::vector<Tile> parts;
  for (Index k = 0; k < ceil_div(whole.columns.size(), side); ++k) {
    const Index count = whole.is_diagonal() ? k + 1 : ceil_div(whole.rows.size(), side);
    for (Index i = 0; i < count; ++i) {
      parts.push_back({whole.rows.piece(i, side), whole.columns.piece(k, side), whole.symmetric});
    }
  }
  return parts;
}

Range within(Range part, Range whole) {
  return {part.first - whole.first, part.last - whole.first};
}

/// Sums a tile's products over the depth, a stage at a time, in floating point.
class Accumulator {
 public:
  /// `stage(is_left, items, depth, to)` writes an operand, with the items in rows if `by_rows`.
  using Stage = std::function<void(bool, Range, Range, Matrix)>;

  Accumulator(ProductEngine& engine, Index items, Index depth, bool by_rows)
      : algebra_(engine.algebra()),
        depth_{0, depth},
        step_(std::min(
            {depth, kLongestStep, std::max<Index>(16, engine.tiling().staged_cells / items)})),
        by_rows_(by_rows),
        left_(by_rows ? algebra_.allocate(items, step_) : algebra_.allocate(step_, items)),
        right_(by_rows ? algebra_.allocate(items, step_) : algebra_.allocate(step_, items)) {}

  /// With `is_square`, the two operands are one, and the upper triangle is enough.
  void sum(const Tile& tile, bool is_square, const Stage& stage, Matrix to) {
    for (Index k = 0; k < ceil_div(depth_.size(), step_); ++k) {
      const Range depth = depth_.piece(k, step_);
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
  static constexpr Index kLongestStep = 32768;

  Matrix shaped(Matrix buffer, Range items, Range depth) const {
    return by_rows_ ? buffer.corner(items.size(), depth.size())
                    : buffer.corner(depth.size(), items.size());
  }

  Algebra& algebra_;
  Range depth_;
  Index step_;
  bool by_rows_;
  Matrix left_;
  Matrix right_;
};

}  // namespace

MatrixSink::MatrixSink(Matrix to, Team& team) : to_(to) {
  auto* bytes = reinterpret_cast<char*>(to.data);
  const Index size = to.stride * to.columns * Index{sizeof(double)};
  prefer_huge_pages(bytes, size);
  // Pieces follow the huge pages, so that no two threads clear the same one.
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
  // Eight rows at a time, so that each cache line is read once.
  const Matrix mirrored = to_.block(block.columns, block.rows);
  for (Index group = 0; group < ceil_div(from.rows, 8); ++group) {
    const Range rows = Range{0, from.rows}.piece(group, 8);
    for (Index k = 0; k < from.columns; ++k) {
      for (Index i = rows.first; i < rows.last; ++i) mirrored(k, i) = from(i, k);
    }
  }
}

struct Multiplier::Layout {
  Tile whole;
  int planes;
  Index side;

  Layout(Index rows, Index columns, bool symmetric, int plane_count, Tiling tiling)
      : whole{{0, rows}, {0, columns}, symmetric},
        planes(plane_count),
        side(plane_count == 1 ? tiling.side : round_up(tiling.side / 2, 16)) {}

  Index height() const { return std::min(side, whole.rows.size()); }
  Index width() const { return std::min(side, whole.columns.size()); }
  Index items() const { return std::max(height(), width()); }
  Index block_side() const { return planes == 1 ? 256 : 128; }
};

void Multiplier::run(const Layout& layout, const PlaneMaker& make, const BlockConsumer& finish) {
  Algebra& algebra = engine_.algebra();
  // A stride that is no power of two keeps the columns from competing for the cache.
  const Matrix sums = algebra.allocate(round_up(layout.height(), 16) + 16,
                                       round_up(layout.width() * layout.planes, 16));
  const Index plane_stride = sums.stride * layout.width();
  const std::vector<Tile> tiles = cut(layout.whole, layout.side);
  double done = 0;
  for (const Tile& tile : tiles) {
    if (!sink_.wants(tile)) continue;
    const Block whole{tile, sums, plane_stride};
    for (int plane = 0; plane < layout.planes; ++plane) make(tile, plane, whole.plane(plane));
    std::vector<Block> blocks;
    for (const Tile& part : cut(tile, layout.block_side())) {
      const Matrix cells =
          sums.block(within(part.rows, tile.rows), within(part.columns, tile.columns));
      blocks.push_back({part, cells, plane_stride});
      if (part.is_diagonal()) algebra.run(Mirror{cells});
    }
    sink_.begin(tile);
    engine_.deliver(blocks, layout.planes, [&](const Block& block) {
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
  const Layout layout(left.table->columns, right.table->columns, &left == &right,
                      static_cast<int>(forms.size()), engine_.tiling());
  Accumulator accumulator(engine_, layout.items(), left.table->rows, false);
  const auto make = [&](const Tile& tile, int plane, Matrix to) {
    const auto stage = [&](bool is_left, Range items, Range depth, Matrix staged) {
      engine_.stage(is_left ? left : right, is_left ? forms[plane].first : forms[plane].second,
                    items, depth, staged);
    };
    accumulator.sum(tile, tile.is_diagonal() && plane == 0, stage, to);
  };
  run(layout, make, finish);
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
  const auto& [left, right] = planes.front();
  const Layout layout(left.genotypes.individuals, right.genotypes.individuals, symmetric,
                      static_cast<int>(planes.size()), engine_.tiling());
  Accumulator accumulator(engine_, layout.items(), left.genotypes.markers, true);
  const auto make = [&](const Tile& tile, int plane, Matrix to) {
    const auto stage = [&](bool is_left, Range items, Range depth, Matrix staged) {
      engine_.stage(is_left ? planes[plane].first : planes[plane].second, items, depth, staged);
    };
    accumulator.sum(tile, tile.is_diagonal(), stage, to);
  };
  run(layout, make, finish);
}

void Multiplier::multiply(const FilledCalls& calls, const BlockConsumer& finish) {
  const Layout layout(calls.left.individuals, calls.right.individuals, calls.left.is(calls.right),
                      1, engine_.tiling());
  run(
      layout, [&](const Tile& tile, int, Matrix to) { engine_.multiply_calls(calls, tile, to); },
      finish);
}

}  // namespace cubreed
