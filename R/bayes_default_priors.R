# The means of the priors that the user leaves out. ?bayes_c states the rule.

# The prior means of the `markers`, `dominance`, `residual` and each `random` term, for a
# record_model(). The residual's is that of a record with the mean weight.
default_means <- function(model, records, rule) {
  terms <- length(records$groups)
  if (!is.null(records$class)) {
    genetic <- model$scale^2 * if (is.null(rule)) 1 + terms else 1
    return(list(markers = genetic, dominance = genetic / 5, random = rep(model$scale^2, terms)))
  }
  split <- list(within = 1, between = numeric(terms))
  if (!is.null(rule)) split <- split_record_variance(model, records)
  within <- split$within * model$scale^2
  each <- within / 2 / (1 + terms)
  list(
    markers = within / 2, dominance = within / 10, residual = each,
    random = pmax(each, split$between * model$scale^2)
  )
}

# Each trait's priors name the rule for their defaults. Those of version 0.0.0.9000 have no name,
# and count the variance between a random term's levels as the individuals' own.
default_rule <- "within groups"

fill_default_priors <- function(priors, model, records) {
  means <- default_means(model, records, priors$default_rule)
  fill <- function(prior, default, field = "variance") {
    if (!is.null(prior)) prior[[field]] <- prior[[field]] %||% default
    prior
  }
  priors$markers <- fill(priors$markers, means$markers, "genetic_variance")
  priors$dominance <- fill(priors$dominance, means$dominance, "genetic_variance")
  priors$residual <- fill(priors$residual, means$residual * model$mean_weight)
  priors$random[] <- Map(fill, priors$random, means$random)
  priors
}

# Chains must go on under the priors that they began with, so a checkpoint of version 0.0.0.9000
# keeps its defaults. `priors` are by trait.
priors_to_resume <- function(priors, checkpoint) {
  saved <- checkpoint$subject$priors[[1]]
  without_defaults <- function(own) {
    for (set in intersect(c("markers", "dominance"), names(own))) {
      if (is.null(own[[set]]$genetic_variance)) own[[set]]$estimate_scale <- NULL
    }
    own[names(own) != "default_rule"]
  }
  is_same <- all.equal(lapply(saved, without_defaults), lapply(priors, without_defaults), 1e-12)
  if (length(saved) > 0 && is.null(saved[[1]]$default_rule) && isTRUE(is_same)) saved else priors
}

# Whether a random term's levels are groups of individuals, as herds and trials are. Otherwise, as
# with (1 | id), its effects cannot be told from the individuals' own.
groups_individuals <- function(level, individual) {
  data.table::uniqueN(data.frame(level, individual)) >= 2 * nlevels(level)
}

# Splits the variance that the fixed effects leave into its fractions `between` the levels of each
# random term that groups individuals, and `within` them all. Terms with fewer levels go first.
split_record_variance <- function(model, records) {
  groups <- records$groups
  between <- numeric(length(groups))
  within <- 1
  removed <- list()
  for (k in order(vapply(groups, nlevels, 0))) {
    if (!groups_individuals(groups[[k]], records$individual)) next
    left <- variance_within(model, c(removed, groups[k]))
    if (is.na(left)) next
    between[[k]] <- within - left
    within <- left
    removed <- c(removed, groups[k])
  }
  list(within = within, between = between)
}

# The mean square of a model's response, less its fixed effects and the means of these `groups`,
# or NA if too little is left. The same effects are taken from pure noise, which measures the
# degrees of freedom however the terms are nested or crossed.
variance_within <- function(model, groups) {
  fixed <- model$terms$fixed
  weight <- model$weight
  noise <- sign(cpp_uniforms(4 * length(weight), 0, "degrees of freedom") - 0.5) / sqrt(weight)
  columns <- cbind(model$response, matrix(noise, ncol = 4))
  absorbed <- if (!is.null(fixed$absorbed)) list(fixed$absorbed$level + 1L)
  for (round in 1:10) {
    columns <- columns - fixed$basis %*% crossprod(fixed$basis, weight * columns)
    if (!is.null(fixed$sparse)) {
      columns <- cpp_regress_on_columns(fixed$sparse, weight, columns)$residuals
    }
    for (level in c(absorbed, groups)) columns <- centre_within(columns, level, weight)$centred
  }
  squares <- colSums(weight * columns^2)
  freedom <- mean(squares[-1])
  # Rounded, so that no BLAS's last digits reach the chains.
  if (freedom >= 5 && squares[[1]] > 1e-10 * freedom) signif(squares[[1]] / freedom, 3) else NA
}
