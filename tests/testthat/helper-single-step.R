# Small single-step models (helper-mixed-cases.R), and their markers in plain dense algebra.

single_step_cases <- function() {
  list(
    plain = mixed_case(c("animal", "permanent"), "both", align = FALSE),
    traits = mixed_case(list(y = c("animal", "pen"), z = "animal"), "both", 2,
      groups = c("imported", "old"), polygenic = 0.3, marker_weights = rep(c(0, 1, 4, 1), 20)
    ),
    maternal = mixed_case("both", "both", 3, genes = "m7", weights = "w", polygenic = 0.2),
    environments = mixed_case("diagonal", "both", 4, genes = c("m3", "m7"), align = FALSE)
  )
}

# Calls `check(fit)` with the case's fit by each exact solver that can take it. The solver is
# forced on whatever opens the fit again, too.
with_each_solver <- function(case, check, ...) {
  fits <- fits_by_solver(case, variances = true_list(case), ...)
  for (solver in names(fits)) {
    withr::with_options(list(cubreed.solver = solver), check(fits[[solver]]))
  }
}

# The case's plain `model` and `fit`, and its genetic `term`, whose relation also has these further
# effects: each marker's, and those of the `new` individuals. Their `counts` are centred on the
# genotyped, and `related` has their pedigree relationships with the others and with themselves.
plain_single_step_fit <- function(case, new = NULL) {
  model <- plain_mixed_model(case)
  fit <- plain_mixed_fit(model, case$truth)
  w <- case$polygenic %||% 0.05
  p <- colMeans(case$counts) / 2
  weight <- (case$marker_weights %||% 1) * (p * (1 - p) > 0)
  share <- (1 - w) * weight / sum(weight * 2 * p * (1 - p))
  codes <- rbind(`rownames<-`(diag(length(p)), names(p)), new$counts)
  across <- plain_imputed(case) %*% (share * t(codes))
  among <- codes %*% (share * t(codes))
  ids <- rownames(new$counts)
  if (!is.null(new)) {
    across[, ids] <- across[, ids] + w * new$related[rownames(across), ids]
    among[ids, ids] <- among[ids, ids] + w * new$related[ids, ids]
  }
  model$relations$genetic <- rbind(cbind(model$relations$genetic, across), cbind(t(across), among))
  term <- Find(function(x) identical(x$parts, c(id = "genetic")), model$terms)
  list(model = model, fit = fit, term = term, values = case$truth)
}

# The `estimate` and `pev` of such effects, for each of the term's columns in turn. `covariates` has
# a row for each, and is named as the model's are.
plain_further_effects <- function(plain, covariates) {
  data.table::rbindlist(lapply(seq_len(nrow(plain$term$columns)), function(column) {
    model <- plain$model
    model$covariates <- if (ncol(covariates) > 0) covariates
    added <- added_covariates(plain$term, column, model)
    places <- data.frame(rownames(covariates))
    plain_effects(plain$term, column, places, model, plain$values, plain$fit, added)
  }))
}

plain_marker_effects <- function(case) {
  markers <- colnames(case$counts)
  genes <- outer(markers, as.character(case$genes), `==`) + 0
  dimnames(genes) <- list(markers, sprintf('marker("%s")', case$genes))
  plain_further_effects(plain_single_step_fit(case), genes)
}

# Generalised least squares, with a marker's imputed counts beside the fixed effects.
plain_imputed_tests <- function(case, marker) {
  plain <- plain_single_step_fit(case)
  term <- plain$term
  counts <- plain_imputed(case)[, marker]
  added <- term$design * vapply(term$columns$role, function(role) {
    counts[plain$model$data[[role]]]
  }, plain$model$y)
  plain$model$x <- cbind(plain$model$x, added)
  fit <- plain_mixed_fit(plain$model, plain$values)
  own <- utils::tail(seq_along(fit$fixed), ncol(added))
  effect <- unname(fit$fixed[own])
  joint <- sum(effect * solve(fit$covariance[own, own], effect))
  list(
    effect = effect, se = unname(sqrt(diag(fit$covariance)[own])),
    p_joint = stats::pchisq(joint, length(own), lower.tail = FALSE)
  )
}

# Thirty more animals, whose `counts` leave the allele frequencies as they were. In their `pedigree`
# a parent is one of the `parents`, unknown, from a group, or one of the thirty.
young_of <- function(case, parents = rownames(case$counts)) {
  withr::local_seed(1)
  ids <- paste0("n", 1:30)
  draw <- function() sample(parents, 30, replace = TRUE)
  pedigree <- data.frame(id = ids, sire = draw(), dam = draw())
  pedigree$sire[c(1:3, 29:30)] <- c(NA, NA, c(case$groups, NA)[[1]], "n5", "n29")
  pedigree$dam[c(1, 30)] <- c(NA, "n5")
  counts <- `rownames<-`(apply(case$counts, 2, sample), ids)
  list(pedigree = pedigree, counts = counts, genotypes = as_genotypes(counts))
}

value_figures <- function(values, ids = values$id) {
  unname(as.matrix(values[values$id %in% ids, c("gebv", "pev", "reliability")]))
}
