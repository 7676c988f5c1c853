#include "cpu/products/products.h"

#include <algorithm>
#include <cmath>

namespace cubreed::cpu {
namespace {

SegmentSums sum_segment(const double* values, Index size, double pivot) {
  SegmentSums sums{};
  for (Index i = 0; i < size; ++i) {
    if (std::isnan(values[i])) continue;
    ++sums.count;
    sums.sum += values[i] - pivot;
  }
  const ColumnCentre centre{pivot, sums.sum / sums.count};
  for (Index i = 0; i < size; ++i) sums.squares += in_form(Form::kSquared, values[i], centre);
  return sums;
}

}  // namespace

Products::Products(const InstructionSet& instruction_set, Index tile, Team& team)
    : team_(team),
      tiling_(tile > 0 ? Tiling{tile, tile * tile} : Tiling{4096, Index{1} << 21}),
      most_missing_(instruction_set.relationships.most_missing),
      algebra_(instruction_set, team) {}

std::vector<SegmentSums> Products::sum_segments(const Table& table,
                                                const std::vector<double>& pivot) {
  const Index segments = ceil_div(table.rows, SegmentSums::kRows);
  std::vector<SegmentSums> sums(segments * table.columns);
  team_.for_each(segments * table.columns, [&](Index item) {
    const Range rows = Range{0, table.rows}.piece(item % segments, SegmentSums::kRows);
    std::vector<double> values(rows.size());
    table.read(item / segments, rows, values.data());
    sums[item] = sum_segment(values.data(), rows.size(), pivot[item / segments]);
  });
  return sums;
}

void Products::stage(const CentredTable& from, Form form, Range items, Range depth, Matrix to) {
  algebra_.fill(to, [&](Index k, Range, double* out) {
    const ColumnCentre centre = from.centre[items.first + k];
    from.table->read(items.first + k, depth, out);
    for (Index i = 0; i < depth.size(); ++i) out[i] = in_form(form, out[i], centre);
  });
}

void Products::stage(const CodedGenotypes& from, Range items, Range depth, Matrix to) {
  const double unit = 1.0 / from.genotypes.codes_per_allele;
  algebra_.fill(to, [&](Index k, Range, double* out) {
    const MarkerCoding marker = (*from.coding)[depth.first + k];
    const std::uint8_t* column = from.genotypes.column(depth.first + k);
    if (!from.genotypes.has_dosages()) {
      const CodeValues by_code = code_values(marker);
      for (Index i = items.first; i < items.last; ++i) *out++ = by_code[Calls::get(column, i)];
      return;
    }
    for (Index i = items.first; i < items.last; ++i) {
      const unsigned code = Dosages::get(column, i);
      *out++ = code == Dosages::kMissing ? 0 : marker.of(code * unit);
    }
  });
}

void Products::multiply_calls(const FilledCalls& calls, const Tile& tile, Matrix to) {
  if (!call_products_) {
    const Index items =
        std::min(tiling_.side, std::max(calls.left.individuals, calls.right.individuals));
    call_products_.emplace(algebra_.executor(), items, std::min(tiling_.side, calls.left.markers));
  }
  call_products_->multiply(calls, tile, to);
}

bool Products::multiply_unstaged(const CodedGenotypes& left, const CodedGenotypes& right,
                                 const Tile& tile, Matrix to) {
  if (left.genotypes.has_dosages() || right.genotypes.has_dosages()) return false;
  if (!pattern_products_) {
    pattern_products_.emplace(algebra_.executor(),
                              std::min(tiling_.side, right.genotypes.individuals),
                              right.genotypes.markers);
  }
  pattern_products_->multiply(left, right, tile, to);
  return true;
}

void Products::deliver(const std::vector<Block>& blocks, int /*planes*/,
                       const BlockConsumer& consume) {
  team_.for_each(static_cast<Index>(blocks.size()), [&](Index k) { consume(blocks[k]); });
}

}  // namespace cubreed::cpu
