#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include "core/genotypes/genotype_view.h"
#include "core/linalg/matrix.h"

// Tables that read numeric columns or packed genotypes in place. They do not own those data.
namespace cubreed {

/// Exactly one of the two pointers is set.
struct NumericColumn {
  const double* doubles = nullptr;
  const int* integers = nullptr;
};

/// The rows to read, in order. If `rows` is empty, all the `available` rows are read.
struct RowChoice {
  Index available = 0;
  std::vector<int> rows;

  Index size() const { return rows.empty() ? available : static_cast<Index>(rows.size()); }

  template <class Cell>
  void read(Range range, double* out, const Cell& cell) const {
    if (rows.empty()) {
      for (Index i = range.first; i < range.last; ++i) *out++ = cell(i);
    } else {
      for (Index i = range.first; i < range.last; ++i) *out++ = cell(rows[i]);
    }
  }
};

inline Table numeric_table(std::vector<NumericColumn> columns, int missing_integer,
                           const RowChoice& choice) {
  const auto count = static_cast<Index>(columns.size());
  return {choice.size(), count,
          [columns = std::move(columns), missing_integer, choice](Index column, Range rows,
                                                                  double* out) {
            const double* doubles = columns[column].doubles;
            const int* integers = columns[column].integers;
            if (doubles != nullptr) {
              choice.read(rows, out, [=](Index i) { return doubles[i]; });
            } else {
              choice.read(rows, out, [=](Index i) {
                return integers[i] == missing_integer ? std::nan("") : integers[i];
              });
            }
          }};
}

/// Returns a table of allele counts, with a column for each marker.
inline Table genotype_table(const GenotypeView& genotypes, const RowChoice& choice) {
  return {choice.size(), genotypes.markers, [=](Index marker, Range rows, double* out) {
            const std::uint8_t* column = genotypes.column(marker);
            const double codes_per_allele = genotypes.codes_per_allele;
            with_coding(genotypes, [&](auto coding) {
              choice.read(rows, out, [&](Index i) {
                const unsigned code = coding.get(column, i);
                return code == coding.kMissing ? std::nan("") : code / codes_per_allele;
              });
            });
          }};
}

}  // namespace cubreed
