# The shell's `mate` command. `options` is from parse_command().

command_mate <- function(options) {
  check_output(options$out, ".matings.csv")
  if (is.null(options[["grm"]]) == is.null(options[["genotypes"]])) {
    abort_usage("{.code mate} needs one of {.code --genotypes} and {.code --grm}.")
  }
  filters <- intersect(names(filter_options), gsub("_", "-", names(options)))
  if (!is.null(options[["grm"]]) && length(filters) > 0) {
    abort_usage("{.code {paste0('--', filters)}} can filter genotypes, but not {.code --grm}.")
  }
  candidates <- command_candidates(options)
  genotypes <- if (is.null(options[["grm"]])) genotypes_from(options)
  candidates <- with_sexes(candidates, genotypes, options)
  relationship <- if (is.null(genotypes)) {
    of_files <- c("family_sep", "ploidy", "encoding", "threads", "pairwise")
    with_options(read_grm, options, of_files, options$grm)
  } else {
    with_options(relate_candidates, options, c("pairwise", on_device), genotypes, candidates$id)
  }
  if (isTRUE(options[["plants"]])) attr(relationship, "has_sexes") <- NULL
  banned <- if (!is.null(options[["banned"]])) {
    with_options(read_banned, options, "encoding", options$banned, rownames(relationship))
  }
  rules <- c(
    "merit", "delta_f", "max_coancestry", "max_sires", "max_relationship", "seconds", "seed"
  )
  plan <- with_options(
    plan_matings, options, c(rules, on_device), candidates, relationship, options$matings,
    banned = banned
  )
  show_result(plan, options)
  write_outputs(options$out, plan[c("matings", "contributions")])
}

# Computes the relationships, and makes them pairwise if missing calls would otherwise shrink them.
relate_candidates <- function(genotypes, ids, pairwise = FALSE, threads = NULL, progress, ...) {
  threads <- resolve_threads(threads)
  recipe <- relationship_recipe(genotypes, "vanraden", NULL, NULL, threads)
  if (!pairwise && any(is_shrunken(cpp_marker_coverage(genotypes, recipe, threads)))) {
    inform_cubreed("shrunken", "Some individuals lack many calls, so each pair's relationship is
                                from the markers that both have.")
    pairwise <- TRUE
  }
  # A failed sample has no pairwise relationships, which matters only if it is a candidate.
  rows <- if (pairwise && all(ids %in% genotypes$ids)) genotypes$ids %in% ids
  grm(genotypes,
    rows = rows, columns = rows, threads = threads, progress = progress, pairwise = pairwise, ...
  )
}

# Reads a table, and gives its column of IDs and any of the `mating_columns` their standard names.
candidate_table <- function(options, path) {
  table <- table_from(options, path)
  names(table)[names(table) == default_id(names(table))] <- "id"
  if (isTRUE(options[["plants"]])) {
    table <- table[!names(table) %in% setdiff(near_misses(names(table), "sex"), options[["merit"]])]
  }
  with_column_names(table, "id", mating_columns, basename(path), "candidates", call = NULL)
}

command_candidates <- function(options) {
  candidates <- candidate_table(options, options$candidates)
  if (!is.null(options[["index"]])) {
    terms <- split_commas(options$index)
    weights <- rlang::set_names(
      suppressWarnings(as.numeric(sub(".*=", "", terms))), sub("=[^=]*$", "", terms)
    )
    index <- selection_index(candidates, weights)
    candidates <- with_details(index, candidates, options$candidates)
  }
  if (is.null(options[["details"]])) {
    return(candidates)
  }
  with_details(candidates, candidate_table(options, options$details), options$details)
}

# `details` may have several rows for an individual, as long as they agree.
with_details <- function(candidates, details, path) {
  details <- unique(details[names(details) %in% c("id", mating_columns)])
  row <- match(candidates$id, as_unique_ids(details$id, basename(path), call = NULL))
  if (anyNA(row)) {
    abort_cubreed(
      "ids", "{.file {path}} lacks {.val {some(candidates$id[is.na(row)])}}.", call = NULL
    )
  }
  candidates[names(details)] <- details[row, , drop = FALSE]
  candidates
}

# Sets each candidate's sex from the user's tables or, where they give none, from the genotypes'
# .fam.
with_sexes <- function(candidates, genotypes, options) {
  if (isTRUE(options[["plants"]])) {
    return(candidates)
  }
  sex <- rep(NA_character_, nrow(candidates))
  if (!is.null(genotypes)) sex <- pedigree_of(genotypes)$sex[match(candidates$id, genotypes$ids)]
  given <- !candidates[["sex"]] %in% c(NA, 0)
  own <- as_sex(candidates[["sex"]][given], "the {.field sex} of the candidates", NULL)
  differing <- candidates$id[given][which(own != sex[given])]
  if (length(differing) > 0) {
    warn_cubreed("candidates", "{.val {some(differing)}} {?has/have} another sex in the genotypes'
                                files than in the table. The table's is used.")
  }
  sex[given] <- own
  if (all(is.na(sex))) {
    abort_usage(
      "The candidates have no {.field sex}: give it with {.code --details}, or give {.code
       --plants}."
    )
  }
  if (anyNA(sex)) {
    abort_cubreed("candidates", call = NULL, c(
      "No sex is known for {.val {some(candidates$id[is.na(sex)])}}.",
      i = "Check the IDs, give the sex in a column of that name, or leave such candidates out."
    ))
  }
  replace(candidates, "sex", list(sex))
}

# Reads the pairs of IDs in a file's banned_columns(). The first row is a header only if it has
# none of `ids`.
read_banned <- function(path, ids, encoding = "UTF-8") {
  check_file(path, "banned", NULL)
  file <- list(path = path, call = NULL)
  rows <- if (is_workbook(path)) sheet_cells(file, NULL, 0) else read_cells(file, NULL, 0, encoding)
  if (length(rows$line) == 0) {
    return(NULL)
  }
  columns <- rows$columns
  # write.csv() puts row numbers first, under no name.
  if (length(columns) > 2 && columns[[1]][[1]] == "") columns <- columns[-1]
  if (length(columns) < 2) abort_line(file, rows$line[[1]], "should have a pair of IDs.")
  columns <- columns[banned_columns(columns, vapply(columns, `[[`, "", 1), ids)]
  pairs <- cbind(unprotect_text(columns[[1]]), unprotect_text(columns[[2]]))
  is_title <- cumsum(pairs[, 1] %in% ids | !(pairs[, 2] == "" | startsWith(pairs[, 1], "#"))) == 0
  pairs <- pairs[!is_title, , drop = FALSE]
  if (nrow(pairs) > 0 && !any(pairs[1, ] %in% ids)) {
    inform_cubreed("file", "{.val {pairs[1, ]}} in {.file {path}} are taken to be a header.")
    pairs <- pairs[-1, , drop = FALSE]
  }
  pairs
}
