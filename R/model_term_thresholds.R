# The threshold model (Gianola and Foulley 1983). A record is in class k when its liability lies
# between thresholds k - 1 and k. The liability follows the model of a continuous trait, with a
# residual variance of 1, and the first threshold is 0.

# A record_model() on the scale of the liability, with a term for its thresholds. The chains start
# from the classes' normal scores, at a heritability of a half.
liability_model <- function(records, covariates, most_dense, call,
                            mean_weight = mean(records$weight)) {
  check_classes(records, call)
  scale <- 1 / sqrt(mean_weight)
  frequency <- c(table(records$class)) / length(records$class)
  cuts <- stats::qnorm(c(0, cumsum(frequency)[-length(frequency)], 1))
  scores <- truncated_mean(utils::head(cuts, -1), cuts[-1])
  from_first <- function(z) unname(sqrt(2) * (z - cuts[[2]]))
  score <- from_first(scores)[records$class]
  records$response <- score * scale - records$offset
  model <- record_model(records, covariates, scale, most_dense, mean_weight, call)
  drawn <- seq_along(frequency)[-(1:2)]
  information <- length(score) * stats::dnorm(cuts[drawn])^2 *
    (1 / frequency[drawn - 1] + 1 / frequency[drawn])
  with_terms(model, list(new_term("thresholds", "thresholds",
    category = as.integer(records$class) - 1L, offset = score - model$response,
    start = from_first(cuts[drawn]), proposal_sd = unname(3 / sqrt(information)),
    labels = threshold_names(levels(records$class))
  )))
}

#' @export
report_parameters.cubreed_term_thresholds <- function(term, values, model) {
  drawn <- lapply(values(term$name, "threshold"), `*`, model$scale)
  Map(reported, term$labels[-1], rep("threshold", length(drawn)), drawn, USE.NAMES = FALSE)
}

# The thresholds as rows of fixed_effects(). `drawn` summarises all but the first.
threshold_table <- function(term, drawn) {
  data.frame(term = term$labels, estimate = c(0, drawn$estimate), sd = c(0, drawn$sd))
}

# The mean of a standard normal between two limits, from the side where the tail is small.
truncated_mean <- function(low, high) {
  flip <- low < -high
  from <- ifelse(flip, -high, low)
  to <- ifelse(flip, -low, high)
  log_tail <- function(x) stats::pnorm(x, lower.tail = FALSE, log.p = TRUE)
  log_mass <- log_tail(from) + log1p(-exp(log_tail(to) - log_tail(from)))
  density <- function(x) exp(stats::dnorm(x, log = TRUE) - log_mass)
  (density(from) - density(to)) * ifelse(flip, -1, 1)
}

# The expected liability less `mean` given a record's class, for a normal liability with this `sd`.
expected_excess <- function(class, cuts, mean, sd) {
  limits <- c(-Inf, cuts, Inf)
  class <- as.integer(class)
  sd * truncated_mean((limits[class] - mean) / sd, (limits[class + 1] - mean) / sd)
}

threshold_names <- function(classes) {
  paste0("threshold ", utils::head(classes, -1), "|", classes[-1])
}

# What class_chances() needs of a fit. `fixed` is the sum of each record's fixed effects. They are
# sorted into up to 200 strata, with the means `baselines` and the fractions `shares`.
liability_predictor <- function(records, cuts, fixed, random_variance) {
  strata <- split(sort(fixed), cut(seq_along(fixed), min(length(fixed), 200)))
  list(
    classes = levels(records$class), cuts = cuts, variance = 1 + random_variance,
    mean = mean(fixed[has_finite_effects(records)]),
    baselines = unname(vapply(strata, mean, 0)), shares = unname(lengths(strata)) / length(fixed)
  )
}

# The `liability`, and a column for the chance of each class.
class_chances <- function(liability, genetic_value, pev) {
  sd <- sqrt(liability$variance + replace(pev, is.na(pev), 0))
  below <- lapply(liability$cuts, function(cut) {
    add <- function(sum, k) {
      gap <- cut - liability$baselines[[k]] - genetic_value
      sum + liability$shares[[k]] * stats::pnorm(gap / sd)
    }
    Reduce(add, seq_along(liability$baselines), 0)
  })
  chances <- Map(function(upper, lower) pmax(upper - lower, 0), c(below, 1), c(0, below))
  names(chances) <- paste0("prob_", liability$classes)
  data.frame(liability = liability$mean + genetic_value, chances, check.names = FALSE)
}
