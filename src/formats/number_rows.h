#pragma once

#include <string>
#include <vector>

#include "formats/lines.h"

// Reads the body of a matrix that is written as text, without making a string of each number.
namespace cubreed {

/// Each line has `leading` cells of text, and then numbers, unless it starts with "# ".
struct NumberLayout {
  Index first_line = 1;
  char separator = ' ';
  int leading = 0;
  int first_label = 0;  // The leading cells from this one to `last_label` are kept.
  int last_label = 0;
  Index numbers = 0;  // On the first line.
  Index growth = 0;   // Each line has this many more than the one before.
  double most_bytes = 0;
};

/// All by row, and then by cell.
struct NumberRows {
  Index rows = 0;
  std::vector<double> numbers;
  std::vector<int> labels;  // Places among `names`, from one.
  std::vector<std::string> names;
};

/// Throws ParseError and MemoryError.
NumberRows read_number_rows(Lines& lines, const NumberLayout& layout);

}  // namespace cubreed
