#include "formats/pgen_index.h"

#include <algorithm>
#include <string>

#include "core/genotypes/genotype_view.h"

namespace cubreed {
namespace {

constexpr Index kBlock = 1 << 16;  // Markers.
constexpr Index kFixedHeaderBytes = 12;

[[noreturn]] void refuse_truncated() { throw PgenError("is truncated."); }

std::vector<std::uint8_t> read_bytes(std::istream& header, Index count) {
  std::vector<std::uint8_t> bytes(count);
  if (!header.read(reinterpret_cast<char*>(bytes.data()), count)) refuse_truncated();
  return bytes;
}

std::uint64_t little_endian(const std::uint8_t* bytes, int count) {
  std::uint64_t value = 0;
  while (count-- > 0) value = value << 8 | bytes[count];
  return value;
}

void check_count(std::uint64_t found, Index expected, const std::string& noun) {
  if (found != static_cast<std::uint64_t>(expected)) {
    throw PgenError("has " + std::to_string(found) + " " + noun + ", but " +
                    std::to_string(expected) + " are listed beside it.");
  }
}

/// The header's twelfth byte.
struct HeaderLayout {
  unsigned bits;

  bool is_known() const { return (bits & 8) == 0; }
  bool has_byte_types() const { return (bits & 4) != 0; }
  int length_bytes() const { return static_cast<int>(bits & 3) + 1; }
  /// Counts of alleles, and flags for provisional reference alleles. The .pvar has both.
  Index unused_bytes(Index markers) const {
    return (bits >> 4 & 3) * markers + (bits >> 6 == 3 ? ceil_div(markers, 8) : 0);
  }
};

/// Modes 2, 3 and 4 have calls; calls and dosages; and those with phased dosages.
std::vector<PgenRecord> fixed_records(int mode, Index start, Index individuals, Index markers) {
  constexpr std::uint8_t kTypes[] = {0x00, 0x40, 0xC0};
  const Index length = Calls::bytes(individuals) + (mode - 2) * Dosages::bytes(individuals);
  std::vector<PgenRecord> records(markers);
  for (Index k = 0; k < markers; ++k) records[k] = {start + k * length, length, kTypes[mode - 2]};
  return records;
}

std::vector<PgenRecord> varying_records(std::istream& header, HeaderLayout layout, Index markers,
                                        Index file_bytes) {
  const Index blocks = ceil_div(markers, kBlock);
  const auto starts = read_bytes(header, 8 * blocks);
  std::vector<PgenRecord> records;
  for (Index block = 0; block < blocks; ++block) {
    const Index count = std::min(kBlock, markers - block * kBlock);
    const auto types = read_bytes(header, layout.has_byte_types() ? count : ceil_div(count, 2));
    const int width = layout.length_bytes();
    const auto lengths = read_bytes(header, count * width);
    read_bytes(header, layout.unused_bytes(count));
    const std::uint64_t start = little_endian(&starts[8 * block], 8);
    if (start > static_cast<std::uint64_t>(file_bytes)) refuse_truncated();
    auto offset = static_cast<Index>(start);
    for (Index k = 0; k < count; ++k) {
      const auto length = static_cast<Index>(little_endian(&lengths[k * width], width));
      const int type = layout.has_byte_types() ? types[k] : types[k / 2] >> 4 * (k % 2) & 15;
      records.push_back({offset, length, static_cast<std::uint8_t>(type)});
      offset += length;
    }
  }
  return records;
}

}  // namespace

std::vector<PgenRecord> read_pgen_index(std::istream& header, Index individuals, Index markers,
                                        Index file_bytes) {
  const auto start = read_bytes(header, kFixedHeaderBytes);
  if (start[0] != 0x6C || start[1] != 0x1B) throw PgenError("does not start as a .pgen does.");
  const int mode = start[2];
  const bool is_fixed = mode >= 2 && mode <= 4;
  const HeaderLayout layout{start[11]};
  // The lowest bit marks extensions, which can be ignored. 0x30 is the mode of a .pgen.pgi.
  if ((!is_fixed && (mode & ~1) != 0x10 && (mode & ~1) != 0x30) || !layout.is_known()) {
    throw PgenError("is stored in a mode that is not known.");
  }
  check_count(little_endian(&start[3], 4), markers, "markers");
  check_count(little_endian(&start[7], 4), individuals, "individuals");
  std::vector<PgenRecord> records =
      is_fixed ? fixed_records(mode, kFixedHeaderBytes + layout.unused_bytes(markers), individuals,
                               markers)
               : varying_records(header, layout, markers, file_bytes);
  for (const PgenRecord& record : records) {
    if (record.offset + record.length > file_bytes) refuse_truncated();
  }
  return records;
}

}  // namespace cubreed
