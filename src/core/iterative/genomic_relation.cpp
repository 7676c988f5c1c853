#include "core/iterative/genomic_relation.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/base/stopwatch.h"

namespace cubreed::iterative {

class GenomicRelation::MarkerPart final : public Part {
 public:
  explicit MarkerPart(GenomicRelation& relation) : Part(relation.device_), relation_(relation) {}

  Index size() const override { return relation_.markers_.genotypes.markers; }

  void spread(Vectors unknowns, Vectors by_level, double keep) override {
    const Vectors own = keep == 0 ? by_level : device().like(relation_.by_level_, by_level);
    relation_.spread(unknowns, own);
    if (keep != 0) device().add(own, by_level);
  }

  void collect(Vectors by_level, Vectors unknowns) override {
    relation_.collect(by_level, unknowns);
  }

  /// The blocks are scaled to the trace of F'D F, so that the records of the ungenotyped count.
  void inform(const std::vector<double>& information, int columns) override {
    if (squares_.empty()) find_squares();
    MarkerBlocks& blocks = relation_.blocks();
    std::vector<double> multipliers(columns);
    for (std::size_t i = 0; i < information.size(); ++i)
      multipliers[i % columns] += information[i] * squares_[i / columns];
    // The trace is zero if no marker varies in the sample, as with one genotyped individual.
    const double trace = blocks.trace();
    for (double& multiplier : multipliers) multiplier = trace > 0 ? multiplier / trace : 0;
    blocks.invert(multipliers, inverse_);
  }

  void precondition(Vectors from, Vectors to) override {
    relation_.blocks().multiply(inverse_, from, to);
  }

 private:
  /// Estimates the diagonal of F F' from one random draw. Only its weighted sums are used.
  void find_squares() {
    Room signs_room;
    const Vectors signs = device().vectors(signs_room, size(), 1);
    const Vectors values = device().vectors(relation_.by_level_, relation_.levels_, 1);
    device().run(signs, DrawSigns{0, 0, signs});
    device().accuracy = 1e-3;
    relation_.spread(signs, values);
    squares_.resize(values.rows);
    device().receive(values, squares_.data());
    for (double& value : squares_) value *= value;
  }

  GenomicRelation& relation_;
  std::vector<double> squares_;
  MarkerBlocks::Inverse inverse_;
};

GenomicRelation::GenomicRelation(Device& device, const reml::Markers& markers,
                                 const reml::RandomEffects& term)
    : device_(device),
      markers_(markers),
      levels_(term.design.levels),
      product_(device.algebra().genotype_product(markers.genotypes, markers.mean)) {
  for (const double share : markers.share)
    deviations_.push_back(std::sqrt((1 - markers.polygenic) * share));
  device_deviations_.assign(device.runner(), deviations_);
  if (term.root.size() > 0) {
    root_.emplace(device, Ancestry(term.root, term.root.value, levels_));
    imputation_.emplace(device, root_->ancestry(), markers.level);
  } else {
    genotyped_.emplace(device, markers.level);
  }
}

std::vector<std::unique_ptr<Part>> GenomicRelation::parts() {
  const double polygenic = markers_.polygenic;
  std::vector<std::unique_ptr<Part>> all;
  all.push_back(std::make_unique<MarkerPart>(*this));
  if (!root_ || !imputation_) return all;
  if (polygenic < 1)
    all.push_back(error_part(device_, *root_, *imputation_, markers_.level, 1 - polygenic));
  if (polygenic > 0) all.push_back(root_part(device_, *root_, polygenic));
  return all;
}

/// They are made at their first use, since products with the relation do not need them.
MarkerBlocks& GenomicRelation::blocks() {
  return blocks_ ? *blocks_ : blocks_.emplace(device_, markers_);
}

template <class Multiply>
void GenomicRelation::timed(const Multiply& multiply) {
  device_.runner().wait();
  const Stopwatch stopwatch;
  multiply(std::clamp(static_cast<int>(2 - std::log2(device_.accuracy)), 16, 52));
  device_.runner().wait();
  device_.seconds.genotypes += stopwatch.seconds();
}

void GenomicRelation::spread(Vectors unknowns, Vectors by_level) {
  const Vectors effects = device_.like(by_marker_, unknowns);
  const Vectors values =
      device_.vectors(by_genotyped_, markers_.genotypes.individuals, unknowns.width);
  device_.run(effects, AddScaled{unknowns, 1, scales(), effects, 0});
  timed([&](int bits) { product_->multiply(effects.matrix(), values.matrix(), bits); });
  if (imputation_) imputation_->spread(values, by_level);
  if (genotyped_) {
    device_.clear(by_level);
    genotyped_->put(values, by_level);
  }
}

void GenomicRelation::collect(Vectors by_level, Vectors unknowns) {
  const Vectors sums =
      device_.vectors(by_genotyped_, markers_.genotypes.individuals, unknowns.width);
  if (imputation_) imputation_->collect(by_level, sums);
  if (genotyped_) genotyped_->take(by_level, sums);
  timed([&](int bits) { product_->multiply_transposed(sums.matrix(), unknowns.matrix(), bits); });
  device_.run(unknowns, AddScaled{unknowns, 1, scales(), unknowns, 0});
}

void GenomicRelation::to_polygenic(Vectors markers, Vectors by_level) {
  if (!imputation_) throw std::logic_error("Only a pedigree gives polygenic parts.");
  const double polygenic = markers_.polygenic;
  Room room;
  const Vectors left = device_.vectors(room, markers_.genotypes.individuals, markers.width);
  const Vectors explained = device_.like(by_genotyped_, left);
  const Vectors imputed = device_.like(by_level_, by_level);
  timed([&](int bits) { product_->multiply(markers.matrix(), explained.matrix(), bits); });
  imputation_->genotyped().take(by_level, left);
  device_.run(left, AddScaled{explained, -1, {}, left, 1 - polygenic});
  imputation_->spread(left, imputed);
  device_.run(by_level, AddScaled{imputed, 1, {}, by_level, polygenic});
  device_.runner().wait();
}

}  // namespace cubreed::iterative
