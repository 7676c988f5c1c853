#include "cpu/sweep/directory.h"

#include <cstring>
#include <utility>

namespace cubreed::cpu {
namespace {

static_assert(kStrip <= 256 && kBlock <= 256, "A MissingCall has a byte for each.");

/// One marker's missing calls that are yet to be listed. The low bit of each one's field is set.
struct Flags {
  std::uint32_t words[kWords];
};

/// Moves up to four of the calls that are in the given half of their byte from `flags` to `places`,
/// and returns how many.
int take_calls(Flags& flags, int half, std::uint8_t* places) {
  const std::uint32_t in_half = 0x05050505U << 4 * half;
  unsigned words = 0;
  for (int w = 0; w < kWords; ++w)
    words |= static_cast<unsigned>((flags.words[w] & in_half) != 0) << w;
  int count = 0;
  while (words != 0 && count < 4) {
    const int w = __builtin_ctz(words);
    const int bit = __builtin_ctz(flags.words[w] & in_half);
    places[count++] = MissingRow::kUsed | (bit / 2 % 2 * kLineBytes + 4 * w + bit / 8);
    flags.words[w] ^= 1U << bit;
    words ^= static_cast<unsigned>((flags.words[w] & in_half) == 0) << w;
  }
  return count;
}

/// Makes MissingRows for one group of markers and one half of the bytes, while they are full
/// enough.
void take_rows(Flags* flags, int group, int half, std::vector<MissingRow>& rows) {
  Flags* const own = flags + group * MissingRow::kMarkers;
  for (;;) {
    Flags left[MissingRow::kMarkers];
    std::memcpy(left, own, sizeof left);
    MissingRow row{{}, static_cast<std::uint8_t>(group), static_cast<std::uint8_t>(half)};
    int count = 0;
    for (int k = 0; k < MissingRow::kMarkers; ++k)
      count += take_calls(left[k], half, row.places[k]);
    if (count < MissingRow::kFewestCalls) return;
    std::memcpy(own, left, sizeof left);
    rows.push_back(row);
  }
}

}  // namespace

Directory::Directory(const Panel& panel, Index strips, Team& team)
    : strips_(strips), entries_(panel.blocks() * strips), missing_(panel.blocks()) {
  team.for_each(panel.blocks(), [&](Index block) { list_block(panel, block); });
}

StripRun Directory::run(Index block, Index next_block, Range own, Index first,
                        const double* centre) const {
  const Range strips = Range{first, own.last}.piece(0, kLongestRun);
  const Strip& next = strips.last < own.last ? at(block, strips.last) : at(next_block, own.first);
  prefetch_bytes(&next, (strips.size() + 1) * Index{sizeof next});
  return {&at(block, first), static_cast<int>(strips.size()), centre + block * kBlock, 0, &next};
}

void Directory::list_block(const Panel& panel, Index block) {
  Strip* const own = &entries_[block * strips_];
  MissingCalls missing;
  for (Index strip = 0; strip < strips_; ++strip) {
    own[strip].codes = panel.strip(block, strip);
    if (!panel.has_dosages()) missing.add(own[strip], panel.kernels().takes_missing_rows);
  }
  missing.singles.resize(missing.singles.size() + kMissingAtOnce);
  missing_[block] = missing;  // A copy has no spare capacity.
  const MissingCall* singles = missing_[block].singles.data();
  const MissingRow* rows = missing_[block].rows.data();
  for (Index strip = 0; strip < strips_; ++strip) {
    own[strip].singles = std::exchange(singles, singles + own[strip].single_count);
    own[strip].rows = std::exchange(rows, rows + own[strip].row_count);
  }
}

void Directory::MissingCalls::add(Strip& strip, bool with_rows) {
  const std::size_t earlier_singles = singles.size();
  const std::size_t earlier_rows = rows.size();
  Flags flags[kBlock];
  std::memcpy(flags, strip.codes, sizeof flags);
  std::uint32_t any = 0;
  for (Flags& marker : flags) {
    for (std::uint32_t& word : marker.words) any |= word &= word >> 1 & 0x55555555U;
  }
  if (any == 0) return;
  for (int at = 0; with_rows && at < 2 * kBlock / MissingRow::kMarkers; ++at) {
    take_rows(flags, at / 2, at % 2, rows);
  }
  // In this order neighbours are seldom of one marker, so their sums do not wait for each other.
  for (int w = 0; w < kWords; ++w) {
    for (int marker = 0; marker < kBlock; ++marker) {
      for (std::uint32_t left = flags[marker].words[w]; left != 0; left &= left - 1) {
        singles.push_back({static_cast<std::uint8_t>(__builtin_ctz(left) / 2 * kWords + w),
                           static_cast<std::uint8_t>(marker)});
      }
    }
  }
  strip.single_count = static_cast<int>(singles.size() - earlier_singles);
  strip.row_count = static_cast<int>(rows.size() - earlier_rows);
}

}  // namespace cubreed::cpu
