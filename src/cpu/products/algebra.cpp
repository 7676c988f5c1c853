#include "cpu/products/algebra.h"

#include <algorithm>
#include <climits>
#include <cstddef>
#include <string>

#ifndef _WIN32
#include <dlfcn.h>
#endif

#include "core/base/errors.h"
#include "cpu/products/symmetric_product.h"

// Fortran takes every argument by reference, followed by the length of each string argument.
using In = const int&;
using Length = std::size_t;
extern "C" {
void dgemm_(const char*, const char*, In, In, In, const double&, const double*, In, const double*,
            In, const double&, double*, In, Length, Length);
void dsyrk_(const char*, const char*, In, In, const double&, const double*, In, const double&,
            double*, In, Length, Length);
void dtrsm_(const char*, const char*, const char*, const char*, In, In, const double&,
            const double*, In, double*, In, Length, Length, Length, Length);
void dpotrf_(const char*, In, double*, In, int&, Length);
void dpotri_(const char*, In, double*, In, int&, Length);
void dsyevd_(const char*, const char*, In, double*, In, double*, double*, In, int*, In, int&,
             Length, Length);
void dsyevr_(const char*, const char*, const char*, In, double*, In, const double&, const double&,
             In, In, const double&, int&, double*, double*, In, int*, double*, In, int*, In, int&,
             Length, Length, Length);
}

namespace cubreed::cpu {
namespace {

const char* flag(Operand operand) { return operand.transposed ? "T" : "N"; }

/// Sets OpenBLAS's number of threads, and returns the number that it had before. Any other BLAS is
/// left as it is.
int set_blas_threads([[maybe_unused]] int threads) {
#ifndef _WIN32
  const auto get = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "openblas_get_num_threads"));
  const auto set = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "openblas_set_num_threads"));
  if (get != nullptr && set != nullptr) {
    const int earlier = get();
    set(threads);
    return earlier;
  }
#endif
  return 0;
}

void check(int status, const char* routine) {
  if (status == 0) return;
  throw NumericalError(std::string("LAPACK's ") + routine + " failed with code " +
                       std::to_string(status) + ".");
}

}  // namespace

Algebra::Algebra(const InstructionSet& instruction_set, Team& team)
    : ExecutorAlgebra(instruction_set, team), earlier_threads_(set_blas_threads(team.size())) {}

Algebra::~Algebra() { set_blas_threads(earlier_threads_); }

void Algebra::fill(Matrix to, const ColumnReader& read) {
  const Index at_once = ceil_div(8192, to.rows);
  executor().team().for_each(ceil_div(to.columns, at_once), [&](Index group) {
    const Range columns = Range{0, to.columns}.piece(group, at_once);
    for (Index k = columns.first; k < columns.last; ++k) read(k, {0, to.rows}, &to(0, k));
  });
}

std::vector<double> Algebra::download(Matrix from) {
  std::vector<double> cells(from.rows * from.columns);
  for (Index k = 0; k < from.columns; ++k)
    std::copy_n(&from(0, k), from.rows, &cells[k * from.rows]);
  return cells;
}

void Algebra::multiply(Operand left, Operand right, Blend blend, Matrix to) {
  dgemm_(flag(left), flag(right), to.rows, to.columns, left.columns(), blend.product,
         left.matrix.data, left.matrix.stride, right.matrix.data, right.matrix.stride, blend.old,
         to.data, to.stride, 1, 1);
}

void Algebra::multiply_symmetric(Matrix symmetric, Matrix vectors, Matrix to) {
  cpu::multiply_symmetric(symmetric, vectors, to, executor());
}

void Algebra::multiply_self(Operand left, Blend blend, Matrix to) {
  dsyrk_("U", flag(left), to.rows, left.columns(), blend.product, left.matrix.data,
         left.matrix.stride, blend.old, to.data, to.stride, 1, 1);
}

bool Algebra::factorise(Matrix symmetric) {
  int status = 0;
  dpotrf_("U", symmetric.rows, symmetric.data, symmetric.stride, status, 1);
  return status == 0;
}

void Algebra::invert(Matrix factor) {
  int status = 0;
  dpotri_("U", factor.rows, factor.data, factor.stride, status, 1);
  check(status, "dpotri");
}

void Algebra::solve_left(Operand triangle, Matrix b) {
  dtrsm_("L", "U", flag(triangle), "N", b.rows, b.columns, 1, triangle.matrix.data,
         triangle.matrix.stride, b.data, b.stride, 1, 1, 1, 1);
}

void Algebra::solve_right(Matrix triangle, Matrix b) {
  dtrsm_("R", "U", "N", "N", b.rows, b.columns, 1, triangle.data, triangle.stride, b.data, b.stride,
         1, 1, 1, 1);
}

std::vector<double> Algebra::largest_eigenvalues(Matrix symmetric, Index count) {
  const Index size = symmetric.rows;
  const Matrix vectors = allocate(size, count);
  std::vector<double> values(size);
  std::vector<int> support(2 * size);
  std::vector<double> work(128 * size);  // Room for any block size that LAPACK picks.
  std::vector<int> integer_work(10 * size);
  int found = 0;
  int status = 0;
  dsyevr_("V", "I", "U", size, symmetric.data, symmetric.stride, 0, 0, size - count + 1, size, 0,
          found, values.data(), vectors.data, size, support.data(), work.data(), work.size(),
          integer_work.data(), integer_work.size(), status, 1, 1, 1);
  check(found == count ? status : -1, "dsyevr");
  copy(vectors.data, size, symmetric.corner(size, count));
  values.resize(count);
  return values;
}

std::vector<double> Algebra::decompose(Matrix symmetric) {
  const Index size = symmetric.rows;
  const Index cells = 2 * size * size + 128 * size + 8192;
  if (cells > INT_MAX) return largest_eigenvalues(symmetric, size);
  std::vector<double> values(size);
  std::vector<double> work(cells);
  std::vector<int> integer_work(5 * size + 3);
  int status = 0;
  dsyevd_("V", "U", size, symmetric.data, symmetric.stride, values.data(), work.data(), work.size(),
          integer_work.data(), integer_work.size(), status, 1, 1);
  check(status, "dsyevd");
  return values;
}

// OpenBLAS shares a small matrix among threads badly, so each job gets one. Only a build of it that
// has threads is known to take several callers at once, and it has buffers for a limited number.
void Algebra::side_by_side(Index count, const std::function<void(Index)>& job) {
  constexpr int kMostThreads = 16;
  struct OneThread {
    int earlier = set_blas_threads(1);
    ~OneThread() { set_blas_threads(earlier); }
  } const blas;
  executor().team().for_each(count, std::clamp(blas.earlier, 1, kMostThreads),
                             [&](Index k, int) { job(k); });
}

}  // namespace cubreed::cpu
