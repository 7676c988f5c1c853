# Collects the rules on who may mate whom. Candidates are identified by their rows in
# `relationship`, except in the matrix `merit`, whose rows and columns follow `rows`.
pair_rules <- function(table, relationship, banned, max_relationship, repeats, selfing, pair_merit,
                       call = caller_env()) {
  check_number(max_relationship, "a number", function(x) TRUE, call = call)
  warn_if_unreachable(max_relationship, max(diagonal(relationship)))
  check_flag(repeats, call = call)
  check_flag(selfing, call = call)
  if (selfing && has_sides(table)) {
    abort_cubreed("argument", "{.arg selfing} is for plants: candidates with no {.field sex} or
                               {.arg pools}.", call = call)
  }
  list(
    relationship = relationship, banned = banned_rows(banned, table, call),
    max_relationship = max_relationship, repeats = repeats, selfing = selfing, rows = table$row,
    merit = if (!is.null(pair_merit)) align_pair_merit(pair_merit, table, call)
  )
}

# Returns the banned pairs as rows of the relationship matrix, each pair in both orders.
banned_rows <- function(banned, table, call) {
  banned <- banned %||% matrix("", 0, 2)
  if (length(dim(banned)) != 2 || ncol(banned) < 2) {
    abort_argument(banned, "a data frame with two columns of IDs", "banned", call)
  }
  at <- banned_columns(as.data.frame(banned), colnames(banned), table$id)
  ids <- unlist(lapply(as.data.frame(banned)[at], as_ids, "`banned`", call), use.names = FALSE)
  header <- intersect(colnames(banned)[at], c(table$id, make.names(table$id)))
  if (length(setdiff(header, c("V1", "V2", "X1", "X2"))) > 0) {
    warn_cubreed("ids", c(
      "The columns of {.arg banned} are named after candidates: {.val {header}}.",
      i = "If its first pair was read as a header, read the file with {.code header = FALSE}."
    ))
  }
  unknown <- setdiff(ids, table$id)
  if (length(unknown) > 0) {
    warn_cubreed("ids", "{.arg banned} has {.val {some(unknown)}}, not among the candidates.")
  }
  rows <- matrix(table$row[match(ids, table$id)], ncol = 2)
  rbind(rows, rows[, 2:1, drop = FALSE])
}

# Returns the positions of the two `columns` that hold the pairs. Later columns named sire and dam
# may be the pair's parents, so they are used only if the first two do not both name candidates.
banned_columns <- function(columns, names, ids) {
  at <- match(c("sire", "dam"), sub("id$", "", column_key(names)))
  if (anyNA(at) || all(at <= 2)) {
    return(1:2)
  }
  has_ids <- vapply(columns[1:2], function(x) any(as.character(x) %in% ids), TRUE)
  if (!all(has_ids)) {
    return(at)
  }
  warn_cubreed("ids", c(
    "The banned pairs are taken from the columns {.field {names[1:2]}}, not {.field {names[at]}}.",
    i = "Keep only the two columns that hold the pairs."
  ))
  1:2
}

# Returns `pair_merit` as a symmetric matrix in the candidates' order, with NA for a pair of the
# same side.
align_pair_merit <- function(pair_merit, table, call) {
  if (is.data.frame(pair_merit)) pair_merit <- plain_matrix(pair_merit, call)
  if (!is.numeric(pair_merit) || sum(lengths(dimnames(pair_merit)) > 0) != 2) {
    abort_argument(pair_merit, "a numeric matrix named by ID", "pair_merit", call)
  }
  check_host_memory(40 * nrow(table)^2, fewer_candidates, call)
  find <- function(ids) match(table$id, as_unique_ids(ids, "`pair_merit`", call = call))
  merit <- unname(pair_merit[find(rownames(pair_merit)), find(colnames(pair_merit)), drop = FALSE])
  merit[is.na(merit)] <- t(merit)[is.na(merit)]
  wanted <- if (has_sides(table)) outer(table$side, table$side, `!=`) else row(merit) != col(merit)
  unfit <- !is.finite(merit) | abs(merit - t(merit)) > 1e-8 * abs(merit)
  if (any(wanted & unfit)) {
    abort_cubreed("candidates", c(
      "{.arg pair_merit} needs one finite value for every possible pair.",
      x = "{.val {table$id[which(wanted & unfit, arr.ind = TRUE)[1, ]]}} have none, or two that
           differ.",
      i = "To rule a pair out, list it in {.arg banned}."
    ), call = call)
  }
  replace(merit, !is.finite(merit) | (!wanted & has_sides(table)), NA)
}

# Returns a value u for each candidate, such that merit[i, k] <= (u[i] + u[k]) / 2 for every pair. A
# bound on the parents' mean u is then a bound on the pairs' merit. If each pair's merit is the mean
# of two parental values, nothing is lost.
merit_upper_bounds <- function(merit) {
  own <- rowMeans(merit, na.rm = TRUE)
  own <- replace(2 * own - mean(merit, na.rm = TRUE), is.na(own), 0)
  own + apply(merit - outer(own, own, `+`) / 2, 1, function(x) max(-Inf, x, na.rm = TRUE))
}

# Returns a matrix of whether each candidate in `a` may mate each in `b`. Both are subsets of the
# rows of a pool.
allowed_pairs <- function(a, b, pairs) {
  allowed <- unname(pairs$relationship[a$row, b$row, drop = FALSE] <= pairs$max_relationship)
  banned <- cbind(match(pairs$banned[, 1], a$row), match(pairs$banned[, 2], b$row))
  allowed[banned[stats::complete.cases(banned), , drop = FALSE]] <- FALSE
  if (!is.null(pairs$merit)) {
    allowed <- allowed & !is.na(pair_merits(a, b, pairs))
  }
  if (any(a$defects > 0)) allowed <- allowed & outer(a$defects, b$defects, bitwAnd) == 0
  if (has_sides(a)) {
    return(allowed & outer(a$group, b$group, `!=`))
  }
  allowed & (pairs$selfing | outer(a$row, b$row, `!=`))
}

# Returns the most matings that each candidate could have, given the limits of its allowed mates.
mate_supply <- function(table, pairs) {
  each <- if (pairs$repeats) table$most else pmin(table$most, 1)
  has_rules <- nrow(pairs$banned) > 0 || pairs$max_relationship < Inf || any(table$defects > 0)
  if (!has_rules && has_sides(table)) {
    return(c(sum(each[table$group == 2]), sum(each[table$group == 1]))[table$group])
  }
  if (!has_rules && !pairs$selfing) {
    return(sum(each) - each)
  }
  batches <- in_batches(seq_len(nrow(table)), 256)
  supply <- lapply(batches, function(k) crossprod(allowed_pairs(table, table[k, ], pairs), each))
  unlist(supply, use.names = FALSE) + pairs$selfing * each
}
