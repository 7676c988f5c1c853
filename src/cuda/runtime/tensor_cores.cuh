#pragma once

namespace cubreed::cuda {

/// sums (16 by 8) += a (16 by 32 bytes) * b (32 by 8 signed bytes), as the fragments of PTX's mma.
__device__ inline void multiply_bytes(const unsigned (&a)[4], const unsigned (&b)[2],
                                      int (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(sums[k % 2 * 2]), "+r"(sums[k % 2 * 2 + 1])
        : "r"(a[k]), "r"(b[k / 2]));
  }
#endif
}

}  // namespace cubreed::cuda
