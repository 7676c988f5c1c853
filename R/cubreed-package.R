#' @section Where to start:
#' `vignette("cubreed")` goes from genotype files to a mating list, and
#' `vignette(package = "cubreed")` lists the others. The main steps are [read_genotypes()] and
#' [read_phenotypes()]; [fit_bayes()] or [fit_blup()]; [breeding_values()] and
#' [predict()][predict.cubreed_fit]; and [grm()] and [plan_matings()]. `vignette("mixed-models")`
#' has pedigrees and correlated traits, `vignette("trials")` plots and hybrids, and
#' `vignette("batches")` the checks before a fit and the lists after it.
#'
#' @section Devices and threads:
#' `device` is `"auto"`, `"cpu"`, `"cuda"` for the first GPU, or a GPU by its number in
#' [cuda_info()], as in `"cuda:2"`. Only `"auto"` ever falls back to the CPU.
#'
#' `"auto"` estimates the job's time on each device from its size and `threads`. It takes the first
#' GPU if that is the faster and has enough free memory. The estimate always counts a second to
#' start CUDA, and up to another for its libraries, so the choice does not depend on what ran
#' before. For many small jobs in one session, `"cuda"` can therefore be faster. To repeat a result
#' to the last bit on another machine or with other `threads`, name the device as well as the seed.
#'
#' `threads` defaults to the option `cubreed.threads`, or else [parallelly::availableCores()] within
#' any CPU quota of the job.
#' Floating-point matrix products on the CPU use R's BLAS, and are only as fast as it is. OpenBLAS
#' follows `threads`, which can then change the last digits of a result; any other BLAS keeps its
#' own setting.
#'
#' Five options are meant for testing. `cubreed.instruction_set` names the CPU's kernels in place
#' of the fastest: `"portable"`, `"avx2"`, `"avx512"`, `"amx"`, `"neon"` or `"neon_dot"`.
#' `cubreed.tile` sets the side of the tiles that matrices are made in, a multiple of 16, and keeps
#' inputs from staying on the GPU. `cubreed.batch` caps the traits or folds that are sampled
#' together.
#' `cubreed.solver` names the solver of [fit_blup()] in place of the fastest: `"equations"`,
#' `"covariance"`, `"spectral"` or `"iterative"`. One that cannot take the model is an error.
#' `cubreed.approximation = list()` makes the iterative solver's reliabilities approximate at any
#' size.
#'
#' @section Several machines:
#' Once a [future::plan()] other than `sequential` is set, its workers run the traits and chains of
#' [fit_bayes()] and [extend_fit()], the traits of [fit_gblup()] and, unless they are correlated, of
#' [fit_blup()] and [forward_validate()], the folds of [cross_validate()], and the strips of
#' [write_grm()]. Each worker gets the genotypes once, with an even assignment of tasks. With the
#' same seed on like hardware, the result is that of one machine to the last bit; where the CPU's
#' BLAS is used, give `threads` too. The option `cubreed.workers` caps the number of workers, and 0
#' keeps all work in this process.
#'
#' A trait's chains are split only if there are at least two workers for each trait, and for GPUs
#' only into groups of 16 or more. Workers on one host divide its GPUs and cores; a `threads`
#' that is given is for each worker. This process needs no GPU. Progress is signalled through the
#' progressr package. CUDA cannot be used in forked workers (`multicore`): use `multisession`.
#'
#' `vignette("clusters")` has the details, and a template for Slurm.
#'
#' @section Conditions:
#' Every error has the class `cubreed_error` and a narrower one, `cubreed_error_<kind>`. Warnings
#' and messages are named in the same way, as in `cubreed_warning_convergence`.
#'
#' | Kind | Cause |
#' |---|---|
#' | `argument` | An argument is misspelt or has a wrong value. |
#' | `usage` | A shell command is misspelt or incomplete. |
#' | `file` | A file is absent, damaged or ambiguous. |
#' | `merged` | Codes in a file, such as 1.1 and 1.10, are equal as numbers (a `file` warning). |
#' | `ids` | IDs are absent or repeated, or do not match. |
#' | `genotypes` | Allele counts are out of range, or no marker varies. |
#' | `markers` | Markers or their alleles do not match. |
#' | `pedigree` | A pedigree has a loop, two sets of parents, a wrong sex or unclear columns. |
#' | `data` | A table is not numeric, or has too few rows or a missing value. |
#' | `relationship` | A relationship matrix is not square, named, finite, symmetric or definite. |
#' | `formula` | The formula cannot be fitted, or has too many columns or variances. |
#' | `records` | The trait, the covariates or the weights cannot be used. |
#' | `dropped` | Individuals, markers or calls were left out (a message). |
#' | `call_rate` | Individuals lack many of their calls (a warning). |
#' | `shrunken` | Missing calls have shrunken some relationships (no error). |
#' | `chromosomes` | Some markers are, or seem to be, on sex chromosomes (no error). |
#' | `map` | Markers have no chromosome or position. |
#' | `folds` | The folds or focal individuals of a validation cannot be used, or say little. |
#' | `checkpoint` | A checkpoint is damaged, or is of another job. |
#' | `version` | A stored object is in a format that only a later cubreed knows. |
#' | `damaged` | The parts of a fit, genotypes, a plan or a problem disagree, as after an edit. |
#' | `worker` | A worker could not be launched, has died, or cannot run cubreed. |
#' | `program` | Beagle is not installed, or has failed. |
#' | `fitness` | A fitness function returned something other than numbers. |
#' | `candidates` | The candidates' merit or sex cannot be used. |
#' | `infeasible` | No choice of parents meets the constraints. |
#' | `device` | The device cannot be used. |
#' | `memory` | The problem is too large for the device, the host or the job's limit. |
#' | `numerical` | A chain left the finite numbers, or a matrix cannot be factorised. |
#' | `convergence` | The chains are too short, or REML did not settle (a warning). |
#' | `likelihood` | A fit has no restricted likelihood, or fits cannot be compared by theirs. |
#' | `variance` | A variance is zero or unidentified, or a covariance is singular (no error). |
#' | `prior` | The genetic variance owes more to its prior than to the data (a message). |
#' @keywords internal
#' @useDynLib cubreed, .registration = TRUE
#' @importFrom Rcpp evalCpp
#' @importFrom rlang %||% caller_arg caller_env .data
"_PACKAGE"
