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
  /// Of the last line, as codes of haploids, if the layout keeps the phase.
  const std::vector<Code>& first_haplotypes() const { return first_; }
  /// Whether any line so far had a haploid's dosage of over 1.
  bool has_scaled_haploids() const { return has_scaled_haploids_; }
  /// A marker with no `id` is named by its place. Its alleles are added to a name if it is wanted
  /// with them, which is how R/io_format_vcf.R tells the rows of one site apart.
  std::string marker_name(const std::vector<std::string_view>& leading, std::string id) const;

 private:
  Code decode_genotype(std::string_view text, bool is_last, Findings& marker) const;
  void decode_dosage(std::string_view cell, int field, Code* to, Findings& marker);
  void scale_haploids(Findings& marker);
  Index decode_samples(std::string_view samples, int field, Findings& marker, Code* row);

  const RowLayout& layout_;
  const Lines& lines_;
  NumberCalls dosages_;
  std::vector<Code> first_;
  bool has_scaled_haploids_ = false;
  // Of the line.
  bool has_alternative_ = true;
  bool starts_with_call_ = true;
  /// The samples that have a dosage, and whose call is one allele or one dot.
  struct Haploids {
    std::vector<Code*> dosages;
    Code highest = 0;
    bool has_call = false;
  } haploids_;
};

}  // namespace cubreed
