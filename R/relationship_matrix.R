# A user's relationship matrix, as doubles with the same IDs on both sides. One that is so already
# is not copied.
as_relationship <- function(x, threads, arg = caller_arg(x), call = caller_env()) {
  force(arg)
  if (is.data.frame(x) || isS4(x)) x <- as.matrix(x)
  check_square(x, arg, call)
  ids <- relationship_ids(x, arg, call)
  if (is.null(rownames(x))) rownames(x) <- ids
  if (!is.double(x)) storage.mode(x) <- "double"
  check_relationship_cells(x, threads, arg, call)
  x
}

check_square <- function(x, arg, call) {
  if (!is.matrix(x) || !is.numeric(x) || nrow(x) != ncol(x) || nrow(x) == 0) {
    abort_cubreed("relationship", c(
      "{.arg {arg}} must be a square numeric matrix, such as {.fn grm} returns.",
      x = if (is.matrix(x)) "It is {nrow(x)} by {ncol(x)}, of type {typeof(x)}.",
      x = if (!is.matrix(x)) "It is {.obj_type_friendly {x}}."
    ), call = call)
  }
}

relationship_ids <- function(x, arg, call) {
  ids <- rownames(x) %||% colnames(x)
  if (is.null(ids)) {
    abort_cubreed("relationship", c(
      "{.arg {arg}} has no row or column names.",
      i = "Name them with the individuals' IDs: they are matched by ID, never by position."
    ), call = call)
  }
  odd <- which(ids != colnames(x) %||% ids)[1]
  if (!is.na(odd)) {
    abort_cubreed("relationship", c(
      "The rows and columns of {.arg {arg}} must have the same names, in the same order.",
      x = "Row {odd} is {.val {ids[[odd]]}}, and column {odd} is {.val {colnames(x)[[odd]]}}.",
      i = "{.fn read.csv} alters column names unless {.code check.names = FALSE}."
    ), call = call)
  }
  as_unique_ids(ids, "the relationship matrix", call = call)
}

# A matrix that has been through a text file or single precision may be a little asymmetric.
check_relationship_cells <- function(x, threads, arg, call) {
  survey <- cpp_survey_matrix(x, threads)
  if (survey$not_finite > 0) {
    pair <- rownames(x)[arrayInd(survey$not_finite, dim(x))]
    abort_cell(pair, "is not finite", "is {x[[survey$not_finite]]}", "Fill it in.", arg, call)
  }
  at <- arrayInd(survey$most_asymmetric, dim(x))
  both <- c(x[at], x[at[, 2:1, drop = FALSE]])
  if (abs(diff(both)) > 1e-6 * mean(abs(diagonal(x)))) {
    found <- "is {both[[1]]} one way, and {both[[2]]} the other"
    abort_cell(rownames(x)[at], "is not symmetric", found, "Give both triangles.", arg, call)
  }
}

# `found` is a cli template, for the caller's frame.
abort_cell <- function(pair, problem, found, remedy, arg, call, envir = parent.frame()) {
  abort_cubreed("relationship", call = call, envir = rlang::env(envir, pair = pair, arg = arg), c(
    paste0("{.arg {arg}} ", problem, "."),
    x = paste0("The cell of {.val {pair[[1]]}} and {.val {pair[[2]]}} ", found, "."),
    i = remedy
  ))
}

diagonal <- function(x) {
  diag(x, names = FALSE)
}

# Rounding, and PLINK's denominators for each pair, leave small negative eigenvalues.
check_definite <- function(x, job, arg, call = caller_env()) {
  size <- mean(diagonal(x))
  if (size <= 0 || !with_engine_errors(cpp_eigenvalues_exceed(x, -0.05 * size, job), call)) {
    abort_cubreed("relationship", c(
      "{.arg {arg}} is clearly indefinite, so it cannot be a covariance matrix.",
      x = "It must have a positive diagonal, and no eigenvalue below -5% of that diagonal's mean.",
      i = "Check that it holds relationships and not distances, or make it again with {.fn grm}."
    ), call = call)
  }
}

# cuSOLVER and LAPACK count cells in 32 bits.
most_factorised_rows <- 46000

check_factorisable <- function(rows, noun, remedy, call = caller_env()) {
  if (rows > most_factorised_rows) {
    abort_cubreed("memory", c(
      "There are {counted(rows, noun)}, and the limit is {big_number(most_factorised_rows)}.",
      i = remedy
    ), call = call)
  }
}
