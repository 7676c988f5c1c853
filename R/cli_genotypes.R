# Reads the shell's `--genotypes`, which may name several batches. `options` is from
# parse_command().

# The options that apply to genotypes alone.
reading_options <- function() {
  setdiff(names(c(genotype_options, filter_options)), c("dec", "encoding", "family-sep"))
}

genotypes_from <- function(options, text = options[["genotypes"]]) {
  options$genotypes <- text
  batches_from(options)$genotypes
}

# The `genotypes`, joined and then filtered, and a table of their `batches`.
batches_from <- function(options) {
  check_option_choice(options, "join", c("shared", "all"))
  check_option_choice(options, "regenotyped", c("first", "last", "densest", "merge"))
  paths <- batch_paths(options$genotypes)
  batches <- unname(Map(read_batch, options_by_batch(options, length(paths)), paths))
  table <- batch_sizes(batches, paths)
  batches <- Map(filter_batch, batches, paths, list(options))
  passed <- batch_sizes(batches, paths)
  batches <- without_regenotyped(batches, paths, options[["regenotyped"]])
  genotypes <- filtered_by(options, join_batches(batches, passed, options))
  table$individuals_used <- count_known(lapply(batches, `[[`, "ids"), genotypes$ids)
  table$markers_used <- count_known(lapply(batches, colnames), colnames(genotypes))
  list(genotypes = genotypes, batches = table)
}

batch_sizes <- function(batches, paths) {
  data.frame(
    file = paths, individuals = vapply(batches, nrow, 0L), markers = vapply(batches, ncol, 0L)
  )
}

filter_arguments <- function() {
  gsub("-", "_", names(filter_options))
}

# The filters that apply to each batch before the join. Once every marker is kept, a sparse chip's
# samples would all have a low call rate, and so would the markers that it lacks.
batch_filters <- function(options) {
  if (identical(options[["join"]], "all") && length(batch_paths(options$genotypes)) > 1) {
    c("min_call_rate", "min_individual_call_rate")
  }
}

joined_filters <- function(options) {
  setdiff(filter_arguments(), batch_filters(options))
}

# As batches_from(), but it leaves the filters that follow the join to filtered_by().
unfiltered_batches <- function(options) {
  batches_from(options[!names(options) %in% joined_filters(options)])
}

filtered_by <- function(options, genotypes) {
  filter_with(genotypes, options, joined_filters(options))
}

# What fails in one batch may stay in another, so its reason names the file.
filter_batch <- function(batch, path, options) {
  kept <- withCallingHandlers(filter_with(batch, options, batch_filters(options)),
    cubreed_error_genotypes = function(error) {
      abort_cubreed("genotypes", "The whole batch {.file {path}} fails. Leave it out.",
        parent = error, call = NULL
      )
    }
  )
  gone <- dropped(kept)
  is_new <- seq_len(nrow(gone)) > NROW(batch$dropped)
  gone$reason[is_new] <- paste(gone$reason[is_new], "in", basename(path))
  with_dropped(kept, gone)
}

filter_with <- function(genotypes, options, filters) {
  if (!any(filters %in% names(options))) {
    return(genotypes)
  }
  with_options(filter_genotypes, options, c(filters, "threads"), genotypes)
}

# How many of each of a list of `ids` are among the `known`.
count_known <- function(ids, known) {
  vapply(ids, function(own) sum(!is.na(match_ids(own, known))), 0L)
}

# Commas part the batches, and each may have wildcards, unless the text names a file as it stands.
batch_paths <- function(text) {
  is_file <- function(path) any(file.exists(paste0(path, c("", ".bed", ".pgen"))))
  if (is_file(text) || !grepl("[,*?[]", text)) {
    return(text)
  }
  paths <- unlist(lapply(split_commas(text), function(path) {
    found <- if (!is_file(path)) sort(Sys.glob(path), method = "radix")
    if (length(found) > 0) found else path
  }))
  if (length(paths) == 0 || !all(nzchar(paths))) {
    abort_usage("{.val {text}} must have the name of a file on each side of a comma.")
  }
  # A wildcard finds each of the three files of a PLINK set.
  sets <- sub("\\.(bim|fam)$", ".bed", sub("\\.(pvar|psam)$", ".pgen", paths))
  paths[!duplicated(sets)]
}

# The options for each of `count` batches. Those that describe a file have one value for all, or one
# for each, which may be blank.
options_by_batch <- function(options, count) {
  each <- rep(list(options), count)
  own <- intersect(c("format", "map", "markers_in", "coding", "field", "header"), names(options))
  is_list <- function(text) count > 1 & grepl(",", text, fixed = TRUE) & !file.exists(text)
  for (name in names(Filter(is_list, options[own]))) {
    values <- split_commas(paste0(options[[name]], " "))
    if (length(values) != count) {
      abort_usage("{.code --{gsub('_', '-', name)}} must have one value, or one for each of the
                   {count} batches, and has {length(values)}. Leave a blank where a batch needs
                   none, as in {.val a,,b}.")
    }
    for (k in seq_len(count)) each[[k]][[name]] <- if (nzchar(values[[k]])) values[[k]]
  }
  each
}

read_batch <- function(options, path) {
  known <- c("format", "map", "markers_in", "coding", "ploidy", "field", "family_sep", "encoding")
  with_options(read_genotypes, options, c(known, "dec", "phase", "threads"), path,
    na = split_commas(options[["na"]]), annotation = column_numbers(options[["annotation"]]),
    header = if (!is.null(options[["header"]])) as.logical(options[["header"]])
  )
}

column_numbers <- function(text) {
  ranges <- split_commas(text)
  if (!all(grepl("^\\d{1,6}(:\\d{1,6})?$", ranges))) {
    abort_usage("{.code --annotation} must be as in 1:3,7, not {.val {text}}.")
  }
  unlist(Map(seq, as.numeric(sub(":.*", "", ranges)), as.numeric(sub(".*:", "", ranges))))
}

# Leaves each individual in the one batch that the `rule` prefers, and lists it as dropped from any
# other. Of two batches with as many markers, the later is the densest.
without_regenotyped <- function(batches, paths, rule) {
  if (identical(rule, "merge")) {
    return(batches)
  }
  numbers <- seq_along(batches)
  preferred <- switch(rule %||% "first",
    first = numbers, last = rev(numbers), densest = rev(order(vapply(batches, ncol, 0L)))
  )
  ids <- unlist(lapply(batches[preferred], `[[`, "ids"))
  batch <- rep(preferred, vapply(batches[preferred], nrow, 0L))
  owner <- batch[match_ids(ids, ids)]
  again <- which(owner != batch)
  if (length(again) > 0 && is.null(rule)) {
    abort_cubreed("ids", c(
      "{counted(length(unique(ids[again])), 'ID')} {cli::qty(length(unique(ids[again])))}{?is/are}
       in more than one batch, as {.val {ids[[again[[1]]]]}} is in
       {.file {paths[c(owner[[again[[1]]]], batch[[again[[1]]]])]}}.",
      i = "If those are the same individuals, say which genotypes to keep, with
           {.code --regenotyped} first, last, densest or merge."
    ), call = NULL)
  }
  for (k in unique(batch[again])) {
    own <- again[batch[again] == k]
    gone <- dropped_table(paste("genotyped again in", basename(paths[owner[own]])), id = ids[own])
    kept <- batches[[k]][owner[batch == k] == k, ]
    batches[[k]] <- with_dropped(kept, batches[[k]]$dropped, gone)
  }
  batches
}

# `table` has the batches' sizes, with those genotyped again. One that has no individuals left takes
# no part, since it would only cost the others their markers.
join_batches <- function(batches, table, options) {
  if (length(batches) == 1) {
    return(batches[[1]])
  }
  is_used <- vapply(batches, nrow, 0L) > 0
  unless_quiet(options, report_batches(table, vapply(batches, nrow, 0L)))
  join <- function(...) rbind(...)
  joined <- rlang::exec(with_options, join, options, c("strand", "threads"), !!!batches[is_used],
    markers = options[["join"]] %||% "shared", repeated = "merge"
  )
  most <- max(table$markers[is_used])
  if (is.null(options[["join"]]) && ncol(joined) < most / 2) {
    warn_cubreed("markers", c(
      "The batches share only {big_number(ncol(joined))} of the {counted(most, 'marker')} of the
       densest, and the rest are left out.",
      i = "Impute the sparser batches first. Or give {.code --join all} to keep every marker, with
           missing calls at the mean; or {.code --join shared} to confirm this."
    ))
  }
  rlang::exec(with_dropped, joined, joined$dropped, !!!lapply(batches[!is_used], `[[`, "dropped"))
}

# The numbers are those by which rbind() names the batches. `kept` counts each one's individuals.
report_batches <- function(table, kept) {
  lines <- paste0(
    ifelse(kept > 0, paste0("Batch ", cumsum(kept > 0), ", "), ""), table$file, ": ",
    vapply(table$individuals, counted, "", "individual"), " by ",
    vapply(table$markers, counted, "", "marker"),
    ifelse(kept < table$individuals,
      paste0(", less ", big_number(table$individuals - kept), " genotyped again"), ""
    ), "."
  )
  bullets <- rlang::set_names(sprintf("{lines[[%d]]}", seq_along(lines)), "*")
  inform_cubreed("genotypes", c("Joining the genotypes:", bullets))
}
