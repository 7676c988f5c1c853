# Checks a user's relationship matrix, and returns it as doubles with the same IDs on both sides. A
# matrix that is already in that form is not copied.
as_relationship <- function(x, threads, arg = caller_arg(x), call = caller_env()) {
  force(arg)
  check_holds_relationships(x, arg, call)
  x <- as_square_matrix(x, arg, call)
  ids <- relationship_ids(x, arg, call)
  if (!identical(rownames(x), ids)) dimnames(x) <- list(ids, ids)
  check_symmetric(x, threads, arg, mean(abs(diagonal(x))), call)
  check_plausible(x, arg, call)
  x
}

# An inverse is symmetric and definite too, so no later check would notice one.
check_holds_relationships <- function(x, arg, call) {
  is_pedigree <- inherits(x, "cubreed_pedigree")
  if (is_pedigree || isTRUE(attr(x, "inverse"))) {
    abort_cubreed("relationship", c(
      "{.arg {arg}} must be a relationship matrix, not
       {if (is_pedigree) 'a pedigree' else 'its inverse'}.",
      i = "Make one with {.code relationship_matrix(pedigree, individuals = ids)}."
    ), call = call)
  }
}

as_square_matrix <- function(x, arg, call = caller_env()) {
  # as.data.frame() names the columns of a matrix that had no names.
  if (is.data.frame(x) && identical(names(x), paste0("V", seq_along(x)))) names(x) <- NULL
  x <- plain_matrix(x, call)
  check_square(x, arg, call)
  if (!is.double(x)) storage.mode(x) <- "double"
  x
}

check_square <- function(x, arg, call) {
  if (!is.matrix(x) || !is.numeric(x) || nrow(x) != ncol(x) || nrow(x) == 0) {
    abort_cubreed("relationship", c(
      "{.arg {arg}} must be a square numeric matrix.",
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

# A matrix that has been stored as text or in single precision may be slightly asymmetric, so a
# difference of up to 1e-6 times `size`, the scale of its cells, is allowed.
check_symmetric <- function(x, threads, arg, size, call = caller_env()) {
  survey <- cpp_survey_matrix(x, threads)
  labels <- rownames(x) %||% seq_len(nrow(x))
  if (survey$not_finite > 0) {
    pair <- labels[arrayInd(survey$not_finite, dim(x))]
    remedy <- "Fill it in, or leave one of them out. A pair with no marker in common has no value."
    abort_cell(pair, "is not finite", "is {x[[survey$not_finite]]}", remedy, arg, call)
  }
  at <- arrayInd(survey$most_asymmetric, dim(x))
  both <- c(x[at], x[at[, 2:1, drop = FALSE]])
  if (abs(diff(both)) > 1e-6 * size) {
    found <- "is {both[[1]]} one way, and {both[[2]]} the other"
    abort_cell(labels[at], "is not symmetric", found, "Give both triangles.", arg, call)
  }
}

# `found` is a cli template, which is evaluated in the caller's frame.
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

# Makes the checks for an indefinite matrix that need no factorisation: the diagonal must not be
# clearly negative, and no implied correlation may be far above 1.
check_plausible <- function(x, arg, call) {
  size <- mean(diagonal(x))
  if (size <= 0 || any(diagonal(x) < -0.05 * size) || length(cpp_similar_pairs(x, 1.5, 0)) > 0) {
    abort_indefinite("Its diagonal is too small for its other cells.", arg, call)
  }
}

abort_indefinite <- function(finding, arg, call, remedy = NULL) {
  abort_cubreed("relationship", c(
    "{.arg {arg}} is clearly indefinite, so it cannot be a covariance matrix.",
    x = "{finding}",
    i = "Check that it holds relationships and not distances, or make it again with {.fn grm}.",
    i = remedy
  ), call = call)
}

negligible_eigenvalue <- 1e-5 # Times the mean of the diagonal.

# Returns the absolute values (`eigenvalue`) and the `vectors` of the negative eigenvalues, or NULL
# if they are negligible. Rounding causes many small ones, and PLINK's pairwise denominators a few
# larger ones. Still larger ones are an error, unless the matrix is known to be pairwise.
negative_part <- function(x, job, call) {
  size <- mean(diagonal(x))
  if (with_engine_errors(cpp_eigenvalues_exceed(x, -negligible_eigenvalue * size, job), call)) {
    return(NULL)
  }
  check_host_memory(24 * length(x), "Make the matrix again with {.fn grm}.", call)
  negative <- with_engine_errors(cpp_negative_components(x, job), call)
  is_clear <- max(negative$eigenvalue) > 0.05 * size && negative$total > 0.002 * size * nrow(x)
  if (is_clear && !is_pairwise(x)) {
    finding <- sprintf(
      "Its negative eigenvalues go down to %.3g, and add up to %.2g%% of its trace.",
      -max(negative$eigenvalue), 100 * negative$total / size / nrow(x)
    )
    abort_indefinite(finding, "relationship", call, "If each pair's relationship is from its own
      markers, as PLINK's and GCTA's are, read the file with {.code pairwise = TRUE}.")
  }
  negative
}

# Returns the nearest positive semi-definite matrix in the Frobenius norm (Higham 1988), by setting
# the negative eigenvalues to zero: G + sum |lambda| v v' over each lambda < 0 and its vector v.
without_negative_part <- function(x, job, call) {
  negative <- negative_part(x, job, call)
  if (is.null(negative)) {
    return(x)
  }
  inform_cubreed("relationship", paste(
    "{.arg relationship} is", if (is_pairwise(x)) "pairwise, and so" else "slightly", "indefinite.
     Its negative eigenvalues, down to {signif(-max(negative$eigenvalue), 2)}, are taken as zero."
  ))
  x + tcrossprod(matrix(negative$vectors, nrow(x)) * rep(sqrt(negative$eigenvalue), each = nrow(x)))
}

# cuSOLVER and LAPACK count a matrix's cells in 32-bit integers, which limits its rows.
most_factorised_rows <- 46000

check_factorisable <- function(rows, noun, remedy, call = caller_env()) {
  if (rows > most_factorised_rows) {
    abort_cubreed("memory", c(
      "There are {counted(rows, noun)}, and the limit is {big_number(most_factorised_rows)}.",
      i = remedy
    ), call = call)
  }
}

# Returns the attributes of a result of grm(). A matrix that would be misinterpreted without them is
# given a class, whose `[` method keeps them.
relationship_attributes <- function(rows, columns, ploidy, method = NULL, ..., pairwise = NULL,
                                    coverage = NULL) {
  is_usual <- ploidy == 2 && !identical(method, "dominance") && !isTRUE(pairwise) &&
    !any(is_shrunken(coverage))
  list(
    dimnames = list(rows, columns), ploidy = as.integer(ploidy), method = method, ...,
    pairwise = pairwise, coverage = coverage,
    class = if (!is_usual) c("cubreed_relationship", "matrix", "array")
  )
}

#' @export
`[.cubreed_relationship` <- function(x, ...) {
  result <- NextMethod()
  if (!is.matrix(result)) {
    return(result)
  }
  names <- c("ploidy", "method", "markers", "families", "has_sexes", "pairwise", "class")
  kept <- attributes(x)[intersect(names, names(attributes(x)))]
  kept$coverage <- recorded_coverage(x)[match(rownames(result), rownames(x))]
  attributes(result) <- c(attributes(result), kept)
  result
}

recorded_ploidy <- function(relationship) {
  attr(relationship, "ploidy") %||% 2
}
