#include "formats/vcf_calls.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace cubreed {
namespace {

constexpr int kReferenceCell = 3;
constexpr int kAlternativeCell = 4;
constexpr int kFormatCell = 8;
constexpr std::size_t kNowhere = std::string_view::npos;

/// Part number `which` of a cell whose parts are separated by colons. A sample may leave out its
/// last parts, which are then missing.
std::string_view part(std::string_view cell, int which) {
  for (; which > 0; --which) {
    const std::size_t colon = cell.find(':');
    if (colon == kNowhere) return ".";
    cell.remove_prefix(colon + 1);
  }
  return cell.substr(0, cell.find(':'));
}

int find_field(std::string_view format, std::string_view name) {
  Cells fields(format, ':');
  std::string_view field;
  for (int at = 0; fields.next(field); ++at) {
    if (field == name) return at;
  }
  return -1;
}

std::uint32_t four_bytes(const char* text) {
  std::uint32_t bytes = 0;
  std::memcpy(&bytes, text, sizeof bytes);
  return bytes;
}

/// The first haplotype of a diploid call `text`, whose code is `code`.
Code first_haplotype(std::string_view text, Code code) {
  // A homozygote's code is that of its haplotype.
  if (code != code_unit(2)) return code;
  const std::string_view call = text.substr(text.size() - 3);
  return call[1] == '|' ? static_cast<Code>((call[0] - '0') * code_unit(1)) : kMissingCode;
}

}  // namespace

VcfCalls::VcfCalls(const RowLayout& layout, const Lines& lines)
    : layout_(layout), lines_(lines), dosages_(layout.numbers, layout.ploidy, lines) {
  const std::vector<int>& wanted = layout.wanted_calls;
  if (layout.keeps_phase)
    first_.resize(wanted.size() - std::count(wanted.begin(), wanted.end(), 0));
}

std::string VcfCalls::marker_name(const std::vector<std::string_view>& leading,
                                  std::string id) const {
  if (id == ".") id = std::string(leading[0]) + ":" + std::string(leading[1]);
  if (!layout_.names) return id;
  std::string full = id + ":" + std::string(leading[kReferenceCell]) + ":" +
                     std::string(leading[kAlternativeCell]);
  return is_wanted(layout_.names, full) ? full : id;
}

Index VcfCalls::decode(const std::vector<std::string_view>& leading, std::string_view samples,
                       Findings& marker, Code* row) {
  samples = samples.substr(0, samples.find_last_not_of(" \t") + 1);
  const std::string_view alternative = leading[kAlternativeCell];
  const int field =
      find_field(leading[kFormatCell], layout_.form == CallForm::kVcfGenotypes ? "GT" : "DS");
  if (field < 0) marker.left_out = Findings::kNoField;
  if (alternative.find(',') != kNowhere) marker.left_out = Findings::kManyAlleles;
  if (samples.empty()) return 0;
  if (marker.left_out != Findings::kKept)
    return 1 + std::count(samples.begin(), samples.end(), '\t');
  has_alternative_ = alternative != ".";
  starts_with_call_ = part(leading[kFormatCell], 0) == "GT";
  const Index found = decode_samples(samples, field, marker, row);
  scale_haploids(marker);
  return found;
}

Index VcfCalls::decode_samples(std::string_view samples, int field, Findings& marker, Code* row) {
  const bool is_genotypes = layout_.form == CallForm::kVcfGenotypes;
  const bool is_usual = is_genotypes && field == 0 && layout_.ploidy == 2 && has_alternative_;
  const std::uint32_t any_allele = four_bytes("\xFE\xFF\xFE\xFF");
  const std::uint32_t unphased = four_bytes("0/0\t");
  const std::uint32_t phased = four_bytes("0|0\t");
  const auto calls = static_cast<Index>(layout_.wanted_calls.size());
  const int* wanted = layout_.wanted_calls.data();
  Code* first = layout_.keeps_phase ? first_.data() : nullptr;
  const char* at = samples.data();
  const char* const end = at + samples.size();
  for (Index sample = 0; sample < calls; ++sample) {
    if (is_usual && end - at > 4) {
      const std::uint32_t shape = four_bytes(at) & any_allele;
      if (shape == unphased || shape == phased) {
        if (wanted[sample] != 0) {
          *row++ = static_cast<Code>(((at[0] & 1) + (at[2] & 1)) * code_unit(2));
          if (first != nullptr) *first++ = first_haplotype({at, 3}, row[-1]);
        }
        at += 4;
        continue;
      }
    }
    const auto* tab = static_cast<const char*>(std::memchr(at, '\t', end - at));
    const std::string_view cell(at, (tab ? tab : end) - at);
    if (!is_genotypes) {
      decode_dosage(cell, field, wanted[sample] != 0 ? row++ : nullptr, marker);
    } else if (wanted[sample] != 0) {
      const std::string_view text = part(cell, field);
      *row++ = decode_genotype(text, tab == nullptr, marker);
      if (first != nullptr) *first++ = first_haplotype(text, row[-1]);
    }
    if (tab == nullptr) return sample + 1;
    at = tab + 1;
  }
  return calls + 1 + std::count(at, end, '\t');
}

/// `to` is null for a sample that is not wanted, which still shows the scale of haploids' dosages.
void VcfCalls::decode_dosage(std::string_view cell, int field, Code* to, Findings& marker) {
  const bool is_single = starts_with_call_ && layout_.ploidy > 1 && cell.find(':') == 1;
  if (to == nullptr && !is_single) return;
  Code code = dosages_.decode(part(cell, field));
  if (code == kMissingCode) {
    // Writers leave out a dosage that only repeats its call.
    if (to != nullptr && starts_with_call_) code = decode_genotype(part(cell, 0), false, marker);
  } else if (is_single) {
    haploids_.has_call |= cell[0] != '.';
    haploids_.highest = std::max(haploids_.highest, code);
    if (to != nullptr) haploids_.dosages.push_back(to);
  }
  if (to != nullptr) *to = code;
}

/// A haploid's dosage runs from 0 to 1, and counts as a homozygote's, as its call does. Some
/// writers have scaled it already. A lone dot may be a diploid's missing call.
void VcfCalls::scale_haploids(Findings& marker) {
  const Code one = code_unit(layout_.ploidy);
  const bool is_scaled = haploids_.highest > one * (1 + layout_.numbers.slack);
  has_scaled_haploids_ |= haploids_.has_call && is_scaled;
  if (haploids_.has_call && !is_scaled && !layout_.are_haploids_scaled) {
    for (Code* code : haploids_.dosages) {
      *code = static_cast<Code>(std::min(*code, one) * layout_.ploidy);
    }
    marker.haploid += static_cast<int>(haploids_.dosages.size());
  }
  haploids_ = {};
}

Code VcfCalls::decode_genotype(std::string_view text, bool is_last, Findings& marker) const {
  const auto is_joint = [](char mark) { return mark == '/' || mark == '|'; };
  const std::string_view call = text.substr(!text.empty() && is_joint(text[0]) ? 1 : 0);
  bool valid = call.size() % 2 == 1;
  int counted = 0;
  int missing = 0;
  for (std::size_t at = 0; valid && at < call.size(); at += 2) {
    const char allele = call[at];
    valid =
        (allele == '.' || allele == '0' || allele == '1') && (at == 0 || is_joint(call[at - 1]));
    counted += allele == '1';
    missing += allele == '.';
  }
  if (!valid) lines_.fail("has " + excerpt(text) + ", which is not a call of its alleles.", text);
  if (counted > 0 && !has_alternative_) marker.left_out = Findings::kUnlistedAllele;
  const auto size = static_cast<int>(call.size() + 1) / 2;
  if (missing == size) return kMissingCode;
  if (size < layout_.ploidy && is_last && lines_.is_open_ended()) {
    lines_.fail("stops within a call, so the file is truncated.");
  }
  if (missing > 0 || (size != 1 && size != layout_.ploidy)) {
    ++(missing > 0 ? marker.half_missing : marker.other_ploidy);
    return kMissingCode;
  }
  if (size < layout_.ploidy) ++marker.haploid;
  return static_cast<Code>(counted * layout_.ploidy / size * code_unit(layout_.ploidy));
}

}  // namespace cubreed
