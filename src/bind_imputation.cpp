#include <optional>

#include "bind_solver.h"
#include "core/iterative/imputation.h"
#include "core/linalg/genotype_product.h"

// Products with the regression E of a pedigree on its genotyped individuals: see
// R/ped_imputation.R. `ancestry` is from genotyped_ancestry() there, and `levels` count from zero.
using cubreed::Index;
using cubreed::Input;
using cubreed::Integers;
using cubreed::Job;
using cubreed::Matrix;
using cubreed::Range;
namespace iterative = cubreed::iterative;
using iterative::Vectors;

namespace {

/// Some rows of E.
struct Request {
  Request(SEXP ancestry, SEXP levels) : Request(Input(ancestry, "ancestry"), {levels, "levels"}) {}

  Request(const Input& from, const Input& levels)
      : count(from["levels"].integer(1)),
        root(cubreed::to_root(from["root"], count)),
        genotyped(from["genotyped"].filled().indices(count)),
        chosen(levels.indices(count)) {}

  Index genotyped_rows() const { return static_cast<Index>(genotyped.size()); }
  Index chosen_rows() const { return static_cast<Index>(chosen.size()); }

  Index count;
  cubreed::reml::SparseCells root;
  Integers genotyped;
  Integers chosen;
};

/// A request's matrices and vectors, on a back end.
class Regression {
 public:
  Regression(const Request& request, const Job& job, cubreed::Team& team)
      : request_(request),
        algebra_(job.backend->algebra(team)),
        device(*algebra_, team),
        imputation(device, {request.root, request.root.value, request.count}, request.genotyped),
        chosen(device, request.chosen) {}

  /// Calls `work(batch)` for each batch of so many columns, once the vectors have its width.
  template <class Work>
  void for_each_batch(Index columns, const Work& work) {
    constexpr Index kWidth = 32;
    iterative::in_batches(columns, kWidth, [&](Range batch) {
      by_level = device.vectors(rooms_[0], request_.count, batch.size());
      by_chosen = device.vectors(rooms_[1], request_.chosen_rows(), batch.size());
      by_genotyped = device.vectors(rooms_[2], request_.genotyped_rows(), batch.size());
      work(batch);
    });
  }

  /// Writes `by_chosen` to `by_level`. A level that was chosen twice gets the sum.
  void place_chosen() {
    if (!to_levels_) {
      to_levels_.emplace(device, iterative::Rows(request_.count, [&](const auto& add) {
                           for (Index k = 0; k < chosen.size(); ++k) add(request_.chosen[k], k, 1);
                         }));
    }
    to_levels_->multiply(by_chosen, by_level);
  }

 private:
  const Request& request_;
  std::unique_ptr<cubreed::Algebra> algebra_;
  iterative::Room rooms_[3];
  std::optional<iterative::SparseRows> to_levels_;

 public:
  iterative::Device device;
  iterative::Imputation imputation;
  iterative::ChosenRows chosen;
  Vectors by_level;
  Vectors by_chosen;
  Vectors by_genotyped;
};

template <class Work>
void with_regression(const Request& request, const Job& job, const Work& work) {
  cubreed::with_team(job.threads, [&](cubreed::Team& team) {
    Regression regression(request, job, team);
    work(regression);
  });
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP cpp_imputed_values(SEXP ancestry, SEXP levels, SEXP by_genotyped, SEXP settings) {
  const Request request(ancestry, levels);
  const Matrix from = Input(by_genotyped, "by_genotyped").matrix(request.genotyped_rows());
  Rcpp::RObject result = cubreed::new_matrix(request.chosen_rows(), from.columns);
  const Matrix to = cubreed::matrix_view(result);
  with_regression(request, Job(settings), [&](Regression& on) {
    on.for_each_batch(from.columns, [&](Range batch) {
      on.device.send(from.column_block(batch).data, on.by_genotyped);
      on.imputation.spread(on.by_genotyped, on.by_level);
      on.chosen.take(on.by_level, on.by_chosen);
      on.device.receive(on.by_chosen, to.column_block(batch).data);
    });
  });
  return result;
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_imputed_sums(SEXP ancestry, SEXP levels, SEXP by_level, SEXP settings) {
  const Request request(ancestry, levels);
  const Matrix from = Input(by_level, "by_level").matrix(request.chosen_rows());
  Rcpp::RObject result = cubreed::new_matrix(request.genotyped_rows(), from.columns);
  const Matrix to = cubreed::matrix_view(result);
  with_regression(request, Job(settings), [&](Regression& on) {
    on.for_each_batch(from.columns, [&](Range batch) {
      on.device.send(from.column_block(batch).data, on.by_chosen);
      on.place_chosen();
      on.imputation.collect(on.by_level, on.by_genotyped);
      on.device.receive(on.by_genotyped, to.column_block(batch).data);
    });
  });
  return result;
}

/// Returns everyone's mean pedigree relationship with the genotyped, by level.
// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_mean_relationships(SEXP ancestry, SEXP settings) {
  const Request request(ancestry, R_NilValue);
  const Job job(settings);
  cubreed::Doubles values(request.count);
  for (const int level : request.genotyped)
    values[level] = 1 / static_cast<double>(request.genotyped_rows());
  cubreed::with_team(job.threads, [&](cubreed::Team& team) {
    const auto algebra = job.backend->algebra(team);
    iterative::Device device(*algebra, team);
    iterative::Root root(device, {request.root, request.root.value, request.count});
    iterative::Room room;
    const Vectors by_level = device.vectors(room, request.count, 1);
    device.send(values.data(), by_level);
    root.solve(root.exact_pivots(), by_level, by_level);
    device.receive(by_level, values.data());
  });
  return values;
}

/// For levels without genotypes, returns their `counts` (E M)', from the genotypes less the
/// markers' `mean` counts, and the relation among the `errors` of those: their block of
/// inverse(A^nn).
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_imputed_counts(SEXP ancestry, SEXP levels, SEXP genotypes, SEXP mean,
                              SEXP settings) {
  constexpr int kBits = 40;  // As many as the solves have.
  const Request request(ancestry, levels);
  const cubreed::GenotypeView view = cubreed::genotype_view(genotypes);
  Input(ancestry, "ancestry")["genotyped"].sized(view.individuals);
  const cubreed::Doubles means = Input(mean, "mean").sized(view.markers).finite();
  const Index count = request.chosen_rows();
  const Rcpp::RObject counts = cubreed::new_matrix(view.markers, count);
  const Rcpp::RObject errors = cubreed::new_matrix(count, count);
  const Matrix to_counts = cubreed::matrix_view(counts);
  const Matrix to_errors = cubreed::matrix_view(errors);
  const Job job(settings);
  with_regression(request, job, [&](Regression& on) {
    const auto product = on.device.algebra().genotype_product(view, means);
    iterative::Root root(on.device, {request.root, request.root.value, request.count});
    const iterative::ChosenRows genotyped(on.device, request.genotyped);
    iterative::Room rooms[2];
    on.for_each_batch(count, [&](Range batch) {
      cubreed::Doubles units(count * batch.size());
      for (Index k = 0; k < batch.size(); ++k) units[k * count + batch.first + k] = 1;
      on.device.send(units.data(), on.by_chosen);
      on.place_chosen();
      on.imputation.relate_errors(on.by_level);
      on.chosen.take(on.by_level, on.by_chosen);
      on.device.receive(on.by_chosen, to_errors.column_block(batch).data);
      // The same solve gives these rows of E, whose transpose is -A^gn inverse(A^nn).
      const Vectors weighted = on.device.like(rooms[0], on.by_level);
      const Vectors by_marker = on.device.vectors(rooms[1], view.markers, batch.size());
      root.multiply(on.by_level, weighted, 0);
      genotyped.take(weighted, on.by_genotyped);
      on.device.copy(on.by_genotyped, on.by_genotyped, -1);
      product->multiply_transposed(on.by_genotyped.matrix(), by_marker.matrix(), kBits);
      on.device.receive(by_marker, to_counts.column_block(batch).data);
      job.progress(static_cast<double>(batch.last) / static_cast<double>(count));
    });
  });
  return Rcpp::List::create(Rcpp::Named("counts") = counts, Rcpp::Named("errors") = errors);
}
