# The shifts of a mixed model's terms (src/core/bayes/mixed/shifts.h): directions in which one
# column's effects can move while the fixed effects take up nearly all of the change.

# The first is what all the records share, and later ones are such as a genetic trend.
most_related_shifts <- 3

# For the first normal part of a block (R/bayes_mixed_terms.R), unless the genotyped hold it.
level_shifts <- function(design) {
  relation <- design$relation
  if (length(relation$parts) == 0 || !is.null(relation$parts[[1]]$held)) {
    return(NULL)
  }
  unlist(recursive = FALSE, lapply(seq_len(nrow(design$columns)), function(k) {
    if (relation$kind != "independent") {
      return(related_shifts(design, k))
    }
    direction <- replace(numeric(design$levels), column_cells(design, k)$level, 1)
    list(c(new_shift(design, k, direction), list(direction = direction, dual = direction)))
  }))
}

# The cells of column k, whose `row`s count within its trait.
column_cells <- function(design, k) {
  cells <- lapply(design$cells, `[`, design$cells$column == k)
  replace(cells, "row", list(cells$row - design$traits[[k]]$observation[[1]] + 1L))
}

# What moving column k by `direction` does: its fit by the trait's fixed `effects`, and the
# `leftover`.
new_shift <- function(design, k, direction) {
  trait <- design$traits[[k]]
  cells <- column_cells(design, k)
  change <- replace(numeric(length(trait$weight)), cells$row, cells$value * direction[cells$level])
  fixed <- trait$terms$fixed
  effects <- crossprod(fixed$basis, trait$weight * change)
  left <- change - fixed$basis %*% effects
  rest <- if (!is.null(fixed$sparse)) {
    cpp_regress_on_columns(fixed$sparse, trait$weight, left)[c("coefficients", "residuals")]
  } else {
    centre_within(left, if (!is.null(fixed$absorbed)) fixed$absorbed$level + 1L, trait$weight)
  }
  list(
    trait = trait$number, column = k - 1L, first = trait$observation[[1]] - 1L,
    effects = c(effects, rest[[1]]), leftover = c(rest[[2]]), fitted = change - c(rest[[2]])
  )
}

# With A the relation, Z the design and H the projection on the fixed effects, the slowest
# directions are the leading eigenvectors of A Z'H Z. These are the first of its Krylov sequence.
related_shifts <- function(design, k) {
  cells <- column_cells(design, k)
  weight <- design$traits[[k]]$weight[cells$row]
  key <- data.table::frankv(cells$level, ties.method = "dense")
  fitted <- cells$value
  shifts <- list()
  for (step in seq_len(most_related_shifts)) {
    sums <- numeric(design$levels)
    sums[cells$level[first_positions(key)]] <- sum_within(weight * cells$value * fitted, key)
    own <- independent_of(related_direction(design$relation, sums), shifts)
    if (is.null(own)) break
    shifts[[step]] <- c(new_shift(design, k, own$direction), own)
    fitted <- shifts[[step]]$fitted[cells$row]
  }
  shifts
}

# The relation times `x` as a `direction`, with its `dual`. The product of one's dual with another's
# `coordinates` is their product in the relation's inverse.
related_direction <- function(relation, x) {
  loadings <- relation$dense$loadings
  if (!is.null(loadings)) {
    dual <- crossprod(loadings, matrix(x, nrow(loadings)))
    return(list(direction = c(loadings %*% dual), dual = c(dual), coordinates = c(dual)))
  }
  pedigree <- relation$pedigree
  flow <- x
  for (levels in rev(generation_levels(pedigree)[-1])) {
    parents <- c(pedigree$sire[levels], pedigree$dam[levels]) + 1L
    sums <- rowsum(rep(flow[levels], 2)[parents > 0], parents[parents > 0])
    flow[as.integer(rownames(sums))] <- flow[as.integer(rownames(sums))] + c(sums) / 2
  }
  direction <- c(cpp_pass_down(pedigree[parent_roles], cbind(flow * pedigree$variance)))
  list(direction = direction, dual = x, coordinates = direction)
}

# What the `earlier` ones leave of a direction, at a prior variance of 1, or NULL if nothing.
independent_of <- function(own, earlier) {
  before <- sum(own$dual * own$coordinates)
  for (other in earlier) {
    overlap <- sum(own$dual * other$coordinates)
    own <- Map(function(x, y) x - overlap * y, own, other[names(own)])
  }
  squares <- sum(own$dual * own$coordinates)
  if (squares > 1e-8 * before) lapply(own, `/`, sqrt(squares))
}

# Numbers the shifts of all the engine's `terms`, by trait. The result has the `terms`, and
# `by_trait` what each trait's fixed effects need of its own.
number_shifts <- function(terms, traits) {
  terms <- unname(as.list(terms))
  own <- function(term) c(term[["shifts"]], Filter(length, term$markers[["shifts"]]))
  all <- unlist(lapply(terms, own), recursive = FALSE)
  trait <- vapply(all, `[[`, 0L, "trait")
  owner <- factor(rep(seq_along(terms), lengths(lapply(terms, own))), seq_along(terms))
  numbers <- split(order(order(trait)) - 1L, owner)
  list(
    terms = unname(Map(with_shift_numbers, terms, numbers)),
    by_trait = lapply(seq_along(traits), function(k) {
      list(
        first_shift = sum(trait < k), shifts = sum(trait == k),
        shift_effects = as.numeric(unlist(lapply(all[trait == k], `[[`, "effects")))
      )
    })
  )
}

with_shift_numbers <- function(term, numbers) {
  count <- length(term[["shifts"]])
  term$shifts <- Map(function(shift, number) {
    c(shift[c("column", "first", "direction", "dual", "leftover")], number = number)
  }, term[["shifts"]], numbers[seq_len(count)])
  if (!is.null(term[["markers"]])) {
    has_shift <- lengths(term$markers$shifts) > 0
    term$markers$centre_shift <- replace(
      rep(-1L, length(has_shift)), has_shift, numbers[count + seq_len(sum(has_shift))]
    )
    term$markers$shifts <- NULL
  }
  term
}
