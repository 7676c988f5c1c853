#' The genetic variance of windows along the genome
#'
#' Linked markers share out a QTL's effect, so none need stand out alone. This adds them up by
#' window, in each of a fit's stored draws.
#'
#' A window's variance is that of its markers' part of the breeding values, among the individuals
#' with records. Its share is that over the same draw's `genetic` variance, as in GenSel. Windows
#' are not independent, so the shares need not sum to 1.
#'
#' Correlated traits each have their own rows, which show the traits that a window affects. So does
#' each `component` of a trait's breeding values. In single-step, a window's variance is among all
#' the genotyped, and the polygenic part is in no window.
#'
#' Markers with no place on the map (no position, or a chromosome that is missing or `"0"`) are in
#' no window; a message says so, and [dropped()] lists them.
#'
#' @param fit A fit from [fit_bayes()] that has marker effects, and has not been stripped.
#' @param bp The width of the windows, in the units of the map's positions. On each chromosome they
#'   start at its multiples.
#' @param markers A number of consecutive markers, to use in place of `bp`. With no map at all, the
#'   markers are taken in the order of the genotypes.
#' @param cm A width in centimorgans, to use in place of `bp`. A map that has only genetic positions
#'   gets windows of 1 cM by default.
#' @inheritParams fit_bayes
#' @returns A data frame with a [plot][plot.cubreed_windows] method, and for each `trait` and any
#'   `component` a row for each window that has markers, in map order:
#' * `window`: its number.
#' * `chromosome`, and the positions `start` and `end` of its `first_marker` and `last_marker`,
#'   which are in centimorgans if the windows are.
#' * `markers`: how many it has.
#' * `variance`, `share` and `share_sd`: posterior means, and the share's standard deviation.
#' * `inclusion`: the chance that it holds an effect, additive or dominance. That is 1 under
#'   [bayes_a()] and [bayes_ridge()], and high anywhere if `prob_zero` is low.
#' * `above_average`: the chance that its share is above one over the number of windows.
#' @references Fernando and Garrick (2013). Bayesian methods applied to GWAS. In *Genome-Wide
#'   Association Studies and Genomic Prediction*, 237-274. Humana Press.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 3, chromosomes = 2, seed = 1)
#' fit <- fit_bayes(y ~ 1, herd$phenotypes, herd$genotypes,
#'   prior = bayes_c(0.99), iterations = 1500, seed = 1, threads = 2
#' )
#' windows <- window_variances(fit, bp = 5e6, threads = 2)
#' subset(windows, inclusion > 0.9)
#' herd$qtl
window_variances <- function(fit, bp = 1e6, markers = NULL, ..., device = "auto", threads = NULL,
                             cm = NULL) {
  check_no_dots(...)
  check_bayes_fit(fit)
  check_has_training(fit)
  check_has_markers(fit)
  context <- new_context(device, threads)
  map <- with_cm(fit$map)
  width <- window_width(map, bp, !missing(bp), markers, cm)
  map$position <- map[[width$scale]]
  ordered <- markers_in_windows(map, by_count = !is.null(markers))
  place <- map[ordered, ]
  window <- number_windows(place, width$size, markers)
  if (missing(bp) && is.null(c(markers, cm))) warn_whole_chromosomes(place, width$size)
  request <- list(count = max(window), window = replace(rep(-1L, nrow(map)), ordered, window - 1L))

  genotypes <- fit$training$genotypes
  predictors <- unlist(map_predictors(fit, function(predictor, ...) predictor), recursive = FALSE)
  backend <- choose_value_backend(context, genotypes, predictors)
  tables <- map_predictors(fit, function(predictor, trait, k) {
    unit <- predictor$draw_scale^2
    own <- list(rows = window_rows(fit, trait) - 1L, genetic = predictor$genetic / unit)
    found <- with_engine_errors(call = context$call, cpp_summarise_windows(
      effect_draws(predictor), genotypes, c(request, own), backend, context$threads
    ))
    data.frame(describe_windows(place, window),
      variance = found$variance * unit, share = found$share,
      share_sd = sqrt(pmax(0, found$share_squared - found$share^2)),
      found[c("inclusion", "above_average")]
    )
  })
  tables <- lapply(tables, stack_components)
  unplaced <- map$marker[-ordered]
  structure(stack_traits(tables),
    class = c("cubreed_windows", "data.frame"),
    dropped = data.frame(marker = unplaced, reason = rep("not on the map", length(unplaced)))
  )
}

# The rows of the genotypes that a trait's markers are centred on.
window_rows <- function(fit, trait) {
  training <- fit$training
  if (!is_mixed_training(training)) {
    return(unique(training$records[[trait]]$individual))
  }
  if (is_single_step(fit)) {
    return(seq_len(nrow(training$genotypes)))
  }
  related_individuals(training$records[trait_model(fit, trait)$traits], "genetic")
}

# The map's column that is the windows' `scale`, and their `size` on it.
window_width <- function(map, bp, has_bp, markers, cm, call = caller_env()) {
  is_positive <- function(x) x > 0
  check_number(bp, "a positive number", is_positive, call = call)
  if (!is.null(cm)) check_number(cm, "a positive number", is_positive, call = call)
  if (!is.null(markers)) check_count(markers, call = call)
  if (has_bp + length(c(markers, cm)) > 1) {
    abort_cubreed("argument", "Give one of {.arg bp}, {.arg markers} and {.arg cm}.", call = call)
  }
  scale <- if (is.null(cm)) map_scale(map) else "cm"
  if (has_bp && scale == "cm") {
    abort_cubreed("map", "The map is only in centimorgans: give {.arg cm}, not {.arg bp}.",
      call = call
    )
  }
  if (!is.null(cm) && all(is.na(map$cm))) {
    abort_cubreed("map", c(
      "The map has no genetic positions, which are its column {.field cm}.",
      i = "If its {.field position} is in centimorgans, give the width as {.arg bp}."
    ), call = call)
  }
  if (scale == "cm" && is.null(c(markers, cm))) {
    inform_cubreed("map", "The map is in centimorgans, so windows are 1 cM wide: see {.arg cm}.")
  }
  list(scale = scale, size = if (scale == "cm") cm %||% 1 else bp)
}

# `place` is the map in order.
number_windows <- function(place, size, markers) {
  chromosome <- data.table::rleid(place$chromosome)
  # In doubles, 0.3 / 0.1 is just below 3.
  interval <- if (is.null(markers)) {
    floor(place$position / size * (1 + 1e-12))
  } else {
    (data.table::rowid(chromosome) - 1) %/% markers
  }
  data.table::rleid(chromosome, interval)
}

warn_whole_chromosomes <- function(place, size) {
  highest <- max(place$position)
  if (highest < size && anyDuplicated(place$chromosome)) {
    warn_cubreed("map", c(
      "Each chromosome is one window: no position is above {big_number(highest)}, and the windows
       are {big_number(size)} wide.",
      i = "If the positions are in cM or Mb, give {.arg bp} in that unit, as in {.code bp = 5}."
    ))
  }
}

markers_in_windows <- function(map, by_count, call = caller_env()) {
  ordered <- map_order(map, with_position = !by_count)
  if (length(ordered) == 0 && by_count) {
    return(seq_len(nrow(map)))
  }
  if (length(ordered) == 0) {
    abort_cubreed("map", c(
      "Windows need a map, and no marker of the fit has a chromosome and a position.",
      i = "Give {.fn read_genotypes} or {.fn as_genotypes} a {.arg map} and fit again, or count
           windows in markers, as in {.code markers = 20}."
    ), call = call)
  }
  if (length(ordered) < nrow(map)) {
    inform_cubreed("map", c(
      "The windows leave out {counted(nrow(map) - length(ordered), 'marker')} with no place on the
       map.",
      i = "Call {.fn dropped} on the result for a list."
    ))
  }
  ordered
}

# `place` is the map in order, and `window` the number of each of its markers.
describe_windows <- function(place, window) {
  first <- place[!duplicated(window), ]
  last <- place[!duplicated(window, fromLast = TRUE), ]
  data.frame(
    window = seq_len(nrow(first)), chromosome = first$chromosome, start = first$position,
    end = last$position, first_marker = first$marker, last_marker = last$marker,
    markers = tabulate(window)
  )
}
