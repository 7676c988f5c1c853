#' R's usual methods for a fit
#'
#' A fit answers the generics of the stats, generics and posterior packages, so code that was
#' written for other models can take it. A fit by REML also has [anova()][anova.cubreed_fit],
#' [logLik()][logLik.cubreed_fit], [vcov()][vcov.cubreed_fit] and [emmeans_support].
#'
#' @param object,x A fit from [fit_bayes()], [fit_blup()] or [fit_gblup()].
#' @param effects Which to give: `"fixed"`, `"random"`, `"markers"`, or for `tidy()` also
#'   `"variances"`.
#' @param formula. Changes to the formula, as for [stats::update.formula()]. They apply to each
#'   of a list of formulas; or give a list with one for each, in the same order.
#' @param data The data that the fit was made from, to add the columns to.
#' @param evaluate Whether to fit, or to return the call.
#' @param conf.int Whether to add 95% intervals, of 1.96 standard errors each way. Variances always
#'   have their own.
#' @param ... For `update()`, arguments to change.
#' @returns
#' * `coef()`: a named vector of posterior means or estimates. The name of an effect that has a
#'   `component` ends in that.
#' * `fitted()`: for each record that was used, in the order of the data and named by ID, the sum of
#'   its offset and its fixed, random and genetic effects. In a threshold model it is a liability.
#'   A hybrid's ID joins its parents' with a colon, and a record without one has its row's number.
#' * `residuals()`: the record less that; in a threshold model, the expected residual of its class.
#' * `nobs()`: the number of records that were used.
#'
#' With several traits, each of those has a column or an element for each, and `NA` where a trait
#' lacks a record or an effect.
#'
#' * `update()`: a new fit, from the fit's call with the changes and without its `checkpoint`.
#' * `tidy()`: a data frame of each `trait` and `term`, with its `estimate` and `std.error`.
#' * `glance()`: a row for each `trait`, with its `method`, counts, main variances and whether it
#'   has `converged`. A fit by REML adds the `logLik`, `AIC` and `BIC` of the trait's model, which
#'   correlated traits share. They are `NA` for a fit that version 0.0.0.9000 stored.
#' * `augment()`: a row for each trait and record, with its `.fitted`, `.resid` and `.gebv`. With
#'   `data` it has all its rows and columns, and `NA` for a record that was not used. `.gebv` is
#'   what the individual's own breeding values add to the record; a plain mixed model has none.
#' * `as_draws()`: the traces of a Bayesian fit's variances and other parameters, as a
#'   [posterior::draws_array]. With several traits they are named as in `h2[weight]`. Correlations
#'   are named as in `cor genetic(id)[weight, fat]`.
#' @name fit_methods
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_gblup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2)
#' coef(fit)
#' head(cbind(fitted(fit), residuals(fit)))
#' glance(fit)
#' head(augment(fit))
#' tidy(update(fit, . ~ . - sex))
NULL

#' @rdname fit_methods
#' @export
coef.cubreed_fit <- function(object, effects = "fixed", ...) {
  check_no_dots(...)
  check_choice(effects, c("fixed", "random", "markers"))
  # The marker effects' standard errors are not needed, and may not have been worked out.
  if (effects == "markers" && lacks_marker_errors(object)) object$training$reliability <- FALSE
  table <- tidy.cubreed_fit(object, effects)
  name <- if (effects == "random") paste0(table$term, table$level) else table$term
  has_component <- !is.na(table[["component"]])
  name[has_component] <- paste(name, table[["component"]], sep = ":")[has_component]
  key <- paste(name, data.table::rowid(table$trait, name))
  by_trait(object, table$estimate, table$trait, key, name)
}

# A named vector, or for several traits a matrix with a row for each distinct `key`.
by_trait <- function(fit, values, trait, key, name, keys = unique(key)) {
  traits <- names(fit$traits)
  wide <- matrix(NA_real_, length(keys), length(traits))
  wide[cbind(match(key, keys), match(trait, traits))] <- values
  names <- name[match(keys, key)]
  if (length(traits) == 1) {
    rlang::set_names(c(wide), names)
  } else {
    `dimnames<-`(wide, list(names, traits))
  }
}

#' @rdname fit_methods
#' @export
fitted.cubreed_fit <- function(object, ...) {
  check_no_newdata(...)
  by_record(object, ".fitted")
}

#' @rdname fit_methods
#' @export
residuals.cubreed_fit <- function(object, ...) {
  check_no_newdata(...)
  by_record(object, ".resid")
}

check_no_newdata <- function(..., call = caller_env()) {
  if ("newdata" %in% ...names()) {
    abort_cubreed("argument", c(
      "There is no argument {.arg newdata}: this describes the records that were fitted.",
      i = "For other individuals or records, use {.fn predict}."
    ), call = call)
  }
  check_no_dots(..., call = call)
}

by_record <- function(fit, column, call = caller_env()) {
  table <- record_table(fit, call)
  by_trait(fit, table[[column]], table$trait, table$row, table$id, sort(unique(table$row)))
}

record_table <- function(fit, call = caller_env()) {
  check_fit(fit, call = call)
  check_has_training(fit, call)
  stack_traits(lapply(fit$training$records, function(records) {
    own <- fit$training$fitted[[records$trait]]
    if (!is.null(own)) {
      return(data.frame(
        row = records$row, id = fit$training$ids[records$individual],
        .fitted = own[["fitted"]] %||% (records$response + records$offset - own$residual),
        .resid = own$residual, .gebv = own$gebv
      )[order(records$row), ])
    }
    tables <- lapply(fit$tables, of_trait, records$trait)
    values <- tables$breeding_values[records$individual, ]
    fitted <- fixed_values(records$frame, tables$fixed_effects$estimate)$value + values$gebv +
      (values[["dominance"]] %||% 0)
    for (term in names(records$groups)) {
      levels <- tables$random_effects[tables$random_effects$term == term, ]
      fitted <- fitted + levels$estimate[records$groups[[term]]]
    }
    residual <- if (is.null(records$class)) {
      records$response - fitted
    } else {
      cuts <- fit$traits[[records$trait]]$predictor$liability$cuts
      expected_excess(records$class, cuts, fitted + records$offset, 1 / sqrt(records$weight))
    }
    data.frame(
      row = records$row, id = values$id, .fitted = fitted + records$offset, .resid = residual,
      .gebv = values$gebv
    )[order(records$row), ]
  }))
}

#' @rdname fit_methods
#' @importFrom stats nobs
#' @export
nobs.cubreed_fit <- function(object, ...) {
  check_fit(object)
  counts <- vapply(object$traits, function(trait) trait$counts[["records"]], 0L)
  if (length(counts) == 1) unname(counts) else counts
}

#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment

#' @rdname fit_methods
#' @export
tidy.cubreed_fit <- function(x, effects = "fixed", ..., conf.int = FALSE) { # nolint: object_name.
  check_no_dots(...)
  check_flag(conf.int)
  check_choice(effects, c("fixed", "random", "markers", "variances"))
  table <- switch(effects,
    fixed = fixed_effects(x),
    random = random_effects(x),
    markers = marker_effects(x),
    variances = variance_components(x)
  )
  usual <- c(
    marker = "term", effect = "estimate", sd = "std.error", lower = "conf.low", upper = "conf.high"
  )
  names(table) <- ifelse(names(table) %in% names(usual), usual[names(table)], names(table))
  if (conf.int && effects != "variances") {
    reach <- stats::qnorm(0.975) * table$std.error
    table[c("conf.low", "conf.high")] <- list(table$estimate - reach, table$estimate + reach)
  }
  table
}

#' @rdname fit_methods
#' @export
glance.cubreed_fit <- function(x, ...) {
  check_fit(x)
  x <- current_fit(x)
  stack_traits(Map(function(name, trait) {
    components <- of_trait(variance_components(x), name)
    main <- components[components$term %in% c("genetic", "dominance", "residual", "h2"), ]
    method <- describe_method(x, name)
    row <- data.frame(
      method = method$name, nobs = trait$counts[["records"]],
      individuals = trait$counts[["recorded"]], markers = NROW(x$map),
      as.list(rlang::set_names(main$estimate, main$term)),
      iterations = method$iterations, converged = method$converged
    )
    if (inherits(x, "cubreed_bayes")) {
      return(row)
    }
    own <- trait_likelihood(x, name)
    data.frame(row, logLik = as.numeric(own), AIC = stats::AIC(own), BIC = stats::BIC(own))
  }, names(x$traits), x$traits))
}

#' @rdname fit_methods
#' @export
augment.cubreed_fit <- function(x, data = NULL, ...) {
  check_no_newdata(...)
  table <- record_table(x)
  if (!has_breeding_values(x)) table$.gebv <- NULL
  if (is.null(data)) {
    return(table)
  }
  check_class(data, "data.frame", "a data frame")
  check_same_rows(data, table, x$training$records)
  added <- lapply(names(x$traits), function(trait) {
    own <- of_trait(table, trait)
    columns <- own[match(seq_len(nrow(data)), own$row), startsWith(names(own), ".")]
    data.frame(trait = trait, as.data.frame(data), columns, check.names = FALSE, row.names = NULL)
  })
  joined <- do.call(rbind, added)
  names(joined) <- rev(make.unique(rev(names(joined))))
  joined
}

check_same_rows <- function(data, table, records, call = caller_env()) {
  has_subjects <- is.null(records[[1]][["random"]]) || length(records[[1]]$subjects) > 0
  has_ids <- function(column) {
    has_subjects && is.atomic(column) && identical(rlang::try_fetch(
      as_ids(column[table$row], "`data`", call),
      cubreed_error = function(error) NULL
    ), table$id)
  }
  # No one column need have the IDs of a mixed model's records. Their values then stand in.
  is_same <- (nrow(data) == source_rows(records[[1]]) && !is.null(Find(has_ids, data))) ||
    (!is.null(records[[1]][["random"]]) && all(vapply(records, has_responses, TRUE, data = data)))
  if (!is_same) {
    abort_cubreed("records", c(
      "{.arg data} does not have the fit's records, in their order.",
      i = "Give the very table that was fitted, or leave {.arg data} out and join by {.field id}."
    ), call = call)
  }
}

# The number of rows in the data that one trait's `records` came from.
source_rows <- function(records) {
  length(records$row) + nrow(records$dropped)
}

# Whether `data` has a trait's values in the rows that its `records` came from.
has_responses <- function(data, records) {
  if (!is.data.frame(data) || nrow(data) != source_rows(records)) {
    return(FALSE)
  }
  response <- attr(records$frame, "terms")[[2]]
  values <- tryCatch(error = function(error) NULL, suppressWarnings({
    as.numeric(eval(response, with_plain_columns(data, all.vars(response), NULL), globalenv()))
  }))
  isTRUE(all.equal(values[records$row], as.numeric(records$frame[[1]]), tolerance = 1e-12))
}

#' @rdname fit_methods
#' @method as_draws cubreed_fit
#' @rawNamespace S3method(posterior::as_draws, cubreed_fit)
as_draws.cubreed_fit <- function(x, ...) { # nolint: object_name.
  check_bayes_fit(x)
  traces <- lapply(current_fit(x)$traits, `[[`, "traces")
  correlations <- unlist(lapply(x[["models"]], `[[`, "traces"), recursive = FALSE)
  lengths <- vapply(traces, function(own) nrow(own[[1]]), 0)
  if (any(lengths != lengths[[1]])) {
    inform_cubreed("argument", "The traits' chains differ in length, so each gives its last
                                {counted(min(lengths), 'draw')}.")
  }
  names <- Map(function(own, trait) {
    if (length(traces) > 1) paste0(names(own), "[", trait, "]") else names(own)
  }, traces, names(traces))
  draws <- lapply(c(unlist(traces, recursive = FALSE), correlations), utils::tail, min(lengths))
  posterior::as_draws_array(array(
    unlist(draws, use.names = FALSE), c(min(lengths), x$settings$chains, length(draws)),
    list(NULL, NULL, c(unlist(names, use.names = FALSE), names(correlations)))
  ))
}
