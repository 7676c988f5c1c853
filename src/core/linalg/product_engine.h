#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "core/genotypes/genotype_view.h"
#include "core/linalg/algebra.h"

// The interface through which a back end computes cross-products. A cross-product has a cell for
// each pair of items, and each cell is a sum along a second dimension, called the depth. For a
// covariance the items are a table's columns and the depth is its rows; for relationships they are
// individuals and markers. The result is computed one square tile at a time, and each tile is
// passed to the host in smaller blocks.
namespace cubreed {

/// A column is centred as (x - pivot) - shift. The pivot is one of the column's own values, so the
/// first subtraction loses no digits to a large mean, and a constant column becomes exactly zero.
struct ColumnCentre {
  double pivot;
  double shift;
};

struct CentredTable {
  const Table* table;
  std::vector<ColumnCentre> centre;
};

/// What a value contributes to a product: itself centred, the square of that, or 1 for being
/// present. A missing value contributes zero in every form.
enum class Form { kCentred, kSquared, kPresent };

CUBREED_SHARED inline double in_form(Form form, double x, ColumnCentre centre) {
  if (std::isnan(x)) return 0;
  const double centred = x - centre.pivot - centre.shift;
  return form == Form::kCentred ? centred : form == Form::kSquared ? centred * centred : 1;
}

/// Sums of the values present in one segment of a column, after the pivot is subtracted.
struct SegmentSums {
  static constexpr Index kRows = 16384;

  double count;
  double sum;
  double squares;  // About the segment's own mean.
};

/// How one marker's allele counts are coded in a product, as a quadratic function of the count. A
/// missing call is coded as zero.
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

/// Let R hold the calls, with zero for a missing one, and E the values that fill in for missing
/// calls, with zero elsewhere. Then
///   (R + E)(R + E)' = R R' + E (R + E/2)' + (R + E/2) E'.
/// So a missing call adds the value returned here to its individual's product with another
/// individual, whose code at that marker is `code`.
CUBREED_SHARED inline double missing_call_term(double fill, unsigned code) {
  return fill * (code == Calls::kMissing ? fill / 2 : code);
}

/// The hard calls of two sets of individuals, and for each marker the value that replaces a missing
/// call.
struct FilledCalls {
  GenotypeView left;
  GenotypeView right;
  const std::vector<double>* fill;
  bool any_missing;
};

struct Tile {
  Range rows;
  Range columns;
  /// Whether the whole product is symmetric; only its upper triangle is then tiled.
  bool symmetric = false;

  bool is_diagonal() const { return symmetric && rows.first == columns.first; }
};

/// A piece of a tile, on the host. A result may need several products of the same items, such as a
/// numerator and a denominator; each is then one plane of the block.
struct Block : Tile {
  static constexpr Index kMostCells = Index{1} << 17;

  Matrix first_plane;
  Index plane_stride = 0;

  Matrix plane(int which) const {
    return {first_plane.data + which * plane_stride, rows.size(), columns.size(),
            first_plane.stride};
  }
};

/// Receives a finished block, and may change its cells. Any thread may call it.
using BlockConsumer = std::function<void(const Block&)>;

struct Tiling {
  Index side;          // The rows and columns of a tile; a multiple of 16.
  Index staged_cells;  // The most cells of each operand that are staged at a time.
};

/// A back end's means of computing one cross-product. It may keep copies of the inputs, so they
/// must not change while it exists. To stage an operand is to write a piece of it, coded as
/// doubles, into the back end's memory.
class ProductEngine {
 public:
  virtual ~ProductEngine() = default;
  virtual Algebra& algebra() = 0;
  virtual Tiling tiling() const = 0;
  /// Beyond this fraction of missing calls, multiply_calls() takes longer than a product in
  /// floating point does.
  virtual double most_missing() const { return 0.08; }

  /// Returns the sums of every segment of the first column, then those of the second, and so on.
  virtual std::vector<SegmentSums> sum_segments(const Table& table,
                                                const std::vector<double>& pivot) = 0;
  /// Stages a table, with the depth in the rows of `to` and the items in its columns.
  virtual void stage(const CentredTable& from, Form form, Range items, Range depth, Matrix to) = 0;
  /// Stages genotypes, with the items in the rows of `to` and the depth in its columns.
  virtual void stage(const CodedGenotypes& from, Range items, Range depth, Matrix to) = 0;
  /// Multiplies hard calls in integers, and then adds the terms of the missing calls. A tile on the
  /// diagonal needs only its upper triangle. The memory of `to` must extend to a multiple of 16
  /// rows and columns.
  virtual void multiply_calls(const FilledCalls& calls, const Tile& tile, Matrix to) = 0;
  /// Multiplies coded genotypes without staging them, if the back end has a faster way to do so,
  /// and returns whether it did. A tile on the diagonal needs only its upper triangle.
  virtual bool multiply_unstaged(const CodedGenotypes& /*left*/, const CodedGenotypes& /*right*/,
                                 const Tile& /*tile*/, Matrix /*to*/) {
    return false;
  }
  /// Passes blocks, each with `planes` planes, from the back end's memory to `consume` on the host.
  virtual void deliver(const std::vector<Block>& blocks, int planes,
                       const BlockConsumer& consume) = 0;
};

}  // namespace cubreed
