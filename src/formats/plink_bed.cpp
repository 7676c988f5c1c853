#include "formats/plink_bed.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <string_view>
#include <vector>

#include "core/base/errors.h"
#include "formats/packed_columns.h"

namespace cubreed {
namespace {

constexpr std::string_view kHeader = "\x6c\x1b\x01";

/// PLINK's 00, 01, 10 and 11 are two copies, a missing call, one copy and none.
template <class Word>
Word to_counts(Word codes) {
  const auto low = static_cast<Word>(0x5555555555555555U);
  return (~codes & ~low) | ((codes ^ codes >> 1) & low);
}

std::uint8_t from_counts(unsigned byte) { return (~byte & 0xAAU) | (~(byte ^ byte >> 1) & 0x55U); }

void recode_as_counts(std::uint8_t* column, Index bytes) {
  Index at = 0;
  for (std::uint64_t word = 0; at + 8 <= bytes; at += 8) {
    std::memcpy(&word, column + at, 8);
    word = to_counts(word);
    std::memcpy(column + at, &word, 8);
  }
  std::transform(column + at, column + bytes, column + at, to_counts<std::uint8_t>);
}

}  // namespace

BedEdge read_bed(const std::string& path, Index individuals, const Selection& selection,
                 const std::function<void(double)>& progress, std::uint8_t* packed) {
  std::ifstream file(path, std::ios::binary);
  const Index bytes = Calls::bytes(individuals);
  const auto kept = static_cast<Index>(selection.individuals.size());
  const auto markers = static_cast<Index>(selection.markers.size());
  const unsigned used = used_bits(individuals);
  BedEdge edge{false, used > 3};
  unsigned first_padding = 0;
  std::vector<std::uint8_t> whole(bytes);
  for (Index k = 0; k < markers; ++k) {
    const Index marker = selection.markers[k];
    std::uint8_t* to = packed + k * Calls::bytes(kept);
    std::uint8_t* column = kept == individuals ? to : whole.data();
    if (k == 0 || marker != selection.markers[k - 1] + 1) {
      file.seekg(static_cast<Index>(kHeader.size()) + marker * bytes);
    }
    if (!file.read(reinterpret_cast<char*>(column), bytes)) {
      throw FileError("Reading " + path + " failed at marker " + std::to_string(marker + 1) + ".");
    }
    const unsigned last = column[bytes - 1];
    if (k == 0) first_padding = last & ~used;
    edge.calls_in_padding |= (last & ~used) != first_padding;
    edge.last_is_padding &= (last & ~(used >> 2)) == 0;
    recode_as_counts(column, bytes);
    column[bytes - 1] &= used;
    if (column != to) keep<Calls>(column, individuals, selection.individuals, k, packed);
    progress(static_cast<double>(k + 1) / static_cast<double>(markers));
  }
  return edge;
}

void write_bed(const std::string& path, const GenotypeView& genotypes) {
  std::ofstream file(path, std::ios::binary);
  file << kHeader;
  std::vector<std::uint8_t> column(genotypes.column_bytes());
  for (Index marker = 0; file && marker < genotypes.markers; ++marker) {
    std::transform(genotypes.column(marker), genotypes.column(marker + 1), column.begin(),
                   from_counts);
    column.back() &= used_bits(genotypes.individuals);
    file.write(reinterpret_cast<const char*>(column.data()), genotypes.column_bytes());
  }
  file.close();
  if (!file) throw FileError("The disk may be full.");
}

}  // namespace cubreed
