#include "formats/lines.h"

#include <algorithm>
#include <cstring>

namespace cubreed {
namespace {

std::string printable(std::string_view text) {
  constexpr std::size_t kLength = 30;
  std::string start(text.substr(0, kLength));
  std::replace_if(
      start.begin(), start.end(), [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return text.size() > kLength ? start + "..." : start;
}

}  // namespace

ParseError::ParseError(Index at, const std::string& problem, std::string_view bad_call)
    : std::runtime_error(problem), line(at), call(printable(bad_call)) {}

std::string excerpt(std::string_view text) { return '"' + printable(text) + '"'; }

std::size_t Lines::find(char byte, std::size_t from) const {
  const void* found = std::memchr(buffer_.data() + from, byte, end_ - from);
  return found ? static_cast<const char*>(found) - buffer_.data() : end_;
}

/// Reads more, once no line ending is left in the buffer. Returns false at the end of the file.
bool Lines::refill() {
  const std::size_t left = end_ - start_;
  if (left >= kLongest)
    throw ParseError(number_ + 1, "is longer than 256 MB, the limit for a line.");
  std::memmove(buffer_.data(), buffer_.data() + start_, left);
  if (2 * left > buffer_.size()) buffer_.resize(std::min(2 * buffer_.size(), kLongest));
  const Index added = source_(buffer_.data() + left, static_cast<Index>(buffer_.size() - left));
  if (added < 0) {
    throw ParseError(number_ + 1, "cannot be read: the compressed file is truncated or damaged.");
  }
  start_ = 0;
  end_ = left + added;
  feed_ = find('\n', left);
  return_ = find('\r', left);
  zero_ = find('\0', left);
  return added > 0;
}

bool Lines::next(std::string_view& line) {
  for (;;) {
    if (after_return_ && start_ < end_) {
      after_return_ = false;
      if (feed_ == start_) feed_ = find('\n', ++start_);
    }
    const std::size_t stop = std::min(feed_, return_);
    if (zero_ < stop) throw ParseError(number_ + 1, "is not text: it has a zero byte.");
    if (stop < end_ || !refill()) break;
  }
  if (start_ == end_) return false;
  const std::size_t stop = std::min(feed_, return_);
  line = {buffer_.data() + start_, stop - start_};
  if (++number_ == 1 && line.substr(0, 3) == "\xEF\xBB\xBF") line.remove_prefix(3);
  open_ended_ = stop == end_;
  after_return_ = !open_ended_ && stop == return_;
  start_ = open_ended_ ? end_ : stop + 1;
  if (feed_ < start_) feed_ = find('\n', start_);
  if (return_ < start_) return_ = find('\r', start_);
  return true;
}

/// A quote that is never closed is part of the cell.
void Cells::skip_quoted() {
  for (const char* at = at_ + 1; at < end_; ++at) {
    if (*at != '"') continue;
    if (at + 1 == end_ || at[1] != '"') {
      at_ = at + 1;
      return;
    }
    ++at;
  }
}

Index Cells::count_rest() {
  Index filled = 0;
  std::string_view cell;
  for (Index count = 1; next(cell); ++count) {
    if (!cell.empty()) filled = count;
  }
  return filled;
}

std::string cell_text(std::string_view cell) {
  std::string text;
  for (std::size_t at = 0; at < cell.size(); ++at) {
    text += cell[at];
    if (cell.substr(at, 2) == "\"\"") ++at;
  }
  return text;
}

bool is_comment(std::string_view line) {
  const std::size_t first = line.find_first_not_of(" \t");
  return first != std::string_view::npos && line[first] == '#';
}

bool is_blank(std::string_view line, char separator) {
  const char fillers[] = {' ', '\t', '"', separator};
  return line.find_first_not_of(fillers, 0, sizeof fillers) == std::string_view::npos;
}

}  // namespace cubreed
