#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "core/base/team.h"
#include "core/linalg/product_engine.h"

namespace cubreed {

/// The destination of a finished product, such as a matrix or a file.
class Sink {
 public:
  virtual ~Sink() = default;
  /// Stores the block's first plane. Any thread may call it. A block on the diagonal has both its
  /// triangles.
  virtual void write(const Block& block) = 0;
  /// A tile for which this returns false is not computed.
  virtual bool wants(const Tile& /*tile*/) const { return true; }
  virtual void begin(const Tile& /*tile*/) {}
  virtual void end(const Tile& /*tile*/) {}
};

/// Writes to a matrix on the host, and fills in both triangles of a symmetric product.
class MatrixSink final : public Sink {
 public:
  /// Touches every page of the matrix, on all threads, since the first write to a new page costs
  /// more than filling it does.
  MatrixSink(Matrix to, Team& team);
  void write(const Block& block) override;

 private:
  Matrix to_;
};

/// Computes a cross-product on a ProductEngine, tile by tile, and writes it to a Sink.
class Multiplier {
 public:
  /// `progress` receives the fraction of the work that is done, and may throw.
  Multiplier(ProductEngine& engine, Sink& sink, std::function<void(double)> progress)
      : engine_(engine), sink_(sink), progress_(std::move(progress)) {}

  ProductEngine& engine() const { return engine_; }

  // Each of these computes a product, which is symmetric if its two sides are the same. `finish`
  // turns each block's sums into results, and leaves them in the block's first plane.

  /// Computes a plane for each pair of forms, of which there are at most eight. The two forms of
  /// the first pair must be the same.
  void multiply(const CentredTable& left, const CentredTable& right,
                const std::vector<std::pair<Form, Form>>& forms, const BlockConsumer& finish);
  void multiply(const CodedGenotypes& left, const CodedGenotypes& right,
                const BlockConsumer& finish);
  /// Computes a plane for each pair of sides, of which there are at most eight. Every pair must
  /// have the same genotypes; only their codings may differ.
  void multiply(const std::vector<std::pair<CodedGenotypes, CodedGenotypes>>& planes,
                const BlockConsumer& finish);
  void multiply(const FilledCalls& calls, const BlockConsumer& finish);

 private:
  struct TileGrid;
  using PlaneMaker = std::function<void(const Tile&, int plane, Matrix to)>;

  void run(const TileGrid& grid, const PlaneMaker& make, const BlockConsumer& finish);

  ProductEngine& engine_;
  Sink& sink_;
  std::function<void(double)> progress_;
};

}  // namespace cubreed
