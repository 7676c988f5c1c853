# All the parameters of a mixed model in one vector: for each term, those of its structure
# (R/reml_structures.R) and then its autocorrelations that are not given.

most_parameters <- 1000
most_autocorrelation <- 0.999
first_autocorrelation <- 0.3

# The result has the vector's `start` and `limits`, the `least_residual`, and `terms`, each with
#   at                its parameters' places in the vector
#   structure
#   covariance, autocorrelations, expanded, root
#                     functions of its own parameters. `expanded` is the covariance among the
#                     engine's columns, which include any copies, and `root` is NULL unless the
#                     term is a field.
parameter_space <- function(model, least_residual, call) {
  space <- list(start = numeric(), limits = list(), least_residual = least_residual)
  for (term in model$terms) {
    least <- if (term$label == "residual") least_residual else 0
    structure <- term_structure(term, start_share(term, model), least, call)
    free <- length(structure$start) + seq_len(sum(is.na(term$autocorrelations$given)))
    ranges <- lapply(free, between, -most_autocorrelation, most_autocorrelation)
    limits <- lapply(c(structure$limits, unlist(ranges, recursive = FALSE)), function(limit) {
      replace(limit, "at", list(length(space$start) + limit$at))
    })
    start <- c(structure$start, rep(first_autocorrelation, length(free)))
    at <- length(space$start) + seq_along(start)
    space$terms[[term$label]] <- c(list(at = at), term_functions(term, structure, free))
    space[c("start", "limits")] <- list(c(space$start, start), c(space$limits, limits))
  }
  sizes <- lengths(lapply(space$terms, `[[`, "at"))
  if (sum(sizes) > most_parameters) {
    abort_cubreed("formula", c(
      "The model has {counted(sum(sizes), 'variance parameter')}, and the limit is
       {big_number(most_parameters)}.",
      i = "{.field {names(which.max(sizes))}} has the most. {.fn fa} needs fewer than an
           unstructured matrix."
    ), call = call)
  }
  space
}

# Each term starts with the same share of a record's variance, which its columns divide.
# `own_relation` is from with_own_relations().
start_share <- function(term, model) {
  per_record <- length(term$cells$value) / sum(tabulate(term$cells$observation) > 0)
  1 / (length(model$terms) * per_record * (term$own_relation %||% 1))
}

# `free` are the places of the autocorrelations among the term's own parameters.
term_functions <- function(term, structure, free) {
  force(free)
  given <- rlang::set_names(term$autocorrelations$given, term$autocorrelations$part)
  own <- seq_along(structure$start)
  covariance <- function(parameters) structure$covariance(parameters[own])
  autocorrelations <- function(parameters) replace(given, is.na(given), parameters[free])
  expanded <- function(parameters) {
    if (is.null(term$copies)) {
      return(covariance(parameters))
    }
    among <- relate_places(term, term$copies, term$copies, NULL, autocorrelations(parameters))
    kronecker(among, covariance(parameters))
  }
  list(
    structure = structure, covariance = covariance, autocorrelations = autocorrelations,
    expanded = expanded,
    root = if (!is.null(term$root$kinds)) function(x) field_root(term$root, autocorrelations(x))
  )
}

# The derivative of a function by each parameter in turn, as a list.
derivatives <- function(f, parameters, by = seq_along(parameters)) {
  lapply(by, function(k) derivative_along(f, parameters, seq_along(parameters) == k))
}

derivative_along <- function(f, at, direction) {
  Im(f(at + 1e-30i * direction)) * 1e30
}

# The parameters that come nearest to `values`, which are as from given_variances(). They are moved
# towards the default start as far as is needed to be within their limits.
parameters_near <- function(values, model, space) {
  parameters <- space$start
  for (term in model$terms) {
    own <- space$terms[[term$label]]
    default <- parameters[own$at]
    wanted <- own$structure$start
    if (!is.null(values[[term$label]])) {
      covariance <- with_given_covariance(term, values[[term$label]])$given
      unknown <- is.na(covariance)
      wanted <- own$structure$from(replace(covariance, unknown, own$covariance(default)[unknown]))
    }
    free <- term$autocorrelations$name[is.na(term$autocorrelations$given)]
    autocorrelations <- vapply(free, function(name) values[[name]] %||% first_autocorrelation, 0)
    parameters[own$at] <- c(wanted, autocorrelations)
  }
  within_limits(parameters, space)
}

within_limits <- function(parameters, space) {
  for (share in c(0, 10^(-6:0))) {
    moved <- parameters + share * (space$start - parameters)
    if (!any(breaks_limits(space$limits, moved))) break
  }
  moved
}

# The number of parameters that the data can inform, which AIC and tests count.
free_parameters <- function(space) {
  sum(vapply(space$terms, function(own) {
    structure <- own$structure
    turns <- if (!is.null(structure$gauge)) ncol(structure$gauge(structure$start)) else 0
    side <- nrow(structure$covariance(structure$start))
    min(length(structure$start) - turns, side * (side + 1) / 2) +
      length(autocorrelation_places(own)) - sum(!as.logical(structure$is_informed))
  }, 0))
}
