#' Make a pedigree from a table
#'
#' Checks a table of individuals and their parents, and returns it as a pedigree. The rows may be
#' in any order, and keep it. A parent that has no row gets one at the end, as a founder.
#'
#' @section Columns:
#' Columns are found by their usual names, in any order and letter case, and with or without a
#' suffix such as `_id`.
#'
#' | Column | Some of its names |
#' |---|---|
#' | `id` | id, animal, individual, progeny, offspring, tree, line |
#' | `sire` | sire, father, male, parent1 |
#' | `dam` | dam, mother, female, parent2 |
#' | `sex` | sex, gender |
#' | `born` | born, birth date, birth year, dob, yob |
#'
#' One of `sire` and `dam` is enough. Columns without names are taken as the individual, its sire
#' and its dam, in that order. IDs become text: 100000 is `"100000"`, and `"007"` is not `"7"`. A
#' parent written as `1e+05` or `7.0` is taken for the individual `100000` or `7`, with a message.
#'
#' Sexes are M and F, male and female, 1 for males and 2 for females, or English words for cattle,
#' pigs, sheep and horses, such as boar and gilt. H or `both` marks one that can be either parent,
#' and any other code is unknown. Births are years, dates or any numbers that rise with time. Of
#' dates that do not begin with the year, only the year is used.
#'
#' @section Unknown parents:
#' An unknown parent is 0, blank, `NA` or a dot. So is a run of zeros, or a word such as `unknown`,
#' `-` or `N/A`, unless an individual has that ID. Unknown parents are unrelated and not inbred.
#'
#' A label in `groups` stands for an unknown parent from some population, such as imports of one
#' decade. It is moved to the column `sire_group` or `dam_group`, so it stays with the table
#' through any edit. Groups change no relationship.
#'
#' @section Errors in a pedigree:
#' These give one error that names the individuals. With `cut = TRUE` the links at fault are
#' made unknown instead, and [dropped()] lists them.
#'
#' | Fault | What is cut |
#' |---|---|
#' | An ID has two different sires, or dams. | Both. |
#' | A sire is female, or a dam male. | Each use in the wrong role. |
#' | One of unknown sex is both sire and dam, and others' sexes are known. | Its rarer role. |
#' | An individual is its own ancestor. | A link of the loop. |
#'
#' In a loop, a link to a parent born after its offspring is cut first, and then the one that
#' undoes the most loops. Without births the choice may be a guess, so check it. Without sexes, a
#' plant may be selfed, or be the male of one cross and the female of another.
#'
#' A parent born after its offspring gives a warning, and is cut only from a loop, since it may be
#' the date that is wrong. Rows of one ID that agree on its parents, as far as each knows them,
#' are merged.
#'
#' @param x A data frame or a matrix, or [genotypes] that came with parents, as PLINK's may.
#' @param groups The labels that stand for groups of unknown parents.
#' @param ... Must be empty: give the options by name.
#' @param id,sire,dam,sex,born The names or numbers of these columns, if not the usual ones.
#'   With `sex = FALSE` the sexes are not checked, and their column becomes `unchecked_sex`.
#' @param unknown The codes for an unknown parent, in place of 0 and the words. A blank, `NA` and a
#'   dot are always unknown.
#' @param cut Whether to cut the links that cannot be true, rather than stop.
#' @returns A data frame of class `cubreed_pedigree`, with `id`, `sire`, `dam` and then any other
#'   columns of `x`. An unknown parent is `NA`. It may be edited or subset, since every function
#'   checks it again. A subset loses the ancestors that it leaves out: to keep their part in
#'   relationships, give `individuals` to [relationship_matrix()] instead.
#' @seealso [read_pedigree()], [inbreeding()], [relationship_matrix()]
#' @export
#' @examples
#' herd <- data.frame(
#'   animal = c("calf", "cow", "bull"), father = c("bull", "bull", "import"),
#'   mother = c("cow", 0, 0)
#' )
#' as_pedigree(herd, groups = "import")
#'
#' herd$father[[3]] <- "calf"
#' try(as_pedigree(herd))
#' dropped(as_pedigree(herd, cut = TRUE))
as_pedigree <- function(x, groups = NULL, ..., id = NULL, sire = NULL, dam = NULL, sex = NULL,
                        born = NULL, unknown = NULL, cut = FALSE) {
  check_no_dots(...)
  source <- pedigree_source("x", rlang::current_env(), "The table")
  given <- list(id = id, sire = sire, dam = dam, sex = sex, born = born)
  table <- pedigree_table(x, source)
  new_pedigree(table, pedigree_positions(table, given, source), source, groups, unknown, cut)
}

# A valid pedigree with a row for every individual, from a pedigree or a data frame. What was
# remarked on when a pedigree was made is not said again.
checked_pedigree <- function(x, arg = caller_arg(x), call = caller_env(), checks_sex = TRUE) {
  source <- pedigree_source(arg, call, paste0("`", arg, "`"))
  source$is_quiet <- !missing(x) && inherits(x, "cubreed_pedigree")
  table <- pedigree_table(x, source)
  new_pedigree(table, pedigree_positions(table, list(sex = if (!checks_sex) FALSE), source), source)
}

# Says how messages refer to a table. One from a file also has the `line` of each row.
pedigree_source <- function(arg, call, name, line = NULL) {
  list(arg = arg, call = call, name = name, line = line, is_quiet = FALSE)
}

pedigree_table <- function(x, source) {
  expected <- "a pedigree or a data frame, such as {.fn read_pedigree} returns"
  check_class(x, c("data.frame", "matrix", "cubreed_genotypes"), expected, source$arg, source$call)
  if (is_packed(x)) {
    check_genotypes(x, arg = source$arg, call = source$call)
    if (is.null(x$pedigree)) {
      abort_cubreed("pedigree", "These genotypes came with no pedigree.", call = source$call)
    }
    return(structure(x$pedigree, class = c("cubreed_pedigree", "data.frame")))
  }
  if (is.matrix(x)) x <- as.data.frame(x)
  if (nrow(x) == 0) abort_cubreed("pedigree", "{source$name} has no rows.", call = source$call)
  if (inherits(x, "cubreed_pedigree")) x else as.data.frame(x)
}

# `at` is from pedigree_positions().
new_pedigree <- function(table, at, source, groups = NULL, unknown = NULL, cut = FALSE) {
  check_flag(cut, call = source$call)
  pedigree <- frame_of(pedigree_columns(table, at, source))
  codes <- list(
    groups = as_ids(groups, "`groups`", source$call),
    unknown = if (!is.null(unknown)) as_ids(unknown, "`unknown`", source$call),
    is_settled = inherits(table, "cubreed_pedigree")
  )
  pedigree <- without_code_rows(pedigree, codes, source)
  # Matching the parents is most of the work, and a pedigree that is in order needs it only once.
  parents <- parent_rows(pedigree)
  if (length(codes$groups) > 0 || !is_closed(pedigree, parents)) {
    pedigree <- with_parent_codes(pedigree, codes)
    if (!source$is_quiet) pedigree <- with_numbers_respelt(pedigree)
    pedigree <- with_parents_rows(merge_repeated_ids(pedigree), source)
    parents <- parent_rows(pedigree)
  }
  born <- rep(NA_real_, nrow(pedigree))
  if (!is.na(at[["born"]]) && !source$is_quiet) {
    others <- setdiff(seq_along(table), at[c("id", parent_roles)])
    born <- birth_times(pedigree[[3 + match(at[["born"]], others)]])
  }
  pedigree <- without_loops(without_wrong_sexes(pedigree, parents, source), parents, born, cut)
  if (!cut) check_no_faults(pedigree, source)
  warn_if_born_late(pedigree, born)
  report_pedigree_changes(attr(pedigree, "dropped"))
  earlier <- if (codes$is_settled) attr(table, "dropped")
  structure(pedigree,
    class = c("cubreed_pedigree", "data.frame"), faults = NULL,
    dropped = rbind(earlier, attr(pedigree, "dropped"))
  )
}

# Whether every individual has one row, and so has every parent. `parents` is from parent_rows().
is_closed <- function(pedigree, parents) {
  has_rows <- function(role) sum(is.na(parents[[role]])) == sum(is.na(pedigree[[role]]))
  has_rows("sire") && has_rows("dam") &&
    !is.unsorted(data.table::chmatch(pedigree$id, pedigree$id), strictly = TRUE)
}

# As list2DF(), but a column may be a matrix.
frame_of <- function(columns) {
  structure(columns, class = "data.frame", row.names = .set_row_names(length(columns[[1]])))
}

# An NA among `rows` gives a row of missing values. `[` would spend its time on making row names.
take_pedigree_rows <- function(pedigree, rows) {
  taken <- lapply(pedigree, function(x) if (is.null(dim(x))) x[rows] else x[rows, , drop = FALSE])
  structure(frame_of(taken),
    class = class(pedigree), dropped = attr(pedigree, "dropped"), faults = attr(pedigree, "faults")
  )
}

# Appends as founders any of `ids` that the pedigree lacks.
with_founders <- function(pedigree, ids) {
  added <- setdiff(ids[is.na(data.table::chmatch(ids, pedigree$id))], NA)
  if (length(added) == 0) {
    return(pedigree)
  }
  all_ids <- c(pedigree$id, added)
  pedigree <- take_pedigree_rows(pedigree, c(seq_len(nrow(pedigree)), rep(NA, length(added))))
  pedigree$id <- all_ids
  pedigree
}

#' @export
print.cubreed_pedigree <- function(x, ..., n = 10) {
  check_number(n, "zero or more", function(x) x >= 0)
  table <- as.data.frame(x)
  if (all(c("id", parent_roles) %in% names(x))) {
    parents <- function(role) counted(length(setdiff(x[[role]], NA)), role)
    writeLines(sprintf(
      "A pedigree of %s, with %s, %s and %s", counted(nrow(x), "individual"), parents("sire"),
      parents("dam"), counted(sum(is.na(x$sire) & is.na(x$dam)), "founder")
    ))
  }
  print(utils::head(table, n), ...)
  if (nrow(x) > n) writeLines(paste("and", counted(nrow(x) - n, "more row")))
  invisible(x)
}
