#include "formats/pgen_reader.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <string>

#include "formats/code_store.h"
#include "formats/packed_columns.h"

namespace cubreed {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr unsigned kLowBits = 0x55;  // Of each of a byte's four calls.

unsigned bit(const std::uint8_t* bits, Index at) { return bits[at >> 3] >> (at & 7) & 1U; }

Index count_bits(unsigned byte) { return static_cast<Index>(std::bitset<8>(byte).count()); }

/// The low bit of each call that is 1.
unsigned heterozygotes(unsigned byte) { return byte & ~(byte >> 1) & kLowBits; }

void replace_call(std::uint8_t* calls, Index individual, unsigned call) {
  calls[individual >> 2] ^= (Calls::get(calls, individual) ^ call) << 2 * (individual & 3);
}

/// Each byte's eight bits, as the low bits of eight calls.
constexpr auto kSpread = [] {
  std::array<std::uint16_t, 256> spread{};
  for (unsigned byte = 0; byte < spread.size(); ++byte) {
    for (unsigned k = 0; k < 8; ++k) spread[byte] |= (byte >> k & 1U) << 2 * k;
  }
  return spread;
}();

/// Decodes one record at a time, a track after another. A .pgen's hard calls are coded as ours are.
class Decoder {
 public:
  Decoder(std::istream& file, const std::vector<PgenRecord>& records, Index individuals)
      : file_(file),
        records_(records),
        individuals_(individuals),
        bytes_(Calls::bytes(individuals)),
        calls_(bytes_ + 1),
        base_(bytes_ + 1),
        phase_(bytes_) {}

  /// Markers must come in rising order. The result holds until the next call.
  const std::uint8_t* calls(Index marker) {
    if (records_[marker].needs_base()) {
      Index base = marker;
      while (base > marker_ && records_[base].needs_base()) --base;
      if (base > marker_) decode_calls(base);
    }
    return decode_calls(marker);
  }

  /// Follows calls(). If `is_wanted` is false, it only passes over the track.
  const std::uint8_t* phase(const std::uint8_t* calls, bool is_wanted) {
    if (is_wanted) {
      // 0 and 2 give 0 and 1; a heterozygote is missing until its phase is found.
      std::transform(calls, calls + bytes_, phase_.begin(),
                     [](unsigned byte) { return (byte & kLowBits) * 3 | (byte >> 1 & kLowBits); });
    }
    if (!records_[marker_].has_phase()) return phase_.data();
    Index count = 0;
    for (Index k = 0; k < bytes_; ++k) count += count_bits(heterozygotes(calls[k]));
    // The first bit says whether the others tell who is phased, or are the phases themselves.
    const std::uint8_t* first = take(ceil_div(count + 1, 8));
    const bool is_partial = bit(first, 0) == 1;
    Index phased = 0;
    for (Index k = 1; is_partial && k <= count; ++k) phased += bit(first, k);
    const std::uint8_t* swapped = is_partial ? take(ceil_div(phased, 8)) : first;
    Index seen = 0;
    Index next = is_partial ? 0 : 1;
    for (Index k = 0; is_wanted && k < bytes_; ++k) {
      for (unsigned left = heterozygotes(calls[k]); left != 0; left &= left - 1) {
        if (is_partial && bit(first, ++seen) == 0) continue;
        phase_[k] ^= (left & ~(left - 1)) * (Calls::kMissing - bit(swapped, next++));
      }
    }
    return phase_.data();
  }

  /// Follows phase().
  const std::uint8_t* dosages(const std::uint8_t* calls) {
    dosages_.resize(Dosages::bytes(individuals_));
    constexpr unsigned kOfCall[] = {0, code_unit(2), 2 * code_unit(2), kMissingCode};
    for (Index i = 0; i < individuals_; ++i) {
      Dosages::set(dosages_.data(), i, kOfCall[Calls::get(calls, i)]);
    }
    list_dosage_owners();
    const auto count = static_cast<Index>(owners_.size());
    const std::uint8_t* values = take(Dosages::bytes(count));
    constexpr unsigned kOneAllele = 1 << 14;
    for (Index k = 0; k < count; ++k) {
      const unsigned value = Dosages::get(values, k);
      if (value == Dosages::kMissing) continue;
      if (value > 2 * kOneAllele) refuse();
      Dosages::set(dosages_.data(), owners_[k],
                   (value * code_unit(2) + kOneAllele / 2) / kOneAllele);
    }
    return dosages_.data();
  }

 private:
  [[noreturn]] void refuse() const {
    throw PgenError("is damaged at marker " + std::to_string(marker_ + 1) + ".");
  }

  void load(Index marker) {
    const PgenRecord& record = records_[marker];
    if (record.offset != position_) file_.seekg(record.offset);
    marker_ = marker;
    record_.resize(record.length);
    if (!file_.read(reinterpret_cast<char*>(record_.data()), record.length)) refuse();
    position_ = record.offset + record.length;
    at_ = record_.data();
    end_ = at_ + record.length;
  }

  const std::uint8_t* take(Index count) {
    if (count > end_ - at_) refuse();
    at_ += count;
    return at_ - count;
  }

  /// Seven bits a byte, the low ones first, until a byte whose top bit is clear.
  Index take_varint() {
    Index value = 0;
    for (int shift = 0; shift < 35; shift += 7) {
      const Index byte = *take(1);
      value |= (byte & 127) << shift;
      if (byte < 128) return value;
    }
    refuse();
  }

  /// Calls `visit(individual, call)` for each entry of a "difflist". Its entries are in groups of
  /// 64, with each group's first individual in full and the others as steps.
  template <class Visit>
  void take_list(bool has_calls, const Visit& visit) {
    constexpr Index kGroup = 64;
    const Index count = take_varint();
    if (count == 0) return;
    const Index groups = ceil_div(count, kGroup);
    // PLINK 2 takes the bytes that hold the count of individuals, so 256 of them take two.
    int width = 1;
    while (individuals_ >= Index{1} << 8 * width) ++width;
    const std::uint8_t* firsts = take(groups * width);
    take(groups - 1);  // The groups' sizes, which serve a search.
    const std::uint8_t* calls = take(has_calls ? Calls::bytes(count) : 0);
    Index individual = 0;
    for (Index k = 0; k < count; ++k) {
      if (k % kGroup == 0) {
        individual = 0;
        for (int byte = 0; byte < width; ++byte) individual |= Index{*firsts++} << 8 * byte;
      } else {
        individual += take_varint();
      }
      if (individual >= individuals_) refuse();
      visit(individual, has_calls ? Calls::get(calls, k) : 0);
    }
  }

  /// The two commonest calls, and a bit for each individual that picks the higher.
  void take_two_calls(std::uint8_t* to) {
    const unsigned pair = *take(1);
    const unsigned lower = pair >> 2;
    const unsigned step = pair & 3;
    if (step == 0 || lower + step > 3) refuse();
    const Index count = ceil_div(individuals_, 8);
    const std::uint8_t* bits = take(count);
    for (Index k = 0; k < count; ++k) Dosages::set(to, k, lower * 0x5555 + step * kSpread[bits[k]]);
  }

  const std::uint8_t* decode_calls(Index marker) {
    load(marker);
    const PgenRecord& record = records_[marker];
    const int compression = record.compression();
    if (compression == 5 || (record.needs_base() && !has_base_)) refuse();
    has_base_ = true;
    std::uint8_t* to = record.needs_base() ? calls_.data() : base_.data();
    if (compression == 0) {
      std::memcpy(to, take(bytes_), bytes_);
    } else if (compression == 1) {
      take_two_calls(to);
    } else if (record.needs_base()) {
      std::memcpy(to, base_.data(), bytes_);
    } else {
      std::fill_n(to, bytes_, (compression - 4) * kLowBits);
    }
    if (compression != 0) {
      take_list(true,
                [to](Index individual, unsigned call) { replace_call(to, individual, call); });
    }
    if (compression == 3) {  // 0 and 2 change places.
      std::transform(to, to + bytes_, to,
                     [](unsigned byte) { return byte ^ (~byte & kLowBits) << 1; });
    }
    to[bytes_ - 1] &= used_bits(individuals_);
    return to;
  }

  void list_dosage_owners() {
    owners_.clear();
    const int form = records_[marker_].dosage_form();
    if (form == 1) {
      take_list(false, [this](Index individual, unsigned) { owners_.push_back(individual); });
    } else if (form != 0) {
      const std::uint8_t* bits = form == 3 ? take(ceil_div(individuals_, 8)) : nullptr;
      owners_.resize(individuals_);
      Index count = 0;
      for (Index i = 0; i < individuals_; ++i) {
        owners_[count] = i;
        count += form == 3 ? bit(bits, i) : 1;
      }
      owners_.resize(count);
    }
  }

  std::istream& file_;
  const std::vector<PgenRecord>& records_;
  Index individuals_;
  Index bytes_;
  Index marker_ = -1;    // The last that was loaded.
  Index position_ = -1;  // Of the file.
  Bytes record_;
  const std::uint8_t* at_ = nullptr;
  const std::uint8_t* end_ = nullptr;
  // These two have a spare byte, since take_two_calls() writes two at a time.
  Bytes calls_;
  Bytes base_;  // The last marker's calls that were not stored as differences.
  bool has_base_ = false;
  Bytes phase_;
  Bytes dosages_;
  std::vector<Index> owners_;  // The individuals that have a dosage.
};

}  // namespace

void read_pgen(std::istream& file, const std::vector<PgenRecord>& records, Index individuals,
               const Selection& selection, const std::function<void(double)>& progress,
               const PgenOutput& output) {
  Decoder decoder(file, records, individuals);
  const std::vector<int>& kept = selection.individuals;
  const auto markers = static_cast<Index>(selection.markers.size());
  for (Index k = 0; k < markers; ++k) {
    const Index marker = selection.markers[k];
    if (records[marker].has_further_alleles()) {
      throw PgenError("has calls of more alleles than are listed for marker " +
                      std::to_string(marker + 1) + ".");
    }
    const std::uint8_t* calls = decoder.calls(marker);
    if (output.phase != nullptr) {
      keep<Calls>(decoder.phase(calls, true), individuals, kept, k, output.phase);
    } else if (output.as_dosages) {
      decoder.phase(calls, false);
    }
    if (output.as_dosages) {
      keep<Dosages>(decoder.dosages(calls), individuals, kept, k, output.codes);
    } else {
      keep<Calls>(calls, individuals, kept, k, output.codes);
    }
    progress(static_cast<double>(k + 1) / static_cast<double>(markers));
  }
}

}  // namespace cubreed
