#include "core/iterative/part.h"

#include <algorithm>
#include <cmath>

namespace cubreed::iterative {
namespace {

/// A part with an unknown for each level, where F is a multiple of the identity.
class LevelPart : public Part {
 public:
  LevelPart(Device& device, Index levels, double share)
      : Part(device), levels_(levels), scale_(std::sqrt(share)) {}

  Index size() const override { return levels_; }

  void spread(Vectors unknowns, Vectors by_level, double keep) override {
    device().run(by_level, AddScaled{unknowns, scale_, {}, by_level, keep});
  }

  void collect(Vectors by_level, Vectors unknowns) override {
    device().copy(by_level, unknowns, scale_);
  }

  void guess(Vectors by_level, Vectors unknowns) override {
    device().copy(by_level, unknowns, 1 / scale_);
  }

 protected:
  double scale() const { return scale_; }

 private:
  Index levels_;
  double scale_;
};

class IndependentPart final : public LevelPart {
 public:
  IndependentPart(Device& device, Index levels) : LevelPart(device, levels, 1) {}

  void inform(const std::vector<double>& information, int columns) override {
    std::vector<double> cells = large_copy(information);
    for (double& cell : cells) cell = 1 / (1 + cell);
    factors_ = {room_.assign(device().runner(), cells), columns};
  }

  void precondition(Vectors from, Vectors to) override {
    device().run(to, AddScaled{from, 1, factors_, to, 0});
  }

 private:
  Room room_;
  Factors factors_;
};

/// The unknowns of the levels that are `held` stay at zero.
class RootPart : public LevelPart {
 public:
  RootPart(Device& device, Root& root, double share, std::vector<int> held = {})
      : LevelPart(device, root.levels(), share), root_(root), held_(std::move(held)) {}

  void add_prior(Vectors unknowns, Vectors to) override { root_.multiply(unknowns, to, 1); }
  void relate(Vectors unknowns) override { root_.solve(root_.exact_pivots(), unknowns, unknowns); }

  void correlate(Vectors unknowns) override {
    root_.multiply_half(unknowns, unknowns);
    relate(unknowns);
  }

  void inform(const std::vector<double>& information, int columns) override {
    std::vector<double> cells = large_copy(information);
    for (double& cell : cells) cell *= square(scale());
    cells = root_.pivots(std::move(cells), columns, held_);
    pivots_ = {room_.assign(device().runner(), cells), columns};
  }

  void precondition(Vectors from, Vectors to) override { root_.solve(pivots_, from, to); }

 private:
  Root& root_;
  std::vector<int> held_;
  Room room_;
  Factors pivots_;
};

class ErrorPart final : public RootPart {
 public:
  ErrorPart(Device& device, Root& root, Imputation& imputation, std::vector<int> genotyped,
            double share)
      : RootPart(device, root, share, std::move(genotyped)), imputation_(imputation) {}

  void relate(Vectors unknowns) override { imputation_.relate_errors(unknowns); }

  /// It takes its share of what the genotyped do not explain, and leaves the rest as polygenic.
  void guess(Vectors by_level, Vectors unknowns) override {
    imputation_.regress(by_level, unknowns);
    device().run(unknowns, AddScaled{by_level, scale(), {}, unknowns, -scale()});
  }

 private:
  Imputation& imputation_;
};

/// F is the eigenvectors times the roots of their eigenvalues, of which any below zero count as 0.
class DensePart final : public Part {
 public:
  DensePart(Device& device, Matrix relation)
      : Part(device), factor_(device.algebra().allocate(relation.rows, relation.rows)) {
    Algebra& algebra = device.algebra();
    algebra.copy(relation.data, relation.stride, factor_);
    eigenvalues_ = algebra.decompose(factor_);
    std::vector<double> roots;
    for (double& value : eigenvalues_) roots.push_back(std::sqrt(value = std::max(value, 0.0)));
    algebra.run(ScaleCells{factor_, room_.assign(device.runner(), roots), 0, 1, factor_});
  }

  Index size() const override { return factor_.rows; }

  void spread(Vectors unknowns, Vectors by_level, double keep) override {
    device().algebra().multiply({unknowns.matrix()}, transposed(factor_), {1, keep},
                                by_level.matrix());
  }

  void collect(Vectors by_level, Vectors unknowns) override {
    device().algebra().multiply({by_level.matrix()}, {factor_}, {}, unknowns.matrix());
  }

  void inform(const std::vector<double>& information, int columns) override {
    const std::vector<double> means = mean_information(information, columns);
    std::vector<double> cells;
    for (const double value : eigenvalues_) {
      for (const double mean : means) cells.push_back(1 / (1 + mean * value));
    }
    factors_ = {room_.assign(device().runner(), cells), columns};
  }

  void precondition(Vectors from, Vectors to) override {
    device().run(to, AddScaled{from, 1, factors_, to, 0});
  }

 private:
  Matrix factor_;
  std::vector<double> eigenvalues_;
  Room room_;
  Factors factors_;
};

}  // namespace

std::unique_ptr<Part> independent_part(Device& device, Index levels) {
  return std::make_unique<IndependentPart>(device, levels);
}

std::unique_ptr<Part> dense_part(Device& device, Matrix relation) {
  return std::make_unique<DensePart>(device, relation);
}

std::unique_ptr<Part> root_part(Device& device, Root& root, double share) {
  return std::make_unique<RootPart>(device, root, share);
}

std::unique_ptr<Part> error_part(Device& device, Root& root, Imputation& imputation,
                                 const std::vector<int>& genotyped, double share) {
  return std::make_unique<ErrorPart>(device, root, imputation, genotyped, share);
}

std::vector<double> mean_information(const std::vector<double>& information, int columns) {
  std::vector<double> means(columns);
  const double share = columns / static_cast<double>(information.size());
  for (std::size_t i = 0; i < information.size(); ++i) means[i % columns] += share * information[i];
  return means;
}

}  // namespace cubreed::iterative
