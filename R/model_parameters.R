# Reads the sampler's results through its table of `positions` (src/core/model/positions.h), and has
# the model's terms say what they mean.

# What a reported parameter is, in the order in which they are listed.
parameter_roles <- c(
  "genetic_variance", "residual_variance", "random_variance", "heritability", "marker_prior",
  "common_mean", "threshold"
)
variance_roles <- parameter_roles[1:3]

# `value` is in the trait's own units, and `label` is what users see as the `term`.
reported <- function(label, role, value) {
  list(label = label, role = role, value = value)
}

# Where a term's parameters of one `kind` are, or its elements of one array. `table` is the
# positions' `parameters` or `arrays`.
positions_of <- function(table, name, kind) {
  row <- which(table$term == name & table$kind == kind)
  sequence(table$count[row], table$first[row])
}

# What all the terms report, after anything in `first`: a table of each `label` and `role`, with a
# list of their `value`s. `by_position` is a list of the engine's values.
report_model <- function(model, by_position, first) {
  values <- function(name, kind) by_position[positions_of(model$positions$parameters, name, kind)]
  own <- lapply(unname(model$terms), report_parameters, values, model)
  add_reported(NULL, c(first, unlist(own, recursive = FALSE)))
}

add_reported <- function(report, more) {
  field <- function(name) lapply(more, `[[`, name)
  role <- c(report$role, unlist(field("role")))
  label <- c(report$label, unlist(field("label")))
  order <- order(match(role, parameter_roles))
  value <- rlang::set_names(c(report$value, field("value")), label)
  list(label = label[order], role = role[order], value = value[order])
}

# What each of the `report`'s variances is multiplied by in the variance of the typical record.
weight_in_record <- function(report, typical_weight) {
  (report$role %in% variance_roles) / ifelse(report$role == "residual_variance", typical_weight, 1)
}

# The tables of the fixed and the random effects. `moments` is as for term_tables().
effect_tables <- function(model, moments) {
  tables <- list(random_effects = data.frame(
    term = character(), level = character(), estimate = numeric(), sd = numeric()
  ))
  for (term in model$terms) {
    own <- term_tables(term, moments, model)
    tables[names(own)] <- Map(rbind, tables[names(own)], own)
  }
  tables[union("fixed_effects", names(tables))]
}
