#pragma once

#include <vector>

#include "core/base/pages.h"

// Vectors of millions of cells, whose pages would take longer to map than to fill.
namespace cubreed {

/// An empty vector with room for so many cells.
template <class T>
std::vector<T> large_room(Index count) {
  std::vector<T> cells;
  cells.reserve(count);
  prefer_huge_pages(cells.data(), count * Index{sizeof(T)});
  return cells;
}

template <class T>
std::vector<T> large_zeros(Index count) {
  std::vector<T> cells = large_room<T>(count);
  cells.resize(count);
  return cells;
}

template <class T>
std::vector<T> large_copy(const T* from, Index count) {
  std::vector<T> cells = large_room<T>(count);
  cells.assign(from, from + count);
  return cells;
}

template <class T>
std::vector<T> large_copy(const std::vector<T>& from) {
  return large_copy(from.data(), static_cast<Index>(from.size()));
}

}  // namespace cubreed
