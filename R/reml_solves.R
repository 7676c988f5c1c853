# An exact solver gives errors from its factor. The iterative one takes a solve for each, which
# costs about as much as the fit did. So what comes after an iterative fit has a limit of solves.

# The limit is this over the model's size, but never under `fewest_solves`.
solves_by_size <- 1e8
fewest_solves <- 100

# The number of observations and breeding values of one of a fit's models.
model_size <- function(fit, fitted) {
  records <- vapply(fit$traits[fitted$traits], function(trait) trait$counts[["records"]], 0)
  sum(records, fit$tables$breeding_values$trait %in% fitted$traits)
}

most_solves <- function(fit, fitted, call) {
  if (solver_kind(fitted) == "exact") {
    return(Inf)
  }
  most <- getOption("cubreed.most_solves")
  if (!is.null(most)) {
    check_number(most, "zero or more", function(x) x >= 0, "options(cubreed.most_solves)", call)
  }
  most %||% max(fewest_solves, floor(solves_by_size / model_size(fit, fitted)))
}

# `what` begins a sentence, and `remedy` is a template.
check_solves <- function(solves, most, what, remedy, call) {
  if (solves > most) {
    abort_cubreed("memory", c(describe_solves(solves, most, what), i = remedy), call = call)
  }
}

# The lines of a message. `what` must be the package's own words, since they become a template.
describe_solves <- function(solves, most, what) {
  c(
    sprintf(
      "%s would take the iterative solver %s, and the limit for this model is %s.",
      what, counted(solves, "solve"), big_number(most)
    ),
    i = "Each takes about as long as the fit's own. {.code options(cubreed.most_solves =)} allows
         more."
  )
}
