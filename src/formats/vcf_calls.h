#pragma once

#include <string_view>
#include <vector>

#include "formats/genotype_text.h"

namespace cubreed {

/// The samples of one line of a VCF, as counts of the alternative allele.
class VcfCalls {
 public:
  static constexpr int kLeading = 9;

  VcfCalls(const RowLayout& layout, const Lines& lines);

  /// Returns the number of samples on the line, and writes those that are wanted to `row`.
  Index decode(const std::vector<std::string_view>& leading, std::string_view samples,
               Findings& marker, Code* row);

 private:
  Code decode_genotype(std::string_view text, bool is_last, Findings& marker) const;
  Index decode_samples(std::string_view samples, int field, Findings& marker, Code* row);

  const RowLayout& layout_;
  const Lines& lines_;
  NumberCalls dosages_;
  bool has_alternative_ = true;
};

}  // namespace cubreed
