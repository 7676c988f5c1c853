#include "formats/calls.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace cubreed {
namespace {

constexpr int kByteSymbols = 256;

/// NaN unless all of `cell` is a decimal number. No count is large enough to group its thousands,
/// so a comma is a decimal mark.
double to_number(std::string_view cell) {
  if (cell.empty() || cell.find_first_not_of("0123456789+-.,eE") != std::string_view::npos)
    return NAN;
  std::string text(cell);
  std::replace(text.begin(), text.end(), ',', '.');
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  return *end == '\0' ? value : NAN;
}

template <class Values, class Value>
bool holds(const Values& values, const Value& value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

[[noreturn]] void refuse(const Lines& lines, std::string_view cell) {
  lines.fail("has " + excerpt(cell) + ", which is not a call.", cell);
}

}  // namespace

NumberCalls::NumberCalls(NumberCoding coding, int ploidy, const Lines& lines)
    : coding_(std::move(coding)), ploidy_(ploidy), lines_(lines), known_(1 << kKnownBits) {
  for (const std::string& code : coding_.missing) missing_numbers_.push_back(to_number(code));
}

Code NumberCalls::parse(std::string_view cell) const {
  const double number = to_number(cell);
  if (holds(coding_.missing, cell) || holds(missing_numbers_, number)) return kMissingCode;
  double count = coding_.offset + coding_.slope * number;
  if (!coding_.words.empty()) {
    const std::size_t at =
        std::find(coding_.words.begin(), coding_.words.end(), cell) - coding_.words.begin();
    count = at < std::min(coding_.words.size(), coding_.table.size()) ? coding_.table[at] : NAN;
    if (count < 0) return count == -1 ? kPartial : kThirdAllele;
  } else if (!coding_.table.empty()) {
    const bool listed = number >= 0 && number < static_cast<double>(coding_.table.size()) &&
                        number == std::floor(number);
    count = listed ? coding_.table[static_cast<std::size_t>(number)] : NAN;
  }
  if (!(count >= -coding_.slack && count <= ploidy_ + coding_.slack)) refuse(lines_, cell);
  return static_cast<Code>(std::lrint(std::clamp<double>(count, 0, ploidy_) * code_unit(ploidy_)));
}

LetterCalls::LetterCalls(LetterCoding coding, int ploidy, const Lines& lines)
    : coding_(std::move(coding)), ploidy_(ploidy), lines_(lines) {
  for (const unsigned char letter : coding_.missing_letters) missing_letter_[letter] = true;
  for (const std::string& code : coding_.missing) {
    starts_missing_[static_cast<unsigned char>(code[0])] = true;
  }
}

bool LetterCalls::is_missing(std::string_view cell) const {
  return (cell.empty() || starts_missing_[static_cast<unsigned char>(cell[0])]) &&
         holds(coding_.missing, cell);
}

int LetterCalls::symbol_of(std::string_view allele) {
  if (allele.size() == 1) return symbol_of(allele[0]);
  if (allele.empty() || is_missing(allele)) return kUnknown;
  auto found = long_symbols_.find(allele);
  if (found == long_symbols_.end()) {
    found = long_symbols_.emplace(allele, kByteSymbols + long_names_.size()).first;
    long_names_.emplace_back(allele);
  }
  return found->second;
}

std::string LetterCalls::name(int symbol) const {
  if (symbol == kUnknown) return "";
  return symbol < kByteSymbols ? std::string(1, static_cast<char>(symbol))
                               : long_names_[symbol - kByteSymbols];
}

void LetterCalls::declare(std::string_view alleles, Findings& marker) {
  if (alleles.size() == 3 && alleles[1] == '/' && (alleles[0] == '-') != (alleles[2] == '-')) {
    marker.allele = {symbol_of(alleles.substr(0, 1)), symbol_of(alleles.substr(2))};
  }
}

Code LetterCalls::count(const int* symbols, int size, Findings& marker) const {
  if (coding_.numbered) marker.allele = {'0', '1'};
  int counted = 0;
  int missing = 0;
  for (int k = 0; k < size; ++k) {
    const int symbol = symbols[k];
    if (symbol != kUnknown && (symbol == marker.allele[0] || symbol == marker.allele[1])) {
      counted += symbol == marker.allele[1];
    } else if (symbol == kUnknown || (symbol < kByteSymbols && missing_letter_[symbol])) {
      ++missing;
    } else if (marker.allele[0] == kUnknown) {
      marker.allele[0] = symbol;
    } else if (marker.allele[1] == kUnknown) {
      marker.allele[1] = symbol;
      ++counted;
    } else {
      marker.left_out = Findings::kManyAlleles;
    }
  }
  if (missing > 0 && missing < size) ++marker.half_missing;
  return missing > 0 ? kMissingCode
                     : static_cast<Code>(counted * ploidy_ / size * code_unit(ploidy_));
}

Code LetterCalls::decode_one_letter(char letter, Findings& marker) const {
  // H is the heterozygote of whichever two alleles the marker has.
  if (letter == 'H' && ploidy_ == 2) return code_unit(2);
  if (letter == 'H') refuse(lines_, {&letter, 1});
  // IUPAC's heterozygotes, and TASSEL's of an insertion and a deletion.
  constexpr std::string_view kCodes = "RYSWKM0";
  constexpr std::string_view kPairs = "AGCTCGATGTAC+-";
  const std::size_t at = kCodes.find(letter);
  const int symbol = static_cast<unsigned char>(letter);
  if (at == std::string_view::npos || (letter == '0' && !holds(marker.allele, '+'))) {
    return count(&symbol, 1, marker);
  }
  if (ploidy_ != 2) refuse(lines_, {&letter, 1});
  const int pair[2] = {kPairs[2 * at], kPairs[2 * at + 1]};
  return count(pair, 2, marker);
}

Code LetterCalls::decode_joined(std::string_view cell, Findings& marker) {
  int symbols[kMostLetters];
  int size = 0;
  for (std::size_t first = 0, last = 0; last != std::string_view::npos; first = last + 1) {
    last = cell.find(coding_.between, first);
    const std::string_view allele = cell.substr(first, last - first);
    const bool is_text = std::all_of(allele.begin(), allele.end(), [](unsigned char byte) {
      return byte > ' ' && byte <= '~' && byte != '"';
    });
    if (size == ploidy_ || allele.empty() || !is_text) refuse(lines_, cell);
    symbols[size++] = symbol_of(allele);
  }
  if (size != ploidy_ && size != 1) refuse(lines_, cell);
  return count(symbols, size, marker);
}

Code LetterCalls::decode(std::string_view cell, Findings& marker) {
  if (coding_.ends_at != '\0') cell = cell.substr(0, cell.find(coding_.ends_at));
  if (is_missing(cell)) return kMissingCode;
  const bool may_be_joined = coding_.between != '\0';
  if (may_be_joined && cell.size() > 1 &&
      (coding_.has_long_homozygotes || cell.find(coding_.between) != std::string_view::npos)) {
    return decode_joined(cell, marker);
  }
  int symbols[kMostLetters];
  int size = 0;
  bool all_missing = true;
  unsigned char previous = 0;
  for (const unsigned char letter : cell) {
    if (letter == '/' || letter == '|' || letter == ':' || letter == ' ' || letter == '_') continue;
    const int symbol = symbol_of(letter);
    // Aa is a heterozygote, which ignoring the case would hide.
    const bool needs_case = letter != previous && symbol == symbol_of(previous);
    if (size == kMostLetters || letter > '~' || letter == '"' || needs_case) refuse(lines_, cell);
    previous = letter;
    symbols[size++] = symbol;
    all_missing &= missing_letter_[symbol];
  }
  if (size != coding_.letters && !(may_be_joined && cell.size() == 1 && size == 1)) {
    if (!all_missing) refuse(lines_, cell);
    return kMissingCode;
  }
  return size == 1 ? decode_one_letter(static_cast<char>(symbols[0]), marker)
                   : count(symbols, size, marker);
}

Code LetterCalls::decode(std::string_view first, std::string_view second, Findings& marker) {
  const auto allele = [&](std::string_view cell) {
    return is_missing(cell) ? kUnknown : symbol_of(cell);
  };
  const int symbols[2] = {allele(first), allele(second)};
  return count(symbols, 2, marker);
}

}  // namespace cubreed
