#pragma once

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/portable.h"

namespace cubreed {

/// Something is wrong on one line. The message follows "Line N of the file".
struct ParseError : std::runtime_error {
  ParseError(Index at, const std::string& problem, std::string_view bad_call = {});

  Index line;
  std::string call;  // The start of the cell, if it is no valid call.
  // Where that call is: the name of its row, and its place among the row's calls from one, or 0.
  std::string row;
  Index column = 0;
};

/// The start of `text`, in quotes and in plain ASCII, for a message.
std::string excerpt(std::string_view text);

/// Fills a buffer of the given size as far as it can, and returns the bytes written: zero at the
/// end, and a negative number if the source is damaged.
using ByteSource = std::function<Index(char*, Index)>;

/// Reads a file that may be gzipped. `progress` gets the share that has been read, and may throw.
/// Throws FileError.
ByteSource open_bytes(const std::string& path, std::function<void(double)> progress);

/// Lines of text, which may end in LF, CRLF or CR. A byte-order mark is passed over.
class Lines {
 public:
  static constexpr std::size_t kLongest = std::size_t{1} << 28;

  explicit Lines(ByteSource source, std::size_t buffer = std::size_t{1} << 18)
      : source_(std::move(source)), buffer_(buffer) {}

  /// The view holds until the next call.
  bool next(std::string_view& line);
  /// Of the last line, from one.
  Index number() const { return number_; }
  /// Whether the last line stopped at the end of the file, with no line ending.
  bool is_open_ended() const { return open_ended_; }

  [[noreturn]] void fail(const std::string& problem, std::string_view bad_call = {}) const {
    throw ParseError(number_, problem, bad_call);
  }

 private:
  bool refill();
  std::size_t find(char byte, std::size_t from) const;

  ByteSource source_;
  std::vector<char> buffer_;
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  // Where the next of each byte is, or `end_`.
  std::size_t feed_ = 0;
  std::size_t return_ = 0;
  std::size_t zero_ = 0;
  bool after_return_ = false;
  bool open_ended_ = false;
  Index number_ = 0;
};

/// The cells of one line, less the spaces and double quotes around them. A separator of ' ' stands
/// for any run of spaces and tabs.
class Cells {
 public:
  Cells(std::string_view line, char separator)
      : at_(line.data()), end_(line.data() + line.size()), separator_(separator) {}

  bool next(std::string_view& cell) {
    while (at_ < end_ && is_padding(*at_)) ++at_;
    if (ended_ || (at_ == end_ && separator_ == ' ')) return false;
    const char* first = at_;
    if (at_ < end_ && *at_ == '"') skip_quoted();
    if (separator_ == ' ') {
      while (at_ < end_ && !is_padding(*at_)) ++at_;
    } else {
      while (at_ < end_ && *at_ != separator_) ++at_;
    }
    const char* last = at_;
    ended_ = at_ == end_;
    if (!ended_) ++at_;
    while (last > first && is_padding(last[-1])) --last;
    const bool quoted = last - first >= 2 && *first == '"' && last[-1] == '"';
    cell = {first + quoted, static_cast<std::size_t>(last - first - (quoted ? 2 : 0))};
    return true;
  }

  /// How many more there are, up to the last that is not empty.
  Index count_rest();
  std::string_view rest() const { return {at_, static_cast<std::size_t>(end_ - at_)}; }

  /// Passes over the next two cells if each is one byte and `accepts(first, second)`, which must
  /// refuse blanks, quotes and separators.
  template <class Test>
  bool next_are_letters(const Test& accepts) {
    if (end_ - at_ <= 4 || !is_separator(at_[1]) || !is_separator(at_[3]) ||
        !accepts(static_cast<unsigned char>(at_[0]), static_cast<unsigned char>(at_[2]))) {
      return false;
    }
    at_ += 4;
    return true;
  }

 private:
  bool is_padding(char byte) const { return byte == ' ' || (byte == '\t' && separator_ != '\t'); }
  bool is_separator(char byte) const {
    return byte == separator_ || (byte == '\t' && separator_ == ' ');
  }
  void skip_quoted();

  const char* at_;
  const char* end_;
  char separator_;
  bool ended_ = false;
};

/// A cell as text of its own, with each doubled quote made single.
std::string cell_text(std::string_view cell);

/// Whether a line has nothing but spaces, quotes and separators.
bool is_blank(std::string_view line, char separator);

/// Whether the first thing on a line is #.
bool is_comment(std::string_view line);

}  // namespace cubreed
