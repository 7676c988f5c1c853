#include "core/reml/solver.h"

#include <stdexcept>

namespace cubreed::reml {

double Solver::root_trace(int, const std::vector<double>&) {
  throw std::logic_error("This solver takes no term with a root.");
}

MatrixXd Solver::relate_slope(int, const std::vector<double>&, const MatrixXd&) {
  throw std::logic_error("This solver takes no term with a root.");
}

}  // namespace cubreed::reml
