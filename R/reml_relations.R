# The relations among individuals that a formula can name: "genetic", "dominance", and each of the
# user's matrices. A relation has
#   ids            of those whom it relates
#   whose, absent  how messages name them, and anyone else
#   size           roughly the mean of its diagonal
#   root, order    if its inverse is B'B: the cells of the triangle B, for the IDs in that order
# and methods for relation_block() and relation_diagonal().

# All the relations that a fit's `training` data provide, by name.
known_relations <- function(training) {
  population <- training_population(training)
  genotypes <- population$genotypes
  genetic <- if (!is.null(population$pedigree)) {
    pedigree_relation(population, training$polygenic)
  } else if (!is.null(genotypes)) {
    genomic_relation(genotypes, "vanraden")
  } else if (!is.null(population$relationship)) {
    matrix_relation(population$relationship, "the genotyped individuals", "not genotyped")
  }
  if (!is.null(genetic)) genetic$weights <- training$marker_weights
  dominance <- if (!is.null(genotypes)) genomic_relation(genotypes, "dominance")
  given <- Map(user_relation, training$matrices, names(training$matrices))
  c(list(genetic = genetic, dominance = dominance), given)
}

# The same, with the root of a pedigree, which takes long to find. `parts` may give it, from
# pedigree_parts().
rooted_relations <- function(training, threads, parts = NULL) {
  relations <- known_relations(training)
  if (isTRUE(relations$genetic$is_ancestral)) {
    parts <- parts %||% pedigree_root(relations$genetic$pedigree, threads)
    relations$genetic[names(parts)] <- parts
  }
  relations
}

pedigree_parts <- function(relations) {
  relations$genetic[intersect(c("root", "order", "inbreeding"), names(relations$genetic))]
}

new_relation <- function(kind, ids, whose, absent, ..., size = 1) {
  structure(list(ids = ids, whose = whose, absent = absent, size = size, ...),
    class = paste0("cubreed_relation_", kind)
  )
}

# A pedigree's metafounders are rows that follow those of its IDs.
relation_rows <- function(relation) {
  seq_len(length(relation$ids) + length(metafounders_of(relation$pedigree)$rows))
}

# The name among known_relations() of the relation that a term's `part` uses.
relation_name <- function(part) {
  if (part$kind == "related") paste0("`", label_of(part$matrix), "`") else part$kind
}

part_relation <- function(part, relations, call) {
  relation <- relations[[relation_name(part)]]
  if (is.null(relation)) {
    abort_cubreed("formula", c(
      "{.code {part$label}} needs {.arg genotypes}{if (part$kind == 'genetic') ' or a pedigree'}.",
      i = "For levels that are independent, write {.code (1 | {label_of(part$variables[[1]])})}."
    ), call = call)
  }
  relation
}

# The relationships of `rows` with `columns`, which are numbers among the relation's IDs.
relation_block <- function(relation, rows, columns, context) {
  UseMethod("relation_block")
}

relation_diagonal <- function(relation, rows, context) {
  UseMethod("relation_diagonal")
}

#' @export
relation_diagonal.default <- function(relation, rows, context) {
  context <- derive_context(context, progress = FALSE)
  as.numeric(unlist(lapply(in_batches(rows, 256), function(batch) {
    diagonal(relation_block(relation, batch, batch, context))
  })))
}

matrix_relation <- function(cells, whose, absent) {
  size <- mean(diagonal(cells))
  new_relation("matrix", rownames(cells), whose, absent, cells = cells, size = size)
}

#' @export
relation_block.cubreed_relation_matrix <- function(relation, rows, columns, context) {
  everyone <- relation_rows(relation)
  is_whole <- identical(rows, everyone) && identical(columns, everyone)
  if (is_whole) relation$cells else relation$cells[rows, columns, drop = FALSE]
}

#' @export
relation_diagonal.cubreed_relation_matrix <- function(relation, rows, context) {
  diagonal(relation$cells)[rows]
}

# A model adds the `recipe`, which has the allele frequencies of its own records.
genomic_relation <- function(genotypes, method) {
  new_relation("genomic", genotypes$ids, "the genotyped individuals", "not genotyped",
    genotypes = genotypes, method = method
  )
}

genotype_rows <- function(genotypes, rows) {
  if (identical(rows, seq_len(nrow(genotypes)))) genotypes else genotypes[rows, ]
}

#' @export
relation_block.cubreed_relation_genomic <- function(relation, rows, columns, context) {
  left <- genotype_rows(relation$genotypes, rows)
  right <- if (identical(rows, columns)) left else genotype_rows(relation$genotypes, columns)
  job <- engine_job(context, "Relating")
  with_engine_errors(cpp_grm(left, right, relation$recipe, list(), job), context$call)
}

#' @export
relation_diagonal.cubreed_relation_genomic <- function(relation, rows, context) {
  if (relation$method == "dominance") {
    return(NextMethod())
  }
  genotypes <- genotype_rows(relation$genotypes, rows)
  share <- marker_shares(relation$recipe)
  mean <- genotypes$ploidy * relation$recipe$frequency
  cpp_project(genotypes, mean, share, share, context$threads)$sum_of_squares
}

# The variance of each marker's effect, as a share of the relation's multiplier.
marker_shares <- function(recipe) {
  weight <- if (length(recipe$weight) > 0) recipe$weight else rep(1, length(recipe$frequency))
  weight / cpp_relationship_denominator(recipe)
}

pedigree_relation <- function(population, polygenic) {
  kind <- if (is.null(population$genotypes)) "pedigree" else "single_step"
  new_relation(kind, population$ids, "the pedigree", "not in the pedigree",
    pedigree = population$pedigree, genotypes = population$genotypes, polygenic = polygenic,
    is_ancestral = TRUE
  )
}

#' @export
relation_block.cubreed_relation_pedigree <- function(relation, rows, columns, context) {
  pedigree_block(relation$pedigree, rows, columns, context$threads)
}

#' @export
relation_diagonal.cubreed_relation_pedigree <- function(relation, rows, context) {
  pedigree_diagonal(relation, rows)
}

# The diagonal of A, for a relation from rooted_relations().
pedigree_diagonal <- function(relation, rows) {
  (1 + relation$inbreeding[rows]) / relationship_scale(relation$pedigree)
}

#' @export
relation_block.cubreed_relation_single_step <- function(relation, rows, columns, context) {
  both <- union(rows, columns)
  single_step_among(relation, both, context)[match(rows, both), match(columns, both), drop = FALSE]
}

single_step_among <- function(relation, rows, context) {
  single_step_block(relation$pedigree, relation$genotypes, rows, relation$polygenic, context,
    relation$weights, relation$recipe
  )
}

#' @export
relation_block.cubreed_relation_inverse <- function(relation, rows, columns, context) {
  root <- relation$root
  transposed <- Matrix::sparseMatrix(root$column, root$row,
    x = root$value, index1 = FALSE, triangular = TRUE
  )
  half <- function(rows) {
    Matrix::solve(transposed, Matrix::sparseMatrix(match(rows, relation$order), seq_along(rows),
      x = 1, dims = c(nrow(transposed), length(rows))
    ))
  }
  unname(Matrix::as.matrix(Matrix::crossprod(half(rows), half(columns))))
}

#' @export
relation_diagonal.cubreed_relation_inverse <- function(relation, rows, context) {
  relation$diagonal[rows]
}

# The relation as one model uses it, on the context's back end. The exact solvers have single-step
# relationships made once and `is_whole`, for everyone.
prepared_relation <- function(relation, recipe, context, is_whole = TRUE) {
  relation$recipe <- recipe
  if (is_whole && inherits(relation, "cubreed_relation_single_step")) {
    relation$cells <- single_step_among(relation, relation_rows(relation), context)
    class(relation) <- "cubreed_relation_matrix"
  }
  relation
}

# The relation of a term between two tables of places (R/reml_layouts.R): the product of its parts'.
relate_places <- function(term, a, b, relations, autocorrelations, context) {
  blocks <- lapply(names(a), function(name) {
    part <- term$parts[[name]]
    if (is.null(part)) {
      return(outer(as.character(a[[name]]), as.character(b[[name]]), `==`) + 0)
    }
    if (part$kind == "ar1") {
      return(autocorrelations[[name]]^abs(outer(a[[name]], b[[name]], `-`)))
    }
    rows <- unique(a[[name]])
    columns <- unique(b[[name]])
    block <- relation_block(relations[[relation_name(part)]], rows, columns, context)
    if (length(rows) == nrow(a) && length(columns) == nrow(b)) {
      return(block)
    }
    block[match(a[[name]], rows), match(b[[name]], columns), drop = FALSE]
  })
  Reduce(`*`, blocks)
}
