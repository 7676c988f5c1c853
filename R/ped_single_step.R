# The single-step relationship matrix (Legarra, Aguilar and Misztal 2009; Christensen and Lund
# 2010). With g for the genotyped and r for any individuals,
#
#   H_rr = A_rr + R (G - A_gg) R',    R = A_rg inverse(A_gg),    G = (1 - w) ZZ' / k + w A_gg,
#
# where w is `polygenic`, and ZZ' / k is VanRaden's matrix at the frequencies of all the genotyped.
# G is never inverted. A genotyped individual's row of R only picks out that individual.

# H among these row numbers of a pedigree that has all the genotyped. R is formed only if the result
# is itself about as large as G. Otherwise R/ped_candidates.R does without. `recipe` is from
# single_step_recipe(), if that has been made.
single_step_block <- function(pedigree, genotypes, rows, polygenic, context,
                              marker_weights = NULL, recipe = NULL) {
  call <- context$call
  if (is.null(recipe)) {
    recipe <- single_step_recipe(pedigree, genotypes, marker_weights, context$threads, call)
  }
  if (nrow(genotypes) <= 2 * length(rows) || all(pedigree$id[rows] %in% genotypes$ids)) {
    return(regressed_block(pedigree, genotypes, rows, polygenic, recipe, context))
  }
  distinct <- unique(rows)
  result <- polygenic * pedigree_block(pedigree, distinct, distinct, context$threads, call = call)
  result <- result +
    (1 - polygenic) * imputed_relationships(pedigree, genotypes, distinct, recipe, context)
  result[match(rows, distinct), match(rows, distinct), drop = FALSE]
}

regressed_block <- function(pedigree, genotypes, rows, polygenic, recipe, context) {
  call <- context$call
  genotyped <- match(genotypes$ids, pedigree$id)
  own <- match(rows, genotyped)
  others <- which(is.na(own))
  used <- if (length(others) > 0) seq_along(genotyped) else unique(own)
  check_single_step_size(length(rows), length(used), length(others), call)
  block <- function(rows, columns = rows) {
    pedigree_block(pedigree, rows, columns, context$threads, call = call)
  }
  among_used <- block(genotyped[used])
  genomic <- marker_relationships(genotypes, used, recipe, context)
  excess <- (1 - polygenic) * (genomic - among_used)
  rm(genomic)
  result <- block(rows)
  known <- which(!is.na(own))
  at <- match(own[known], used)
  result[known, known] <- result[known, known] + excess[at, at]
  if (length(others) > 0) {
    regression <- solve_relationships(among_used, block(genotyped, rows[others]), call)
    passed <- excess %*% regression
    result[known, others] <- result[known, others] + passed[at, ]
    result[others, known] <- t(result[known, others, drop = FALSE])
    passed <- crossprod(regression, passed)
    result[others, others] <- result[others, others] + (passed + t(passed)) / 2
  }
  result
}

check_diploid <- function(genotypes, call) {
  if (genotypes$ploidy != 2) {
    abort_cubreed("genotypes", c(
      "A pedigree's relationships are those of diploids, and the genotypes have a ploidy of
       {genotypes$ploidy}.",
      i = "Use the genotypes or the pedigree alone."
    ), call = call)
  }
}

check_single_step_size <- function(rows, genotyped, others, call) {
  remedy <- "So many individuals need dense matrices of all the genotyped. Ask for fewer."
  if (others > 0) check_factorisable(genotyped, "genotyped individual", remedy, call)
  check_host_memory(8 * (3 * genotyped^2 + 3 * genotyped * others + 4 * rows^2), remedy, call)
}

# Single-step's markers are centred and scaled as in VanRaden's matrix of all the genotyped,
# unless the pedigree has metafounders. `seen` is their summary, if that has been made.
single_step_recipe <- function(pedigree, genotypes, weights, threads, call, seen = NULL) {
  check_diploid(genotypes, call)
  if (is.null(metafounders_of(pedigree))) {
    return(relationship_recipe(genotypes, "vanraden", NULL, weights, threads, call, seen = seen))
  }
  recipe <- metafounder_recipe(genotypes, weights, threads, call, seen)
  c(recipe, scale = relationship_scale(pedigree))
}

# The markers' relationships among the genotypes' rows `used`.
marker_relationships <- function(genotypes, used, recipe, context) {
  call <- context$call
  if (!identical(used, seq_len(nrow(genotypes)))) genotypes <- genotypes[used, ]
  if (is.null(context$backend)) {
    size <- relationship_workload(genotypes, genotypes, "vanraden", recipe$weight, FALSE)
    context <- choose_backend(context, size, fewer_individuals)
  }
  job <- engine_job(context, "Relating")
  with_engine_errors(cpp_grm(genotypes, genotypes, recipe, list(), job), call)
}

solve_relationships <- function(among_genotyped, right, call) {
  root <- tryCatch(chol(among_genotyped), error = function(error) NULL)
  if (is.null(root) || min(diagonal(root))^2 < least_mendelian_variance) {
    abort_cubreed("pedigree", c(
      "The pedigree's relationships among the genotyped have no inverse.",
      x = "Some are completely inbred, and by the pedigree are copies of others.",
      i = "Give a line one ID from the generation in which it is fixed."
    ), call = call)
  }
  backsolve(root, backsolve(root, right, transpose = TRUE))
}

# The covariate J of Fernando, Dekkers and Garrick (2014) for every row. It is -1 for the genotyped,
# and for the others its regression on theirs: A^nn J_n = -A^ng J_g.
alignment_covariate <- function(pedigree, genotyped_rows, threads, call = caller_env()) {
  known <- attr(pedigree, "ancestry")$alignment
  if (!is.null(known)) {
    return(known)
  }
  links <- ancestral_links(pedigree)
  traced <- trace_inbreeding(pedigree, threads, genotyped_rows, links)
  check_invertible(pedigree, traced, call)
  regressed_alignment(links, traced, genotyped_rows, call)
}

# `traced` is from trace_inbreeding(), for at least those rows.
regressed_alignment <- function(links, traced, genotyped_rows, call) {
  with_engine_errors(call = call, cpp_regress_on_relatives(
    links, traced$variance, genotyped_rows - 1L, rep(-1, length(genotyped_rows))
  ))
}
