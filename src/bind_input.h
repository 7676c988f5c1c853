#pragma once

#include <Rcpp/Lightest>
#include <climits>
#include <string>
#include <utility>
#include <vector>

#include "core/linalg/matrix.h"

namespace cubreed {

using Doubles = std::vector<double>;
using Integers = std::vector<int>;

/// A checked view of an R value, which must outlive the view. The engines trust the sizes and
/// indices that they are given, and users can edit any object, so everything that enters C++ is
/// read through this class. A value of the wrong type, size or range raises an R error of the kind
/// "damaged" that names the value.
class Input {
 public:
  Input(SEXP value, std::string name) : value_(value), name_(std::move(name)) {}

  void require(bool holds, const std::string& fault) const;

  Index size() const { return Rf_xlength(value_); }
  bool is_null() const { return Rf_isNull(value_) == TRUE; }
  bool inherits(const char* name) const { return Rf_inherits(value_, name) == TRUE; }
  bool is_list() const { return TYPEOF(value_) == VECSXP; }
  Input sized(Index count) const;
  Input sized_or_empty(Index count) const { return size() == 0 ? *this : sized(count); }
  Input filled() const;

  /// Returns a field of a list. An absent field is NULL, as in R.
  Input operator[](const std::string& field) const;
  std::vector<Input> elements() const;
  std::vector<std::string> names() const;

  /// The numbers may be missing or infinite.
  Doubles numbers() const;
  Doubles finite() const;
  Doubles positive() const;
  Integers integers(Index least, Index most = INT_MAX) const;
  /// Returns zero-based indices, each of which must be below `count`.
  Integers indices(Index count) const { return integers(0, count - 1); }

  /// The number may be infinite, but not missing.
  double number() const;
  int integer(Index least, Index most = INT_MAX) const { return sized(1).integers(least, most)[0]; }
  bool flag() const { return integer(0, 1) != 0; }
  std::string text() const;
  Rcpp::Function function() const;
  /// Of an external pointer that has this tag, and has not been released.
  void* address(const char* tag) const;

  // The following return views of R's own memory, not copies.
  const std::uint8_t* bytes() const;
  /// Returns null if the cells are integers.
  const double* double_cells() const;
  /// Returns null if the cells are doubles.
  const int* integer_cells() const;
  /// The matrix must hold doubles.
  Matrix matrix() const;
  Matrix matrix(Index rows) const;
  Matrix square() const;

  Index rows() const;
  Index columns() const;

 private:
  void require_numeric() const;

  SEXP value_;
  std::string name_;
};

}  // namespace cubreed
