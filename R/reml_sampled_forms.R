# The gradient of the restricted likelihood (R/reml_likelihood.R) without its traces, which the
# iterative solver cannot give. Records y* that are simulated at the present variances have
#   E[(P y*)' V_i P y*] = tr(P V_i),
# so the gradient is half the records' own quadratic form less the mean of those of some *samples*
# (Matilainen, Mantysaari, Lidauer, Stranden and Thompson 2013). A sample keeps its random numbers
# whatever the variances, so this gradient is a smooth function of them.
#
# A vector's *forms* are, for each term in turn, (P y)' Z_a K Z_b' P y for each pair of its columns,
# and then (P y)' V_i P y for each autocorrelation of a field. Vectors are numbered as samples are,
# and the records themselves are 0. A system's `sampling` is as in R/reml_sampled.R.

# As evaluate_point(), but solved only to its `tolerance`. It has the `forms` of the records and of
# each round's samples, as columns, and what with_sampled_gradient() adds.
sampled_point <- function(system, parameters, values = parameter_values(system, parameters)) {
  if (is.na(move_solver(system, values))) {
    return(NULL)
  }
  point <- list(parameters = parameters, values = values)
  point$tolerance <- loose_tolerance(system, point)
  solved <- vector_forms(system, point, 0:system$sampling$each_round)
  with_sampled_gradient(system, c(point, solved))
}

# P y is what the effects leave of the records, over the residual variance. So the smaller that is,
# the more accurate they must be.
loose_tolerance <- function(system, point) {
  precision <- system$sampling$precision %||% first_precision
  max(1e-11, precision * min(1, least_residual_of(system, point$values)))
}

least_residual_of <- function(system, values) {
  covariance <- values$residual$covariance
  blocks <- split(seq_len(nrow(covariance)), system$model$terms$residual$columns$block)
  min(vapply(blocks, function(own) least_eigenvalue(covariance[own, own, drop = FALSE]), 0))
}

# Adds the `gradient`, the `traces` by term, and the `excess` of the records' forms over their
# expectation. The first samples' mean is corrected by how far it was from that of all the samples,
# where those were last solved.
with_sampled_gradient <- function(system, point) {
  expected <- rowMeans(point$forms[, -1, drop = FALSE])
  all <- system$sampling$forms
  if (!is.null(all)) {
    first <- seq_len(ncol(point$forms) - 1)
    expected <- expected + rowMeans(all) - rowMeans(all[, first, drop = FALSE])
  }
  point$excess <- point$forms[, 1] - expected
  point$gradient <- c(form_scores(system, point, cbind(point$excess)))
  point$traces <- Map(function(places, block) {
    trace <- matrix(expected[places$cells], length(block))
    (trace + t(trace)) / 2
  }, form_places(system), system$blocks)
  point
}

# By term, the rows among the forms of its `cells`, and of the autocorrelations of any `field`.
form_places <- function(system) {
  cells <- lengths(system$blocks)^2
  fields <- lengths(lapply(system$space$terms, field_places))
  Map(function(cells, fields, before) {
    list(cells = before + seq_len(cells), field = before + cells + seq_len(fields))
  }, cells, fields, cumsum(cells + fields) - cells - fields)
}

# Where the autocorrelations that change a term's relation are in the vector of all parameters.
field_places <- function(own) {
  if (!is.null(own$root)) autocorrelation_places(own)
}

# For each column of `forms`, (P y)' V_i P y / 2 by parameter.
form_scores <- function(system, point, forms) {
  scores <- matrix(0, length(point$parameters), ncol(forms))
  places <- form_places(system)
  for (k in seq_along(places)) {
    own <- system$space$terms[[k]]
    changes <- as.numeric(unlist(derivatives(own$expanded, point$parameters[own$at])))
    cells <- forms[places[[k]]$cells, , drop = FALSE]
    scores[own$at, ] <- crossprod(matrix(changes, nrow(cells)), cells)
    scores[field_places(own), ] <- forms[places[[k]]$field, ]
  }
  scores / 2
}

# The `forms` of these consecutive `vectors`, and `projected` = P y if the records are among them.
# Only one of the solver's batches is held at a time.
vector_forms <- function(system, point, vectors, report = function(done) NULL) {
  projected <- NULL
  forms <- lapply(in_batches(vectors, cpp_solver_batch(system$solver)), function(batch) {
    # validation/sampled_reml.R repeats a fit with other samples.
    samples <- batch[batch > 0] + getOption("cubreed.skipped_samples", 0L)
    right <- if (length(samples) > 0) simulate_system(system, samples)$observations
    if (batch[[1]] == 0) right <- cbind(system$model$response, right)
    solved <- solve_loosely(system, right, point$tolerance)
    if (batch[[1]] == 0) projected <<- solved[, 1, drop = FALSE]
    report(max(batch))
    do.call(rbind, lapply(seq_along(system$blocks), term_forms, system, point, solved))
  })
  list(forms = do.call(cbind, forms), projected = projected)
}

# P times each column. What such a solve leaves undone is measured by solver_bias(), so it does
# not warn.
solve_loosely <- function(system, observations, tolerance) {
  suppressWarnings(classes = "cubreed_warning_convergence", {
    solve_system(system, observations, tolerance = tolerance)$observations
  })
}

# The forms of one term, for each column of `projected`.
term_forms <- function(number, system, point, projected) {
  own <- system$space$terms[[number]]
  columns <- length(system$blocks[[number]])
  if (length(own$at) == 0) {
    return(matrix(0, columns^2, ncol(projected)))
  }
  if (number == length(system$blocks)) {
    return(residual_forms(system, projected))
  }
  sums <- level_sums(system, number, projected)
  cells <- paired_products(sums, cpp_solver_relate(system$solver, number, sums, NULL), columns)
  directions <- derivatives(own$root, point$parameters[own$at], match(field_places(own), own$at))
  field <- lapply(directions, function(direction) {
    moved <- cpp_solver_relate(system$solver, number, sums, direction)
    colSums(c(point$values[[number]]$covariance) * paired_products(sums, moved, columns))
  })
  do.call(rbind, c(list(cells), field))
}

# Both matrices have a run of so many `columns` for each vector. The result has a column for each,
# with the cross product of its two runs.
paired_products <- function(left, right, columns) {
  if (columns == 1) {
    return(rbind(colSums(left * right)))
  }
  vapply(in_batches(seq_len(ncol(left)), columns), function(own) {
    c(crossprod(left[, own], right[, own]))
  }, numeric(columns^2))
}

# The residual can have a column for each of many groups, so its sums by level are not made. A
# record's observations are adjacent, and this pairs those that are each distance apart.
residual_forms <- function(system, projected) {
  design <- system$plan$terms[[length(system$blocks)]]
  weighted <- projected * design$value
  forms <- matrix(0, design$columns^2, ncol(projected))
  add <- function(products, a, b) {
    sums <- rowsum(products, design$column[a] * design$columns + design$column[b] + 1L)
    cells <- as.integer(rownames(sums))
    forms[cells, ] <<- forms[cells, ] + sums
  }
  add(weighted^2, TRUE, TRUE)
  for (lag in seq_len(max(tabulate(design$block + 1L)) - 1)) {
    at <- which(diff(design$level, lag) == 0)
    products <- weighted[at, , drop = FALSE] * weighted[at + lag, , drop = FALSE]
    add(products, at, at + lag)
    add(products, at + lag, at)
  }
  forms
}

# f_i' P f_j / 2 for the `products` f, by loose solves. Those are for an orthonormal basis of the
# products, so the differences between similar ones are as accurate as the rest, and variances that
# cannot be told apart leave the information singular.
loose_information <- function(system, products, tolerance) {
  squares <- crossprod(products)
  sizes <- sqrt(pmax(diagonal(squares), 1e-300))
  spectrum <- eigen(squares / tcrossprod(sizes), symmetric = TRUE)
  kept <- which(spectrum$values > 1e-12)
  roots <- rep(sqrt(spectrum$values[kept]), each = length(sizes))
  to_basis <- spectrum$vectors[, kept, drop = FALSE] / sizes / roots
  from_basis <- spectrum$vectors[, kept, drop = FALSE] * sizes * roots
  tcrossprod(from_basis %*% projection_root(system, products, to_basis, tolerance)) / 2
}

# A matrix whose product with its transpose is B'P B, where B is `products %*% to_basis`. The exact
# one is symmetric, so the solves are tightened until its asymmetry is small in every direction.
projection_root <- function(system, products, to_basis, tolerance) {
  count <- ncol(to_basis)
  if (count == 0) {
    return(matrix(0, 0, 0))
  }
  within <- lapply(in_batches(seq_len(count), cpp_solver_batch(system$solver)), function(batch) {
    solved <- solve_loosely(system, products %*% to_basis[, batch, drop = FALSE], tolerance)
    crossprod(to_basis, crossprod(products, solved))
  })
  within <- do.call(cbind, within)
  spectrum <- eigen(within + t(within), symmetric = TRUE)
  sizes <- sqrt(pmax(0, spectrum$values / 2))
  asymmetry <- crossprod(spectrum$vectors, (within - t(within)) %*% spectrum$vectors)
  if (tolerance > 1e-9 && any(abs(asymmetry) >= 0.02 * tcrossprod(sizes))) {
    return(projection_root(system, products, to_basis, tolerance / 30))
  }
  spectrum$vectors * rep(sizes, each = count)
}
