#include "formats/number_rows.h"

#include <cmath>
#include <cstdlib>
#include <unordered_map>

#include "core/base/errors.h"

namespace cubreed {
namespace {

/// A comma is a decimal mark, and Fortran may write an exponent with D. `text` is scratch space.
double to_finite(std::string_view cell, std::string& text, const Lines& lines) {
  text = cell;
  for (char& letter : text) {
    if (letter == ',') letter = '.';
    if (letter == 'D' || letter == 'd') letter = 'e';
    if (letter == 'X' || letter == 'x') letter = '?';  // It is not hexadecimal.
  }
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !std::isfinite(value)) {
    lines.fail("has " + excerpt(cell) + ", which is not a number.");
  }
  return value;
}

}  // namespace

NumberRows read_number_rows(Lines& lines, const NumberLayout& layout) {
  NumberRows result;
  std::unordered_map<std::string, int> places;
  std::string text;
  for (std::string_view line; lines.next(line);) {
    if (lines.number() < layout.first_line || is_blank(line, layout.separator) ||
        line.substr(0, 2) == "# ") {
      continue;
    }
    const Index width = layout.leading + layout.numbers + layout.growth * result.rows++;
    const auto refuse_width = [&](Index found) {
      lines.fail("has " + std::to_string(found) + " cells, not " + std::to_string(width) + ".");
    };
    Cells cells(line, layout.separator);
    for (Index k = 0; k < width; ++k) {
      std::string_view cell;
      if (!cells.next(cell)) refuse_width(k);
      if (k >= layout.leading) {
        result.numbers.push_back(to_finite(cell, text, lines));
      } else if (k >= layout.first_label && k <= layout.last_label) {
        const auto [place, is_new] = places.try_emplace(cell_text(cell), places.size() + 1);
        if (is_new) result.names.push_back(place->first);
        result.labels.push_back(place->second);
      }
    }
    if (const Index more = cells.count_rest(); more > 0) refuse_width(width + more);
    const std::size_t bytes = 8 * result.numbers.size() + 4 * result.labels.size();
    if (static_cast<double>(bytes) > layout.most_bytes) {
      throw MemoryError("The matrix is too large for the memory that is free.");
    }
  }
  return result;
}

}  // namespace cubreed
