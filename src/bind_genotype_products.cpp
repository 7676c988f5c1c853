#include <vector>

#include "bindings.h"
#include "core/base/stopwatch.h"
#include "core/linalg/algebra.h"
#include "core/linalg/genotype_product.h"

// A GenotypeProduct without a solver around it. Only bench/genotype_products.R asks for repeats.
using cubreed::Index;
using cubreed::Input;
using cubreed::Matrix;

namespace {

struct Request {
  Matrix vectors;
  bool is_transposed;
  int bits;
  Index length;  // Of each product.
};

Request to_request(const Input& request, const cubreed::GenotypeShape& shape) {
  const Matrix vectors = request["vectors"].matrix();
  const bool is_transposed = request["transposed"].flag();
  request["vectors"].require(vectors.columns == (is_transposed ? shape.individuals : shape.markers),
                             "has the wrong number of columns");
  return {vectors, is_transposed, request["bits"].integer(16, 52),
          is_transposed ? shape.markers : shape.individuals};
}

/// Writes the products to `result`. It then makes them `repeats` times more, and returns the mean
/// seconds of those.
double run(const Request& request, int repeats, cubreed::Algebra& algebra,
           cubreed::GenotypeProduct& product, Matrix result) {
  const bool is_empty = request.vectors.rows == 0;
  const Matrix from = is_empty ? request.vectors : algebra.adopt(request.vectors);
  const Matrix to = algebra.allocate(result.rows, result.columns);
  const auto multiply = [&] {
    if (request.is_transposed) return product.multiply_transposed(from, to, request.bits);
    product.multiply(from, to, request.bits);
  };
  multiply();
  if (is_empty) return 0;
  const std::vector<double> cells = algebra.download(to);
  std::copy(cells.begin(), cells.end(), result.data);
  const cubreed::Stopwatch stopwatch;
  for (int k = 0; k < repeats; ++k) multiply();
  algebra.download(to.corner(1, 1));  // It waits for the queue.
  return stopwatch.seconds() / std::max(repeats, 1);
}

}  // namespace

/// Each request is a list of `vectors`, which has a row for each, `transposed` and `bits`. One
/// GenotypeProduct serves them all in turn.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_genotype_products(SEXP genotypes, SEXP mean, SEXP requests, int repeats,
                                 SEXP settings) {
  const cubreed::GenotypeView view = cubreed::genotype_view(genotypes);
  const cubreed::Doubles means = Input(mean, "mean").filled().sized(view.markers).finite();
  Input(genotypes, "genotypes")["ids"].filled();
  const cubreed::Job job(settings);
  std::vector<Request> asked;
  std::vector<Matrix> results;
  Rcpp::List products;
  for (const Input& request : Input(requests, "requests").elements()) {
    asked.push_back(to_request(request, view));
    const Rcpp::RObject result =
        cubreed::new_matrix(asked.back().vectors.rows, asked.back().length);
    products.push_back(result);
    results.push_back(cubreed::matrix_view(result));
  }
  cubreed::Doubles seconds;
  cubreed::with_team(job.threads, [&](cubreed::Team& team) {
    const auto algebra = job.backend->algebra(team);
    const auto product = algebra->genotype_product(view, means);
    for (std::size_t k = 0; k < asked.size(); ++k) {
      seconds.push_back(run(asked[k], repeats, *algebra, *product, results[k]));
    }
  });
  return Rcpp::List::create(Rcpp::Named("products") = products, Rcpp::Named("seconds") = seconds);
}
