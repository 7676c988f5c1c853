#include "core/grm_file.h"

#include <algorithm>
#include <cerrno>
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

void write_column(std::ofstream& file, Index column, Range rows, const float* cells) {
  file.seekp((column * (column + 1) / 2 + rows.first) * kCellBytes);
  file.write(reinterpret_cast<const char*>(cells), rows.size() * kCellBytes);
  check(file.flush(), "Writing the matrix");
}

}  // namespace

GrmFileSink::GrmFileSink(const std::string& path) : file_(path, std::ios::binary) {
  check(file_, "Creating the file");
}

void GrmFileSink::begin(const Tile& tile) {
  tile_ = tile;
  cells_.resize(tile.rows.size() * tile.columns.size());
}

void GrmFileSink::write(const Block& block) {
  const Matrix from = block.plane(0);
  for (Index k = 0; k < from.columns; ++k) {
    const Index column = block.columns.first + k - tile_.columns.first;
    std::copy_n(&from(0, k), from.rows,
                &cells_[column * tile_.rows.size() + block.rows.first - tile_.rows.first]);
  }
}

void GrmFileSink::end(const Tile& tile) {
  for (Index k = 0; k < tile.columns.size(); ++k) {
    const Index column = tile.columns.first + k;
    const Range rows{tile.rows.first, std::min(tile.rows.last, column + 1)};
    write_column(file_, column, rows, &cells_[k * tile.rows.size()]);
  }
}

void write_triangle(const Table& symmetric, const std::string& path, Team& team) {
  std::ofstream file(path, std::ios::binary);
  check(file, "Creating the file");
  std::vector<double> cells(symmetric.rows);
  std::vector<float> rounded(symmetric.rows);
  for (Index column = 0; column < symmetric.columns; ++column) {
    symmetric.read(column, {0, column + 1}, cells.data());
    std::copy_n(cells.begin(), column + 1, rounded.begin());
    write_column(file, column, {0, column + 1}, rounded.data());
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
