# The shell's `mate` command. `options` is from parse_command().

command_mate <- function(options) {
  check_mate_options(options)
  check_file(options$candidates, call = NULL)
  genotypes <- if (!is.null(options[["genotypes"]])) unfiltered_batches(options)$genotypes
  pedigree <- if (!is.null(options[["pedigree"]])) pedigree_from(options, options$pedigree)
  given <- if (!is.null(options[["grm"]])) {
    of_files <- c("family_sep", "ploidy", "encoding", "threads", "pairwise")
    with_options(read_grm, options, of_files, options$grm)
  }
  known <- c(rownames(given), genotypes$ids, pedigree$id)
  candidates <- command_candidates(options, known, pedigree)
  herd <- herd_column(candidates, options)
  # A defect's allele is rare, and would not pass a filter.
  carriers <- carriers_from(options, genotypes, known)
  genotypes <- filtered_by(options, genotypes)
  candidates <- with_sexes(candidates, genotypes, pedigree, options)
  population <- if (isTRUE(options[["overlapping"]])) {
    with_options(age_classes, options, "year", pedigree)
  }
  relationship <- command_relationship(
    options, given, genotypes, pedigree, union(candidates$id, population$id)
  )
  if (isTRUE(options[["plants"]])) attr(relationship, "has_sexes") <- NULL
  banned <- if (!is.null(options[["banned"]])) {
    with_options(read_banned, options, "encoding", options$banned, known)
  }
  crosses <- if (!is.null(options[["crosses"]])) crosses_from(options, candidates)
  plan <- with_options(
    plan_matings, options, c(plan_options, if (!is.null(options[["max_herd_sires"]])) "herd"),
    candidates, relationship, options$matings,
    banned = rbind(banned, crosses$unlisted), population = population, carriers = carriers,
    pair_merit = crosses$merit
  )
  show_result(plan, options)
  write_plan(plan, herd, options)
}

# The options that go to plan_matings() as they are.
plan_options <- c(
  "merit", "delta_f", "per", "n_progeny", "max_coancestry", "max_sires", "max_herd_sires",
  "max_carriers", "pools", "max_relationship", "seconds", "nodes", "seed", "device", "threads"
)

herd_column <- function(candidates, options) {
  if (!is.null(options[["herd"]]) || "herd" %in% column_key(names(candidates))) {
    find_column(options[["herd"]] %||% "herd", candidates, "candidates", "herd", NULL)
  }
}

write_plan <- function(plan, herd, options) {
  tables <- plan[intersect(c("matings", "contributions", "carriers"), names(plan))]
  write_outputs(options$out, tables)
  if (isTRUE(options[["lists"]])) {
    write_report(plan, paste0(options$out, ".list.csv"), by = if (has_sexes(plan)) herd)
  }
  if (isTRUE(options[["report"]])) write_report(plan, paste0(options$out, ".html"))
}

check_mate_options <- function(options) {
  check_output(options$out, ".matings.csv")
  has <- function(name) !is.null(options[[name]])
  if (has("grm") == (has("genotypes") || has("pedigree"))) {
    abort_usage("{.code mate} needs one of {.code --genotypes} and {.code --grm}, or a
                 {.code --pedigree} with no {.code --grm}.")
  }
  filters <- intersect(names(filter_options), gsub("_", "-", names(options)))
  if (has("grm") && length(filters) > 0) {
    abort_usage("{.code {paste0('--', filters)}} can filter genotypes, but not {.code --grm}.")
  }
  if (!has("genotypes")) {
    refuse_options(options, c("defects", filters), "A plan without --genotypes")
  }
  if (!has("pedigree")) {
    refuse_options(options, c("overlapping", names(pedigree_options)), "A plan without --pedigree")
  }
  if (has("pedigree")) refuse_options(options, "pairwise", "A plan with --pedigree")
  if (!has("overlapping")) refuse_options(options, "year", "A plan without --overlapping")
}

# The relationships among the `ids`. `given` is any matrix from --grm.
command_relationship <- function(options, given, genotypes, pedigree, ids) {
  if (!is.null(pedigree)) {
    with_options(relationship_matrix, options, on_device, pedigree, genotypes, ids)
  } else if (!is.null(genotypes)) {
    with_options(relate_candidates, options, c("pairwise", on_device), genotypes, ids)
  } else {
    among_candidates(given, ids)
  }
}

# A plan factorises all of its matrix, and a file may have far more individuals than the candidates.
among_candidates <- function(relationship, ids) {
  known <- rownames(relationship)
  if (!all(ids %in% known)) abort_unrelated(setdiff(ids, known), known, NULL)
  is_used <- known %in% ids
  if (all(is_used)) relationship else relationship[is_used, is_used, drop = FALSE]
}

# The relationships among the candidates alone, at the allele frequencies of all the genotyped. They
# are pairwise if missing calls would otherwise shrink them.
relate_candidates <- function(genotypes, ids, pairwise = FALSE, threads = NULL, progress, ...) {
  threads <- resolve_threads(threads)
  unknown <- is.na(match_ids(ids, genotypes$ids))
  if (any(unknown)) abort_unrelated(ids[unknown], genotypes$ids, NULL)
  recipe <- relationship_recipe(genotypes, "vanraden", NULL, NULL, threads)
  own <- genotypes[!is.na(match_ids(genotypes$ids, ids)), ]
  if (!pairwise && any(is_shrunken(cpp_marker_coverage(own, recipe, threads)))) {
    inform_cubreed("shrunken", "Some individuals lack many calls, so each pair's relationship is
                                from the markers that both have.")
    pairwise <- TRUE
  }
  grm(
    own, frequencies = recipe$frequency, threads = threads, progress = progress,
    pairwise = pairwise, ...
  )
}

# From --carriers, and from the markers of --defects.
carriers_from <- function(options, genotypes, known) {
  listed <- if (!is.null(options[["carriers"]])) {
    table <- individuals_table(options, options$carriers, known)
    table <- with_column_names(
      table, "id", "defect", basename(options$carriers), "candidates", NULL
    )
    check_only_carriers(table, NULL)
    data.frame(
      id = table$id, defect = as.character(table[["defect"]] %||% rep("defect", nrow(table)))
    )
  }
  found <- if (!is.null(options[["defects"]])) {
    alleles <- split_pairs(options$defects, "snp12=A,snp40=T")
    carriers <- unless_quiet(options, find_carriers(genotypes, names(alleles), unname(alleles)))
    carriers[c("id", "defect")]
  }
  rbind(listed, found)
}

# From text such as "weight=2,fat=-1".
as_weights <- function(text) {
  terms <- split_commas(text)
  if (!is.null(terms)) {
    rlang::set_names(suppressWarnings(as.numeric(sub(".*=", "", terms))), sub("=[^=]*$", "", terms))
  }
}

# Reads a table, and names its column of IDs `id`. If that column's name is among the `known` IDs,
# the file has no header, which only a list of IDs can do without.
individuals_table <- function(options, path, known) {
  table <- table_from(options, path)
  name <- default_id(names(table))
  if (column_key(name) == "id" || is.na(match_ids(name, known))) {
    return(rlang::set_names(table, replace(names(table), names(table) == name, "id")))
  }
  if (ncol(table) > 1) {
    abort_cubreed("file", call = NULL, c(
      "{.file {path}} has no header: it begins with the individual {.val {name}}.",
      i = "Add a line that names its columns, with {.field id} for the IDs."
    ))
  }
  data.frame(id = c(name, table[[1]]))
}

# Any of the `mating_columns` get their standard names.
candidate_table <- function(options, path, known) {
  table <- individuals_table(options, path, known)
  if (are_plants(options)) {
    table <- table[!names(table) %in% setdiff(near_misses(names(table), "sex"), options[["merit"]])]
  }
  with_column_names(table, "id", mating_columns, basename(path), "candidates", call = NULL)
}

are_plants <- function(options) {
  isTRUE(options[["plants"]]) || !is.null(options[["pools"]])
}

command_candidates <- function(options, known, pedigree) {
  candidates <- candidate_table(options, options$candidates, known)
  if (!is.null(options[["among"]])) candidates <- chosen_rows(candidates, options, known, pedigree)
  if (!is.null(options[["index"]])) {
    index <- selection_index(candidates, as_weights(options$index))
    candidates <- with_details(index, candidates, options$candidates)
  }
  if (is.null(options[["details"]])) {
    return(candidates)
  }
  with_details(candidates, candidate_table(options, options$details, known), options$details)
}

# The rows of the `candidates` that --among chooses.
chosen_rows <- function(candidates, options, known, pedigree) {
  inputs <- list(records = candidates, pedigree = pedigree, known = union(known, candidates$id))
  ids <- individuals_from(options, "among", inputs)
  unranked <- ids[is.na(match_ids(ids, candidates$id))]
  if (length(unranked) > 0) {
    warn_cubreed("candidates", "{.file {options$candidates}} lacks {big_number(length(unranked))} of
                                {.code --among}, who are left out: {.val {some(unranked)}}.")
  }
  candidates[!is.na(match_ids(candidates$id, ids)), , drop = FALSE]
}

# `details` may have several rows for an individual, as long as they agree in its sex and limits.
# Any other column is taken if they agree in it, and the candidates lack it.
with_details <- function(candidates, details, path) {
  first <- match(details$id, details$id)
  is_new <- !column_key(names(details)) %in% column_key(names(candidates))
  agrees <- vapply(details, function(x) identical(x, x[first]), TRUE)
  details <- unique(details[names(details) %in% c("id", mating_columns) | (is_new & agrees)])
  row <- match(candidates$id, as_unique_ids(details$id, basename(path), call = NULL))
  if (anyNA(row)) {
    abort_cubreed("ids", call = NULL, c(
      "{.file {path}} lacks {.val {some(candidates$id[is.na(row)])}}.",
      i = "If only those in it may breed, give it as {.code --among} too."
    ))
  }
  candidates[names(details)] <- details[row, , drop = FALSE]
  candidates
}

# Sets each candidate's sex from the user's tables or, where they give none, from the pedigree or
# the genotypes' .fam.
with_sexes <- function(candidates, genotypes, pedigree, options) {
  if (are_plants(options)) {
    return(candidates)
  }
  sex <- rep(NA_character_, nrow(candidates))
  if (!is.null(genotypes)) sex <- pedigree_of(genotypes)$sex[match(candidates$id, genotypes$ids)]
  if (!is.null(pedigree)) {
    listed <- pedigree_sexes(pedigree_column(pedigree, "sex") %||% NA)
    listed <- listed[match(candidates$id, pedigree$id)]
    sex <- ifelse(listed %in% c("M", "F"), listed, sex)
  }
  given <- !candidates[["sex"]] %in% c(NA, 0)
  own <- as_sex(candidates[["sex"]][given], "the {.field sex} of the candidates", NULL)
  differing <- candidates$id[given][which(own != sex[given])]
  if (length(differing) > 0) {
    warn_cubreed("candidates", "{.val {some(differing)}} {?has/have} another sex in the genotypes'
                                files or the pedigree than in the table. The table's is used.")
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
