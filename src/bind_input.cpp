#include "bind_input.h"

#include <algorithm>
#include <cmath>

#include "core/base/large_vectors.h"

namespace cubreed {
namespace {

template <class Test>
bool all_are(const Doubles& values, const Test& test) {
  return std::all_of(values.begin(), values.end(), test);
}

}  // namespace

void Input::require(bool holds, const std::string& fault) const {
  if (holds) return;
  // Rcpp turns R's error into an exception, and resumes it once C++ has unwound.
  const Rcpp::Function refuse("abort_damaged_input", Rcpp::Environment::namespace_env("cubreed"));
  refuse(name_, fault);
}

void Input::require_numeric() const {
  const int type = TYPEOF(value_);
  require(type == REALSXP || type == INTSXP || type == LGLSXP, "is not numeric");
}

Input Input::sized(Index count) const {
  require(size() == count,
          "has a length of " + std::to_string(size()) + ", not " + std::to_string(count));
  return *this;
}

Input Input::filled() const {
  require(size() > 0, "is empty");
  return *this;
}

std::vector<std::string> Input::names() const {
  require(is_list(), "is not a list");
  SEXP names = Rf_getAttrib(value_, R_NamesSymbol);
  return Rf_isNull(names) ? std::vector<std::string>(size())
                          : Rcpp::as<std::vector<std::string>>(names);
}

Input Input::operator[](const std::string& field) const {
  const std::vector<std::string> fields = names();
  const Index at = std::find(fields.begin(), fields.end(), field) - fields.begin();
  return {at < size() ? VECTOR_ELT(value_, at) : R_NilValue, name_ + "$" + field};
}

std::vector<Input> Input::elements() const {
  require(is_list(), "is not a list");
  std::vector<Input> elements;
  elements.reserve(size());
  for (Index k = 0; k < size(); ++k) {
    elements.emplace_back(VECTOR_ELT(value_, k), name_ + "[[" + std::to_string(k + 1) + "]]");
  }
  return elements;
}

Doubles Input::numbers() const {
  if (is_null()) return {};
  require_numeric();
  return TYPEOF(value_) == REALSXP ? large_copy(REAL(value_), size()) : Rcpp::as<Doubles>(value_);
}

Doubles Input::finite() const {
  Doubles values = numbers();
  require(all_are(values, [](double x) { return std::isfinite(x); }),
          "has a value that is missing or infinite");
  return values;
}

Doubles Input::positive() const {
  Doubles values = finite();
  require(all_are(values, [](double x) { return x > 0; }), "has a value that is not positive");
  return values;
}

Integers Input::integers(Index least, Index most) const {
  constexpr const char* kOutOfRange = "has a value that is missing or out of range";
  if (TYPEOF(value_) == INTSXP) {
    // A large model has tens of millions, so they do not pass through doubles.
    Integers whole = large_copy(INTEGER(value_), size());
    const auto is_in_range = [&](int x) { return x != NA_INTEGER && x >= least && x <= most; };
    require(std::all_of(whole.begin(), whole.end(), is_in_range), kOutOfRange);
    return whole;
  }
  const Doubles values = numbers();
  const auto low = static_cast<double>(least);
  const auto high = static_cast<double>(most);
  require(all_are(values, [&](double x) { return x >= low && x <= high && x == std::floor(x); }),
          kOutOfRange);
  return {values.begin(), values.end()};
}

double Input::number() const {
  const double value = sized(1).numbers()[0];
  require(!std::isnan(value), "is missing");
  return value;
}

std::string Input::text() const {
  require(TYPEOF(value_) == STRSXP && size() == 1, "is not a single string");
  return Rcpp::as<std::string>(value_);
}

Rcpp::Function Input::function() const {
  require(Rf_isFunction(value_) == TRUE, "is not a function");
  return value_;
}

void* Input::address(const char* tag) const {
  require(TYPEOF(value_) == EXTPTRSXP && R_ExternalPtrTag(value_) == Rf_install(tag) &&
              R_ExternalPtrAddr(value_) != nullptr,
          "is not an open handle");
  return R_ExternalPtrAddr(value_);
}

const std::uint8_t* Input::bytes() const {
  require(TYPEOF(value_) == RAWSXP, "is not a raw vector");
  return RAW(value_);
}

const double* Input::double_cells() const {
  require_numeric();
  return TYPEOF(value_) == REALSXP ? REAL(value_) : nullptr;
}

const int* Input::integer_cells() const {
  require_numeric();
  return TYPEOF(value_) == REALSXP ? nullptr : INTEGER(value_);
}

Index Input::rows() const {
  require(Rf_isMatrix(value_) == TRUE, "is not a matrix");
  return Rf_nrows(value_);
}

Index Input::columns() const {
  require(Rf_isMatrix(value_) == TRUE, "is not a matrix");
  return Rf_ncols(value_);
}

Matrix Input::matrix() const {
  require(TYPEOF(value_) == REALSXP, "is not a matrix of doubles");
  return {REAL(value_), rows(), columns(), rows()};
}

Matrix Input::matrix(Index rows) const {
  const Matrix cells = matrix();
  require(cells.rows == rows, "has the wrong number of rows");
  return cells;
}

Matrix Input::square() const {
  const Matrix cells = matrix();
  require(cells.rows == cells.columns && cells.rows > 0, "is not square");
  return cells;
}

}  // namespace cubreed
