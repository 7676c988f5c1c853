#pragma once

#include "core/base/steps.h"
#include "core/genotypes/genotype_view.h"
#include "core/linalg/genotype_product.h"

// The products of genotype_product.h cell by cell, as steps. A step's chain is a vector.
namespace cubreed {

/// Packed genotypes in a back end's memory, with each marker's mean allele count.
struct CentredCodes {
  const std::uint8_t* data;
  Index column_bytes;
  GenotypeShape shape;
  const double* mean;

  template <class Coding>
  CUBREED_SHARED double cell(Index individual, Index marker) const {
    const unsigned code = Coding::get(data + marker * column_bytes, individual);
    return code == Coding::kMissing ? 0 : code * (1.0 / shape.codes_per_allele) - mean[marker];
  }
};

template <class Coding>
struct SumOverMarkers {
  CentredCodes codes;
  Matrix by_marker;
  Matrix by_individual;

  CUBREED_SHARED void operator()(int vector, Index individual) const {
    double total = 0;
    for (Index marker = 0; marker < codes.shape.markers; ++marker) {
      total += codes.cell<Coding>(individual, marker) * by_marker(vector, marker);
    }
    by_individual(vector, individual) = total;
  }
};

template <class Coding>
struct SumOverIndividuals {
  CentredCodes codes;
  Matrix by_individual;
  Matrix by_marker;

  CUBREED_SHARED SumShape shape(int) const {
    return {codes.shape.markers, codes.shape.individuals};
  }
  CUBREED_SHARED Index length(int, Index) const { return codes.shape.individuals; }
  CUBREED_SHARED double addend(int vector, Index marker, Index individual) const {
    return codes.cell<Coding>(individual, marker) * by_individual(vector, individual);
  }
  CUBREED_SHARED void finish(int vector, Index marker, double total) const {
    by_marker(vector, marker) = total;
  }
};

template <class Executor>
class PlainGenotypeProduct final : public GenotypeProduct {
 public:
  PlainGenotypeProduct(Executor& executor, CentredCodes codes)
      : executor_(executor), codes_(codes) {}

  void multiply(Matrix by_marker, Matrix by_individual, int /*bits*/) override {
    if (by_marker.rows == 0) return;
    with_coding(codes_.shape, [&](auto coding) {
      executor_.each(static_cast<int>(by_marker.rows), codes_.shape.individuals,
                     SumOverMarkers<decltype(coding)>{codes_, by_marker, by_individual});
    });
  }

  void multiply_transposed(Matrix by_individual, Matrix by_marker, int /*bits*/) override {
    if (by_marker.rows == 0) return;
    with_coding(codes_.shape, [&](auto coding) {
      const SumOverIndividuals<decltype(coding)> step{codes_, by_individual, by_marker};
      executor_.sum(static_cast<int>(by_marker.rows), step.shape(0), step);
    });
  }

 private:
  Executor& executor_;
  CentredCodes codes_;
};

}  // namespace cubreed
