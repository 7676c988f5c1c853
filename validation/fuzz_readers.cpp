// A libFuzzer target for the parsers in src/formats; tools/fuzz builds and runs it. The first bytes
// of an input choose a layout, and the rest is the file.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <string_view>
#include <vector>

#include "core/base/errors.h"
#include "formats/genotype_text.h"
#include "formats/number_rows.h"
#include "formats/pgen_reader.h"

namespace {

using cubreed::CallForm;
using cubreed::Index;

constexpr std::size_t kChoices = 6;
constexpr int kForms = 9;     // Each CallForm, and then the long layout.
constexpr int kMatrix = 254;  // As first bytes, these two choose another reader.
constexpr int kPgen = 255;
constexpr double kMostBytes = 1e5;

cubreed::LetterCoding letter_coding(const std::uint8_t* choice, int ploidy) {
  return {choice[5] % 2 == 0 ? ploidy : 1,
          choice[5] % 4 < 2 ? '\0' : '|',
          "N-0",
          {"NA", ""},
          choice[5] % 8 < 4,
          choice[5] % 16 >= 8,
          choice[5] % 32 < 16 ? '\0' : ':',
          choice[5] % 64 >= 32};
}

/// Any layout that R could ask for.
cubreed::RowLayout row_layout(const std::uint8_t* choice) {
  cubreed::RowLayout layout;
  layout.form = static_cast<CallForm>(choice[0] % kForms);
  const bool is_vcf = layout.form >= CallForm::kVcfGenotypes;
  const bool is_diploid =
      layout.form == CallForm::kPresence || layout.form == CallForm::kAlleleCells;
  layout.separator = is_vcf ? '\t' : " \t,;"[choice[1] % 4];
  layout.markers_in_rows = is_vcf || layout.form == CallForm::kPresence || choice[1] / 4 % 2 == 1;
  layout.leading = is_vcf ? 9 : 1 + choice[1] / 8 % 3;
  layout.wanted_calls.assign(1 + choice[2] % 20, 1);
  if (choice[3] % 4 == 0) layout.wanted_calls.insert(layout.wanted_calls.begin(), 0);
  layout.ploidy = is_diploid ? 2 : 1 + choice[4] % 32;
  layout.numbers.missing = {"NA", ".", "9"};
  if (layout.form == CallForm::kPresence) layout.numbers.table = {0, 1};
  if (layout.form == CallForm::kWords) {
    layout.numbers.words = {"A", "H", "not B", "CC"};
    layout.numbers.table = {0, 1, -1, -2};
  }
  layout.letters = letter_coding(choice, layout.ploidy);
  layout.name_cells = {layout.leading - 1};
  layout.label_cells = {0, choice[3] % 4 == 0 && !is_vcf ? layout.leading : 0};
  layout.alleles_cell = layout.markers_in_rows ? 0 : -1;
  if (choice[3] % 8 == 1) layout.names = {{"a", "b"}};
  layout.summaries = {"Sum"};
  layout.most_bytes = kMostBytes;
  layout.has_comments = choice[5] >= 128;
  layout.keeps_phase = layout.form == CallForm::kVcfGenotypes && layout.ploidy == 2;
  if (is_vcf) layout.numbers.slack = 0.01 * layout.ploidy;
  return layout;
}

/// Whatever is accepted must pack into valid codes.
void check_codes(const cubreed::GenotypeView& view, int ploidy) {
  const unsigned highest = ploidy * view.codes_per_allele;
  cubreed::with_coding(view, [&](auto coding) {
    for (Index cell = 0; cell < view.individuals * view.markers; ++cell) {
      const unsigned code =
          coding.get(view.column(cell / view.individuals), cell % view.individuals);
      if (code != coding.kMissing && code > highest) std::abort();
    }
  });
}

void check(cubreed::CodeStore& store, int ploidy) {
  const cubreed::GenotypeShape shape = store.shape();
  std::vector<std::uint8_t> packed(shape.column_bytes() * shape.markers);
  store.move_to(packed.data());
  check_codes({shape, packed.data()}, ploidy);
}

void check(cubreed::TextGenotypes text, int ploidy) {
  check(text.store, ploidy);
  if (text.phase) check(*text.phase, 1);
  if (text.names.size() != text.line.size()) std::abort();
}

void fuzz_matrix(const std::uint8_t* choice, cubreed::Lines& lines) {
  const int leading = choice[2] % 4;
  const cubreed::NumberRows rows = read_number_rows(
      lines, {1, " \t,;"[choice[1] % 4], leading, 0, 1, choice[3] % 5, choice[4] % 2, kMostBytes});
  if (static_cast<Index>(rows.labels.size()) != rows.rows * std::min(leading, 2)) std::abort();
}

/// The choices give its numbers of individuals and markers, what is read, and how much is skipped.
void fuzz_pgen(const std::uint8_t* choice, std::string_view bytes) {
  const int individuals = 1 + choice[1] + 256 * (choice[2] % 2);
  const int markers = 1 + choice[3] % 8;
  cubreed::Selection selection;
  for (int i = 0; i < individuals; i += 1 + choice[5] % 2) selection.individuals.push_back(i);
  for (int k = choice[5] / 2 % markers; k < markers; k += 1 + choice[5] / 128) {
    selection.markers.push_back(k);
  }
  const bool as_dosages = choice[4] % 3 == 1;
  const bool keeps_phase = choice[4] % 3 == 2;
  const cubreed::GenotypeShape shape{static_cast<Index>(selection.individuals.size()),
                                     static_cast<Index>(selection.markers.size()),
                                     as_dosages ? cubreed::code_unit(2) : 1};
  std::vector<std::uint8_t> codes(shape.column_bytes() * shape.markers);
  std::vector<std::uint8_t> phase(codes.size());
  std::istringstream file{std::string(bytes)};
  const auto records =
      cubreed::read_pgen_index(file, individuals, markers, static_cast<Index>(bytes.size()));
  read_pgen(file, records, individuals, selection, [](double) {},
            {codes.data(), as_dosages, keeps_phase ? phase.data() : nullptr});
  check_codes({shape, codes.data()}, 2);
  if (keeps_phase) check_codes({shape, phase.data()}, 1);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < kChoices) return 0;
  std::string_view rest(reinterpret_cast<const char*>(data) + kChoices, size - kChoices);
  // A tiny buffer, so that lines and their endings straddle its refills.
  cubreed::Lines lines(
      [&rest](char* to, Index room) {
        const std::size_t count = rest.copy(to, room);
        rest.remove_prefix(count);
        return static_cast<Index>(count);
      },
      4);
  try {
    if (data[0] == kPgen) {
      fuzz_pgen(data, rest);
    } else if (data[0] == kMatrix) {
      fuzz_matrix(data, lines);
    } else if (data[0] % kForms == kForms - 1) {
      const cubreed::LongLayout layout{1,
                                       ',',
                                       4,
                                       0,
                                       1,
                                       {2, 3 - data[1] % 2},
                                       letter_coding(data, 2),
                                       {},
                                       {},
                                       kMostBytes,
                                       data[1] % 4 >= 2,
                                       {"NTC"}};
      check(read_long(lines, layout), 2);
    } else {
      const cubreed::RowLayout layout = row_layout(data);
      check(read_rows(lines, layout), layout.ploidy);
    }
  } catch (const cubreed::ParseError&) {
    return 0;
  } catch (const cubreed::PgenError&) {
    return 0;
  } catch (const cubreed::MemoryError&) {
    return 0;
  }
  return 0;
}
