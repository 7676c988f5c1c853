#' @section Devices and threads:
#' `device` is `"auto"`, `"cpu"` or `"cuda"`. `"auto"` takes the GPU if [cuda_info()] finds one with
#' enough free memory, and otherwise the CPU; `"cuda"` never falls back. The first visible GPU is
#' used: choose it with the environment variable `CUDA_VISIBLE_DEVICES`.
#'
#' `threads` defaults to the option `cubreed.threads`, or else [parallelly::availableCores()]. It
#' never changes a result. The CPU's fastest instruction set is used, unless the option
#' `cubreed.instruction_set` names one: `"portable"` or `"avx2"`.
#'
#' @section Conditions:
#' Every error has the class `cubreed_error` and a narrower one, `cubreed_error_<kind>`. Warnings
#' and messages are named in the same way, as in `cubreed_warning_convergence`.
#'
#' | Kind | Cause |
#' |---|---|
#' | `argument` | An argument is misspelt or has a wrong value. |
#' | `file` | A file is absent, damaged or ambiguous. |
#' | `ids` | IDs are absent or repeated, or do not match. |
#' | `genotypes` | Allele counts are out of range, or no marker varies. |
#' | `markers` | Markers or their alleles do not match. |
#' | `formula` | The formula cannot be fitted. |
#' | `records` | The trait, the covariates or the weights cannot be used. |
#' | `device` | The device cannot be used. |
#' | `memory` | The problem is too large for the device or the host. |
#' | `numerical` | A chain left the finite numbers. |
#' | `convergence` | The chains are too short (a warning). |
#' @keywords internal
#' @useDynLib cubreed, .registration = TRUE
#' @importFrom Rcpp evalCpp
#' @importFrom rlang %||% caller_arg caller_env
"_PACKAGE"
