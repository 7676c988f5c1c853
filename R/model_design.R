# The model of one trait, as the sampler takes it (src/core/model/model.h):
#   response = the sum of the terms' effects + e,  Var(e) = residual variance / weight.
#
# The engine never works in the trait's own units. The `response` is the records less their
# least-squares fixed effects, divided by `scale`, and the `weight`s are divided by `mean_weight`.

# A model with the residual, the fixed effects and the formula's random terms. By default `scale` is
# the standard deviation that the fixed effects leave. bayes_model() adds the genetic terms.
# `most_dense` is as in fixed_design().
record_model <- function(records, covariates = NULL, scale = NULL, most_dense = most_dense_levels,
                         mean_weight = mean(records$weight), call = caller_env()) {
  weight <- records$weight / mean_weight
  design <- fixed_design(records, weight, covariates, call, most_dense)
  scale <- scale %||% sqrt(design$variance)
  groups <- records$groups
  model <- list(
    response = design$residual / scale, weight = weight, scale = scale, mean_weight = mean_weight,
    typical_weight = typical_weight(records$weight), base = centring_base(records)
  )
  random <- Map(random_term, groups, names(groups), seq_along(groups))
  with_terms(model, c(list(residual_term(), fixed_term(design)), random))
}

# Renumbers the records' individuals and the base for the engine, which counts from zero. `order`
# lists the individuals that the engine has, in its own order, and `population` becomes their count.
with_individuals <- function(model, records, order) {
  model$population <- length(order)
  model$individual <- match(records$individual, order) - 1L
  model$base_individuals <- match(model$base, order) - 1L
  model
}

# A model's terms are listed by name. New ones go after the term that is named, or else last.
with_terms <- function(model, terms, after = NULL) {
  names(terms) <- vapply(terms, `[[`, "", "name")
  at <- if (is.null(after)) length(model$terms) else match(after, names(model$terms))
  model$terms <- append(model$terms, terms, at)
  model
}

# A term has a `name` of its own within the model, and the fields that its `kind` reads in C++. It
# may have further fields for its methods. Each kind has a file R/model_term_<kind>.R.
new_term <- function(kind, name, ...) {
  structure(list(kind = kind, name = name, ...), class = paste0("cubreed_term_", kind))
}

# The term with its prior, in the engine's units, from a trait's `priors`.
with_prior <- function(term, priors, model) {
  UseMethod("with_prior")
}

#' @export
with_prior.default <- function(term, priors, model) {
  term
}

# A list of what the term reports of its parameters, each from reported(). `values(name, kind)`
# gives a list of the values of those parameters, in the engine's units.
report_parameters <- function(term, values, model) {
  UseMethod("report_parameters")
}

#' @export
report_parameters.default <- function(term, values, model) {
  list()
}

# The rows that the term adds to the tables of a fit, in a list that is named by table.
# `moments(name, array)` gives the `mean` and `variance` of a term's effects, in the engine's units.
term_tables <- function(term, moments, model) {
  UseMethod("term_tables")
}

#' @export
term_tables.default <- function(term, moments, model) {
  list()
}

# A variance_prior() as the VariancePrior of src/core/model/variance_prior.h.
in_engine_units <- function(prior, model, weight = 1) {
  list(variance = prior$variance / (weight * model$scale^2), df = prior$df)
}
