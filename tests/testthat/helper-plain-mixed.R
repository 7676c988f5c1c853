# A mixed model in plain dense algebra, by observation, which shares no code with fit_blup():
#
#   V = sum over terms of (Z S Z') * K,    P = V^-1 - V^-1 X (X' V^-1 X)^-1 X' V^-1,
#
# where S is a term's covariance matrix, K relates the observations' levels, and * is cell by cell.
# The restricted likelihood is that of Patterson and Thompson (1971).

# A term as it is `written`, and as this file takes it. `parts` has the kind of each variable of the
# grouping, and `roles` any variables that stand in turn for the first.
plain_term <- function(written, parts, left = ~1, form = "us", roles = names(parts)[[1]]) {
  label <- sub("^.*\\| (.*?)(, rank = .)?\\)$", "\\1", written, perl = TRUE)
  list(written = written, label = label, parts = parts, left = left, form = form, roles = roles)
}

# VanRaden's matrix, or that of dominance deviations (Vitezica, Varona and Legarra 2013).
plain_genomic <- function(counts, base, weights = 1, is_dominance = FALSE) {
  p <- colMeans(counts[base, ]) / 2
  spread <- 2 * p * (1 - p)
  p <- rep(p, each = nrow(counts))
  if (is_dominance) {
    coded <- -2 * p^2 * (counts == 0) + 2 * p * (1 - p) * (counts == 1) -
      2 * (1 - p)^2 * (counts == 2)
    return(tcrossprod(coded) / sum(spread^2))
  }
  (counts - 2 * p) %*% (weights * (spread > 0) * t(counts - 2 * p)) / sum(weights * spread)
}

# By its inverse (Aguilar et al. 2010).
plain_joint_matrix <- function(pedigree, genomic, polygenic) {
  at <- rownames(genomic)
  blended <- (1 - polygenic) * genomic + polygenic * pedigree[at, at]
  inverse <- solve(pedigree)
  inverse[at, at] <- inverse[at, at] + solve(blended) - solve(pedigree[at, at])
  solve(inverse)
}

# Each individual's share of genes from each group, in a pedigree with parents first.
plain_group_shares <- function(pedigree, groups) {
  shares <- rbind(diag(length(groups)), matrix(0, nrow(pedigree), length(groups)))
  dimnames(shares) <- list(c(groups, pedigree$id), sprintf('group("%s")', groups))
  for (k in seq_len(nrow(pedigree))) {
    parents <- stats::na.omit(c(pedigree$sire[[k]], pedigree$dam[[k]]))
    shares[pedigree$id[[k]], ] <- colSums(shares[parents, , drop = FALSE]) / 2
  }
  shares[pedigree$id, , drop = FALSE]
}

# A `case` has its `data`; by trait, its `fixed` formula and its `terms`; and any `weights` and
# `residual_by` as names of columns, `pedigree`, `groups`, `counts`, `genes`, `marker_weights`,
# `align` and user's `matrices`. All its traits are correlated.
plain_mixed_model <- function(case) {
  traits <- names(case$terms)
  rows <- lapply(case$data[traits], function(y) which(!is.na(y)))
  model <- list(
    trait = rep(traits, lengths(rows)), row = unlist(rows, use.names = FALSE),
    y = unlist(Map(`[`, case$data[traits], rows), use.names = FALSE)
  )
  model$data <- case$data[model$row, ]
  terms <- unlist(unname(case$terms), recursive = FALSE)
  labels <- vapply(terms, `[[`, "", "label")
  model$terms <- lapply(split(terms, labels), function(own) {
    term <- own[[which.max(lengths(lapply(own, `[[`, "roles")))]]
    c(term, plain_design(term, case, model))
  })
  model$terms$residual <- plain_residual(case, model)
  model$relations <- plain_relations(case, model)
  model$covariates <- plain_covariates(case, model)
  fixed <- lapply(traits, function(trait) {
    own <- model$data[model$trait == trait, ]
    covariates <- model$covariates[own$id, , drop = FALSE]
    x <- cbind(stats::model.matrix(case$fixed[[trait]], own), covariates)
    x <- x[, sort(qr(x)$pivot[seq_len(qr(x)$rank)]), drop = FALSE]
    whole <- matrix(0, length(model$y), ncol(x), dimnames = list(NULL, paste(trait, colnames(x))))
    whole[model$trait == trait, ] <- x
    whole
  })
  c(model, list(x = do.call(cbind, fixed)))
}

# The term's `columns`, and its `design` for all of them.
plain_design <- function(term, case, model) {
  pieces <- lapply(names(case$terms), function(trait) {
    own <- Find(function(x) x$label == term$label, case$terms[[trait]])
    if (!is.null(own)) {
      is_own <- model$trait == trait
      left <- stats::model.matrix(own$left, case$data)[model$row, , drop = FALSE] * is_own
      columns <- expand.grid(
        column = colnames(left), role = own$roles, trait = trait, stringsAsFactors = FALSE
      )
      list(columns = columns, design = left[, columns$column, drop = FALSE])
    }
  })
  list(
    columns = do.call(rbind, lapply(pieces, `[[`, "columns")),
    design = do.call(cbind, lapply(pieces, `[[`, "design"))
  )
}

plain_residual <- function(case, model) {
  group <- if (is.null(case$residual_by)) "" else model$data[[case$residual_by]]
  weight <- if (is.null(case$weights)) 1 else model$data[[case$weights]]
  columns <- expand.grid(
    column = sort(unique(group)), role = ".row", trait = unique(model$trait),
    stringsAsFactors = FALSE
  )
  design <- outer(paste(model$trait, group), paste(columns$trait, columns$column), `==`)
  list(
    label = "residual", parts = c(.row = "factor"), form = "diag", roles = ".row",
    columns = columns, design = design / sqrt(weight)
  )
}

# Those whom the records' parts of one kind relate.
plain_base <- function(model, kind) {
  unique(unlist(lapply(model$terms, function(term) {
    lapply(term$roles, function(role) {
      is_used <- rowSums(term$design[, term$columns$role == role, drop = FALSE] != 0) > 0
      plain_places(term, role, model)[is_used, term$parts == kind]
    })
  })))
}

plain_relations <- function(case, model) {
  relations <- case$matrices
  weights <- case$marker_weights %||% 1
  if (!is.null(case$pedigree)) {
    relations$genetic <- plain_pedigree_matrix(case$pedigree)
    if (!is.null(case$counts)) {
      genomic <- plain_genomic(case$counts, rownames(case$counts), weights)
      relations$genetic <- plain_joint_matrix(relations$genetic, genomic, case$polygenic %||% 0.05)
    }
  } else if (!is.null(case$counts)) {
    relations$genetic <- plain_genomic(case$counts, plain_base(model, "genetic"), weights)
  }
  base <- plain_base(model, "dominance")
  if (length(base) > 0) relations$dominance <- plain_genomic(case$counts, base, is_dominance = TRUE)
  relations
}

# The regression of everyone in the pedigree on the genotyped.
plain_regression <- function(case) {
  across <- plain_pedigree_matrix(case$pedigree)[, rownames(case$counts)]
  across %*% solve(across[rownames(case$counts), ])
}

plain_imputed <- function(case, counts = case$counts) {
  plain_regression(case) %*% centre_counts(counts)
}

# The fixed effects that count in breeding values, by individual, or NULL.
plain_covariates <- function(case, model) {
  centred <- function(x) sweep(x, 2, colMeans(x[plain_base(model, "genetic"), , drop = FALSE]))
  values <- if (!is.null(case$groups)) centred(plain_group_shares(case$pedigree, case$groups))
  if (!is.null(case$pedigree) && !is.null(case$counts) && !isFALSE(case$align)) {
    values <- cbind(values, "(J)" = -rowSums(plain_regression(case)))
  }
  if (!is.null(case$genes)) {
    genes <- case$counts[, case$genes, drop = FALSE]
    genes <- if (is.null(case$pedigree)) centred(genes) else plain_imputed(case, genes)
    values <- cbind(values, `colnames<-`(genes, sprintf('marker("%s")', case$genes)))
  }
  values
}

# The level of each observation in one of a term's roles, with a column for each part.
plain_places <- function(term, role, model) {
  data.frame(model$data, .row = model$row)[c(role, names(term$parts)[-1])]
}

# `values` are as `variances` takes them.
plain_relate <- function(term, a, b, model, values) {
  Reduce(`*`, Map(function(kind, name, a, b) {
    switch(kind,
      factor = outer(a, b, `==`),
      ar1 = values[[sprintf("ar1(%s)", name)]]^abs(outer(as.numeric(a), as.numeric(b), `-`)),
      model$relations[[kind]][a, b, drop = FALSE]
    )
  }, term$parts, names(term$parts), a, b))
}

# The covariances of the observations with the effects of one `column` of a term at some `places`.
plain_across <- function(term, column, places, model, values) {
  Reduce(`+`, lapply(term$roles, function(role) {
    own <- term$columns$role == role
    c(term$design[, own, drop = FALSE] %*% values[[term$label]][own, column]) *
      plain_relate(term, plain_places(term, role, model), places, model, values)
  }))
}

plain_variance_matrix <- function(model, values, labels = names(model$terms)) {
  total <- 0
  for (term in model$terms[labels]) {
    for (pair in asplit(expand.grid(term$roles, term$roles, stringsAsFactors = FALSE), 1)) {
      own <- lapply(pair, `==`, term$columns$role)
      places <- lapply(pair, plain_places, term = term, model = model)
      products <- term$design[, own[[1]], drop = FALSE] %*%
        values[[term$label]][own[[1]], own[[2]], drop = FALSE] %*% t(term$design[, own[[2]]])
      total <- total + products * plain_relate(term, places[[1]], places[[2]], model, values)
    }
  }
  unname(total)
}

# The `log_likelihood`, the `fixed` effects with their `covariance`, the matrix that turns records
# into those, `to_fixed`, and the `projection` P.
plain_mixed_fit <- function(model, values) {
  root <- chol(plain_variance_matrix(model, values))
  inverse <- chol2inv(root)
  weighted <- crossprod(model$x, inverse)
  covariance <- solve(weighted %*% model$x)
  to_fixed <- covariance %*% weighted
  projection <- inverse - crossprod(weighted, to_fixed)
  deviance <- 2 * sum(log(diag(root))) - c(determinant(covariance)$modulus) +
    sum(model$y * projection %*% model$y) + (nrow(model$x) - ncol(model$x)) * log(2 * pi)
  list(
    log_likelihood = -deviance / 2, fixed = drop(to_fixed %*% model$y), covariance = covariance,
    to_fixed = to_fixed, projection = projection
  )
}

# The `estimate` and `pev` of a term's effects u plus fixed effects b times `added`, and u's `own`
# variance. The errors of u and b have the covariance -(X' V^-1 X)^-1 X' V^-1 Cov(y, u).
plain_effects <- function(term, column, places, model, values, fit, added = NULL) {
  across <- plain_across(term, column, places, model, values)
  related <- plain_relate(term, places, places, model, values)
  own <- values[[term$label]][column, column] * diag(related)
  added <- added %||% matrix(0, nrow(places), ncol(model$x))
  random <- own - colSums(across * fit$projection %*% across)
  fixed <- rowSums(added * (added %*% fit$covariance - 2 * t(fit$to_fixed %*% across)))
  list(
    estimate = c(crossprod(across, fit$projection %*% model$y) + added %*% fit$fixed),
    pev = unname(random + fixed), own = unname(own)
  )
}

# Which cells of a term's covariance matrix may be other than zero.
plain_cells <- function(term) {
  key <- paste(term$columns$role, term$columns$column)
  term$form != "diag" | outer(key, key, `==`)
}

# A random matrix of the term's form, within about `step` of `x`. It can leave a boundary.
plain_neighbour <- function(term, x, step, size) {
  count <- nrow(x)
  noise <- function(n = count) stats::rnorm(n, sd = step)
  rise <- sqrt(step * size) * stats::rnorm(count) * (stats::runif(1) < 0.3)
  if (term$form %in% c("us", "diag")) {
    turn <- diag(count) + noise(count^2) * sqrt(outer(size, size, `/`)) * plain_cells(term)
    return(turn %*% x %*% t(turn) + tcrossprod(rise) * plain_cells(term))
  }
  x <- x * tcrossprod(1 + noise())
  if (term$form == "fa") {
    return(x + diag(rise^2))
  }
  share <- abs(noise(1))
  ends <- c(-1 / (count - 1), 1)
  end <- sample(ends, 1)
  (1 - share) * x + share * tcrossprod(sqrt(diag(x))) * (end + (1 - end) * diag(count))
}

# The `covariance` of the estimates of each `label`'s `cell`s: the inverse of the average
# information f' P f / 2, where f is the derivative of V times P y. It is for linear forms.
plain_sampling_errors <- function(model, values, fit) {
  free <- lapply(rlang::set_names(names(values)), function(label) {
    term <- model$terms[[label]]
    if (is.null(term)) 1 else which(plain_cells(term) & upper.tri(values[[label]], diag = TRUE))
  })
  slopes <- do.call(cbind, Map(function(label, cell) {
    change <- replace(as.matrix(0 * values[[label]]), cell, 1e-5)
    moved <- function(sign) {
      values[[label]] <- values[[label]] + sign * c(pmax(change, t(change)))
      plain_variance_matrix(model, values)
    }
    (moved(1) - moved(-1)) %*% (fit$projection %*% model$y) / 2e-5
  }, rep(names(free), lengths(free)), unlist(free)))
  covariance <- solve(crossprod(slopes, fit$projection %*% slopes) / 2)
  list(label = rep(names(free), lengths(free)), cell = unlist(free), covariance = covariance)
}
