#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "formats/calls.h"

// Reads the body of a text file of genotypes. R has read its header, and says how it is laid out.
// Both readers throw ParseError and MemoryError.
namespace cubreed {

/// Names to keep. Without a set, all are kept.
using Wanted = std::optional<std::unordered_set<std::string>>;

inline bool is_wanted(const Wanted& wanted, const std::string& name) {
  return !wanted || wanted->count(name) > 0;
}

/// R/io_genotype_rows.R lists these in the same order.
enum class CallForm {
  kNumbers,
  kDigits,       // One cell has all of a row's numbers, at an even width.
  kPresence,     // Two rows of 0 and 1 say whether each allele is present. The second is counted.
  kLetters,      // A cell for each call.
  kAlleleCells,  // A cell for each allele of a diploid.
  kWords,        // A cell for each call, which is one of a list.
  kVcfGenotypes,
  kVcfDosages,
};

/// Each line is a marker or an individual: some leading cells, and then its calls.
struct RowLayout {
  Index first_line = 1;
  char separator = ' ';
  bool markers_in_rows = false;
  int leading = 0;
  std::vector<int> wanted_calls;  // For each call of a row, whether to keep it.
  CallForm form = CallForm::kNumbers;
  int ploidy = 2;
  NumberCoding numbers;
  LetterCoding letters;
  // Positions among the leading cells; a negative one means that there is none.
  std::vector<int> name_cells;  // These are joined by `joint`.
  std::string joint;
  int chromosome_cell = -1;
  int alleles_cell = -1;
  std::vector<int> label_cells;  // Further ones to hand back, which may be unwanted calls.
  Wanted names;
  Wanted chromosomes;
  std::vector<std::string> summaries;  // A row whose first cell is one of these is passed over.
  double most_bytes = 0;
  bool has_comments = false;  // Whether a line that starts with # is passed over.
  bool keeps_phase = false;   // For the genotypes of a diploid VCF.
  /// For a VCF: whether haploids' dosages are known to be on the scale of the others' already.
  bool are_haploids_scaled = false;
};

struct TextGenotypes {
  CodeStore store;  // A row whose marker is left out is not in it.
  Index rows_seen = 0;
  std::vector<double> summary_lines{};
  std::vector<double> commented_lines{};  // Comments that have as many cells as a row.
  bool has_scaled_haploids = false;       // Whether a haploid's dosage in a VCF was over 1.
  /// The last call's text, if the file ends with it and has no line ending after it.
  std::optional<std::string> open_call{};
  // By row that was wanted.
  std::vector<std::string> names{};
  std::vector<double> line{};
  std::vector<std::vector<std::string>> labels{};  // By label, then by row.
  // By marker.
  std::vector<Findings> findings{};
  std::vector<std::string> first_allele{};
  std::vector<std::string> second_allele{};
  std::optional<CodeStore> phase{};  // The first haplotypes, as the calls of haploids.

  void name_alleles(const LetterCalls& letters) {
    for (const Findings& marker : findings) {
      first_allele.push_back(letters.name(marker.allele[0]));
      second_allele.push_back(letters.name(marker.allele[1]));
    }
  }
};

TextGenotypes read_rows(Lines& lines, const RowLayout& layout);

/// Each line is one diploid call, in any order. Every individual needs every marker, once, unless
/// the file `is_sparse`.
struct LongLayout {
  Index first_line = 1;
  char separator = '\t';
  int cells = 0;
  int individual_cell = 0;
  int marker_cell = 0;
  int allele_cells[2] = {};  // The same twice, if one cell has the whole call.
  LetterCoding letters;
  Wanted individuals;
  Wanted markers;
  double most_bytes = 0;
  bool is_sparse = false;
  std::vector<std::string> controls{};  // A line with one of these as its call is of no individual.
};

/// The rows of the result are the individuals, `rows_seen` counts the calls, and the one label has
/// the markers' names.
TextGenotypes read_long(Lines& lines, const LongLayout& layout);

}  // namespace cubreed
