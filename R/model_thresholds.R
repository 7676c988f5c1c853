# Traits whose records are classes, which a threshold model explains by a liability.

most_classes <- 20

# Whether each trait has a threshold model, or NA where its values decide.
resolve_family <- function(family, traits, call = caller_env()) {
  if (is.null(family)) {
    return(rlang::rep_named(traits, NA))
  }
  is_named <- rlang::is_dictionaryish(family)
  if (!all(is.character(family), length(family) > 0, is_named | length(family) == 1)) {
    expected <- "\"gaussian\" or \"threshold\", or a vector of those that is named by trait"
    abort_argument(family, expected, "family", call)
  }
  for (one in family) check_choice(one, c("gaussian", "threshold"), "family", call)
  if (is_named) check_trait_names(names(family), traits, "family", call)
  rlang::set_names(unname(family[if (is_named) traits else rep(1, length(traits))]) == "threshold",
    nm = traits
  )
}

looks_like_classes <- function(values) {
  !all(is.na(values)) && (is.logical(values) || is.ordered(values) || nlevels(values) == 2)
}

# The `values` of the records in use, as an ordered factor.
as_classes <- function(values, trait, call) {
  count <- if (is.factor(values)) nlevels(values) else length(unique(values))
  if (count > most_classes || (is.numeric(values) && any(values != round(values)))) {
    abort_cubreed("records", c(
      "A threshold model needs classes, and {.field {trait}} looks continuous.",
      x = "It has {counted(count, 'distinct value')}, such as {.val {some(unique(values), 3)}}.",
      i = "Classes are up to {most_classes} whole numbers, or levels of an {.fn ordered} factor.
           For a continuous trait, use {.code family = \"gaussian\"}."
    ), call = call)
  }
  if (count > 2 && !is.ordered(values) && !is.numeric(values)) {
    abort_cubreed("records", c(
      "The classes of {.field {trait}} have no order: {.val {some(unique(as.character(values)))}}.",
      i = "Give one with {.code ordered(x, levels = ...)}, or fit one class against the rest."
    ), call = call)
  }
  levels <- if (is.logical(values)) c(FALSE, TRUE) else levels(values)
  ordered(values, levels %||% sort(unique(values), method = "radix"))
}

check_classes <- function(records, call) {
  counts <- table(records$class)
  if (any(counts == 0) || length(counts) < 2) {
    abort_cubreed("records", c(
      if (length(counts) < 2) {
        "Every record of {.field {records$trait}} in the fit is {.val {names(counts)}}, so the other
         class has no records."
      } else {
        "{.field {records$trait}} has no records in the {cli::qty(sum(counts == 0))}class{?es}
         {.val {names(counts)[counts == 0]}}."
      },
      i = "Each of two or more classes needs a record. Join a rare class to its neighbour, and drop
           an empty one with {.fn droplevels}."
    ), call = call)
  }
}

# A fixed level whose records are all in one end class has a likelihood that rises without limit, so
# its effect drifts. For each term of factors, this gives each record's level if it is such a one.
extreme_levels <- function(records) {
  terms <- term_variables(attr(records$frame, "terms"), records$frame)
  class <- as.integer(records$class)
  lapply(Filter(function(x) all(vapply(x, is.factor, TRUE)), terms), function(variables) {
    level <- combine_levels(variables)
    replace(level, !stats::ave(as.numeric(class), level) %in% range(class), NA)
  })
}

# Whether each record has finite fixed effects. If none has, all count.
has_finite_effects <- function(records) {
  finite <- Reduce(`&`, lapply(if (!is.null(records$class)) extreme_levels(records), is.na), TRUE)
  if (any(finite)) finite else TRUE
}

warn_extreme_levels <- function(records) {
  found <- extreme_levels(records)
  for (term in names(found)) {
    extreme <- levels(factor(found[[term]]))
    if (length(extreme) == 0) next
    warn_cubreed("records", c(
      "In {counted(length(extreme), 'level')} of {.field {term}},
       the records of {.field {records$trait}} are all in the lowest class or all in the highest:
       {.val {some(extreme)}}.",
      i = "Such a level has no finite effect, and its records say nothing of the markers. Join it to
           another, or fit the term as random."
    ))
  }
}

# A record_model() on the scale of the liability, whose engine has the Categories of
# src/core/bayes/bayes_model.h. The chains start from the classes' normal scores, at a heritability of a
# half.
liability_model <- function(records, covariates, call) {
  check_classes(records, call)
  scale <- 1 / sqrt(mean(records$weight))
  share <- c(table(records$class)) / length(records$class)
  cuts <- stats::qnorm(c(0, cumsum(share)[-length(share)], 1))
  scores <- truncated_mean(utils::head(cuts, -1), cuts[-1])
  from_first <- function(z) unname(sqrt(2) * (z - cuts[[2]]))
  score <- from_first(scores)[records$class]
  records$response <- score * scale - records$offset
  model <- record_model(records, covariates, scale, call)
  drawn <- seq_along(share)[-(1:2)]
  information <- length(score) * stats::dnorm(cuts[drawn])^2 *
    (1 / share[drawn - 1] + 1 / share[drawn])
  model$engine$categories <- list(
    of_record = as.integer(records$class) - 1L, offset = score - model$engine$response,
    start = from_first(cuts[drawn]), step = unname(3 / sqrt(information))
  )
  model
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

# What a record's class says of its liability less `mean`, if that is normal with this `sd`.
expected_excess <- function(class, cuts, mean, sd) {
  limits <- c(-Inf, cuts, Inf)
  class <- as.integer(class)
  sd * truncated_mean((limits[class] - mean) / sd, (limits[class + 1] - mean) / sd)
}

threshold_names <- function(classes) {
  paste0("threshold ", utils::head(classes, -1), "|", classes[-1])
}

# What class_chances() needs of a fit. `fixed` is the fixed part of each record's liability, and up
# to 200 `baselines` stand for those.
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
