# Tests markers where exact forms W'P W (R/reml_marker_forms.R) would take too many solves. A form
# is the variance of a marker's score, so it is estimated by the mean square of the scores of S data
# sets that are simulated from the fit. Under the null hypothesis the real score is one more of
# those, so a test of one effect has Student's distribution, and one of k effects Hotelling's.

default_gwas_samples <- 200

# As map_marker_forms() gives them, for all the markers.
simulated_forms <- function(system, number, markers, samples) {
  columns <- length(system$blocks[[number]])
  advance <- counter(system, "Simulating", samples)
  system$context <- derive_context(system$context, progress = FALSE)
  left <- rep(seq_len(columns), columns)
  right <- rep(seq_len(columns), each = columns)
  forms <- 0
  for (batch in in_batches(seq_len(samples), cpp_solver_batch(system$solver))) {
    projected <- solve_system(system, simulate_system(system, batch)$observations)$observations
    sums <- cpp_solver_design_product(system$solver, number, projected, TRUE)
    dim(sums) <- c(length(markers$rows), columns * length(batch))
    scores <- marker_products(markers, sums, system$context)
    for (own in in_batches(seq_len(ncol(scores)), columns)) {
      forms <- forms + scores[, own[left], drop = FALSE] * scores[, own[right], drop = FALSE]
    }
    advance(length(batch))
  }
  t(forms) / samples
}

# Allows for the sampling error of the forms that solve_markers() was given. Each effect's test is
# that of its score less its regression, in the samples, on the other scores. Its `variance` grows
# by the error of that regression.
with_sampled_forms <- function(solved, samples) {
  freedom <- samples - solved$rank + 1
  others <- pmax(0, solved$statistic - solved$effect^2 / solved$variance)
  solved$variance <- solved$variance * (samples + others) / freedom
  solved$freedom <- freedom
  ratio <- solved$statistic * freedom / (samples * solved$rank)
  p_joint <- stats::pf(ratio, pmax(1, solved$rank), freedom, lower.tail = FALSE)
  solved$p_joint <- replace(p_joint, is.na(solved$p_joint), NA)
  solved
}

# The number of samples for one term, or NULL for exact tests. The user may have `given` it.
gwas_samples <- function(system, number, given) {
  if (!is_iterative(system) || (is.null(given) && are_forms_affordable(system, number))) {
    return(NULL)
  }
  columns <- length(system$blocks[[number]])
  if (isTRUE(given < 2 * columns)) {
    abort_cubreed("argument", call = system$context$call, {
      "{.arg samples} must be at least twice the {columns} effects of a marker, not {given}."
    })
  }
  given %||% max(default_gwas_samples, 10 * columns)
}

report_simulated_tests <- function(samples) {
  inform_cubreed("argument", c(
    "Exact tests would take too long, so the errors come from {samples} simulated data sets.",
    i = "The p-values allow for that. More {.arg samples} give more power and truer effects."
  ))
}
