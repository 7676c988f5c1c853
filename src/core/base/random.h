#pragma once

#include <cmath>
#include <cstdint>
#include <string>

#include "core/base/portable.h"

namespace cubreed {

/// What a random number is drawn for. These values select the random streams, so renumbering one
/// would change the results of every seed: only add new ones.
enum class Purpose : std::uint32_t {
  kStart = 0,
  kCoefficient = 1,
  kLevel = 2,
  kShift = 3,
  kInclusion = 4,
  kEffect = 5,
  kParameter = 6,
  kLocusVariance = 7,
  kFrequency = 8,
  kFounder = 9,
  kCrossover = 10,
  kMissingCall = 11,
  kQtl = 12,
  kEnvironment = 13,
  kSex = 14,
  kFirstMembers = 15,
  kBreeding = 16,
  kSearch = 17,
  kLocusTotal = 18,
  kLiability = 19,
  kProposal = 20,
  kAcceptance = 21,
  kUniform = 22,
  kDrift = 23,
  kDirection = 24,
  kJointMove = 25,
  kRescaling = 26,
  kSimulated = 27,
  kVisit = 28,
  kSwap = 29,
  kPattern = 30,
  kColumn = 31,
  kGap = 32,
  kPadding = 33,
  kSplit = 34,
  kCovariance = 36,
};

struct RandomKey {
  std::uint32_t seed = 0;
  std::uint32_t label = 0;
};

/// Combines a seed with a label, such as a trait's name, so that each label has its own streams.
/// The label enters as its 32-bit FNV-1a hash.
inline RandomKey random_key(std::int32_t seed, const std::string& label) {
  std::uint32_t hash = 2166136261U;
  for (const char byte : label) hash = (hash ^ static_cast<unsigned char>(byte)) * 16777619U;
  return {static_cast<std::uint32_t>(seed), hash};
}

/// A stream of random numbers from the counter-based generator Philox4x32-10 (Salmon et al. 2011).
/// The key, chain, iteration, purpose and index identify a stream, so its numbers are the same
/// whichever thread or device draws them. Each uniform or normal draw advances the counter by one.
class RandomStream {
 public:
  struct Words {
    std::uint32_t a, b, c, d;
  };

  CUBREED_SHARED RandomStream(RandomKey key, int chain, int iteration, Purpose purpose, Index index)
      : key_(key),
        counter_{0, static_cast<std::uint32_t>(index), static_cast<std::uint32_t>(iteration),
                 static_cast<std::uint32_t>(chain) << 8 | static_cast<std::uint32_t>(purpose)} {}

  /// Draws a number in the open interval (0, 1).
  CUBREED_SHARED double uniform() {
    const Words bits = next();
    return to_unit(bits.a, bits.b);
  }

  /// Draws four times 32 bits, for a caller that needs many numbers and few digits.
  CUBREED_SHARED Words words() { return next(); }

  /// Draws a whole number from zero up to, but not including, `limit`.
  CUBREED_SHARED Index below(Index limit) {
    return static_cast<Index>(uniform() * static_cast<double>(limit));
  }

  CUBREED_SHARED double normal() {
    const Words bits = next();
    return sqrt(-2 * log(to_unit(bits.a, bits.b))) * cos(kTwoPi * to_unit(bits.c, bits.d));
  }

  struct Normals {
    double first, second;
  };

  /// Two independent draws for little more than the cost of one. The first is normal()'s.
  CUBREED_SHARED Normals two_normals() {
    const Words bits = next();
    const double radius = sqrt(-2 * log(to_unit(bits.a, bits.b)));
    const double angle = kTwoPi * to_unit(bits.c, bits.d);
    return {radius * cos(angle), radius * sin(angle)};
  }

  /// Uses the gamma sampler of Marsaglia and Tsang (2000), which needs `df` to be 2 or more.
  CUBREED_SHARED double chi_square(double df) {
    const double d = df / 2 - 1.0 / 3;
    for (;;) {
      const double z = normal();
      const double log_u = log(uniform());
      const double root = 1 + z / sqrt(9 * d);
      const double v = root * root * root;
      if (v > 0 && log_u < z * z / 2 + d * (1 - v + log(v))) return 2 * d * v;
    }
  }

 private:
  static constexpr double kTwoPi = 6.283185307179586;

  CUBREED_SHARED static double to_unit(std::uint32_t high, std::uint32_t low) {
    const auto bits = static_cast<std::int64_t>(std::uint64_t{high} << 20 | low >> 12);
    return (static_cast<double>(bits) + 0.5) * 0x1p-52;
  }

  CUBREED_SHARED Words next() {
    Words x = counter_;
    RandomKey key = key_;
    ++counter_.a;
    for (int round = 0; round < 10; ++round) {
      const std::uint64_t first = std::uint64_t{0xD2511F53U} * x.a;
      const std::uint64_t second = std::uint64_t{0xCD9E8D57U} * x.c;
      x = {static_cast<std::uint32_t>(second >> 32) ^ x.b ^ key.seed,
           static_cast<std::uint32_t>(second),
           static_cast<std::uint32_t>(first >> 32) ^ x.d ^ key.label,
           static_cast<std::uint32_t>(first)};
      key.seed += 0x9E3779B9U;
      key.label += 0xBB67AE85U;
    }
    return x;
  }

  RandomKey key_;
  Words counter_;
};

/// Normal deviates, two for each step of a stream.
class NormalStream {
 public:
  CUBREED_SHARED explicit NormalStream(RandomStream random) : random_(random) {}

  CUBREED_SHARED double next() {
    has_second_ = !has_second_;
    if (has_second_) pair_ = random_.two_normals();
    return has_second_ ? pair_.first : pair_.second;
  }

 private:
  RandomStream random_;
  RandomStream::Normals pair_{};
  bool has_second_ = false;
};

/// Numbers of 32 bits in (0, 1), four for each step of a stream.
class CoarseUniforms {
 public:
  CUBREED_SHARED explicit CoarseUniforms(RandomStream random) : random_(random) {}

  CUBREED_SHARED double next() {
    left_ = used_++ % 4 == 0 ? random_.words() : RandomStream::Words{left_.b, left_.c, left_.d, 0};
    return (left_.a + 0.5) * 0x1p-32;
  }

 private:
  RandomStream random_;
  RandomStream::Words left_{};
  int used_ = 0;
};

}  // namespace cubreed
