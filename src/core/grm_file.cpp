#include "core/grm_file.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "core/errors.h"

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

/// Tiles come column by column, and each column ends on the diagonal.
class StripSink final : public Sink {
 public:
  explicit StripSink(const StripJob& job) : job_(job) {
    for (const Strip& strip : job.strips) {
      total_ += cells_before(strip.columns.last) - cells_before(strip.columns.first);
    }
  }

  /// Whether the tile that is being made is in a strip.
  bool is_wanted() const {
    return strip_ < job_.strips.size() && column_ >= job_.strips[strip_].columns.first;
  }

  void begin(const Tile& tile) override {
    if (!is_wanted()) return;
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
    if (is_wanted()) store(tile, job_.strips[strip_].columns);
    if (tile.is_diagonal()) column_ = tile.columns.last;
  }

 private:
  void store(const Tile& tile, Range strip) {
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

  const StripJob& job_;
  std::size_t strip_ = 0;  // The first that is not finished.
  Index column_ = 0;       // The first of the tile that is being made.
  Index done_ = 0;         // Cells.
  Index total_ = 0;
  std::ofstream file_;
  Tile tile_;
  std::vector<float> cells_;  // Of the tile.
};

/// Passes work on to an engine and its algebra, but for that on tiles which the sink does not want.
class StripEngine final : public ProductEngine, private Algebra {
 public:
  StripEngine(ProductEngine& engine, const StripSink& sink)
      : engine_(engine), algebra_(engine.algebra()), sink_(sink) {}

  Algebra& algebra() override { return *this; }
  Tiling tiling() const override { return engine_.tiling(); }
  std::vector<SegmentSums> sum_segments(const Table& table,
                                        const std::vector<double>& pivot) override {
    return engine_.sum_segments(table, pivot);
  }
  void stage(const CentredTable& from, Form form, Range items, Range depth, Matrix to) override {
    if (sink_.is_wanted()) engine_.stage(from, form, items, depth, to);
  }
  void stage(const CodedGenotypes& from, Range items, Range depth, Matrix to) override {
    if (sink_.is_wanted()) engine_.stage(from, items, depth, to);
  }
  void multiply_calls(const FilledCalls& calls, const Tile& tile, Matrix to) override {
    if (sink_.is_wanted()) engine_.multiply_calls(calls, tile, to);
  }
  void deliver(const std::vector<Block>& blocks, int planes, const BlockConsumer& to) override {
    if (sink_.is_wanted()) engine_.deliver(blocks, planes, to);
  }

 private:
  void multiply(Operand left, Operand right, Blend blend, Matrix to) override {
    if (sink_.is_wanted()) algebra_.multiply(left, right, blend, to);
  }
  void multiply_self(Operand left, Blend blend, Matrix to) override {
    if (sink_.is_wanted()) algebra_.multiply_self(left, blend, to);
  }
  void run(const Mirror& step) override {
    if (sink_.is_wanted()) algebra_.run(step);
  }
  void run(const FillCovariance& step) override { algebra_.run(step); }
  void run(const TraceColumns& step) override { algebra_.run(step); }
  void run(const SquareColumns& step) override { algebra_.run(step); }
  Matrix allocate(Index rows, Index columns) override { return algebra_.allocate(rows, columns); }
  const int* upload(const std::vector<int>& values) override { return algebra_.upload(values); }
  Matrix adopt(Matrix host) override { return algebra_.adopt(host); }
  void fill(Matrix to, const ColumnReader& read) override { algebra_.fill(to, read); }
  std::vector<double> download(Matrix from) override { return algebra_.download(from); }
  bool factorise(Matrix symmetric) override { return algebra_.factorise(symmetric); }
  void invert(Matrix factor) override { algebra_.invert(factor); }
  void solve_left(Operand triangle, Matrix b) override { algebra_.solve_left(triangle, b); }
  void solve_right(Matrix triangle, Matrix b) override { algebra_.solve_right(triangle, b); }
  std::vector<double> largest_eigenvalues(Matrix symmetric, Index count) override {
    return algebra_.largest_eigenvalues(symmetric, count);
  }

  ProductEngine& engine_;
  Algebra& algebra_;
  const StripSink& sink_;
};

}  // namespace

void write_strips(const GenotypeView& genotypes, const RelationshipRule& rule, const StripJob& job,
                  ProductEngine& engine, Team& team) {
  for (const Strip& strip : job.strips) {
    if (strip.columns.first % engine.tiling().side != 0)
      throw std::logic_error("A strip of the matrix starts inside a tile.");
  }
  StripSink sink(job);
  StripEngine sparing(engine, sink);
  Multiplier multiplier(sparing, sink, [](double) {});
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
  const Matrix panel{cells.data(), to.rows, kAtOnce, to.rows};
  for (Index group = 0; group < ceil_div(to.columns, kAtOnce); ++group) {
    const Range columns = Range{0, to.columns}.piece(group, kAtOnce);
    for (Index k = columns.first; k < columns.last; ++k) {
      check(file.read(reinterpret_cast<char*>(column.data()), (k + 1) * kCellBytes),
            "Reading the matrix");
      std::copy_n(column.begin(), k + 1, &panel(0, k - columns.first));
      for (Index i = columns.first; i < k; ++i) panel(k, i - columns.first) = column[i];
    }
    if (group > 0) sink.write({{{0, columns.first}, columns, true}, panel});
    sink.write({{columns, columns, true}, panel.block(columns, {0, columns.size()})});
    team.poll();
  }
}

}  // namespace cubreed
