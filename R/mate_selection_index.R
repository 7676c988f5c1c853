#' Combine traits into a selection index
#'
#' Adds up each individual's breeding values, each times its economic weight. The weight of a trait
#' with a threshold model is for a unit of liability.
#'
#' @section Reliability:
#' With the weights w, the index has the PEV w'E w, where E holds the covariances of the errors of
#' the individual's values. Its reliability is one less that over w'G w, where G holds the
#' individual's own genetic covariances.
#'
#' * For traits that were fitted with `correlated = TRUE`, and for the components of one term, E is
#'   that of the mixed model. What missing calls add to E, and what known genes or groups add to G,
#'   is taken to have the term's own correlations.
#' * Traits that were fitted apart are taken to be uncorrelated, in their values and in their
#'   errors. If they are correlated, the index loses accuracy, and its `pev` can be far out either
#'   way: fit them together.
#' * A model does not give the covariances of the errors of different terms, or of the columns of a
#'   `diag()` term. An index that needs them has `NA`, with a message.
#'
#' @param x A fit, or a table from [breeding_values()] or [predict()][predict.cubreed_fit]. Tables
#'   of several fits can be stacked first.
#' @param weights The worth of one unit of each trait, named by trait. A trait that is not named is
#'   not in the index. Where a trait's breeding values have several components, name each as in
#'   `"weight:dam"`, or by the component alone if there is one trait.
#' @param ... Must be empty.
#' @param independent Whether to take the traits of a table as fitted apart. A table does not say
#'   how its errors covary, so it otherwise gives no `pev` or `reliability`.
#' @returns A data frame with a row for each individual, in the order of `x`: its `id`, the index as
#'   `gebv`, each value that has a weight as `gebv_` and its name, and the index's `pev` and
#'   `reliability`. [plan_matings()] takes it as `candidates`; add a `sex` column for animals.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' records <- transform(herd$phenotypes, fat = rnorm(300) + true_value)
#' fit <- fit_blup(cbind(y, fat) ~ sex, records, herd$genotypes, correlated = TRUE, threads = 2)
#' index <- selection_index(fit, c(y = 2, fat = -0.5))
#' head(merge(index, records[c("id", "sex")]))
selection_index <- function(x, weights, ..., independent = FALSE) {
  check_no_dots(...)
  check_flag(independent)
  call <- environment()
  fit <- if (inherits(x, "cubreed_fit")) x
  x <- index_table(if (is.null(fit)) x else breeding_values(fit), independent, call)
  weights <- if (!missing(weights)) weights
  sets <- weighted_sets(x, weights, "weights", call)
  weights <- plain_values(weights, call)
  x$id <- replace(character(nrow(x)), unlist(sets), as_ids(x$id[unlist(sets)], "`x`", call))
  ids <- unique(x$id[sort(unlist(sets))])
  parts <- Map(function(rows, name) index_part(x[rows, ], name, ids, call), sets, names(weights))
  values <- rlang::set_names(lapply(parts, `[[`, "gebv"), paste0("gebv_", names(weights)))
  index <- Reduce(`+`, Map(`*`, values, weights))
  index <- data.frame(id = ids, gebv = index, values, check.names = FALSE)
  if (is.null(fit) && !independent) {
    return(index)
  }
  cbind(index, index_errors(parts[weights != 0], weights[weights != 0], ids, fit[["models"]]))
}

index_table <- function(x, needs_errors, call) {
  numbers <- c("gebv", if (needs_errors) c("pev", "reliability"))
  if (is.data.frame(x)) {
    wanted <- c("trait", "id", numbers)
    x <- as.data.frame(with_column_names(x, wanted, where = "`x`", kind = "argument", call = call))
    x[numbers] <- lapply(x[numbers], plain_values, call)
  }
  if (!is.data.frame(x) || !all(vapply(x[numbers], is.numeric, TRUE))) {
    expected <- "a fit, or a table with {.field trait}, {.field id} and {.field gebv}"
    abort_argument(x, expected, "x", call)
  }
  x
}

# For each of the `weights`, the rows of the `table` that it names.
weighted_sets <- function(table, weights, arg, call) {
  rows <- unname(split(seq_len(nrow(table)), value_sets(table)))
  first <- vapply(rows, `[[`, 0L, 1)
  trait <- as.character(table$trait[first])
  component <- as.character(table[["component"]][first] %||% rep(NA, length(first)))
  full <- ifelse(is.na(component), trait, paste(trait, component, sep = ":"))
  is_alone <- !trait %in% trait[duplicated(trait)]
  short <- ifelse(is_alone, trait, if (all(trait == trait[1])) component else full)
  given <- names(weights)
  unclear <- intersect(given, setdiff(trait, short))
  if (length(unclear) > 0) {
    abort_cubreed("argument", c(
      "{.field {unclear[[1]]}} has several breeding values, so {.arg {arg}} must say which.",
      i = "Name any of {.val {some(full[trait == unclear[[1]]], 20)}}."
    ), call = call)
  }
  unknown <- setdiff(given, c(short, full, ""))
  if (length(unknown) > 0 && !all(is_alone)) {
    abort_cubreed("argument", c(
      "{.arg {arg}} names {.field {some(unknown)}}, which {?is/are} not among the fit's traits
       and components.",
      i = "Name any of {.val {some(short, 20)}}."
    ), call = call)
  }
  if (any(given %in% full)) names(weights)[given %in% full] <- short[match(given, full, 0)]
  rows[match(names(index_weights(weights, short, arg, call)), short)]
}

index_weights <- function(weights, traits, arg, call = caller_env()) {
  weights <- plain_values(weights, call)
  if (!is.numeric(weights) || length(weights) == 0 || !rlang::is_dictionaryish(weights) ||
    !all(is.finite(weights))) {
    abort_cubreed("argument", c(
      "{.arg {arg}} must give each trait that counts one finite weight, by name.",
      i = "For example, {.code {arg} = {deparse1(rlang::set_names(1, traits[1]))}}. The traits are
           {.field {some(traits, 20)}}."
    ), call = call)
  }
  check_trait_names(names(weights), traits, arg, call)
  weights
}

# The rows of one trait and component, in the order of the `ids`, with the `place` that each had.
index_part <- function(own, name, ids, call) {
  place <- match(ids, own$id)
  odd <- union(ids[is.na(own$gebv[place])], own$id[duplicated(own$id)])
  if (length(odd) > 0) {
    abort_cubreed("ids", c(
      "Every individual needs one breeding value for {.field {name}}.",
      x = "{.val {some(odd)}} {?has/have} none, or several.",
      i = "Use {.fn predict} with the same genotypes for every trait."
    ), call = call)
  }
  replace(own[place, ], "place", list(place))
}

# The index's `pev` and `reliability`. `models` are those of a fit by REML, or NULL.
index_errors <- function(parts, weights, ids, models) {
  parts <- lapply(parts, part_errors, models)
  pev <- own <- numeric(length(ids))
  for (a in seq_along(parts)) {
    for (b in seq_len(a)) {
      pair <- if (a == b) parts[[a]] else pair_covariances(parts[[a]], parts[[b]], models)
      times <- weights[[a]] * weights[[b]] * (2 - (a == b))
      pev <- pev + times * pair$pev
      own <- own + times * pair$own
    }
  }
  if (anyNA(pev) && !anyNA(unlist(lapply(parts, `[[`, "pev")))) {
    inform_cubreed("variance", c(
      "The index has no {.field pev}: the fit does not say how the errors of its values covary.",
      i = "It does for the columns of one term that is not diagonal, as in
           {.code (1 | genetic(id, dam))} or {.code (0 + env | genetic(id))}."
    ))
  }
  value_table(ids, numeric(length(ids)), pmax(0, pev), pmax(0, own))[c("pev", "reliability")]
}

# A value's `pev`, its `own` variance, and where its errors are: the number of its `model`, its
# `term`, its `column` in that, and each individual's `place`.
part_errors <- function(part, models) {
  # A value without error shows no variance, and its square is then what is known of that.
  own <- ifelse(part$reliability < 1, part$pev / (1 - part$reliability), part$gebv^2)
  result <- list(pev = part$pev, own = own, place = part$place)
  result$model <- Position(function(fitted) part$trait[[1]] %in% fitted$traits, models)
  terms <- if (!is.na(result$model)) models[[result$model]][["value_columns"]]
  for (term in names(terms)) {
    columns <- terms[[term]]
    is_own <- Reduce(`&`, Map(`==`, columns, part[1, names(columns), drop = FALSE]))
    if (any(is_own)) result[c("term", "column")] <- list(term, which(is_own))
  }
  result
}

# The covariances of two values' errors, as `pev`, and of the values themselves, as `own`.
pair_covariances <- function(a, b, models) {
  if (!isTRUE(a$model == b$model)) {
    return(list(pev = 0, own = 0))
  }
  fitted <- models[[a$model]]
  errors <- if (isTRUE(a$term == b$term)) fitted$errors[[a$term]]
  if (is.null(errors)) {
    return(list(pev = NA, own = NA))
  }
  correlations <- fitted$correlations[[a$term]]$estimate
  correlation <- replace(correlations, is.na(correlations), 0)[a$column, b$column]
  cell <- function(x, y) errors[(x$column - 1) * nrow(correlations) + y$column, a$place]
  from_missing_calls <- function(x) pmax(0, x$pev - cell(x, x))
  list(
    pev = cell(a, b) + correlation * sqrt(from_missing_calls(a) * from_missing_calls(b)),
    own = correlation * sqrt(a$own * b$own)
  )
}
