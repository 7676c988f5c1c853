# Lays a random term's grouping out as the levels of src/core/reml/model.h.
#
# A *place* is a row of keys: for each part that is not a plain factor, a column named by its label,
# and `.group` for the plain factors together. A layout has
#   places  the place of each level
#   level   the level of each place that was given
# and one of these, unless its levels are independent:
#   is_dense  the relation among the levels is a matrix, from relate_places()
#   root      the cells of a triangle B, where B'B is the relation's inverse
# Where a relation is crossed with a small factor, as in genetic(id):env, the levels are those of
# the relation alone. The term's columns are then repeated for each of the places in `copies`, and
# `copy` is like `level`. The solvers work much faster on that.

most_copies <- 40

term_layout <- function(term, given, relations, call) {
  kinds <- part_kinds(term$parts)
  related <- names(term$parts)[kinds != "ar1"]
  if (length(related) == 0) {
    return(if (length(kinds) == 0) distinct_places(given) else field_layout(term, given, call))
  }
  others <- if (ncol(given) > 1) distinct_places(given[names(given) != related[[1]]])
  if (length(related) == 1 && NROW(others$places) <= most_copies) {
    relation <- relations[[relation_name(term$parts[[related]])]]
    layout <- relation_layout(relation, given[related])
    return(c(layout, list(copies = others$places, copy = others$level)))
  }
  if (any(kinds == "ar1")) {
    abort_cubreed("formula", c(
      "{.field {term$label}} cannot be fitted.",
      i = "An autoregression can be crossed with one relation among individuals, if it has at most
           {most_copies} positions."
    ), call = call)
  }
  c(distinct_places(given), is_dense = TRUE)
}

distinct_places <- function(given) {
  level <- data.table::frankv(given, ties.method = "dense")
  list(places = list2DF(lapply(given, `[`, first_positions(level))), level = level)
}

# For each row of a table of places, its row among the `known` ones, or NA.
match_places <- function(places, known) {
  as_plain <- function(x) if (is.factor(x)) as.character(x) else x
  both <- Map(function(a, b) c(as_plain(a), as_plain(b)), known, places[names(known)])
  key <- data.table::frankv(unname(both), ties.method = "dense")
  match(key[nrow(known) + seq_len(nrow(places))], key[seq_len(nrow(known))])
}

# A dense relation has levels for those with records alone. A sparse one needs everyone. That of
# single-step has the pedigree's root, but is dense until iterative_model() says otherwise.
relation_layout <- function(relation, given) {
  if (is.null(relation$root) || !is.null(relation$genotypes)) {
    return(c(distinct_places(given), is_dense = TRUE))
  }
  list(
    places = list2DF(rlang::set_names(list(relation$order), names(given))),
    level = first_positions(relation$order)[given[[1]]], root = relation$root
  )
}

# Autoregressions, on the smallest grid that holds each group's plots. B is the Kronecker product of
# one bidiagonal matrix for each direction, and `root$kinds` says which of that matrix's values each
# cell takes: see field_root().
field_layout <- function(term, given, call) {
  directions <- names(term$parts)
  groups <- distinct_places(list2DF(list(.group = given$.group %||% character(nrow(given)))))
  by_group <- function(f) {
    do.call(cbind, lapply(given[directions], function(x) c(tapply(x, groups$level, f))))
  }
  first <- by_group(min)
  extent <- by_group(max) - first + 1
  stride <- matrix(apply(cbind(1, extent), 1, cumprod), nrow(extent), byrow = TRUE)
  size <- stride[, ncol(stride)]
  check_field_size(term, sum(size), nrow(given), call)
  start <- cumsum(size) - size
  group <- rep(seq_along(size), size)
  stride <- stride[, seq_along(directions), drop = FALSE]
  offset <- (sequence(size) - 1) %/% stride[group, , drop = FALSE]
  offset <- offset %% extent[group, , drop = FALSE]
  places <- as.data.frame(unname(offset + first[group, , drop = FALSE]))
  names(places) <- directions
  if (!is.null(given$.group)) places$.group <- groups$places$.group[group]
  steps <- as.matrix(given[directions]) - first[groups$level, , drop = FALSE]
  level <- start[groups$level] + 1 + rowSums(steps * stride[groups$level, , drop = FALSE])
  root <- field_cells(offset, stride[group, , drop = FALSE])
  list(places = places, level = as.integer(level), root = root)
}

# `offset` is each level's distance from its grid's first edge in each direction, and `stride` how
# many levels back its neighbour in that direction is.
field_cells <- function(offset, stride) {
  moves <- as.matrix(expand.grid(rep(list(0:1), ncol(offset))))
  cells <- lapply(asplit(moves, 1), function(move) {
    row <- which(rowSums(offset[, move == 1, drop = FALSE] == 0) == 0)
    list(
      row = row - 1L, column = as.integer(row - 1 - stride[row, , drop = FALSE] %*% move),
      kinds = 1L + (offset[row, , drop = FALSE] > 0) + rep(move, each = length(row))
    )
  })
  field <- function(name) lapply(cells, `[[`, name)
  root <- list(
    row = unlist(field("row")), column = unlist(field("column")),
    kinds = do.call(rbind, field("kinds"))
  )
  c(root, list(value = field_root(root, numeric(ncol(offset)))))
}

# In one direction, B has 1 in its first row, and (-r, 1) / sqrt(1 - r^2) in each later one.
field_root <- function(root, autocorrelations) {
  Reduce(`*`, Map(function(r, k) {
    c(1, c(1, -r) / sqrt(1 - r * r))[root$kinds[, k]]
  }, unname(autocorrelations), seq_along(autocorrelations)))
}

check_field_size <- function(term, cells, records, call) {
  if (cells > max(1e5, 20 * records)) {
    abort_cubreed("formula", c(
      "The positions of {.field {term$label}} span {counted(cells, 'cell')}, for
       {counted(records, 'record')}.",
      i = "Number the rows and columns in steps of 1, and put the trial in the term, as in
           {.code trial:ar1(row):ar1(column)}."
    ), call = call)
  }
}

# The names of a term's places, as users see them.
place_labels <- function(term, places, relations) {
  labels <- lapply(term$label_order, function(name) {
    part <- term$parts[[name]]
    is_id <- !is.null(part) && part$kind != "ar1"
    if (is_id) relations[[relation_name(part)]]$ids[places[[name]]] else places[[name]]
  })
  if (length(labels) == 1) as.character(labels[[1]]) else do.call(paste, c(labels, sep = ":"))
}
