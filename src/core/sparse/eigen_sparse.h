#pragma once

// See core/linalg/eigen.h.
#pragma GCC system_header

#include <Eigen/IterativeLinearSolvers>
#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
