# Decides whether a model's errors are approximate (R/reml_approximate_errors.R), and what that
# takes. It depends on the model's size, and not on the device or the clock. Each `model` here is in
# the form that iterative_model() gives.
#
# options(cubreed.approximation) is for checks of the method. It makes the iterative solver's errors
# approximate at any size, and is a list that may replace any part of approximation_effort().

# The iterative solver's exact errors take a solve for each effect. They are worked out if the
# number of effects, times the cells that an iteration visits, is no more than this.
most_exact_error_work <- 1e8

# The markers' equations are at most this large. They take the square of their size in products for
# each genotyped individual and column, and are made smaller to keep within `most_marker_products`.
most_marker_components <- 16384
most_marker_products <- 4.5e14

has_exact_errors <- function(system) {
  !is_iterative(system) || !needs_approximation(system$model, system$relations)
}

needs_approximation <- function(model, relations) {
  sizes <- approximation_sizes(model, relations)
  effects <- model$coefficients + sizes$effects
  # A packed call, or a cell of a dense relation, takes far less time than an effect.
  calls <- sizes$genotyped * sizes$markers * sizes$columns
  dense <- sum(dense_levels(model, relations, is_exact = FALSE)^2)
  iteration <- effects + sizes$observations + calls / 200 + dense / 50
  effects * iteration > most_exact_error_work || !is.null(getOption("cubreed.approximation"))
}

# The model's sizes, as src/core/reliability/workloads.h names them.
approximation_sizes <- function(model, relations) {
  terms <- utils::head(model$terms, -1)
  levels <- vapply(terms, function(term) nrow(term$places), 0)
  width <- vapply(terms, function(term) nrow(term$columns) * max(1, NROW(term$copies)), 0)
  is_genomic <- vapply(terms, has_markers, TRUE)
  columns <- sum(width[is_genomic])
  shape <- as.numeric(if (columns > 0) dim(relations$genetic$genotypes) else c(0, 0))
  dense <- levels * vapply(terms, function(term) isTRUE(term$is_dense), TRUE)
  list(
    groups = if (columns > 0 && is.null(relations$genetic$root)) {
      min(shape[[1]] / 2, max(model$coefficients, levels[!is_genomic]))
    } else {
      0
    },
    dense_levels = max(0, dense), dense_cubes = sum(dense^3 * width),
    observations = length(model$response), effects = sum(levels * width),
    cells = sum(levels * width^2), cubes = sum(levels * width^3), genotyped = shape[[1]],
    markers = shape[[2]], columns = columns
  )
}

# A smaller model gets more solves, since it has fewer levels to average their noise over.
#   coefficients  the most fixed effects whose errors are all exact
#   directions    of shared error, if there are more (R/reml_approximate_shared.R)
#   samples       of simulated data
#   components    of the markers
#   tolerance     of the solves, whose errors reach the variances only as squares
approximation_effort <- function(model, relations) {
  sizes <- approximation_sizes(model, relations)
  solves <- 2e6 %/% (sizes$effects + sizes$observations + sizes$genotyped * sizes$markers / 1000)
  affordable <- sqrt(most_marker_products / max(1, sizes$genotyped * sizes$columns))
  effort <- list(
    coefficients = min(solves, 64), directions = min(4 + 2 * length(model$traits), 24),
    samples = max(12, min(solves, 48)), tolerance = 1e-3,
    components = floor(min(
      sizes$markers, most_marker_components, max(4096, min(3 * sizes$genotyped, affordable))
    ))
  )
  utils::modifyList(effort, getOption("cubreed.approximation", list()))
}

# A workload (R/run_devices.R), which also has the number of `solves`.
approximation_workload <- function(model, relations) {
  effort <- approximation_effort(model, relations)
  modes <- shared_layout(model, effort)$modes
  genotypes <- if (effort$components > 0) relations$genetic$genotypes
  do.call(workload, c("approximation", approximation_sizes(model, relations), list(
    components = effort$components, modes = modes, solves = modes + effort$samples,
    copied_bytes = if (is.unsorted(genome_order(genotypes$map))) length(genotypes$codes) else 0
  )))
}
