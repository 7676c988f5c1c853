#include "core/relationship/grm_file.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "core/base/errors.h"

namespace cubreed {
namespace {

constexpr Index kCellBytes = sizeof(float);

void check(const std::ios& file, const char* doing) {
  if (!file)
    throw FileError(std::string(doing) + " failed: " + std::generic_category().message(errno) +
                    ".");
}

Index cells_before(Index column) { return column * (column + 1) / 2; }

void write_cells(std::ofstream& file, Index first, Index count, const float* cells) {
  file.seekp(first * kCellBytes);
  file.write(reinterpret_cast<const char*>(cells), count * kCellBytes);
  check(file.flush(), "Writing the matrix");
}

/// Writes tiles to the strips' files. It relies on the tiles arriving column by column, with the
/// tile on the diagonal last in each column.
class StripSink final : public Sink {
 public:
  explicit StripSink(const StripJob& job) : job_(job) {
    for (const Strip& strip : job.strips) {
      total_ += cells_before(strip.columns.last) - cells_before(strip.columns.first);
    }
  }

  bool wants(const Tile& tile) const override {
    return strip_ < job_.strips.size() && tile.columns.first >= job_.strips[strip_].columns.first;
  }

  void begin(const Tile& tile) override {
    tile_ = tile;
    cells_.resize(tile.rows.size() * tile.columns.size());
    if (file_.is_open()) return;
    file_.open(job_.strips[strip_].path, std::ios::binary);
    check(file_, "Creating the file");
  }

  void write(const Block& block) override {
    const Matrix from = block.plane(0);
    for (Index k = 0; k < from.columns; ++k) {
      const Index column = block.columns.first + k - tile_.columns.first;
      std::copy_n(&from(0, k), from.rows,
                  &cells_[column * tile_.rows.size() + block.rows.first - tile_.rows.first]);
    }
  }

  void end(const Tile& tile) override {
    const Range strip = job_.strips[strip_].columns;
    for (Index k = 0; k < tile.columns.size(); ++k) {
      const Index column = tile.columns.first + k;
      const Index count = std::min(tile.rows.last, column + 1) - tile.rows.first;
      write_cells(file_, cells_before(column) - cells_before(strip.first) + tile.rows.first, count,
                  &cells_[k * tile.rows.size()]);
      done_ += count;
    }
    if (tile.is_diagonal() && tile.columns.last == strip.last) {
      file_.close();
      check(file_, "Writing the matrix");
      job_.finished(static_cast<int>(strip_++));
    }
    job_.progress(static_cast<double>(done_) / static_cast<double>(total_));
  }

 private:
  const StripJob& job_;
  std::size_t strip_ = 0;  // The first strip that is not finished.
  Index done_ = 0;         // The number of cells written.
  Index total_ = 0;
  std::ofstream file_;
  Tile tile_;
  std::vector<float> cells_;  // The current tile's cells.
};

}  // namespace

void write_strips(const GenotypeView& genotypes, const RelationshipRule& rule, const StripJob& job,
                  ProductEngine& engine, Team& team) {
  for (const Strip& strip : job.strips) {
    if (strip.columns.first % engine.tiling().side != 0)
      throw std::logic_error("A strip of the matrix starts inside a tile.");
  }
  StripSink sink(job);
  Multiplier multiplier(engine, sink, [](double) {});
  compute_relationships(genotypes, genotypes, rule, multiplier, team);
}

void write_triangle(const Table& symmetric, const std::string& path, Team& team) {
  std::ofstream file(path, std::ios::binary);
  check(file, "Creating the file");
  std::vector<double> cells(symmetric.rows);
  std::vector<float> rounded(symmetric.rows);
  for (Index column = 0; column < symmetric.columns; ++column) {
    symmetric.read(column, {0, column + 1}, cells.data());
    std::copy_n(cells.begin(), column + 1, rounded.begin());
    write_cells(file, cells_before(column), column + 1, rounded.data());
    team.poll();
  }
}

void read_triangle(const std::string& path, Matrix to, Team& team) {
  constexpr Index kAtOnce = 64;  // Columns.
  std::ifstream file(path, std::ios::binary);
  MatrixSink sink(to, team);
  std::vector<float> column(to.rows);
  std::vector<double> cells(to.rows * kAtOnce);
  const Matrix buffer{cells.data(), to.rows, kAtOnce, to.rows};
  for (Index group = 0; group < ceil_div(to.columns, kAtOnce); ++group) {
    const Range columns = Range{0, to.columns}.piece(group, kAtOnce);
    for (Index k = columns.first; k < columns.last; ++k) {
      check(file.read(reinterpret_cast<char*>(column.data()), (k + 1) * kCellBytes),
            "Reading the matrix");
      std::copy_n(column.begin(), k + 1, &buffer(0, k - columns.first));
      for (Index i = columns.first; i < k; ++i) buffer(k, i - columns.first) = column[i];
    }
    if (group > 0) sink.write({{{0, columns.first}, columns, true}, buffer});
    sink.write({{columns, columns, true}, buffer.block(columns, {0, columns.size()})});
    team.poll();
  }
}

}  // namespace cubreed
