#' What was left out, and why
#'
#' Whatever leaves out a record, an individual or a marker lists it in its result. This gives that
#' list.
#'
#' @param x Genotypes, a pedigree, a fit, a result of [predict()][predict.cubreed_fit],
#'   [predict_crosses()] or [window_variances()], or a block from [grm()] between two sets of
#'   genotypes.
#' @returns A data frame with a `reason` in each row. For a fit it lists the records that were not
#'   used, by their `row` in the data and their `id`; and then, with no `row`, the genotyped
#'   individuals that the pedigree lacked. For genotypes it lists each `marker` or `id` that
#'   reading, filtering or joining left out; where only some of a marker's calls were lost or
#'   changed, `calls` counts them. A subset starts a new list. Otherwise it lists each `marker` that
#'   could not be used in the second set of genotypes, or placed in a window.
#'
#'   For a pedigree it lists each link that was cut: the offspring's `id`, the `role`, which is
#'   `"sire"` or `"dam"`, and the `parent`. A row that was left out has only its `id`.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ 1, herd$phenotypes, herd$genotypes[-(1:3), ],
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' dropped(fit)
dropped <- function(x) {
  if (is_packed(x)) {
    check_format(x)
    return(x$dropped %||% dropped_table())
  }
  if (inherits(x, "cubreed_pedigree")) {
    return(attr(x, "dropped") %||% pedigree_dropped())
  }
  if (!is.null(attr(x, "dropped"))) {
    return(attr(x, "dropped"))
  }
  check_class(
    x, "cubreed_fit",
    "genotypes, a pedigree, a fit, or a result of {.fn predict} just as it was returned"
  )
  fit_table(x, "dropped")
}

# A fit's table of the records that it left out, and then the genotyped `ids` that its pedigree
# lacked.
with_unlisted <- function(records, ids) {
  if (length(ids) == 0) {
    return(records)
  }
  unlisted <- list(id = ids, reason = "genotyped but not in the pedigree, so taken as a founder")
  as.data.frame(data.table::rbindlist(list(records, unlisted), fill = TRUE))
}

dropped_table <- function(reason = character(), marker = NA, id = NA, calls = NA) {
  rows <- if (length(marker) * length(id) * length(reason) == 0) {
    0
  } else {
    max(length(marker), length(id))
  }
  data.frame(
    marker = rep_len(as.character(marker), rows), id = rep_len(as.character(id), rows),
    reason = rep_len(reason, rows), calls = rep_len(as.integer(calls), rows)
  )
}

with_dropped <- function(genotypes, ...) {
  dropped <- rbind(dropped_table(), ...)
  genotypes$dropped <- if (nrow(dropped) > 0) data.frame(dropped, row.names = NULL)
  genotypes
}

report_dropped <- function(dropped, where) {
  if (NROW(dropped) == 0) {
    return(invisible())
  }
  noun <- ifelse(
    is.na(dropped$marker), "individual", ifelse(is.na(dropped$calls), "marker", "call")
  )
  kind <- factor(paste(noun, dropped$reason), unique(paste(noun, dropped$reason)))
  counts <- tapply(as.numeric(replace(dropped$calls, noun != "call", 1)), kind, sum)
  first <- !duplicated(kind)
  lines <- paste0(
    mapply(counted, counts, noun[first]), ifelse(noun[first] == "call", ": ", " left out: "),
    dropped$reason[first], "."
  )
  inform_cubreed("dropped", c(
    "In {where}:", rlang::set_names(sprintf("{lines[[%d]]}", seq_along(lines)), "*"),
    i = "{.fn dropped} lists them."
  ))
}

# `records` is by trait.
report_dropped_records <- function(records) {
  lines <- vapply(records, function(one) {
    reason <- one$dropped$reason
    if (all(reason == "missing trait")) {
      return(NA_character_)
    }
    sprintf(
      "Using %s of %s%s. Left out: %s.", big_number(length(one$row)),
      counted(length(one$row) + length(reason), "record"),
      if (length(records) > 1) paste(" of", one$trait) else "", format_reasons(reason)
    )
  }, "")
  lines <- lines[!is.na(lines)]
  if (length(lines) > 0) {
    shown <- sprintf("{lines[[%d]]}", seq_len(min(length(lines), 5)))
    more <- if (length(lines) > 5) "And so on, for {counted(length(lines) - 5, 'other trait')}."
    inform_cubreed("records", c(shown, more, i = "{.code dropped(fit)} lists them."))
  }
}

format_reasons <- function(reason) {
  counts <- table(reason)
  paste(big_number(c(counts)), names(counts), collapse = ", ")
}

# The markers that two results of align_genotypes() dropped. `arg` names the second, if there is
# one.
join_dropped <- function(first, second, arg) {
  if (!is.null(second)) second$dropped$reason <- sprintf("%s, in `%s`", second$dropped$reason, arg)
  rbind(first$dropped, second$dropped)
}
