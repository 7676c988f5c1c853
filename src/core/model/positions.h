#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/base/portable.h"

namespace cubreed {

/// Where each term's numbers are in an estimator's arrays. R reads results through this table, and
/// never works out a position itself.
class Positions {
 public:
  struct Entry {
    std::string term;
    std::string kind;  // Of the parameters, such as "variance", or the name of the array.
    Range range;
  };

  /// Parameters before `first_free` are given their places by place_parameter().
  explicit Positions(Index first_free = 0) : parameter_count_(first_free) {}

  void place_parameter(const std::string& term, const std::string& kind, Index position) {
    parameters_.push_back({term, kind, {position, position + 1}});
  }

  void add_parameters(const std::string& term, const std::string& kind, Index count = 1) {
    parameters_.push_back({term, kind, {parameter_count_, parameter_count_ + count}});
    parameter_count_ += count;
  }

  /// Gives the term the next `count` elements of an array that terms share, such as "level".
  void add_to_array(const std::string& term, const std::string& array, Index count) {
    const Index first = array_size(array);
    arrays_.push_back({term, array, {first, first + count}});
  }

  Index parameter_count() const { return parameter_count_; }
  const std::vector<Entry>& parameters() const { return parameters_; }
  const std::vector<Entry>& arrays() const { return arrays_; }

  Index array_size(const std::string& array) const {
    Index size = 0;
    for (const Entry& entry : arrays_) size += entry.kind == array ? entry.range.size() : 0;
    return size;
  }

  // These ranges are empty where the term has no such entry.
  Range parameter(const std::string& term, const std::string& kind) const {
    return find(parameters_, term, kind);
  }
  Range in_array(const std::string& term, const std::string& array) const {
    return find(arrays_, term, array);
  }

 private:
  static Range find(const std::vector<Entry>& entries, const std::string& term,
                    const std::string& kind) {
    const auto found = std::find_if(entries.begin(), entries.end(), [&](const Entry& entry) {
      return entry.term == term && entry.kind == kind;
    });
    return found == entries.end() ? Range{} : found->range;
  }

  Index parameter_count_;
  std::vector<Entry> parameters_;
  std::vector<Entry> arrays_;
};

}  // namespace cubreed
