# Random small models for the solvers of src/core/reml/solver.h, and a plain dense twin of each of
# their methods. A case holds the `model` and its dense `matrices`. A model counts from 0.

# Each observation is one trait of one record. With `gaps`, that share of them is missing.
toy_layout <- function(records, traits = 1, gaps = 0) {
  layout <- expand.grid(trait = seq_len(traits), record = seq_len(records))
  layout[stats::runif(nrow(layout)) >= gaps, ]
}

# `level` and `column` count from 1.
toy_design <- function(observation, level, levels, column = 1, columns = 1, value = 1) {
  cells <- length(observation)
  sorted <- order(observation)
  list(
    columns = columns, levels = levels, observation = observation[sorted] - 1L,
    column = rep_len(column, cells)[sorted] - 1L, level = rep_len(level, cells)[sorted] - 1L,
    value = rep_len(as.double(value), cells)[sorted]
  )
}

# For each trait, the means of some `groups` and the slopes on some `covariates`.
toy_fixed <- function(layout, groups = 1, covariates = 1) {
  records <- max(layout$record)
  by_record <- cbind(
    outer(rep_len(seq_len(groups), records), seq_len(groups), "==") + 0,
    matrix(stats::rnorm(records * covariates), records)
  )[layout$record, , drop = FALSE]
  x <- do.call(cbind, lapply(unique(layout$trait), function(k) by_record * (layout$trait == k)))
  x <- x[, colSums(x != 0) > 0, drop = FALSE]
  cells <- which(x != 0, arr.ind = TRUE)
  toy_design(cells[, 1], cells[, 2], ncol(x), value = x[cells])
}

# A term with a column for each trait, and with `slopes` a second for each. `level` is each record's
# level, or NA for none. With a `second` level, such as the dam's, the further columns are for that.
toy_term <- function(layout, levels, level = sample.int(levels, max(layout$record), TRUE),
                     slopes = FALSE, second = NULL, block = 0, matrix = NULL, root = NULL) {
  traits <- max(layout$trait)
  cells <- data.frame(
    observation = seq_len(nrow(layout)), level = level[layout$record], column = layout$trait,
    value = 1
  )
  if (slopes || !is.null(second)) {
    further <- cells
    further$column <- cells$column + traits
    if (slopes) further$value <- stats::rnorm(max(layout$record))[layout$record]
    if (!is.null(second)) further$level <- second[layout$record]
    cells <- rbind(cells, further)
  }
  columns <- max(cells$column)
  cells <- cells[!is.na(cells$level), ]
  c(
    toy_design(cells$observation, cells$level, levels, cells$column, columns, cells$value),
    list(block = rep_len(block, columns), matrix = matrix, root = root)
  )
}

# Each of the `groups` of records has its own block of columns.
toy_residual <- function(layout, weighted = FALSE, groups = 1) {
  traits <- max(layout$trait)
  column <- layout$trait + traits * (layout$record %% groups)
  value <- if (weighted) stats::runif(nrow(layout), 0.5, 2) else 1
  c(
    toy_design(
      seq_len(nrow(layout)), layout$record, max(layout$record), column, traits * groups, value
    ),
    list(block = rep(seq_len(groups) - 1L, each = traits))
  )
}

# A root with the pattern of a pedigree's, in which some parents are unknown.
toy_root <- function(levels) {
  child <- rep(seq_len(levels), each = 2)
  links <- unique(data.frame(child, parent = floor(stats::runif(2 * levels) * child)))
  links <- links[links$parent > 0, ]
  scale <- stats::runif(levels, 1, 1.5)
  shuffled <- sample.int(levels + nrow(links))
  list(
    row = c(seq_len(levels), links$child)[shuffled] - 1L,
    column = c(seq_len(levels), links$parent)[shuffled] - 1L,
    value = c(scale, -scale[links$child] / 2)[shuffled]
  )
}

# A genomic matrix. It is singular if it is `centred`, has `clones`, or has too few `markers`.
toy_kinship <- function(levels, markers = 3 * levels, centred = FALSE, clones = 0) {
  counts <- matrix(stats::rnorm(levels * markers), levels)
  counts[seq_len(clones), ] <- counts[levels + 1 - seq_len(clones), ]
  tcrossprod(scale(counts, center = centred, scale = FALSE)) / markers
}

toy_case <- function(layout, terms = list(), matrices = list(), fixed = toy_fixed(layout),
                     residual = toy_residual(layout)) {
  model <- list(observations = nrow(layout), fixed = fixed, terms = c(terms, list(residual)))
  list(model = model, matrices = matrices)
}

# Random covariances. In each block but the residual's, the rank is `lost_rank` less than full.
toy_values <- function(case, lost_rank = 0) {
  terms <- case$model$terms
  lapply(seq_along(terms), function(k) {
    covariance <- matrix(0, terms[[k]]$columns, terms[[k]]$columns)
    for (own in split(seq_len(terms[[k]]$columns), terms[[k]]$block)) {
      size <- length(own)
      rank <- if (k == length(terms) || lost_rank == 0) size + 3 else max(0, size - lost_rank)
      covariance[own, own] <- tcrossprod(matrix(stats::rnorm(size * rank), size)) / max(rank, 1)
    }
    list(covariance = covariance)
  })
}

dense_cells <- function(row, column, value, rows, columns) {
  cells <- matrix(0, rows, columns)
  place <- column * rows + row + 1
  cells[sort(unique(place))] <- rowsum(value, place)
  cells
}

# The part of Z for each of the term's columns.
plain_designs <- function(term, observations) {
  lapply(seq_len(term$columns) - 1, function(a) {
    own <- term$column == a
    dense_cells(term$observation[own], term$level[own], term$value[own], observations, term$levels)
  })
}

plain_root <- function(term, value) {
  dense_cells(term$root$row, term$root$column, value, term$levels, term$levels)
}

# The Markers of src/core/reml/model.h for some of so many levels, with a few missing calls.
toy_markers <- function(levels, genotyped, markers, polygenic = 0) {
  counts <- matrix(stats::rbinom(genotyped * markers, 2, 0.4), genotyped)
  counts[stats::runif(length(counts)) < 0.03] <- NA
  counts[genotyped, ] <- counts[1, ]
  dimnames(counts) <- list(paste0("i", seq_len(genotyped)), paste0("m", seq_len(markers)))
  list(
    genotypes = as_genotypes(counts), level = sample.int(levels, genotyped) - 1L,
    mean = stats::runif(markers, 0.7, 0.9), share = c(0, stats::runif(markers - 1, 0, 4 / markers)),
    polygenic = polygenic
  )
}

# The `relation` of a term with markers, and its covariances `with_markers`.
plain_marker_relation <- function(term, markers) {
  centred <- sweep(unname(as.matrix(markers$genotypes)), 2, markers$mean)
  centred[is.na(centred)] <- 0
  own <- markers$level + 1
  is_rooted <- !is.null(term$root)
  a <- if (is_rooted) tcrossprod(solve(plain_root(term, term$root$value))) else diag(term$levels)
  regression <- a[, own] %*% solve(a[own, own])
  w <- markers$polygenic
  with_markers <- (1 - w) * regression %*% sweep(centred, 2, markers$share, "*")
  relation <- tcrossprod(with_markers, regression %*% centred) +
    is_rooted * (a - (1 - w) * regression %*% a[own, ])
  list(relation = relation, with_markers = with_markers)
}

plain_relation <- function(term, value, case) {
  if (!is.null(term$has_markers)) {
    return(plain_marker_relation(term, case$model$markers)$relation)
  }
  if (!is.null(term$matrix)) {
    return(case$matrices[[term$matrix + 1]])
  }
  if (is.null(term$root)) {
    return(diag(term$levels))
  }
  tcrossprod(solve(plain_root(term, value$root %||% term$root$value)))
}

# The matrix of `cell(a, b)` over a term's columns.
over_columns <- function(columns, cell) {
  outer(seq_len(columns), seq_len(columns), Vectorize(cell))
}

# Returns a list of what each method should give, or of a function that gives it.
plain_solver <- function(case, values) {
  terms <- case$model$terms
  size <- case$model$observations
  x <- plain_designs(case$model$fixed, size)[[1]]
  parts <- lapply(terms, plain_designs, size)
  z <- lapply(parts, function(own) do.call(cbind, own))
  k <- Map(plain_relation, terms, values, list(case))
  spread <- function(term, relation) kronecker(values[[term]]$covariance, relation)
  observed <- function(term, relation) z[[term]] %*% tcrossprod(spread(term, relation), z[[term]])
  v <- Reduce(`+`, Map(observed, seq_along(terms), k))
  bordered <- rbind(cbind(v, x), cbind(t(x), diag(0, ncol(x))))
  inverse <- solve(bordered)
  p <- inverse[seq_len(size), seq_len(size)]
  slope <- function(term, direction) {
    root <- plain_root(terms[[term]], values[[term]]$root %||% terms[[term]]$root$value)
    change <- crossprod(root, plain_root(terms[[term]], direction))
    -k[[term]] %*% (change + t(change)) %*% k[[term]]
  }
  form <- function(term, relation) {
    own <- parts[[term]]
    over_columns(length(own), function(a, b) sum((p %*% own[[a]] %*% relation) * own[[b]]))
  }
  list(
    determinants = as.vector(determinant(bordered)$modulus), relations = k, slope = slope,
    variance = v, projection = p, designs = z,
    traces = Map(form, seq_along(terms), k), fixed_variances = -diag(inverse)[-seq_len(size)],
    solve = function(observations, fixed) {
      both <- inverse %*% rbind(observations, fixed)
      list(
        observations = both[seq_len(size), , drop = FALSE],
        fixed = both[-seq_len(size), , drop = FALSE]
      )
    },
    root_trace = function(term, direction) sum(p * observed(term, slope(term, direction))),
    forms = function(term, vectors) {
      matrix(apply(vectors, 2, function(own) form(term, tcrossprod(own))), ncol = ncol(vectors))
    },
    level_errors = function(term) {
      g <- spread(term, k[[term]])
      errors <- g - g %*% crossprod(z[[term]], p %*% z[[term]]) %*% g
      starts <- (seq_len(terms[[term]]$columns) - 1) * terms[[term]]$levels
      own <- function(level) errors[starts + level, starts + level]
      matrix(sapply(seq_len(terms[[term]]$levels), own), ncol = terms[[term]]$levels)
    }
  )
}

# A started solver for each plan that takes the case, by name. They close when `envir` ends.
local_solvers <- function(case, device = "cpu", threads = 2, envir = parent.frame(),
                          tolerance = 0) {
  backend <- if (device == "cuda") "cuda" else utils::tail(cpp_instruction_sets(), 1)
  job <- list(backend = backend, threads = threads, tile = 0, progress = function(done) NULL)
  solvers <- cpp_plan_solvers(case$model, 8, 3, tolerance)
  withr::defer(lapply(solvers, cpp_close_solver), envir)
  for (solver in solvers) cpp_start_solver(solver, case$matrices, job)
  solvers
}

# Holds every method of a solver to the `plain` twin. The tolerance allows for rounding in matrices
# whose condition numbers reach about a million.
expect_plain_solver <- function(solver, case, values, plain, name, tolerance = 1e-8) {
  same <- function(found, expected, method) {
    testthat::expect_equal(found, expected, tolerance = tolerance, label = paste(name, method))
  }
  model <- case$model
  # The iterative solver has neither determinants nor traces.
  is_exact <- name != "iterative"
  same(cpp_solver_evaluate(solver, values), is_exact * plain$determinants, "evaluate")
  right <- list(toy_vectors(model$observations), toy_vectors(model$fixed$levels))
  solved <- do.call(plain$solve, right)
  same(cpp_solver_solve(solver, right[[1]], right[[2]]), solved, "solve")
  traces <- if (is_exact) cpp_solver_traces(solver)
  same(cpp_solver_fixed_variances(solver), plain$fixed_variances, "fixed_variances")
  for (k in seq_along(model$terms)) {
    is_used <- outer(model$terms[[k]]$block, model$terms[[k]]$block, "==")
    if (is_exact) same(traces[[k]][is_used], plain$traces[[k]][is_used], paste("traces of term", k))
    if (k == length(model$terms)) next
    expect_plain_term(solver, model$terms[[k]], k, plain, same, is_exact)
  }
  same(cpp_solver_solve(solver, right[[1]], right[[2]]), solved, "solve after the others")
  if (is_exact) testthat::expect_equal(cpp_solver_traces(solver), traces, tolerance = tolerance)
}

toy_vectors <- function(rows, columns = 3) matrix(stats::rnorm(rows * columns), rows, columns)

expect_plain_term <- function(solver, term, k, plain, same, is_exact) {
  done <- 0
  advance <- function(count) done <<- done + count
  vectors <- toy_vectors(term$levels)
  same(cpp_solver_relate(solver, k, vectors, NULL), plain$relations[[k]] %*% vectors, "relate")
  is_used <- as.vector(outer(term$block, term$block, "=="))
  errors <- cpp_solver_level_errors(solver, k, advance)
  same(errors[is_used, ], plain$level_errors(k)[is_used, ], paste("level_errors of term", k))
  same(done, term$levels, "progress in level_errors")
  if (!is.null(term$matrix)) {
    same(cpp_solver_forms(solver, k, vectors, advance), plain$forms(k, vectors), "forms")
    same(done, term$levels + ncol(vectors), "progress in forms")
  }
  if (!is.null(term$root) && is.null(term$has_markers)) {
    direction <- stats::rnorm(length(term$root$value))
    sloped <- plain$slope(k, direction) %*% vectors
    same(cpp_solver_relate(solver, k, vectors, direction), sloped, "relate_slope")
    trace <- plain$root_trace(k, direction)
    if (is_exact) same(cpp_solver_root_trace(solver, k, direction), trace, "root_trace")
  }
}
