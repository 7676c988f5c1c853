#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "core/genotypes/genotype_view.h"
#include "core/linalg/algebra.h"

// A cross-product has a cell for each pair of items (columns of a table, or individuals), which
// sums over a depth (rows, or markers). It is made a tile at a time, and handed on a block at a
// time.
namespace cubreed {

/// A column is centred as (x - pivot) - shift. The pivot is one of its values, so the first step
/// loses nothing to a large mean, and a constant column becomes exactly zero.
struct ColumnCentre {
  double pivot;
  double shift;
};

struct CentredTable {
  const Table* table;
  std::vector<ColumnCentre> centre;
};

/// What stands for a value in a product. A missing one is zero in every form.
enum class Form { kCentred, kSquared, kPresent };

CUBREED_SHARED inline double in_form(Form form, double x, ColumnCentre centre) {
  if (std::isnan(x)) return 0;
  const double centred = x - centre.pivot - centre.shift;
  return form == Form::kCentred ? centred : form == Form::kSquared ? centred * centred : 1;
}

/// Of the values present in one segment of a column, less the pivot.
struct SegmentSums {
  static constexpr Index kRows = 16384;

  double count;
  double sum;
  double squares;  // About the segment's own mean.
};

/// What stands for an allele count at one marker. A missing call is zero.
struct MarkerCoding {
  double constant;
  double linear;
  double quadratic;

  CUBREED_SHARED double of(double count) const {
    return constant + count * (linear + count * quadratic);
  }
};

struct CodedGenotypes {
  GenotypeView genotypes;
  const std::vector<MarkerCoding>* coding;
};

/// With R the calls (zero where missing) and E the fills (zero where called),
///   (R + E)(R + E)' = R R' + E (R + E/2)' + (R + E/2) E'.
/// So a missing call adds this to its individual's product with one whose code there is `code`.
CUBREED_SHARED inline double missing_call_term(double fill, unsigned code) {
  return fill * (code == Calls::kMissing ? fill / 2 : code);
}

/// Hard calls of two sets of individuals, and each marker's fill for a missing call.
struct FilledCalls {
  GenotypeView left;
  GenotypeView right;
  const std::vector<double>* fill;
  bool any_missing;
};

struct Tile {
  Range rows;
  Range columns;
  bool symmetric = false;  // The whole product is, and this is part of its upper triangle.

  bool is_diagonal() const { return symmetric && rows.first == columns.first; }
};

/// Part of a tile, on the host. Several products of the same items lie side by side, as planes.
struct Block : Tile {
  static constexpr Index kMostCells = Index{1} << 17;

  Matrix first_plane;
  Index plane_stride = 0;

  Matrix plane(int which) const {
    return {first_plane.data + which * plane_stride, rows.size(), columns.size(),
            first_plane.stride};
  }
};

/// Any thread may call it. It may change the block's cells.
using BlockConsumer = std::function<void(const Block&)>;

struct Tiling {
  Index side;          // A multiple of 16.
  Index staged_cells;  // Of each operand, at a time.
};

/// A back end's part of one job. It may keep copies of the job's inputs, so they must not change.
class ProductEngine {
 public:
  virtual ~ProductEngine() = default;
  virtual Algebra& algebra() = 0;
  virtual Tiling tiling() const = 0;

  /// Segments by columns.
  virtual std::vector<SegmentSums> sum_segments(const Table& table,
                                                const std::vector<double>& pivot) = 0;
  /// Writes depth by items.
  virtual void stage(const CentredTable& from, Form form, Range items, Range depth, Matrix to) = 0;
  /// Writes items by depth.
  virtual void stage(const CodedGenotypes& from, Range items, Range depth, Matrix to) = 0;
  /// The calls' part is summed in integers. Of a diagonal tile, the upper triangle is enough.
  /// Both sides of `to` have room up to a multiple of 16.
  virtual void multiply_calls(const FilledCalls& calls, const Tile& tile, Matrix to) = 0;
  /// Hands on blocks that are in the back end's memory, each with `planes` planes.
  virtual void deliver(const std::vector<Block>& blocks, int planes,
                       const BlockConsumer& consume) = 0;
};

}  // namespace cubreed
