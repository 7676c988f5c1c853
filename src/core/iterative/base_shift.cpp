#include "core/iterative/base_shift.h"

#include <cmath>

namespace cubreed::iterative {
namespace {

/// A row for each column of the base.
Rows share_rows(const std::vector<double>& shares, Index columns) {
  return {columns, [&](const auto& add) {
            for (Index row = 0; row < static_cast<Index>(shares.size()) * columns; ++row)
              add(row % columns, row, shares[row / columns]);
          }};
}

/// The cells of other traits' effects are only rounding.
Rows coefficient_rows(Device& device, Vectors coefficients) {
  std::vector<double> cells(coefficients.rows * coefficients.width);
  device.receive(coefficients, cells.data());
  return {coefficients.rows, [&](const auto& add) {
            for (Index k = 0; k < static_cast<Index>(cells.size()); ++k) {
              if (std::abs(cells[k]) > 1e-9)
                add(k % coefficients.rows, k / coefficients.rows, cells[k]);
            }
          }};
}

}  // namespace

BaseShift::BaseShift(Device& device, const std::vector<double>& shares, Index first,
                     Vectors coefficients)
    : BaseShift(device, first, share_rows(shares, coefficients.width),
                coefficient_rows(device, coefficients)) {}

BaseShift::BaseShift(Device& device, Index first, const Rows& shares, const Rows& coefficients)
    : device_(device),
      columns_(shares.size()),
      fixed_{0, coefficients.size()},
      metafounders_{first, first + shares.start.back()},
      metafounders_to_base_(device, shares),
      base_to_metafounders_(device, shares.transposed(metafounders_.size())),
      base_to_fixed_(device, coefficients),
      fixed_to_base_(device, coefficients.transposed(columns_)) {}

void BaseShift::to_effects(Vectors effects) {
  const Vectors base = device_.vectors(base_, columns_, effects.width);
  const Vectors fixed = effects.part(fixed_);
  metafounders_to_base_.multiply(effects.part(metafounders_), base);
  base_to_fixed_.multiply(base, fixed, {fixed, -1});
}

void BaseShift::to_unknowns(Vectors effects) {
  const Vectors base = device_.vectors(base_, columns_, effects.width);
  const Vectors metafounders = effects.part(metafounders_);
  fixed_to_base_.multiply(effects.part(fixed_), base);
  base_to_metafounders_.multiply(base, metafounders, {metafounders, -1});
}

}  // namespace cubreed::iterative
