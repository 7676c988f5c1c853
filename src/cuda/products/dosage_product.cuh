#pragma once

#include <vector>

#include "core/linalg/genotype_product.h"
#include "core/linalg/rounded_vectors.h"
#include "cuda/runtime/transfer.cuh"

// Multiplies dosages cell by cell, in double precision whatever the `bits`. A step's chain is a
// vector.
namespace cubreed::cuda {

struct CentredDosages {
  const std::uint16_t* codes;
  Index individuals;
  double each_code;  // In alleles.
  const double* mean;

  CUBREED_SHARED double cell(Index individual, Index marker) const {
    const unsigned code = codes[marker * individuals + individual];
    const double centred = code * each_code - mean[marker];
    return code == Dosages::kMissing ? 0 : centred;
  }
};

struct SumDosagesOverMarkers {
  CentredDosages dosages;
  Matrix from;
  Matrix to;

  CUBREED_SHARED void operator()(int vector, Index individual) const {
    double total = 0;
    for (Index marker = 0; marker < from.columns; ++marker) {
      total += dosages.cell(individual, marker) * from(vector, marker);
    }
    to(vector, individual) = total;
  }
};

struct SumDosagesOverIndividuals {
  CentredDosages dosages;
  Matrix from;
  Matrix to;

  /// It understates the length, so that one warp takes a whole marker and stores no partial sums.
  CUBREED_SHARED SumShape shape(int) const { return {to.columns, 1}; }
  CUBREED_SHARED Index length(int, Index) const { return from.columns; }
  CUBREED_SHARED double addend(int vector, Index marker, Index individual) const {
    return dosages.cell(individual, marker) * from(vector, individual);
  }
  CUBREED_SHARED void finish(int vector, Index marker, double total) const {
    to(vector, marker) = total;
  }
};

class DosageProduct final : public GenotypeProduct {
 public:
  DosageProduct(Executor& executor, Transfer& transfer, const GenotypeView& dosages,
                const std::vector<double>& mean)
      : executor_(executor) {
    auto* codes = executor.allocate<std::uint16_t>(1, dosages.individuals * dosages.markers).data;
    transfer.send(dosages, {0, dosages.markers}, codes, dosages.column_bytes());
    dosages_ = {codes, dosages.individuals, 1.0 / dosages.codes_per_allele, executor.upload(mean)};
  }

  static double bytes(GenotypeShape shape) {
    return static_cast<double>(shape.markers) * static_cast<double>(shape.column_bytes() + 8);
  }

  void multiply(Matrix by_marker, Matrix by_individual, int /*bits*/) override {
    for_each_pass(by_marker, by_individual, kPassVectors, [&](Matrix from, Matrix to) {
      executor_.each(to.rows, to.columns, SumDosagesOverMarkers{dosages_, from, to});
    });
  }

  void multiply_transposed(Matrix by_individual, Matrix by_marker, int /*bits*/) override {
    for_each_pass(by_individual, by_marker, kPassVectors, [&](Matrix from, Matrix to) {
      const SumDosagesOverIndividuals step{dosages_, from, to};
      executor_.sum(to.rows, step.shape(0), step);
    });
  }

 private:
  static constexpr Index kPassVectors = 65535;  // CUDA's limit on gridDim.y.

  Executor& executor_;
  CentredDosages dosages_{};
};

}  // namespace cubreed::cuda
