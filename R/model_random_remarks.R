# Random terms that can be fitted as they are written, but seldom mean what their writer thinks.

# `records` is by trait, from blup_records().
report_random_terms <- function(records) {
  seen <- character()
  for (one in records) {
    written <- vapply(one$random, `[[`, "", "written")
    for (term in one$random[!duplicated(written) & !written %in% seen]) report_columns(term, one)
    seen <- c(seen, written)
  }
  lacks_direct <- vapply(records, is_maternal_alone, TRUE)
  if (any(lacks_direct)) report_maternal_alone(names(records)[lacks_direct])
  if (any(vapply(records, has_genetic_products_alone, TRUE))) report_genetic_products_alone()
}

# Remarks on the left of a term's bar.
report_columns <- function(term, records) {
  if (is_slope_on_codes(term, records)) {
    warn_slope_on_codes(term, colnames(term$design))
  } else if (is_additive_term(term)) {
    report_contrast_columns(term)
    report_missing_mean_curve(term, records)
  }
}

# The names of the columns of the data that a trait's fixed effects use.
fixed_variables <- function(records) {
  all.vars(stats::delete.response(attr(records$frame, "terms")))
}

# A term such as (0 + site | genetic(id)) has a single slope if the sites are numbered. They were
# meant as classes if they look like codes, are a factor among the fixed effects, or are in a
# wrapper, which needs several columns.
is_slope_on_codes <- function(term, records) {
  name <- all.vars(term$left)
  x <- term$design[, 1]
  if (!identical(colnames(term$design), name) || any(x != round(x)) || all(x %in% 0:1)) {
    return(FALSE)
  }
  is_wrapped <- !startsWith(term$written, "(")
  is_class <- any(paste0(c("factor(", "as.factor("), name, ")") %in% names(records$frame))
  is_wrapped || is_class || looks_like_code(x, name)
}

warn_slope_on_codes <- function(term, name) {
  warn_cubreed("formula", c(
    "{.field {name}} is a number, so {.code {term$written}} fits one slope on it, and not an effect
     for each of its values.",
    i = "For an effect of each, make it a factor. To confirm a slope, write {.code I({name})}."
  ))
}

report_contrast_columns <- function(term) {
  levels <- term$coding$levels
  has_intercept <- colnames(term$design)[[1]] == "(Intercept)"
  if (has_intercept && length(levels) == 1 && length(levels[[1]]) > 1) {
    inform_cubreed("formula", c(
      "In {.code {term$written}}, the component {.field (Intercept)} is the breeding value in
       {.val {levels[[1]][[1]]}}, and the other levels' components are differences from it.",
      i = "For a breeding value in each level, begin the term with {.code 0 +}."
    ))
  }
}

# Genetic slopes have a mean of zero, so a slope that all share has to be a fixed effect.
report_missing_mean_curve <- function(term, records) {
  terms <- term$coding$terms
  is_discrete <- names(attr(terms, "dataClasses")) %in% names(term$coding$levels)
  covariates <- as.list(attr(terms, "variables"))[-1][!is_discrete]
  lacking <- Filter(function(x) !any(all.vars(x) %in% fixed_variables(records)), covariates)
  if (length(lacking) > 0) {
    inform_cubreed("formula", c(
      "{.code {term$written}} has no mean curve among the fixed effects.",
      i = "A trend that all individuals share is then taken as genetic, which raises h2. Add
           {.code {label_of(lacking[[1]])}}, unless other effects take up that trend."
    ))
  }
}

is_maternal_alone <- function(records) {
  terms <- records$random[value_terms(records)]
  roles <- parent_role(as.character(unlist(lapply(terms, part_variable_labels))))
  length(roles) > 0 && all(roles %in% "dam") && !any(parent_role(records$subjects) %in% "dam")
}

report_maternal_alone <- function(traits) {
  inform_cubreed("formula", c(
    "The only genetic term of {.field {traits}} is the dam's, so its values and its variance mix
     her maternal effect with half of the direct one.",
    i = "{.code (1 | genetic(id))} is not implied here. Add it, or write
         {.code (1 | genetic(id, dam))} for effects that are correlated."
  ))
}

has_genetic_products_alone <- function(records) {
  has_kind(records$random, "genetic") && length(value_terms(records)) == 0
}

report_genetic_products_alone <- function() {
  inform_cubreed("formula", c(
    "{.fn genetic} is only in a product of terms, which gives no breeding values.",
    i = "{.code (1 | genetic(id))} is not implied here. Add it for the main effect."
  ))
}
