# Recognises and checks traits whose records are classes, for R/model_term_thresholds.R.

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
