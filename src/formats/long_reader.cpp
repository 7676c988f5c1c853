#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "core/base/errors.h"
#include "formats/genotype_text.h"

namespace cubreed {
namespace {

/// Numbers the names that are wanted, in the order that they come.
class Numbering {
 public:
  explicit Numbering(const Wanted& wanted) : wanted_(wanted) {}

  /// Negative for a name that is not wanted. Reports nearly always repeat a name or go to the next.
  Index of(std::string_view cell) {
    for (const std::size_t guess : {last_, last_ + 1}) {
      if (guess < names.size() && names[guess] == cell) return static_cast<Index>(last_ = guess);
    }
    std::string name = cell_text(cell);
    if (!is_wanted(wanted_, name)) return -1;
    const auto [found, is_new] = numbers_.emplace(name, names.size());
    if (is_new) names.push_back(std::move(name));
    return static_cast<Index>(last_ = found->second);
  }

  std::vector<std::string> names;

 private:
  const Wanted& wanted_;
  std::unordered_map<std::string, std::size_t> numbers_;
  std::size_t last_ = 0;
};

struct Individual {
  std::vector<std::uint8_t> calls;
  std::vector<bool> seen;  // By marker. It stays empty while the markers come in order.
  Index count = 0;
  Index line = 0;

  /// False if it already has the marker.
  bool add(Index marker, unsigned call) {
    if (marker != count || !seen.empty()) {
      if (seen.empty()) seen.assign(count, true);
      seen.resize(std::max<std::size_t>(seen.size(), marker + 1));
      if (seen[marker]) return false;
      seen[marker] = true;
    }
    calls.resize(std::max<std::size_t>(calls.size(), Calls::bytes(marker + 1)));
    Calls::set(calls.data(), marker, call);
    ++count;
    return true;
  }
};

/// An individual's calls, a byte each, where a marker may be absent or repeated.
class SparseCalls {
 public:
  void add(Index marker, unsigned call) {
    calls_.resize(std::max<std::size_t>(calls_.size(), marker + 1), kAbsent);
    std::uint8_t& known = calls_[marker];
    if (known == kAbsent || known == Calls::kMissing) {
      known = call;
    } else if (call != Calls::kMissing && call != known) {
      known = kConflicting;
    }
  }

  std::vector<std::uint8_t> pack(std::vector<Findings>& markers) {
    calls_.resize(markers.size(), kAbsent);
    std::vector<std::uint8_t> packed(Calls::bytes(static_cast<Index>(markers.size())));
    for (std::size_t j = 0; j < markers.size(); ++j) {
      markers[j].absent += calls_[j] == kAbsent;
      markers[j].conflicting += calls_[j] == kConflicting;
      Calls::set(packed.data(), static_cast<Index>(j),
                 std::min<unsigned>(calls_[j], Calls::kMissing));
    }
    calls_ = std::vector<std::uint8_t>();  // This frees the memory, as clear() would not.
    return packed;
  }

 private:
  static constexpr std::uint8_t kAbsent = 4;
  static constexpr std::uint8_t kConflicting = 5;

  std::vector<std::uint8_t> calls_;
};

class LongReader {
 public:
  LongReader(Lines& lines, const LongLayout& layout)
      : lines_(lines),
        layout_(layout),
        cells_(layout.cells),
        letters_(layout.letters, 2, lines),
        ids_(layout.individuals),
        markers_(layout.markers) {}

  TextGenotypes read() {
    Index calls = 0;
    for (std::string_view line; lines_.next(line);) {
      if (lines_.number() < layout_.first_line || is_blank(line, layout_.separator)) continue;
      split(line);
      if (is_control()) continue;
      add();
      ++calls;
    }
    const auto width = static_cast<Index>(markers_.names.size());
    TextGenotypes result{{width, 2, false, layout_.most_bytes}, calls};
    for (std::size_t i = 0; i < individuals_.size(); ++i) {
      const Individual individual = std::move(individuals_[i]);
      if (!layout_.is_sparse && individual.count != width) {
        throw ParseError(individual.line, "is the last of sample " + excerpt(ids_.names[i]) +
                                              ", which has " + std::to_string(individual.count) +
                                              " of the " + std::to_string(width) + " markers.");
      }
      result.store.add_calls(layout_.is_sparse ? sparse_[i].pack(findings_) : individual.calls);
      result.line.push_back(static_cast<double>(individual.line));
    }
    result.names = std::move(ids_.names);
    result.labels = {std::move(markers_.names)};
    result.findings = std::move(findings_);
    result.name_alleles(letters_);
    return result;
  }

 private:
  void split(std::string_view line) {
    Cells cells(line, layout_.separator);
    Index found = 0;
    while (found < layout_.cells && cells.next(cells_[found])) ++found;
    found += cells.count_rest();
    if (found != layout_.cells) {
      lines_.fail("has " + std::to_string(found) + " cells, not " + std::to_string(layout_.cells) +
                  ".");
    }
  }

  /// A well with no template, or with neither a sample nor a call.
  bool is_control() const {
    if (!layout_.is_sparse) return false;
    const std::string_view call = cells_[layout_.allele_cells[0]];
    const std::vector<std::string>& controls = layout_.controls;
    if (std::find(controls.begin(), controls.end(), call) != controls.end()) return true;
    if (!cells_[layout_.individual_cell].empty()) return false;
    if (!letters_.is_missing(call)) lines_.fail("has a call, but names no sample.");
    return true;
  }

  unsigned decode(Index marker) {
    const auto [first, second] = layout_.allele_cells;
    if (cells_[second].empty() && lines_.is_open_ended()) lines_.fail("stops within a call.");
    try {
      const Code code = first == second
                            ? letters_.decode(cells_[first], findings_[marker])
                            : letters_.decode(cells_[first], cells_[second], findings_[marker]);
      return code == kMissingCode ? Calls::kMissing : code / code_unit(2);
    } catch (ParseError& error) {
      error.row = markers_.names[marker];
      throw;
    }
  }

  void add() {
    const Index marker = markers_.of(cells_[layout_.marker_cell]);
    const Index row = ids_.of(cells_[layout_.individual_cell]);
    findings_.resize(markers_.names.size());
    individuals_.resize(ids_.names.size());
    if (layout_.is_sparse) sparse_.resize(ids_.names.size());
    const double cells =
        static_cast<double>(findings_.size()) * static_cast<double>(ids_.names.size());
    if (cells * (layout_.is_sparse ? 1 : 0.25) > layout_.most_bytes) {
      throw MemoryError("The genotypes are too many for the memory that is free.");
    }
    if (marker < 0 || row < 0) return;
    individuals_[row].line = lines_.number();
    if (layout_.is_sparse) {
      sparse_[row].add(marker, decode(marker));
    } else if (!individuals_[row].add(marker, decode(marker))) {
      lines_.fail("repeats marker " + excerpt(markers_.names[marker]) + " of sample " +
                  excerpt(ids_.names[row]) + ".");
    }
  }

  Lines& lines_;
  const LongLayout& layout_;
  std::vector<std::string_view> cells_;
  LetterCalls letters_;
  Numbering ids_;
  Numbering markers_;
  std::vector<Individual> individuals_;
  std::vector<SparseCalls> sparse_;
  std::vector<Findings> findings_;
};

}  // namespace

TextGenotypes read_long(Lines& lines, const LongLayout& layout) {
  return LongReader(lines, layout).read();
}

}  // namespace cubreed
