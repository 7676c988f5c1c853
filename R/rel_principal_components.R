#' Principal components of a relationship matrix
#'
#' Centres a matrix of relationships, such as [grm()] returns, on its own individuals, and finds the
#' directions in which they differ most.
#'
#' Up to a twentieth of the components of more than 1,000 individuals are found by the block Lanczos
#' method, whose time grows with the square of their number. It goes on until each eigenvector's
#' residual is at most 1e-8 of the largest eigenvalue, which also bounds each eigenvalue's error.
#' More components take a full decomposition. Its time grows with the cube, and it cannot be
#' interrupted. On the GPU it needs five times the matrix's memory.
#'
#' Components that have the same eigenvalue can be any rotation of each other.
#'
#' @param relationship A symmetric matrix named by ID, with up to 46,000 rows.
#' @param n The number of components.
#' @inheritParams fit_bayes
#' @returns A list of two data frames. `scores` has the `id` and then `PC1`, `PC2` and so on:
#'   eigenvectors times the roots of their eigenvalues, each with its largest element positive.
#'   `variance` has each `component`, its `eigenvalue` and its `share` of the total.
#' @export
#' @examples
#' relationship <- grm(simulate_population(50, 1000, seed = 1)$genotypes, threads = 2)
#' principal_components(relationship, 3, threads = 2)
principal_components <- function(relationship, n = min(10, nrow(relationship) - 1), ...,
                                 device = "auto", threads = NULL) {
  check_no_dots(...)
  context <- new_context(device, threads)
  relationship <- as_relationship(relationship, context$threads)
  warn_if_shrunken(rownames(relationship), recorded_coverage(relationship),
    "Their scores are drawn towards the centre."
  )
  size <- nrow(relationship)
  if (size < 2) {
    abort_cubreed("data", "At least two individuals are needed, and there is 1.")
  }
  check_count(n, max = size)
  remedy <- "Use a subset of the individuals."
  check_factorisable(size, "individual", remedy)
  is_partial <- size > 1000 && n <= size / 20
  engine <- if (is_partial) "lanczos" else "decomposition"
  work <- workload(engine, side = size, components = n, threads = context$threads)
  job <- engine_job(choose_backend(context, work, remedy))
  found <- with_engine_errors(cpp_principal_components(relationship, n, is_partial, job))
  eigenvalue <- rev(found$eigenvalue)
  vectors <- matrix(found$vectors, size)[, n:1, drop = FALSE]
  signs <- apply(vectors, 2, function(v) sign(v[[which.max(abs(v))]]))
  scores <- sweep(vectors, 2, signs * sqrt(pmax(eigenvalue, 0)), `*`)
  colnames(scores) <- paste0("PC", seq_len(n))
  structure(class = "cubreed_components", list(
    scores = data.frame(id = rownames(relationship), scores),
    variance = data.frame(
      component = colnames(scores), eigenvalue = eigenvalue, share = eigenvalue / found$total
    )
  ))
}

#' @export
print.cubreed_components <- function(x, digits = 3, ...) {
  writeLines(paste("<Principal components> of", counted(nrow(x$scores), "individual")))
  print_table("Variance", x$variance, digits, most = 20)
  print_table("Scores", x$scores[seq_len(min(6, ncol(x$scores)))], digits, most = 5)
  invisible(x)
}
