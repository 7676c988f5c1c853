#include "core/iterative/device.h"

namespace cubreed::iterative {

std::vector<double> Device::dots(Vectors left, Vectors right) {
  constexpr Index kFewRows = 256;
  int turn = 0;
  do {
    const Vectors sums = vectors(sums_[turn], AddTiles::rows_after(left.rows), left.width);
    run(sums, AddTiles{left, right, sums});
    left = sums;
    right = {};
    turn = 1 - turn;
  } while (left.rows > kFewRows);
  std::vector<double> cells(left.rows * left.width);
  runner_->receive(left.data, cells.data(), left.rows * left.width * Index{sizeof(double)});
  std::vector<double> totals(left.width);
  for (std::size_t i = 0; i < cells.size(); ++i) totals[i % totals.size()] += cells[i];
  return totals;
}

void Device::send(const double* from, Vectors to, int columns) {
  run(to, Transpose{staging_.assign(*runner_, from, to.rows * to.width), columns, to, false});
}

void Device::receive(Vectors from, double* to, int columns) {
  const Index cells = from.rows * from.width;
  run(from, Transpose{staging_.reserve(*runner_, cells), columns, from, true});
  runner_->receive(staging_.data(), to, cells * Index{sizeof(double)});
}

}  // namespace cubreed::iterative
