#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "core/base/team.h"
#include "core/linalg/product_engine.h"

namespace cubreed {

/// Where a finished product goes.
class Sink {
 public:
  virtual ~Sink() = default;
  /// Takes the first plane. Any thread may call it. A diagonal block is whole.
  virtual void write(const Block& block) = 0;
  /// A tile that is not wanted is not made.
  virtual bool wants(const Tile& /*tile*/) const { return true; }
  virtual void begin(const Tile& /*tile*/) {}
  virtual void end(const Tile& /*tile*/) {}
};

/// Into a matrix on the host; the other triangle of a symmetric product is filled in too.
class MatrixSink final : public Sink {
 public:
  /// Touches the matrix on all threads, since a fresh page costs more than filling it.
  MatrixSink(Matrix to, Team& team);
  void write(const Block& block) override;

 private:
  Matrix to_;
};

/// Runs a product through an engine, tile by tile.
class Multiplier {
 public:
  /// `progress` gets the share that is done, and may throw.
  Multiplier(ProductEngine& engine, Sink& sink, std::function<void(double)> progress)
      : engine_(engine), sink_(sink), progress_(std::move(progress)) {}

  ProductEngine& engine() const { return engine_; }

  // Each of these makes a product, which is symmetric if both sides are the same, and has `finish`
  // turn each block's sums into results in its first plane.

  /// A plane for each pair of forms, at most eight. The first pair is of one form twice.
  void multiply(const CentredTable& left, const CentredTable& right,
                const std::vector<std::pair<Form, Form>>& forms, const BlockConsumer& finish);
  void multiply(const CodedGenotypes& left, const CodedGenotypes& right,
                const BlockConsumer& finish);
  /// A plane for each pair of sides, at most eight. All planes are of the same genotypes.
  void multiply(const std::vector<std::pair<CodedGenotypes, CodedGenotypes>>& planes,
                const BlockConsumer& finish);
  void multiply(const FilledCalls& calls, const BlockConsumer& finish);

 private:
  struct Layout;
  using PlaneMaker = std::function<void(const Tile&, int plane, Matrix to)>;

  void run(const Layout& layout, const PlaneMaker& make, const BlockConsumer& finish);

  ProductEngine& engine_;
  Sink& sink_;
  std::function<void(double)> progress_;
};

}  // namespace cubreed
