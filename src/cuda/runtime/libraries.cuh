#pragma once

#include <cublas_v2.h>
#include <cusolverDn.h>

// cuBLAS and cuSOLVER are large, and may be absent where the package is loaded, so each is opened
// at its first use. That throws DeviceError if it cannot be.
namespace cubreed::cuda {

struct Cublas {
  decltype(&cublasCreate_v2) create;
  decltype(&cublasDestroy_v2) destroy;
  decltype(&cublasSetStream_v2) set_stream;
  decltype(&cublasDgemm_v2) gemm;
  decltype(&cublasDsyrk_v2) syrk;
  decltype(&cublasDtrsm_v2) trsm;
  cublasStatus_t (*gemm_ex)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                            const void*, const void*, cudaDataType, int, const void*, cudaDataType,
                            int, const void*, void*, cudaDataType, int, cublasComputeType_t,
                            cublasGemmAlgo_t);
};

struct Cusolver {
  decltype(&cusolverDnCreate) create;
  decltype(&cusolverDnDestroy) destroy;
  decltype(&cusolverDnSetStream) set_stream;
  decltype(&cusolverDnDpotrf_bufferSize) potrf_work;
  decltype(&cusolverDnDpotrf) potrf;
  decltype(&cusolverDnDpotri_bufferSize) potri_work;
  decltype(&cusolverDnDpotri) potri;
  decltype(&cusolverDnXsyevdx_bufferSize) syevdx_work;
  decltype(&cusolverDnXsyevdx) syevdx;
};

const Cublas& cublas();
const Cusolver& cusolver();

void check(cublasStatus_t status, const char* doing);
void check(cusolverStatus_t status, const char* doing);

}  // namespace cubreed::cuda
