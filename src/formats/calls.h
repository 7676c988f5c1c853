#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/code_store.h"
#include "formats/lines.h"

// Turns the text of one call into a Code.
namespace cubreed {

/// What reading found at one marker. R/io_genotype_rows.R words these.
struct Findings {
  enum LeftOut : int { kKept, kManyAlleles, kNoField, kUnlistedAllele };

  LeftOut left_out = kKept;
  int half_missing = 0;  // Calls of these five kinds are missing.
  int other_ploidy = 0;
  int partial = 0;      // They only rule out one homozygote, as a dominant marker's do.
  int absent = 0;       // A long file has no line for them.
  int conflicting = 0;  // Its lines for them disagree.
  int haploid = 0;      // These count as homozygotes.
  /// In the order that they were met, as symbols of a LetterCalls. The second is counted.
  std::array<int, 2> allele{-1, -1};
};

struct NumberCoding {
  double offset = 0;  // A count is offset + slope * the number.
  double slope = 1;
  /// If it is not empty, the numbers must be whole, and this has the count for each from zero.
  std::vector<double> table;
  std::vector<std::string> missing;
  double slack = 0;  // A count this far outside its range was rounded, and is moved to the edge.
  /// If there are any, each call is one of these, and `table` has its count: or else -1 for a
  /// partial call, and -2 for one of a third allele.
  std::vector<std::string> words{};
};

class NumberCalls {
 public:
  NumberCalls(NumberCoding coding, int ploidy, const Lines& lines);

  /// Files have few distinct cells, so short ones are remembered.
  Code decode(std::string_view cell) {
    if (cell.size() >= sizeof(std::uint64_t)) return parse(cell);
    std::uint64_t key = 1;
    for (const unsigned char byte : cell) key = key << 8 | byte;
    Known& known = known_[key * 0x9E3779B97F4A7C15U >> (64 - kKnownBits)];
    if (known.key != key) known = {key, parse(cell)};
    return known.code;
  }

  Code decode_word(std::string_view cell, Findings& marker) {
    const Code code = decode(cell);
    if (code < kThirdAllele) return code;
    marker.partial += code == kPartial;
    if (code == kThirdAllele) marker.left_out = Findings::kManyAlleles;
    return kMissingCode;
  }

 private:
  static constexpr int kKnownBits = 14;
  static constexpr Code kPartial = kMissingCode - 1;
  static constexpr Code kThirdAllele = kMissingCode - 2;

  struct Known {
    std::uint64_t key = 0;
    Code code = 0;
  };

  Code parse(std::string_view cell) const;

  NumberCoding coding_;
  int ploidy_;
  const Lines& lines_;
  std::vector<double> missing_numbers_;
  std::vector<Known> known_;
};

struct LetterCoding {
  /// In a call: the ploidy, or 1 where one letter stands for a whole call, as IUPAC's do.
  int letters = 2;
  char ends_at = '\0';  // A cell may go on after this, with a score.
  std::string missing_letters;
  std::vector<std::string> missing;
  bool ignores_case = false;
  bool numbered = false;  // Whether the alleles are 0 and 1, as in a VCF.
  /// If there is one, it may stand between alleles of any length, and a lone letter is a whole
  /// call.
  char between = '\0';
  bool has_long_homozygotes = false;  // Whether a lone allele of any length is one too.
};

/// An allele is a symbol: its byte, or a higher number if it is longer.
class LetterCalls {
 public:
  LetterCalls(LetterCoding coding, int ploidy, const Lines& lines);

  /// All the alleles of a call in one cell, such as AG or A/G.
  Code decode(std::string_view cell, Findings& marker);
  /// A diploid's two alleles, in a cell each.
  Code decode(std::string_view first, std::string_view second, Findings& marker);
  /// Takes the marker's alleles from a cell such as +/-, so that its deletion is no missing call.
  void declare(std::string_view alleles, Findings& marker);
  std::string name(int symbol) const;
  bool is_missing(std::string_view cell) const;

 private:
  static constexpr int kMostLetters = 32;
  static constexpr int kUnknown = -1;

  int symbol_of(unsigned char letter) const {
    return coding_.ignores_case && letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter;
  }
  int symbol_of(std::string_view allele);
  Code count(const int* symbols, int size, Findings& marker) const;
  Code decode_one_letter(char letter, Findings& marker) const;
  Code decode_joined(std::string_view cell, Findings& marker);

  LetterCoding coding_;
  int ploidy_;
  const Lines& lines_;
  std::array<bool, 256> missing_letter_{};
  std::array<bool, 256> starts_missing_{};
  std::map<std::string, int, std::less<>> long_symbols_;
  std::vector<std::string> long_names_;
};

}  // namespace cubreed
