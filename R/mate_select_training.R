#' Choose whom to phenotype or genotype
#'
#' Chooses the `n` individuals whose records would give the candidates the highest mean reliability.
#' It needs only relationships, so it comes before any record is taken.
#'
#' The reliabilities are those that [fit_blup()] would give with an intercept and these variances
#' known. Individuals are added one at a time, and then exchanged until no single exchange helps.
#' That is a local optimum, and is not proven to be the best.
#'
#' To choose whom to phenotype, give a genomic matrix. To choose whom to genotype among those that
#' have records, give the pedigree's, with `weights` for how much is known of each. That rates them
#' by their expected relationships to the candidates, so its reliabilities understate what markers
#' will give.
#'
#' @param relationship A symmetric matrix named by ID, such as [grm()] or [relationship_matrix()]
#'   gives. Up to 20,000 of its individuals may be among `candidates`, `from` and `recorded`.
#' @param n How many to choose.
#' @param ... Must be empty: give the options by name.
#' @param candidates The IDs of those who are to be predicted. By default, everyone.
#' @param from The IDs to choose from. By default, all who are not `recorded`.
#' @param recorded The IDs of those who train already. They do not count in `n`.
#' @param h2 The heritability of a record, or of a line's mean, in an average individual.
#' @param weights Each record's weight, named by ID. It divides the residual variance, and is 1 for
#'   anyone who is not named.
#' @inheritParams fit_bayes
#' @returns A list with a print method:
#' * `chosen`: the IDs, in the order of `from`.
#' * `reliability`: the candidates' mean with them; and `before`, that with the `recorded` alone.
#' * `candidates`: a data frame with each one's `id`, `reliability` and `before`.
#' @references Rincent and others (2012). Maximizing the reliability of genomic selection by
#'   optimizing the calibration set of reference individuals. *Genetics* 192, 715-728.
#' @export
#' @examples
#' herd <- simulate_population(300, 1000, generations = 3, seed = 1)
#' young <- herd$pedigree$id[herd$pedigree$generation == 3]
#' select_training(grm(herd$genotypes, threads = 2), 40,
#'   candidates = young, from = setdiff(herd$pedigree$id, young), h2 = 0.3, threads = 2
#' )
select_training <- function(relationship, n, ..., candidates = NULL, from = NULL, recorded = NULL,
                            h2 = 0.5, weights = NULL, device = "auto", threads = NULL,
                            progress = TRUE) {
  check_no_dots(...)
  plain_arguments("n", "h2", "weights")
  check_number(h2, "a number from 0.001 to 0.999", function(x) x >= 0.001 && x <= 0.999)
  context <- new_context(device, threads, progress)
  relationship <- as_relationship(relationship, context$threads)
  ids <- rownames(relationship)
  rows <- training_rows(ids, candidates, from, recorded)
  check_count(n, max = length(rows$from))
  used <- sort(unique(unlist(rows)))
  check_training_size(length(used), n, context$call)
  warn_if_rows_shrunken(relationship, used, "They will seem to be worth less than they are.")
  genetic <- without_negative_part(
    relationship[used, used, drop = FALSE], factorising_job(length(used), context), context$call
  )
  noise <- mean(diagonal(relationship)) * (1 - h2) / h2 / record_weights_of(weights, ids)[used]
  rows <- lapply(rows, match, used)
  chosen <- rows$from[sort(search_training(training_problem(genetic, noise, rows), n, context))]
  table <- data.frame(
    id = ids[used[rows$candidates]],
    reliability = planned_reliabilities(genetic, noise, c(rows$recorded, chosen), rows$candidates),
    before = planned_reliabilities(genetic, noise, rows$recorded, rows$candidates)
  )
  structure(class = "cubreed_training", list(
    chosen = ids[used[chosen]], reliability = mean(table$reliability), before = mean(table$before),
    candidates = table
  ))
}

#' @export
print.cubreed_training <- function(x, digits = 3, ...) {
  writeLines(c(
    paste("<Training set>", counted(length(x$chosen), "individual"), "chosen"),
    paste0(
      "Mean reliability of ", counted(nrow(x$candidates), "candidate"), ": ",
      format(x$reliability, digits = digits), ", against ", format(x$before, digits = digits),
      " without them"
    ),
    paste("Chosen:", toString(x$chosen, 70))
  ))
  invisible(x)
}

training_rows <- function(ids, candidates, from, recorded, call = caller_env()) {
  rows_of <- function(given, arg) {
    given <- as_unique_ids(given, paste0("`", arg, "`"), call = call)
    rows <- match_ids(given, ids)
    if (anyNA(rows)) {
      abort_cubreed("ids", "{.arg {arg}} has {.val {some(given[is.na(rows)])}}, not in
                            {.arg relationship}.", call = call)
    }
    rows
  }
  rows <- list(
    candidates = rows_of(candidates %||% ids, "candidates"),
    recorded = rows_of(recorded %||% character(), "recorded")
  )
  rows$from <- if (is.null(from)) setdiff(seq_along(ids), rows$recorded) else rows_of(from, "from")
  both <- ids[intersect(rows$from, rows$recorded)]
  if (length(both) > 0) {
    abort_cubreed("ids", "{.val {some(both)}} {?is/are} in both {.arg from} and {.arg recorded}.",
      call = call
    )
  }
  for (arg in c("candidates", "from")[lengths(rows[c("candidates", "from")]) == 0]) {
    abort_cubreed("ids", "{.arg {arg}} has no one.", call = call)
  }
  rows
}

check_training_size <- function(individuals, n, call) {
  remedy <- "Give a sample of the candidates, and fewer to choose from."
  if (individuals > 20000) {
    abort_cubreed("memory", c(
      "There are {counted(individuals, 'individual')}, and the limit is 20,000.", i = remedy
    ), call = call)
  }
  check_host_memory(8 * (5 * individuals^2 + 3 * individuals * n), remedy, call)
}

record_weights_of <- function(weights, ids, call = caller_env()) {
  if (is.null(weights)) {
    return(rep(1, length(ids)))
  }
  is_positive <- is.numeric(weights) && all(is.finite(weights), weights > 0)
  if (!is_positive || !rlang::is_dictionaryish(weights)) {
    abort_argument(weights, "positive numbers that are named by ID", "weights", call)
  }
  unknown <- setdiff(names(weights), ids)
  if (length(unknown) > 0) {
    abort_cubreed("ids", "{.arg weights} has {.val {some(unknown)}}, not in {.arg relationship}.",
      call = call
    )
  }
  replace(rep(1, length(ids)), match(names(weights), ids), weights)
}

# Of the `candidates`, given an intercept and a record of each of `trained`.
planned_reliabilities <- function(genetic, noise, trained, candidates) {
  if (length(trained) == 0) {
    return(numeric(length(candidates)))
  }
  root <- chol(genetic[trained, trained, drop = FALSE] + diag(noise[trained], length(trained)))
  links <- backsolve(root, genetic[trained, candidates, drop = FALSE], transpose = TRUE)
  ones <- backsolve(root, rep(1, length(trained)), transpose = TRUE)
  explained <- colSums(links^2) - c(crossprod(links, ones))^2 / sum(ones^2)
  pmax(0, explained) / pmax(diagonal(genetic)[candidates], .Machine$double.xmin)
}
