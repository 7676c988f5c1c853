#pragma once

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "core/base/portable.h"

namespace cubreed {

constexpr Index kPageBytes = 4096;
constexpr Index kHugePageBytes = Index{2} << 20;

/// Asks Linux to back newly allocated memory with huge pages, which makes the first write to it
/// several times faster.
inline void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] Index bytes) {
#ifdef __linux__
  const auto address = static_cast<Index>(reinterpret_cast<std::uintptr_t>(memory));
  const Index skipped = round_up(address, kPageBytes) - address;
  if (bytes < 2 * kHugePageBytes) return;
  madvise(static_cast<char*>(memory) + skipped, bytes - skipped - kPageBytes, MADV_HUGEPAGE);
#endif
}

}  // namespace cubreed
