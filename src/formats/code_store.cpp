#include "formats/code_store.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "core/base/errors.h"

namespace cubreed {
namespace {

constexpr Index kGroup = 256;  // Rows that are written together; a multiple of four.
constexpr int kStep = 16;      // Loops of a fixed length vectorise.

}  // namespace

CodeStore::CodeStore(Index width, int ploidy, bool markers_in_rows, double most_bytes)
    : width_(width),
      unit_(code_unit(ploidy)),
      may_be_calls_(ploidy <= 2),
      all_calls_(may_be_calls_),
      markers_in_rows_(markers_in_rows),
      most_bytes_(most_bytes) {}

GenotypeShape CodeStore::shape() const {
  const auto rows = static_cast<Index>(rows_.size());
  return {markers_in_rows_ ? width_ : rows, markers_in_rows_ ? rows : width_,
          all_calls_ ? 1 : unit_};
}

std::uint8_t* CodeStore::new_row(bool is_calls) {
  all_calls_ &= is_calls;
  const double cells = static_cast<double>(rows_.size() + 1) * static_cast<double>(width_);
  if (cells * (all_calls_ ? 0.25 : 2) > most_bytes_) {
    throw MemoryError("The genotypes are too many for the memory that is free.");
  }
  const std::size_t bytes = is_calls ? Calls::bytes(width_) : Dosages::bytes(width_);
  if (chunks_.empty() || chunks_.back().size() + bytes > chunks_.back().capacity()) {
    // Chunks grow to a size that goes back to the system when it is freed.
    const std::size_t size = std::size_t{1} << std::min<std::size_t>(12 + 2 * chunks_.size(), 26);
    chunks_.emplace_back().reserve(std::max(bytes, size));
    chunk_ends_.emplace_back();
  }
  std::vector<std::uint8_t>& chunk = chunks_.back();
  chunk.resize(chunk.size() + bytes);
  std::uint8_t* row = chunk.data() + chunk.size() - bytes;
  rows_.push_back({row, is_calls});
  chunk_ends_.back() = static_cast<Index>(rows_.size());
  return row;
}

void CodeStore::add(const std::vector<Code>& row) {
  const Code one = unit_;
  const auto two = static_cast<Code>(unit_ > kMissingCode / 2 ? kMissingCode : 2 * unit_);
  std::vector<std::uint8_t> calls(round_up(width_, kStep));
  Code fractions = 0;
  Code past_highest = 0;  // A missing code wraps round to zero.
  for (Index first = 0; first < width_; first += kStep) {
    Code codes[kStep] = {};
    if (first + kStep <= width_) {
      std::memcpy(codes, &row[first], sizeof codes);
    } else {
      std::copy(row.begin() + first, row.end(), codes);
    }
    std::uint8_t own[kStep];
    for (int k = 0; k < kStep; ++k) {
      const Code code = codes[k];
      fractions |= (code != 0) & (code != one) & (code != two) & (code != kMissingCode);
      past_highest = std::max(past_highest, static_cast<Code>(code + 1));
      own[k] = (code >= one) + (code >= two) + (code == kMissingCode);
    }
    std::memcpy(&calls[first], own, sizeof own);
  }
  if (past_highest > 0) highest_ = std::max(highest_, static_cast<Code>(past_highest - 1));
  if (fractions != 0 || !may_be_calls_) {
    std::uint8_t* to = new_row(false);
    for (Index i = 0; i < width_; ++i) Dosages::set(to, i, row[i]);
    return;
  }
  std::uint8_t* to = new_row(true);
  const std::uint8_t* from = calls.data();
  for (Index at = 0, bytes = Calls::bytes(width_); at < bytes; ++at, from += 4) {
    to[at] = from[0] | from[1] << 2 | from[2] << 4 | from[3] << 6;
  }
}

void CodeStore::add_calls(const std::vector<std::uint8_t>& calls) {
  std::copy_n(calls.begin(), Calls::bytes(width_), new_row(true));
}

template <class Coding>
unsigned CodeStore::code(Row row, Index column) const {
  if constexpr (std::is_same_v<Coding, Calls>) return Calls::get(row.bytes, column);
  if (!row.is_calls) return Dosages::get(row.bytes, column);
  const unsigned call = Calls::get(row.bytes, column);
  return call == Calls::kMissing ? kMissingCode : call * unit_;
}

/// A byte of each of four rows holds four markers, and becomes a byte of each of their columns.
void CodeStore::transpose_calls(Range rows, std::uint8_t* packed) const {
  const Index bytes = shape().column_bytes();
  for (Index marker = 0; marker < width_; marker += 4) {
    const Index markers = std::min<Index>(4, width_ - marker);
    for (Index row = rows.first; row < rows.last; row += 4) {
      std::uint32_t square = 0;
      for (Index k = 0; k < std::min<Index>(4, rows.last - row); ++k) {
        square |= std::uint32_t{rows_[row + k].bytes[marker / 4]} << 8 * k;
      }
      // The corners of each 2 by 2 block change places, and then the corner blocks do.
      std::uint32_t swapped = (square ^ square >> 6) & 0x00CC00CCU;
      square ^= swapped | swapped << 6;
      swapped = (square ^ square >> 12) & 0x0000F0F0U;
      square ^= swapped | swapped << 12;
      for (Index k = 0; k < markers; ++k) packed[(marker + k) * bytes + row / 4] = square >> 8 * k;
    }
  }
}

template <class Coding>
void CodeStore::write_rows(Range rows, std::uint8_t* packed) const {
  const Index bytes = shape().column_bytes();
  if (!markers_in_rows_ && std::is_same_v<Coding, Calls>) {
    transpose_calls(rows, packed);
    return;
  }
  if (!markers_in_rows_) {
    for (Index marker = 0; marker < width_; ++marker) {
      std::uint8_t* to = packed + marker * bytes + Coding::bytes(rows.first);
      std::fill_n(to, Coding::bytes(rows.size()), 0);
      for (Index i = 0; i < rows.size(); ++i) {
        Coding::set(to, i, code<Coding>(rows_[rows.first + i], marker));
      }
    }
    return;
  }
  for (Index marker = rows.first; marker < rows.last; ++marker) {
    const Row row = rows_[marker];
    if (row.is_calls == all_calls_) {
      std::copy_n(row.bytes, bytes, packed + marker * bytes);
      continue;
    }
    for (Index i = 0; i < width_; ++i)
      Dosages::set(packed + marker * bytes, i, code<Dosages>(row, i));
  }
}

void CodeStore::move_to(std::uint8_t* packed) {
  const Range all{0, static_cast<Index>(rows_.size())};
  std::size_t freed = 0;
  for (Index group = 0; group < ceil_div(all.size(), kGroup); ++group) {
    const Range rows = all.piece(group, kGroup);
    with_coding(shape(), [&](auto coding) { write_rows<decltype(coding)>(rows, packed); });
    for (; freed < chunks_.size() && chunk_ends_[freed] <= rows.last; ++freed) {
      chunks_[freed] = std::vector<std::uint8_t>();
    }
  }
}

}  // namespace cubreed
