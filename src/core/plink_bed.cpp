#include "core/plink_bed.h"

#include <fstream>

#include "core/errors.h"

namespace cubreed {
namespace {

constexpr int kHeaderBytes = 3;

/// PLINK's 00, 01, 10 and 11 are two copies, a missing call, one copy and none.
std::uint8_t to_counts(unsigned byte) { return (~byte & 0xAAU) | ((byte ^ byte >> 1) & 0x55U); }

}  // namespace

BedEdge read_bed(const std::string& path, const GenotypeShape& shape, Team& team,
                 std::uint8_t* packed) {
  std::ifstream file(path, std::ios::binary);
  file.seekg(kHeaderBytes);
  const Index bytes = shape.column_bytes();
  const int last_shift = 2 * static_cast<int>((shape.individuals - 1) % 4);
  const unsigned used_bits = (4U << last_shift) - 1;
  BedEdge edge{false, last_shift > 0};
  unsigned first_padding = 0;
  for (Index marker = 0; marker < shape.markers; ++marker) {
    std::uint8_t* column = packed + marker * bytes;
    if (!file.read(reinterpret_cast<char*>(column), bytes)) {
      throw FileError("Reading " + path + " failed at marker " + std::to_string(marker + 1) + ".");
    }
    const unsigned last = column[bytes - 1];
    if (marker == 0) first_padding = last & ~used_bits;
    edge.calls_in_padding |= (last & ~used_bits) != first_padding;
    edge.last_is_padding &= last >> last_shift == 0;
    for (Index at = 0; at < bytes; ++at) column[at] = to_counts(column[at]);
    column[bytes - 1] &= used_bits;
    team.poll();
  }
  return edge;
}

}  // namespace cubreed
