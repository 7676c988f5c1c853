// A libFuzzer target for the parsers in src/formats; tools/fuzz builds and runs it. The first bytes
// of an input choose a layout, and the rest is the file.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "core/errors.h"
#include "formats/genotype_text.h"

namespace {

using cubreed::CallForm;
using cubreed::Index;

constexpr std::size_t kChoices = 6;
constexpr int kForms = 9;  // Each CallForm, and then the long layout.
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
  return layout;
}

/// Whatever is accepted must pack into valid codes.
void check(cubreed::TextGenotypes text, int ploidy) {
  const cubreed::GenotypeShape shape = text.store.shape();
  std::vector<std::uint8_t> packed(shape.column_bytes() * shape.markers);
  text.store.move_to(packed.data());
  const cubreed::GenotypeView view{shape, packed.data()};
  const unsigned highest = ploidy * shape.codes_per_allele;
  cubreed::with_coding(shape, [&](auto coding) {
    for (Index cell = 0; cell < shape.individuals * shape.markers; ++cell) {
      const unsigned code =
          coding.get(view.column(cell / shape.individuals), cell % shape.individuals);
      if (code != coding.kMissing && code > highest) std::abort();
    }
  });
  if (text.names.size() != text.line.size()) std::abort();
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
    if (data[0] % kForms == kForms - 1) {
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
  } catch (const cubreed::MemoryError&) {
    return 0;
  }
  return 0;
}
