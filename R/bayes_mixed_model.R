# A mixed model as the sampler takes it (src/core/bayes/mixed/). Its observations are those of one
# trait and then the next. Beside the `response`, `weight` and `terms` that the engine reads, it has
#   described  the model as R/reml_model.R describes one, with the `traits` and the `terms` by label
#   blocks     of the random terms (R/bayes_mixed_terms.R)
#   components from component_weights()
#   positions, label
#              as in bayes_model()

most_sampled_columns <- 16

# `setting` is from mixed_setting().
mixed_sampler_model <- function(records, setting, label = toString(names(records))) {
  described <- describe_mixed_model(records, setting)
  residuals <- residuals_term(described, setting)
  setting$relations <- Map(function(relation, name) {
    if (!is.null(relation)) prepared_relation(relation, described$recipes[[name]], NULL, FALSE)
  }, setting$relations, names(setting$relations))
  blocks <- random_blocks(described, residuals, records, setting)
  numbered <- number_shifts(unlist(lapply(blocks, `[[`, "terms"), FALSE), described$traits)
  residuals$shifts <- sum(vapply(numbered$by_trait, `[[`, 0, "shifts"))
  by_trait <- function(name) unlist(lapply(unname(described$traits), `[[`, name))
  model <- list(
    is_mixed = TRUE, population = most_traced, response = by_trait("response"),
    weight = by_trait("weight"), individual = integer(length(by_trait("weight")))
  )
  model <- with_terms(model, c(
    list(residuals), trait_terms(described$traits, numbered$by_trait), numbered$terms,
    with_traced(lapply(blocks, `[[`, "total"))
  ))
  positions <- with_engine_errors(cpp_chain_positions(model), setting$context$call)
  without <- function(parts, fields) lapply(parts, function(x) x[!names(x) %in% fields])
  described$traits <- without(described$traits, "terms")
  described$terms <- without(described$terms, c("cells", "root"))
  c(model, list(
    described = described, blocks = without(blocks, c("terms", "total")), label = label,
    components = component_weights(described, blocks, records, setting), positions = positions
  ))
}

describe_mixed_model <- function(records, setting) {
  training <- setting$training
  context <- setting$context
  model <- list(
    base = related_individuals(records, "genetic"),
    has_several_traits = length(training$records) > 1,
    recipes = model_recipes(records, setting$relations, context$threads, context$call)
  )
  covariates <- genetic_covariates(records, training, model$base, context$threads, context$call)
  sizes <- lengths(lapply(records, `[[`, "row"))
  model$traits <- Map(sampled_trait, records, covariates, cumsum(sizes) - sizes, seq_along(sizes),
    MoreArgs = list(mean_weight = shared_mean_weight(records), call = context$call)
  )
  columns <- term_columns(records, model$has_several_traits)
  random <- rlang::set_names(setdiff(names(columns), "residual"))
  terms <- Map(mixed_term, random, columns[random], MoreArgs = list(
    records = records, traits = model$traits, relations = setting$relations, call = context$call
  ))
  terms$residual <- sampled_residual(columns$residual, records, model$traits)
  model$terms <- lapply(terms, function(term) {
    with_given_covariance(term, training$variances[[term$label]])
  })
  model
}

# Traits whose records have the same weights keep the same in the engine, so that one X'WX serves.
shared_mean_weight <- function(records) {
  row <- unlist(lapply(unname(records), `[[`, "row"))
  weight <- unlist(lapply(unname(records), `[[`, "weight"))
  is_grouped <- !is.null(records[[1]]$residual_group)
  if (!is_grouped && all(weight == weight[match(row, row)])) mean(weight)
}

# A record_model() of one trait with no random terms. Each residual group's weights are multiplied
# by its `precision`, which is roughly what the data will give it.
sampled_trait <- function(records, covariates, before, number, mean_weight, call) {
  fit <- function(precision) {
    bare <- replace(records, c("groups", "weight"), list(list(), records$weight * precision))
    own_mean <- mean_weight %||% mean(bare$weight)
    if (is.null(records$class)) {
      record_model(bare, covariates$by_record, mean_weight = own_mean, call = call)
    } else {
      liability_model(bare, covariates$by_record, most_dense_levels, call, own_mean)
    }
  }
  model <- fit(1)
  group <- records$residual_group
  precision <- rep(1, max(1, nlevels(group)))
  if (!is.null(group) && is.null(records$class)) {
    squares <- vapply(split(model$weight * model$response^2, group), sum, 0)
    precision <- unname(signif((tabulate(group, nlevels(group)) + 1) / (squares + 0.1), 2))
    model <- suppressWarnings(fit(precision[group]), classes = "cubreed_warning_formula")
  }
  fixed <- model$terms$fixed
  estimate <- fixed$least_squares[match(seq_along(fixed$effect_names), fixed$position)]
  c(model, list(
    number = number, observation = before + seq_along(records$row), precision = precision,
    means = default_shares(model, records), is_threshold = !is.null(records$class),
    genetic_covariates = covariates[names(covariates) != "by_record"],
    equations = list(estimate = estimate, residual = model$response)
  ))
}

# The residual as mixed_residual() describes it, in the units that the traits' weights give it.
sampled_residual <- function(columns, records, traits) {
  row <- unlist(lapply(unname(records), `[[`, "row"))
  individual <- unlist(lapply(unname(records), `[[`, "individual"))
  sorted <- order(individual, first_positions(row)[row], method = "radix")
  record <- replace(integer(length(row)), sorted, data.table::rleid(row[sorted]))
  term <- mixed_residual(columns, records, traits, record)
  term$columns$unit <- unlist(Map(function(trait, group) {
    own <- traits[[trait]]
    precision <- own$precision[match(group, levels(records[[trait]]$residual_group), 1)]
    own$scale * sqrt(own$mean_weight / precision)
  }, term$columns$trait, term$columns$column), use.names = FALSE)
  term
}

# The ResidualsTerm of src/core/bayes/mixed/observations.h. For R, it also has each observation's
# `slot` among its `member`s, and each residual column's `place` among the blocks' columns.
residuals_term <- function(described, setting) {
  term <- described$terms$residual
  block <- match(term$columns$block, unique(term$columns$block))
  within <- data.table::rowid(block)
  width <- max(within)
  check_block_size(width, "The residual", setting$context$call)
  cells <- term$cells
  record <- data.table::frankv(list(block[cells$column], cells$level), ties.method = "dense")
  slot <- (record - 1L) * width + within[cells$column]
  records <- tabulate(block[cells$column][first_positions(record)])
  blocks <- lapply(seq_along(records), function(b) {
    own <- which(block == b)
    list(
      name = paste("residual", b), records = records[[b]], columns = own,
      trait = match(term$columns$trait[own], names(described$traits)) - 1L,
      prior = residual_prior(term, own, described, setting)
    )
  })
  new_term("residuals", "residuals",
    width = width, traits = length(described$traits), blocks = blocks,
    member = replace(rep(-1L, max(record) * width), slot, cells$observation - 1L),
    slot = replace(slot, cells$observation, slot), place = (block - 1L) * width + within
  )
}

check_block_size <- function(columns, what, call) {
  if (columns > most_sampled_columns) {
    abort_cubreed("formula", c(
      "{what} has {columns} columns that covary, and {.fn fit_bayes} takes {most_sampled_columns}.",
      i = "Fit fewer traits or environments together, make the columns independent with
           {.fn diag}, or use {.fn fit_blup}."
    ), call = call)
  }
}

trait_term_name <- function(kind, trait) {
  paste(kind, trait$number)
}

# Each trait's fixed effects and thresholds. `shifts` is by trait, from number_shifts().
trait_terms <- function(traits, shifts) {
  unlist(recursive = FALSE, unname(Map(function(trait, own) {
    place <- list(
      trait = trait$number - 1L, first = trait$observation[[1]] - 1L,
      observations = length(trait$observation)
    )
    as_kind <- function(term, kind, ...) {
      term[c("kind", "name")] <- list(kind, trait_term_name(term$name, trait))
      structure(c(term, place, ...), class = class(term))
    }
    c(
      list(as_kind(trait$terms$fixed, "trait_effects", own)),
      if (trait$is_threshold) list(as_kind(trait$terms$thresholds, "trait_thresholds"))
    )
  }, traits, shifts)))
}

# Spreads the traced values evenly over the columns and levels of the breeding values, or of all the
# random effects if there are none.
with_traced <- function(totals) {
  is_valued <- vapply(totals, `[[`, TRUE, "is_valued")
  sizes <- vapply(totals, `[[`, 0, "effects") * (is_valued | !any(is_valued))
  at <- round(seq(0, sum(sizes) - 1, length.out = min(most_traced, sum(sizes))))
  before <- cumsum(sizes) - sizes
  Map(function(total, first, size) {
    total$traced <- at[at >= first & at < first + size] - first
    total$first_traced <- sum(at < first)
    total
  }, totals, before, sizes)
}
