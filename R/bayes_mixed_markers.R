# The markers' part of a mixed model's term, which is the MarkerPartSpec of
# src/core/bayes/mixed/random_spec.h. marker_draws.h there says what its sweep needs.

marker_part <- function(source, block, design, residuals, setting) {
  relation <- design$relation
  summary <- relation$recipe$summary
  in_set <- if (is.null(source$set)) TRUE else setting$training$marker_sets == source$set
  set <- list(name = source$name, mean = summary$mean, varies = summary$variance > 0 & in_set)
  prior <- source$prior$markers
  set$prior <- engine_marker_prior(
    replace(prior, "genetic_variance", 1), c(set, sum_of_variances = 1), 1
  )
  explained <- relation$explained * sum(relation$by_marker[in_set])
  part <- c(
    list(
      sets = list(set), is_additive = TRUE, first_stored = block$first_stored,
      per_variance = (if (is.null(source$set)) 1 - relation$polygenic else 1) / explained,
      trait = vapply(design$traits, `[[`, 0L, "number", USE.NAMES = FALSE) - 1L,
      imputation = relation$imputation
    ),
    engine_pleiotropy(prior, source$prior$engine, block$label, setting$context$call),
    swept_cells(design, residuals)
  )
  recorded <- setting$panel$swept
  if (!is.null(part$imputation)) {
    part$unit <- c(regress_levels(relation, matrix(1, length(part$imputation$genotyped))))
    recorded <- sum(rowSums(part$weight) > 0)
  }
  part$schedule <- sweep_schedule(list(set), recorded, setting$panel$sweep)
  c(part, sweep_centres(part, design, setting))
}

engine_pleiotropy <- function(prior, covariance, label, call) {
  given <- prior[["pleiotropy"]]
  if (covariance$size == 1 || (is.null(given) && identical(prior$shares[1], 0))) {
    return(list(estimates_pleiotropy = FALSE))
  }
  if (!is.null(given)) {
    effects <- unpack_triangle(covariance$mean)
    diag(effects) <- diag(effects) * given
    if (least_eigenvalue(stats::cov2cor(effects)) < 1e-6) {
      abort_cubreed("argument", c(
        "The correlations that are given for {.field {label}} cannot come from markers with a
         {.arg pleiotropy} of {given}.",
        i = "No correlation can be above the pleiotropy. Raise it, or leave it to be estimated."
      ), call = call)
    }
  }
  list(
    estimates_pleiotropy = is.null(given),
    pleiotropy = if (isTRUE(given < 1)) rep(given, covariance$size)
  )
}

# The `cells` of the sweep, the `weight` that they give each level and column, and any
# `residual_place`.
swept_cells <- function(design, residuals) {
  cells <- design$cells
  weight <- unlist(lapply(unname(design$described$traits), `[[`, "weight"))
  cells$value <- cells$value * sqrt(weight[cells$row])
  cells$row <- residuals$slot[cells$row]
  cells <- lapply(cells, `[`, order(cells$row, method = "radix"))
  place <- residual_places(cells, design, residuals)
  if (!is.null(place)) cells <- completed_cells(cells, place, residuals$width)
  parts <- tabulate(cells$row)[cells$row]
  at <- (cells$column - 1L) * design$levels + cells$level
  key <- data.table::frankv(at, ties.method = "dense")
  weight <- matrix(0, design$levels, nrow(design$columns))
  weight[at[first_positions(key)]] <- sum_within(parts * cells$value^2, key)
  list(cells = engine_design(cells), weight = weight, residual_place = place - 1L)
}

# The columns' places among the residual's, if the columns are those of whole blocks and each record
# has one level and one value in them all. Otherwise NULL.
residual_places <- function(cells, design, residuals) {
  traits <- design$columns$trait
  residual <- design$described$terms$residual$columns
  own <- match(traits, residual$trait)
  record <- (cells$row - 1L) %/% residuals$width
  first <- match(record, record)
  is_whole <- !anyDuplicated(traits) && !anyDuplicated(residual$trait) &&
    setequal(which(residual$block %in% residual$block[own]), own) &&
    length(record) == sum(lengths(lapply(design$traits, `[[`, "observation")))
  if (is_whole && all(cells$level == cells$level[first], cells$value == cells$value[first])) {
    residuals$place[own]
  }
}

# Each record gets a cell for every column of its block.
completed_cells <- function(cells, place, width) {
  record <- (cells$row - 1L) %/% width
  first <- which(!duplicated(record))
  block <- (place - 1L) %/% width
  members <- split(order(place), block[order(place)])[as.character(block[cells$column[first]])]
  column <- unlist(members, use.names = FALSE)
  first <- rep(first, lengths(members))
  list(
    row = record[first] * width + (place[column] - 1L) %% width + 1L, column = column,
    level = cells$level[first], value = cells$value[first]
  )
}

# Each column's `centre`, and the `shifts` that make up for them. A column keeps the base's centre
# if the fixed effects cannot, as with a slope that has no fixed counterpart. Columns that share an
# X'WX must then all keep it.
sweep_centres <- function(part, design, setting) {
  base <- part$sets[[1]]$mean
  weight <- part$weight
  if (!is.null(part$imputation)) {
    weight <- pmax(regress_levels(design$relation, weight * part$unit, transposed = TRUE), 0)
  }
  columns <- seq_len(ncol(weight))
  shifts <- lapply(columns, function(k) {
    shift <- new_shift(design, k, part[["unit"]] %||% rep(1, design$levels))
    if (max(abs(shift$leftover)) <= 1e-9 * max(abs(design$cells$value))) shift
  })
  group <- columns
  if (length(part$residual_place) > 0) {
    residual <- design$described$terms$residual$columns
    group <- residual$block[match(design$columns$trait, residual$trait)]
  }
  is_kept <- group %in% group[lengths(shifts) == 0]
  centres <- lapply(columns, function(k) {
    if (is_kept[[k]]) base else weighted_centre(weight[, k], base, setting)
  })
  shifts[vapply(centres, identical, TRUE, base)] <- list(NULL)
  list(centre = unlist(centres), shifts = shifts)
}

# The markers' means among a sample of the slots that follows their `weight`. Each counts once, so
# that a few heavy slots do not decide what a missing call stands for. A marker that has no call
# there keeps the `base`.
weighted_centre <- function(weight, base, setting) {
  panel <- setting$panel
  weight <- weight[seq_len(panel$swept)]
  if (all(weight == weight[[1]])) {
    return(base)
  }
  count <- sum(weight > 0)
  slots <- findInterval((seq_len(count) - 0.5) / count * sum(weight), cumsum(weight)) + 1L
  found <- summarise_markers(panel$loci, panel$order[unique(slots)], setting$context$threads)
  ifelse(found$called > 0, found$mean, base)
}
