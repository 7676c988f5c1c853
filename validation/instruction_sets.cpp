// Runs the sampler and the products of calls with every instruction set that this CPU has, against
// plain double-precision twins. It needs neither R nor BLAS, so tools/check-arm can cross-compile
// it.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "core/bayes/gibbs_engine.h"
#include "cpu/products/call_products.h"
#include "cpu/products/digit_product.h"
#include "cpu/products/pattern_products.h"
#include "cpu/sweep/sweep.h"

namespace cubreed {

/// The engine refers to this, which needs the sparse Cholesky factor. No model here calls it.
fixed::JointDraw fixed::plan_joint_draw(const SparseColumns& /*columns*/) { std::abort(); }

namespace {

constexpr double kTolerance = 2e-5;  // Of the largest effect, as in test-replay.R.
constexpr int kIterations = 6;

struct Case {
  const char* name;
  GenotypeShape shape;
  double prob_zero;
  int chains;
  SweepSchedule schedule{};
};

/// Linked markers with 4% of calls missing. The first is 2 in everyone but one, for the largest
/// sums.
class Genotypes {
 public:
  explicit Genotypes(const GenotypeShape& shape)
      : codes_(shape.column_bytes() * shape.markers), view_{shape, codes_.data()} {
    RandomStream random(random_key(1, "genotypes"), 0, 0, Purpose::kUniform, 0);
    std::vector<unsigned> code(shape.individuals, 2 * shape.codes_per_allele);
    code[0] = 0;
    for (Index j = 0; j < shape.markers; ++j) {
      double total = 0;
      double called = 0;
      for (Index i = 0; i < shape.individuals; ++i) {
        if (j > 0 && random.uniform() < 0.3) code[i] = random.below(2 * shape.codes_per_allele + 1);
        const bool is_missing = random.uniform() < 0.04;
        with_coding(shape, [&](auto coding) {
          coding.set(&codes_[j * shape.column_bytes()], i, is_missing ? coding.kMissing : code[i]);
        });
        counts_.push_back(is_missing ? NAN : 1.0 * code[i] / shape.codes_per_allele);
        total += is_missing ? 0 : counts_.back();
        called += is_missing ? 0 : 1;
      }
      mean_.push_back(total / called);
    }
  }

  const GenotypeView& view() const { return view_; }
  const std::vector<double>& mean() const { return mean_; }

  double filled(Index individual, Index marker) const {
    const double count = counts_[marker * view_.individuals + individual];
    return std::isnan(count) ? mean_[marker] : count;
  }

 private:
  std::vector<std::uint8_t> codes_;
  GenotypeView view_;
  std::vector<double> counts_;
  std::vector<double> mean_;
};

/// One weighted record for each individual, and no effects but the markers'. Their variance is
/// fixed, so that nothing but the sweep changes them.
BayesBatch make_batch(const Case& test, const Genotypes& genotypes) {
  const Index markers = test.shape.markers;
  BayesTask task{{}, random_key(2, "y"), {}};
  Model& model = task.model;
  model.population = test.shape.individuals;
  RandomStream random(task.key, 0, 0, Purpose::kUniform, 0);
  for (int i = 0; i < test.shape.individuals; ++i) {
    model.individual.push_back(i);
    model.weight.push_back(exp(random.normal() - 0.5));
    model.response.push_back(genotypes.filled(i, 3) - genotypes.filled(i, markers - 1) +
                             random.normal() / sqrt(model.weight.back()));
  }
  task.base = model.individual;
  const auto loci = static_cast<double>(markers);
  const MarkerPrior prior{{{1 / loci, HUGE_VAL},
                           loci,
                           2,
                           {0, 1},
                           {test.prob_zero, 1 - test.prob_zero},
                           test.schedule.joint_interval > 0}};
  const auto term = std::make_shared<MarkerTerm>();
  term->sets = {{"markers", {0, markers}, prior}};
  term->schedule = test.schedule;
  term->mean = genotypes.mean();
  term->varies.assign(markers, 1);
  model.terms = {std::make_shared<ResidualTerm>(), term};
  return {{genotypes.view(), task.base}, test.shape.individuals, {}, test.chains, {task}};
}

/// The single-site sweep of docs/methods.md, at the chain's variances `now`.
void plain_sweep(const BayesTask& task, const Genotypes& genotypes, int chain, int iteration,
                 const double* now, std::vector<double>& effect, std::vector<double>& e) {
  const double residual = now[kResidualVariance];
  const double variance = now[kFirstFreePosition + MarkerPrior::kScale];
  const double prob_zero = now[kFirstFreePosition + MarkerPrior::kWeights];
  const GenotypeView& shape = genotypes.view();
  for (Index j = 0; j < shape.markers; ++j) {
    const auto x = [&](Index i) { return genotypes.filled(i, j) - genotypes.mean()[j]; };
    const auto stream = [&](Purpose use) {
      return RandomStream(task.key, chain, iteration, use, j);
    };
    double rhs = 0;
    double lhs = residual / variance;
    for (Index i = 0; i < shape.individuals; ++i) {
      rhs += x(i) * task.model.weight[i] * (e[i] + x(i) * effect[j]);
      lhs += x(i) * task.model.weight[i] * x(i);
    }
    const double odds_against = prob_zero / (1 - prob_zero) * sqrt(variance * lhs / residual) *
                                exp(-rhs * rhs / (2 * residual * lhs));
    const bool is_in = stream(Purpose::kInclusion).uniform() < 1 / (1 + odds_against);
    const double fresh =
        is_in ? rhs / lhs + stream(Purpose::kEffect).normal() * sqrt(residual / lhs) : 0;
    for (Index i = 0; i < shape.individuals; ++i) e[i] -= x(i) * (fresh - effect[j]);
    effect[j] = fresh;
  }
}

struct Device {
  using Executor = cpu::Executor;
  using Panel = cpu::Panel;
  using Sweep = cpu::Sweep;
};

/// By iteration: the parameters before it, and the effects after it.
struct Draws {
  std::vector<std::vector<double>> parameters;
  std::vector<std::vector<float>> effects;
};

Draws run_sampler(const cpu::InstructionSet& set, const BayesBatch& batch, int threads) {
  Team team(threads, [] {});
  GibbsEngine<Device> engine(set, batch, team);
  Draws draws;
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    draws.parameters.push_back(engine.parameters(0));
    engine.iterate();
    if (iteration == 1) engine.rebuild_values();
    engine.snap_effects();
    const float* effects = engine.snapped_effects();
    draws.effects.emplace_back(effects, effects + batch.chains * batch.panel.padded_markers());
  }
  return draws;
}

/// The largest error in an effect, over the largest effect; infinite if other loci are in.
double replay_error(const Draws& draws, const BayesBatch& batch, const Genotypes& genotypes) {
  double error = 0;
  double largest = 0;
  for (int chain = 0; chain < batch.chains; ++chain) {
    std::vector<double> effect(genotypes.view().markers);
    std::vector<double> residuals = batch.tasks[0].model.response;
    for (int iteration = 0; iteration < kIterations; ++iteration) {
      const std::vector<double>& all = draws.parameters[iteration];
      plain_sweep(batch.tasks[0], genotypes, chain, iteration,
                  &all[all.size() / batch.chains * chain], effect, residuals);
      const float* found = &draws.effects[iteration][batch.panel.padded_markers() * chain];
      for (Index j = 0; j < genotypes.view().markers; ++j) {
        if ((found[j] == 0) != (effect[j] == 0) || std::isnan(found[j])) return HUGE_VAL;
        error = std::max(error, std::abs(found[j] - effect[j]));
        largest = std::max(largest, std::abs(effect[j]));
      }
    }
  }
  return error / largest;
}

bool report(const cpu::InstructionSet& set, const std::string& what, bool passed, double error) {
  std::printf("%-4s %-8s %-18s error %.1e\n", passed ? "ok" : "FAIL", set.name, what.c_str(),
              error);
  return passed;
}

bool check_sampler(const Case& test) {
  const Genotypes genotypes(test.shape);
  const BayesBatch batch = make_batch(test, genotypes);
  bool passed = true;
  for (const cpu::InstructionSet& set : cpu::usable_instruction_sets()) {
    const Draws draws = run_sampler(set, batch, 1);
    const bool same_on_threads = run_sampler(set, batch, 5).effects == draws.effects;
    const double error = replay_error(draws, batch, genotypes);
    passed &= report(set, test.name, error < kTolerance && same_on_threads, error);
    if (!same_on_threads) std::puts("     The draws change with the number of threads.");
  }
  return passed;
}

/// The portable kernels stand in for a twin here: test-replay.R holds them to one.
bool check_moves(const Case& test) {
  const Genotypes genotypes(test.shape);
  BayesBatch batch = make_batch(test, genotypes);
  BayesTask& task = batch.tasks[0];
  const auto pass = [&](int done) { return test.schedule.after(done, 0, 1, task.key).sweep; };
  while (is_joint(pass(2)) && pass(2) == pass(5)) ++task.key.seed;
  const std::vector<cpu::InstructionSet> sets = cpu::usable_instruction_sets();
  const std::vector<float> expected = run_sampler(sets.front(), batch, 1).effects.back();
  const auto [least, most] = std::minmax_element(expected.begin(), expected.end());
  bool passed = true;
  for (const cpu::InstructionSet& set : sets) {
    const std::vector<float> found = run_sampler(set, batch, 3).effects.back();
    float error = 0;
    for (std::size_t j = 0; j < found.size(); ++j) {
      error = std::max(std::abs(found[j] - expected[j]) / std::max(-*least, *most), error);
    }
    passed &= report(set, test.name, error < kTolerance, error);
  }
  return passed;
}

/// The sum of the cells' relative errors, as products of the filled calls less `centre`.
double product_error(Matrix found, const Genotypes& genotypes, const std::vector<double>& centre) {
  double error = 0;
  for (Index at = 0; at < found.rows * found.columns; ++at) {
    const Index i = at % found.rows;
    const Index k = at / found.rows;
    double expected = 0;
    for (Index j = 0; j < genotypes.view().markers; ++j) {
      expected += (genotypes.filled(i, j) - centre[j]) * (genotypes.filled(k, j) - centre[j]);
    }
    error += std::abs(found(i, k) - expected) / std::max(1.0, std::abs(expected));
  }
  return error;
}

bool check_products() {
  const GenotypeShape shape{139, 4 * cpu::kMostQuads + 35};
  const Genotypes genotypes(shape);
  const Index n = shape.individuals;
  const Index side = round_up(n, 16);
  const Tile whole{{0, n}, {0, n}};
  std::vector<MarkerCoding> coding(shape.markers);
  for (Index j = 0; j < shape.markers; ++j) coding[j] = {-genotypes.mean()[j], 1, 0};
  const CodedGenotypes centred{genotypes.view(), &coding};
  bool passed = true;
  for (const cpu::InstructionSet& set : cpu::usable_instruction_sets()) {
    Team team(2, [] {});
    cpu::Executor executor(set, team);
    const Matrix found{executor.allocate<double>(1, side * side).data, n, n, side};
    cpu::CallProducts(executor, n, shape.markers)
        .multiply({genotypes.view(), genotypes.view(), &genotypes.mean(), true}, whole, found);
    double error = product_error(found, genotypes, std::vector<double>(shape.markers));
    passed &= report(set, "products of calls", error < 1e-9, error);
    cpu::PatternProducts(executor, n, shape.markers).multiply(centred, centred, whole, found);
    error = product_error(found, genotypes, genotypes.mean());
    passed &= report(set, "products by patterns", error < 1e-9, error);
  }
  return passed;
}

/// The largest error in M a or M'x, for so many vectors whose cells are at most 1 in size.
double vector_error(GenotypeProduct& product, const Genotypes& genotypes, Index vectors,
                    bool is_transposed) {
  const GenotypeShape& shape = genotypes.view();
  const Index depth = is_transposed ? shape.individuals : shape.markers;
  const Index outputs = is_transposed ? shape.markers : shape.individuals;
  std::vector<double> cells(vectors * (depth + outputs));
  for (Index at = 0; at < vectors * depth; ++at) cells[at] = std::sin(at * at);
  const Matrix from{cells.data(), vectors, depth, vectors};
  const Matrix to{&cells[vectors * depth], vectors, outputs, vectors};
  is_transposed ? product.multiply_transposed(from, to, 40) : product.multiply(from, to, 40);
  for (Index at = 0; at < shape.individuals * shape.markers; ++at) {
    const Index i = at % shape.individuals;
    const Index j = at / shape.individuals;
    const double x = genotypes.filled(i, j) - genotypes.mean()[j];
    for (Index v = 0; v < vectors; ++v) {
      to(v, is_transposed ? j : i) -= x * from(v, is_transposed ? i : j);
    }
  }
  double error = 0;
  for (Index at = 0; at < vectors * outputs; ++at) {
    error = std::isnan(to.data[at]) ? HUGE_VAL : std::max(error, std::abs(to.data[at]));
  }
  return error;
}

bool check_vector_products() {
  const Genotypes genotypes({4501, 139});
  bool passed = true;
  for (const cpu::InstructionSet& set : cpu::usable_instruction_sets()) {
    Team team(2, [] {});
    cpu::Executor executor(set, team);
    cpu::DigitProduct product(executor, genotypes.view(), genotypes.mean());
    const double error =
        vector_error(product, genotypes, 3, false) + vector_error(product, genotypes, 3, true);
    passed &= report(set, "products of vectors", error < 1e-9, error);
  }
  return passed;
}

}  // namespace
}  // namespace cubreed

/// The arguments name the instruction sets that must be there, in order.
int main(int count, char** arguments) try {
  using namespace cubreed;
  const Case cases[] = {{"several blocks", {601, 523}, 0.9, 2},
                        {"every marker in", {97, 261}, 0, 1},
                        {"many individuals", {9001, 19}, 0.5, 1},
                        {"dosages", {531, 139, 1000}, 0.8, 2}};
  std::vector<std::string> names;
  for (const cpu::InstructionSet& set : cpu::usable_instruction_sets())
    names.emplace_back(set.name);
  if (count > 1 && names != std::vector<std::string>(arguments + 1, arguments + count)) {
    std::puts("FAIL The instruction sets found are not those expected.");
    return 1;
  }
  bool passed = check_products();
  passed &= check_vector_products();
  passed &= check_moves({"joint moves", {301, 523}, 0, 2, {3, 0, 1}});
  passed &= check_moves({"sparse sweeps", {1301, 523}, 0.95, 2, {0, 2, 16}});
  passed &= check_moves({"sparse dosages", {301, 523, 1000}, 0.95, 1, {0, 2, 16}});
  for (const Case& test : cases) passed &= check_sampler(test);
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("FAIL %s\n", error.what());
  return 1;
}
