#' Estimated marginal means
#'
#' The emmeans package takes a fit from [fit_blup()] or [fit_gblup()], and gives the means of the
#' levels of its fixed factors, their trends, and comparisons among them.
#'
#' Means are at zero for every random effect, and at the records' mean of any known gene, group of
#' unknown parents or `(J)`. One that aliasing leaves undetermined is reported as `nonEst`. A
#' transformation on the left of the formula, and any `offset()`, are found as for other models. The
#' fit must not have been stripped, and may have 10,000 fixed effects for the trait. The iterative
#' solver has a lower limit: see [fit_blup()].
#'
#' @section Arguments:
#' Give these to `emmeans::emmeans()` or `emmeans::ref_grid()`:
#' * `trait`: the name of the trait, if the fit has several.
#' * `mode`: `"satterthwaite"` for degrees of freedom as in [anova()][anova.cubreed_fit], or
#'   `"asymptotic"` for none. The first is the default, unless the number of fixed effects times
#'   that of variance parameters is over 10,000; a message then says so.
#' * `data`: the table that was fitted. It is needed if the right of the formula has a function,
#'   such as `log(age)`, and the table is no longer in the workspace under its name.
#' @name emmeans_support
#' @examplesIf requireNamespace("emmeans", quietly = TRUE)
#' fit <- fit_blup(yield ~ N * P + K + (1 | block), npk, threads = 2)
#' emmeans::emmeans(fit, pairwise ~ N | P)
NULL

most_default_slopes <- 10000

#' @rawNamespace S3method(emmeans::recover_data, cubreed_fit)
recover_data.cubreed_fit <- function(object, data = NULL, # nolint: object_name.
                                     trait = NULL, ...) {
  # emmeans reports text as the reason for its failure, and hides an error's.
  tryCatch(cubreed_error = conditionMessage, {
    fit <- likelihood_fit(object, NULL)
    records <- chosen_records(fit, trait)
    terms <- attr(records$frame, "terms")
    call <- rlang::call2("fit_blup", formula = stats::formula(terms))
    data <- predictor_data(fit, records, data, list(...)[["params"]])
    own <- if (nrow(data) == length(records$row)) list(frame = records$frame, pwts = records$weight)
    rlang::exec(emmeans::recover_data, call, stats::delete.response(terms), NULL,
      data = data, !!!own, ...
    )
  })
}

chosen_records <- function(fit, trait) {
  check_has_training(fit, NULL)
  traits <- names(fit$traits)
  trait <- trait %||% if (length(traits) == 1) traits
  check_choice(trait, traits, "trait", NULL)
  fit$training$records[[trait]]
}

# The variables of a trait's fixed effects for each of its records, before any function of them. A
# table that the user gives is taken as it is, unless it is the one that was fitted.
predictor_data <- function(fit, records, data, constants) {
  terms <- stats::delete.response(attr(records$frame, "terms"))
  if (!is.null(data)) {
    return(if (has_responses(data, records)) data[records$row, , drop = FALSE] else data)
  }
  if (all(setdiff(all.vars(terms), constants) %in% names(records$frame))) {
    return(records$frame)
  }
  data <- tryCatch(eval(fit$training$call$data, globalenv()), error = function(error) NULL)
  if (!has_responses(data, records)) {
    abort_cubreed("records", c(
      "The formula has functions of variables, and the table that was fitted cannot be found.",
      i = "Give it as {.arg data}."
    ), call = NULL)
  }
  as.data.frame(data)[records$row, , drop = FALSE]
}

#' @rawNamespace S3method(emmeans::emm_basis, cubreed_fit)
emm_basis.cubreed_fit <- function(object, trms, xlev, grid, # nolint: object_name.
                                  trait = NULL, mode = NULL, ...) {
  fit <- likelihood_fit(object, NULL)
  records <- chosen_records(fit, trait)
  if (!is.null(mode)) check_choice(mode, c("satterthwaite", "asymptotic"), call = NULL)
  effects <- of_trait(fit$tables$fixed_effects, records$trait)$estimate
  check_covariance_size(length(effects), NULL)
  fitted <- trait_model(fit, records$trait)
  check_solves(sum(!is.na(effects)), most_solves(fit, fitted, NULL),
    "The errors of the means", "{.fn predict} gives means without them.", NULL
  )
  frame <- stats::model.frame(trms, grid, na.action = stats::na.pass)
  with_estimated_system(fit, fitted, NULL, function(system) {
    own <- system$model$traits[[records$trait]]
    estimate <- fixed_estimates(own, system$point)
    at <- which(!is.na(estimate))
    covariance <- effect_covariance(system, own, at)
    covariance <- (covariance + t(covariance)) / 2
    basis <- grid_basis(own, records, frame, estimate)
    c(basis, list(V = covariance, misc = list()), grid_freedom(system, own, at, covariance, mode))
  })
}

# The model matrix `X` of the grid's `frame`, the effects `bhat`, and the `nbasis` of the changes in
# those that the records cannot see.
grid_basis <- function(trait, records, frame, estimate) {
  coding <- trait$equations$coding
  check_host_memory(3 * 8 * nrow(frame) * length(estimate), "Average over fewer factors.", NULL)
  genetic <- trait$genetic_covariates$by_individual
  means <- if (!is.null(genetic)) colMeans(covariates_by_record(genetic, record_owners(records)))
  covariates <- if (!is.null(means)) matrix(means, nrow(frame), length(means), byrow = TRUE)
  cells <- model_cells(coding, with_levels_of(frame, coding$frame, NULL), covariates, NULL)
  is_known <- !is.na(cells$column) & !is.na(cells$value)
  design <- cells_matrix(lapply(cells, `[`, is_known), nrow(frame), length(estimate))
  colnames(design) <- coding$names
  null <- null_space(trait$equations)
  if (!all(is_known)) {
    # A large term has no column for a combination without records. One more aliased effect stands
    # for them all, with a different value in each row, so that no contrast cancels it.
    unseen <- unique(cells$row[!is_known])
    design <- cbind(design, replace(numeric(nrow(frame)), unseen, 1e3 * (2 + sin(unseen^2))))
    null <- rbind(cbind(null, 0), c(numeric(ncol(null)), 1))
    estimate <- c(estimate, NA)
  }
  list(X = design, bhat = estimate, nbasis = if (ncol(null) > 0) null else matrix(NA))
}

# The function `dffun` that gives a contrast its degrees of freedom, and its `dfargs`.
grid_freedom <- function(system, trait, at, covariance, mode) {
  count <- length(system$point$parameters)
  solves <- if (count > 0) (count + 1) * length(at) else 0
  if (is.null(mode) && (count * length(at) > most_default_slopes || solves > system$most_solves)) {
    inform_cubreed("argument", "The model is large, so the degrees of freedom are taken as infinite.
                                {.code mode = \"satterthwaite\"} works them out.")
    mode <- "asymptotic"
  }
  if (identical(mode, "asymptotic") || count == 0) {
    return(list(dffun = structure(function(k, dfargs) Inf, mesg = "asymptotic"), dfargs = list()))
  }
  remedy <- "Use {.code mode = \"asymptotic\"}."
  check_solves(solves, system$most_solves, "The degrees of freedom", remedy, NULL)
  check_host_memory(16 * count * length(at)^2, remedy, NULL)
  batches <- by_unit_vectors(system, length(at), function(units) {
    covariance_slopes(system, trait, at, units)
  })
  list(dffun = structure(contrast_freedom, mesg = "satterthwaite"), dfargs = list(
    covariance = covariance, slopes = do.call(Map, c(cbind, batches)),
    parameter_covariance = system$parameter_covariance
  ))
}

# Satterthwaite's degrees of freedom for the contrast `k`. emmeans runs this in R's base
# environment.
contrast_freedom <- function(k, dfargs) {
  used <- which(k != 0)
  form <- function(x) sum(k[used] * (x[used, used, drop = FALSE] %*% k[used]))
  slopes <- vapply(dfargs$slopes, form, 0)
  2 * form(dfargs$covariance)^2 / max(0, sum(slopes * (dfargs$parameter_covariance %*% slopes)))
}
