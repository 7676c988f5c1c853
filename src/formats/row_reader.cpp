#include <algorithm>
#include <utility>

#include "formats/genotype_text.h"
#include "formats/vcf_calls.h"

namespace cubreed {
namespace {

class RowReader {
 public:
  RowReader(Lines& lines, const RowLayout& layout)
      : lines_(lines),
        layout_(layout),
        calls_(static_cast<Index>(layout.wanted_calls.size())),
        row_(calls_ - std::count(layout.wanted_calls.begin(), layout.wanted_calls.end(), 0)),
        leading_(layout.leading),
        numbers_(layout.numbers, layout.ploidy, lines),
        letters_(layout.letters, layout.ploidy, lines),
        vcf_(layout, lines),
        result_{{static_cast<Index>(row_.size()), layout.ploidy, layout.markers_in_rows,
                 layout.most_bytes}} {
    result_.labels.resize(layout.label_cells.size());
    for (const int cell : layout.label_cells) {
      leading_.resize(std::max<std::size_t>(leading_.size(), cell + 1));
    }
    if (!layout.markers_in_rows) result_.findings.resize(row_.size());
    if (layout.keeps_phase) result_.phase.emplace(row_.size(), 1, true, layout.most_bytes);
  }

  TextGenotypes read() {
    for (std::string_view line; lines_.next(line);) {
      if (lines_.number() >= layout_.first_line && !is_blank(line, layout_.separator)) add(line);
    }
    if (is_first_of_pair()) lines_.fail("ends the file, but a marker needs two rows.");
    result_.name_alleles(letters_);
    result_.has_scaled_haploids = vcf_.has_scaled_haploids();
    return std::move(result_);
  }

 private:
  bool is_vcf() const { return layout_.form >= CallForm::kVcfGenotypes; }

  bool is_first_of_pair() const {
    return layout_.form == CallForm::kPresence && result_.rows_seen % 2 == 1;
  }

  void add(std::string_view line) {
    if (layout_.has_comments && is_comment(line)) {
      note_comment(line);
      return;
    }
    if (is_summary(line)) {
      result_.summary_lines.push_back(static_cast<double>(lines_.number()));
      return;
    }
    if (++result_.rows_seen > CodeStore::kMostRows)
      lines_.fail("is past 100 million rows, the limit.");
    Cells cells(line, layout_.separator);
    for (int k = 0; k < layout_.leading; ++k) {
      if (!cells.next(leading_[k])) refuse_width(k);
    }
    std::string name = row_name();
    if (!is_first_of_pair() && !is_row_wanted(name)) return;
    Findings own;
    if (layout_.alleles_cell >= 0) letters_.declare(leading_[layout_.alleles_cell], own);
    if (lines_.is_open_ended()) note_open_call(cells, line);
    try {
      decode(cells, own);
    } catch (ParseError& error) {
      error.row = name;
      throw;
    }
    if (is_first_of_pair()) {
      first_of_pair_ = row_;
      return;
    }
    if (layout_.form == CallForm::kPresence) join_pair(own);
    if (own.left_out == Findings::kKept) {
      result_.store.add(row_);
      if (result_.phase) result_.phase->add(vcf_.first_haplotypes());
    }
    if (layout_.markers_in_rows) result_.findings.push_back(own);
    result_.names.push_back(std::move(name));
    result_.line.push_back(static_cast<double>(lines_.number()));
    for (std::size_t k = 0; k < result_.labels.size(); ++k) {
      result_.labels[k].push_back(cell_text(leading_[layout_.label_cells[k]]));
    }
  }

  void note_comment(std::string_view line) {
    if (Cells(line, layout_.separator).count_rest() == layout_.leading + call_cells()) {
      result_.commented_lines.push_back(static_cast<double>(lines_.number()));
    }
  }

  bool is_summary(std::string_view line) const {
    const std::vector<std::string>& words = layout_.summaries;
    std::string_view first;
    return Cells(line, layout_.separator).next(first) &&
           std::find(words.begin(), words.end(), first) != words.end();
  }

  void note_open_call(Cells cells, std::string_view line) {
    std::string_view cell;
    for (Index k = 0; k < call_cells(); ++k) {
      if (!cells.next(cell)) return;
    }
    if (cell.data() + cell.size() == line.data() + line.size()) result_.open_call = cell;
  }

  Index call_cells() const { return calls_ * (layout_.form == CallForm::kAlleleCells ? 2 : 1); }

  std::string row_name() const {
    std::string name;
    for (const int cell : layout_.name_cells) {
      name += (cell == layout_.name_cells[0] ? "" : layout_.joint) + cell_text(leading_[cell]);
    }
    return is_vcf() ? vcf_.marker_name(leading_, name) : name;
  }

  bool is_row_wanted(const std::string& name) const {
    return is_wanted(layout_.names, name) &&
           (layout_.chromosome_cell < 0 ||
            is_wanted(layout_.chromosomes, cell_text(leading_[layout_.chromosome_cell])));
  }

  void decode(Cells& cells, Findings& own) {
    const auto of = [&](Index kept) -> Findings& {
      return layout_.markers_in_rows ? own : result_.findings[kept];
    };
    if (is_vcf()) {
      const Index found = vcf_.decode(leading_, cells.rest(), own, row_.data());
      if (found != calls_) refuse_width(layout_.leading + found);
    } else if (layout_.form == CallForm::kDigits) {
      decode_digits(cells);
    } else if (layout_.form == CallForm::kLetters) {
      for_calls<1>(cells, [&](auto* cell, Index kept) { return letters_.decode(*cell, of(kept)); });
    } else if (layout_.form == CallForm::kWords) {
      for_calls<1>(cells,
                   [&](auto* cell, Index kept) { return numbers_.decode_word(*cell, of(kept)); });
    } else if (layout_.form == CallForm::kAlleleCells) {
      for_calls<2>(cells, [&](auto* cell, Index kept) {
        return letters_.decode(cell[0], cell[1], of(kept));
      });
    } else {
      for_calls<1>(cells, [&](auto* cell, Index) { return numbers_.decode(*cell); });
    }
  }

  /// Nearly every call of a .ped is two letters that its marker has had before. This decodes the
  /// run of such calls that starts at `call`, of which `kept` were wanted, and moves both on.
  void decode_known_letters(Cells& cells, Index& call, Index& kept) {
    constexpr Code kOne = code_unit(2);
    const int* wanted = layout_.wanted_calls.data() + call;
    const Findings* markers = result_.findings.data() + kept;
    Code* codes = row_.data() + kept;
    Cells own = cells;
    Index run = 0;
    const auto decode_known = [&](int first, int second) {
      const auto [other, counted] = markers[run].allele;
      const int copies = (first == counted) + (second == counted);
      codes[run] = static_cast<Code>(copies * kOne);
      return copies + (first == other) + (second == other) == 2 && first != '"' && second != '"';
    };
    const Index most = calls_ - call;
    while (run < most && wanted[run] != 0 && own.next_are_letters(decode_known)) ++run;
    cells = own;
    call += run;
    kept += run;
  }

  template <class Decode>
  static Code at_column(Index call, const Decode& decode_call) {
    try {
      return decode_call();
    } catch (ParseError& error) {
      error.column = call + 1;
      throw;
    }
  }

  template <int Width, class Decode>
  void for_calls(Cells cells, const Decode& decode_call) {
    Index kept = 0;
    for (Index call = 0; call < calls_; ++call) {
      if (Width == 2 && !layout_.markers_in_rows) {
        decode_known_letters(cells, call, kept);
        if (call == calls_) break;
      }
      std::string_view cell[Width];
      for (int k = 0; k < Width; ++k) {
        if (!cells.next(cell[k])) refuse_width(layout_.leading + call * Width + k);
      }
      if (layout_.wanted_calls[call] == 0) {
        const auto place = static_cast<std::size_t>(layout_.leading + call);
        if (place < leading_.size()) leading_[place] = cell[0];
        continue;
      }
      row_[kept] = at_column(call, [&] { return decode_call(cell, kept); });
      ++kept;
    }
    const Index more = cells.count_rest();
    if (more > 0) refuse_width(layout_.leading + calls_ * Width + more);
  }

  void decode_digits(Cells& cells) {
    std::string_view digits;
    const Index found = cells.next(digits) ? 1 + cells.count_rest() : 0;
    if (found != 1) lines_.fail("does not have an ID and one unbroken string of calls.");
    const auto size = static_cast<Index>(digits.size());
    if (digit_width_ == 0) digit_width_ = std::max<Index>(1, size / std::max<Index>(1, calls_));
    if (size != calls_ * digit_width_) {
      lines_.fail("has a string of " + std::to_string(size) + " characters, not " +
                  std::to_string(calls_ * digit_width_) + ".");
    }
    Code* to = row_.data();
    for (Index call = 0; call < calls_; ++call) {
      if (layout_.wanted_calls[call] == 0) continue;
      const std::string_view cell = digits.substr(call * digit_width_, digit_width_);
      *to++ = at_column(call, [&] { return numbers_.decode(cell); });
    }
  }

  void join_pair(Findings& own) {
    for (std::size_t i = 0; i < row_.size(); ++i) {
      const Code first = first_of_pair_[i];
      const Code second = row_[i];
      const bool is_called = first != kMissingCode && second != kMissingCode && first + second > 0;
      if (!is_called && (first != kMissingCode || second != kMissingCode)) ++own.half_missing;
      row_[i] = is_called ? static_cast<Code>(first == 0 ? 2 * second : second) : kMissingCode;
    }
  }

  [[noreturn]] void refuse_width(Index found) const {
    const Index expected = layout_.leading + call_cells();
    const bool is_cut = found < expected && lines_.is_open_ended();
    lines_.fail("has " + std::to_string(found) + (found == 1 ? " cell" : " cells") + ", not " +
                std::to_string(expected) + (is_cut ? ", so the file is truncated." : "."));
  }

  Lines& lines_;
  const RowLayout& layout_;
  Index calls_;
  Index digit_width_ = 0;
  std::vector<Code> row_;
  std::vector<Code> first_of_pair_;
  std::vector<std::string_view> leading_;
  NumberCalls numbers_;
  LetterCalls letters_;
  VcfCalls vcf_;
  TextGenotypes result_;
};

}  // namespace

TextGenotypes read_rows(Lines& lines, const RowLayout& layout) {
  return RowReader(lines, layout).read();
}

}  // namespace cubreed
