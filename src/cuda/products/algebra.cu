#include <string>

#include "cuda/products/algebra.cuh"

namespace cubreed::cuda {
namespace {

constexpr cublasFillMode_t kUpper = CUBLAS_FILL_MODE_UPPER;
constexpr double kOne = 1;

cublasOperation_t operation(Operand operand) {
  return operand.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

void check_status(int status, const char* routine) {
  if (status == 0) return;
  throw NumericalError(std::string("cuSOLVER's ") + routine + " failed with code " +
                       std::to_string(status) + ".");
}

}  // namespace

cublasHandle_t Algebra::blas() {
  if (!blas_) {
    cublasHandle_t handle = nullptr;
    check(cublas().create(&handle), "starting");
    blas_.reset(handle, cublas().destroy);
    check(cublas().set_stream(handle, executor().stream()), "starting");
  }
  return blas_.get();
}

cusolverDnHandle_t Algebra::solver() {
  if (!solver_) {
    status_ = executor().allocate<int>(1, 1).data;
    cusolverDnHandle_t handle = nullptr;
    check(cusolver().create(&handle), "starting");
    solver_.reset(handle, cusolver().destroy);
    check(cusolver().set_stream(handle, executor().stream()), "starting");
  }
  return solver_.get();
}

template <class Routine>
int Algebra::with_work(Index cells, const Routine& routine) {
  if (work_.data == nullptr || cells > work_.rows) work_ = allocate(cells, 1);
  check(routine(work_.data, status_), "solving");
  return executor().download(status_, 1)[0];
}

Matrix Algebra::adopt(Matrix host) {
  const Matrix own = allocate(host.rows, host.columns);
  copy(host.data, host.stride, own);
  return own;
}

void Algebra::fill(Matrix to, const ColumnReader& read) {
  constexpr Index kCell = sizeof(double);
  transfer_.send(
      {to.data, to.rows * kCell, to.columns, to.stride * kCell},
      [&](Index column, Range bytes, std::byte* out) {
        read(column, {bytes.first / kCell, bytes.last / kCell}, reinterpret_cast<double*>(out));
      });
}

std::vector<double> Algebra::download(Matrix from) {
  std::vector<double> cells(from.rows * from.columns);
  copy_to_host(from, cells.data(), executor().stream());
  executor().wait();
  return cells;
}

void Algebra::multiply(Operand left, Operand right, Blend blend, Matrix to) {
  check(cublas().gemm(blas(), operation(left), operation(right), to.rows, to.columns,
                      left.columns(), &blend.product, left.matrix.data, left.matrix.stride,
                      right.matrix.data, right.matrix.stride, &blend.old, to.data, to.stride),
        "multiplying");
}

void Algebra::multiply_self(Operand left, Blend blend, Matrix to) {
  check(cublas().syrk(blas(), kUpper, operation(left), to.rows, left.columns(), &blend.product,
                      left.matrix.data, left.matrix.stride, &blend.old, to.data, to.stride),
        "multiplying");
}

bool Algebra::factorise(Matrix a) {
  int cells = 0;
  check(cusolver().potrf_work(solver(), kUpper, a.rows, a.data, a.stride, &cells), "planning");
  return with_work(cells, [&](double* work, int* status) {
           return cusolver().potrf(solver(), kUpper, a.rows, a.data, a.stride, work, cells, status);
         }) == 0;
}

void Algebra::invert(Matrix a) {
  int cells = 0;
  check(cusolver().potri_work(solver(), kUpper, a.rows, a.data, a.stride, &cells), "planning");
  const auto routine = [&](double* work, int* status) {
    return cusolver().potri(solver(), kUpper, a.rows, a.data, a.stride, work, cells, status);
  };
  check_status(with_work(cells, routine), "potri");
}

void Algebra::solve_left(Operand triangle, Matrix b) {
  check(cublas().trsm(blas(), CUBLAS_SIDE_LEFT, kUpper, operation(triangle), CUBLAS_DIAG_NON_UNIT,
                      b.rows, b.columns, &kOne, triangle.matrix.data, triangle.matrix.stride,
                      b.data, b.stride),
        "solving");
}

void Algebra::solve_right(Matrix triangle, Matrix b) {
  check(cublas().trsm(blas(), CUBLAS_SIDE_RIGHT, kUpper, CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, b.rows,
                      b.columns, &kOne, triangle.data, triangle.stride, b.data, b.stride),
        "solving");
}

/// Uses cuSOLVER's 64-bit interface, since the size of the 32-bit one's workspace overflows beyond
/// 23,000 rows.
std::vector<double> Algebra::largest_eigenvalues(Matrix a, Index count) {
  const Matrix values = allocate(a.rows, 1);
  double unused_bound = 0;
  std::int64_t found = 0;
  const auto call = [&](auto routine, auto... space) {
    return routine(solver(), nullptr, CUSOLVER_EIG_MODE_VECTOR, CUSOLVER_EIG_RANGE_I, kUpper,
                   a.rows, CUDA_R_64F, a.data, a.stride, &unused_bound, &unused_bound,
                   a.rows - count + 1, a.rows, &found, CUDA_R_64F, values.data, CUDA_R_64F,
                   space...);
  };
  std::size_t bytes = 0;
  std::size_t host_bytes = 0;
  const cusolverStatus_t planned = call(cusolver().syevdx_work, &bytes, &host_bytes);
  if (planned == CUSOLVER_STATUS_INVALID_VALUE) {
    throw MemoryError("This version of cuSOLVER cannot decompose a matrix of " +
                      std::to_string(a.rows) + " rows.");
  }
  check(planned, "planning");
  std::vector<std::byte> on_host(host_bytes);
  const auto routine = [&](double* work, int* status) {
    return call(cusolver().syevdx, work, bytes, on_host.data(), host_bytes, status);
  };
  check_status(with_work(ceil_div(static_cast<Index>(bytes), sizeof(double)), routine), "syevdx");
  return download(values.corner(count, 1));
}

}  // namespace cubreed::cuda
