#' Impute and phase genotypes with Beagle
#'
#' Brings individuals on a sparse chip up to the markers of a reference, fills in missing calls, and
#' phases them. It runs the program Beagle 5, which must be installed: on Debian or Ubuntu,
#' `apt install beagle`.
#'
#' A reference is phased first, unless it has a phase and no missing call. To save that time next
#' month, keep `impute_genotypes(reference)`. Individuals with very different numbers of calls, as
#' on several chips, are imputed in separate runs. Without a `reference`, those on the densest chip
#' are the reference of the rest.
#'
#' Calls that were made are kept. Markers with no place on the map, and those on Y, W or MT, are not
#' imputed. Nor is a chromosome on which an individual has fewer than two calls. On X or Z, a call
#' that comes out heterozygous in the sex with one copy is left missing, if the genotypes have
#' sexes.
#'
#' Java takes up to a quarter of the memory. To give it more, set the environment variable
#' `JAVA_TOOL_OPTIONS` to such as `-Xmx50g`.
#'
#' @section Accuracy:
#' A further run hides some of each chip's markers, and compares what is imputed there with the
#' calls. That doubles the gaps around them, so it errs on the low side: in mice it found 1.5 to 3.5
#' times the true share of errors. Where there is no reference, single calls are hidden.
#'
#' `concordance` is the share of the hidden calls that come back right, and is high for rare alleles
#' even by guessing. `correlation` is that of the counts, each less its marker's mean, so guessing
#' gives 0. One below 0.8 gives a warning, if over 5% of the individual's calls are imputed: it has
#' few relatives in the reference, or a poor sample, or its chip is too sparse, or the map is wrong.
#' A message has each chip's means, and an individual with under 50 hidden calls is judged by those.
#'
#' Fits treat imputed calls as true, so a poorly imputed individual's reliability is too high.
#'
#' @param genotypes,reference [Packed genotypes][genotypes], as hard calls of diploids. Markers are
#'   matched as by [rbind()][rbind.cubreed_genotypes], and the reference's map is used.
#' @param hide The share to hide in measuring the accuracy. With 0 it is not measured.
#' @param cm_per_mb The centimorgans in a megabase. By default the map's own `cm` are used, or else
#'   1.
#' @param effective_size The population's effective size. One that is far too large costs accuracy,
#'   the more so with a small reference.
#' @param beagle The path of the program, or of its `.jar`.
#' @inheritParams check_parentage
#' @inheritParams rbind.cubreed_genotypes
#' @inheritParams fit_bayes
#' @returns The individuals of `genotypes` at the markers of the reference, with their phase.
#'   [dropped()] lists any markers of theirs that the reference lacks. The field `imputation` is a
#'   data frame with each individual's `id`, its `call_rate` before, its number of `hidden` calls,
#'   and their `concordance` and `correlation`.
#' @references Browning, Zhou and Browning (2018). A one-penny imputed genome from next-generation
#'   reference panels. *American Journal of Human Genetics* 103, 338-348.
#' @export
#' @examplesIf nzchar(Sys.which("beagle"))
#' \donttest{
#' # This starts Beagle three times, which takes several seconds.
#' herd <- simulate_population(200, 400, chromosomes = 1, seed = 1)$genotypes
#' sparse <- herd[1:20, seq(1, 400, by = 4)]
#' imputed <- impute_genotypes(sparse, herd[-(1:20), ], seed = 1, threads = 2)
#' mean(as.matrix(imputed) == as.matrix(herd[1:20, ]))
#' head(imputed$imputation)
#' }
impute_genotypes <- function(genotypes, reference = NULL, ..., hide = 0.05, cm_per_mb = NULL,
                             effective_size = 100, strand = "auto", beagle = "beagle",
                             seed = NULL, threads = NULL, progress = TRUE) {
  check_no_dots(...)
  check_genotypes(genotypes)
  check_hard_diploids(genotypes, "Imputation")
  check_number(hide, "a number from 0 to 0.5", function(x) x >= 0 && x <= 0.5)
  check_count(effective_size)
  check_strand(strand)
  context <- new_context("cpu", threads, progress)
  aligned <- on_reference_markers(genotypes, reference, strand, context)
  genotypes <- aligned$genotypes
  job <- beagle_job(beagle, genotypes$map, cm_per_mb, effective_size, resolve_seed(seed), context)
  on.exit(unlink(job$folder, recursive = TRUE))
  called <- ncol(genotypes) - cpp_count_missing_calls(genotypes, context$threads)
  if (!is.null(reference) && !is_fully_phased(reference, job)) {
    reference <- impute_chips(reference, NULL, 0, job)$genotypes
  }
  imputed <- impute_chips(genotypes, reference, hide, job)
  result <- imputed$genotypes
  result$imputation <- data.frame(
    id = result$ids, call_rate = called / ncol(result), imputed$accuracy, row.names = NULL
  )
  report_imputation(result, context$threads)
  report_dropped(aligned$gone, "the imputed genotypes")
  with_dropped(result, aligned$gone)
}

# The `genotypes` at the markers of any reference, and a table of their own markers that are `gone`.
on_reference_markers <- function(genotypes, reference, strand, context) {
  if (is.null(reference)) {
    return(list(genotypes = genotypes, gone = dropped_table()))
  }
  call <- context$call
  check_genotypes(reference, call = call)
  check_hard_diploids(reference, "Imputation", call = call)
  match <- match_markers(reference$map, genotypes$map, strand, call)
  if (all(is.na(match$column))) report_unmatched_markers(match, "the reference", "genotypes", call)
  report_strands(match, "`genotypes`")
  aligned <- take_markers(genotypes, match, with_cm(reference$map), context$threads, call)
  unnamed <- !has_alleles(reference$map) | !has_alleles(genotypes$map)[match$column]
  seen <- lapply(list(reference, aligned), seen_frequencies, context$threads)
  check_counted_alleles(seen[[1]], seen[[2]], unnamed, "the reference", "`genotypes`")
  unused <- genotypes$map$marker[!seq_len(ncol(genotypes)) %in% match$column]
  reason <- match$dropped$reason[match(unused, match$dropped$marker)]
  list(genotypes = aligned, gone = dropped_table(
    replace(reason, is.na(reason), "not in the reference"), unused
  ))
}

is_fully_phased <- function(genotypes, job) {
  if (is.null(genotypes$phase)) {
    return(FALSE)
  }
  phased <- summarise_markers(first_haplotypes(genotypes), seq_len(nrow(genotypes)), job$threads)
  # A single copy that was in doubt is left missing, which is no reason to phase again.
  is_autosomal <- is.na(chromosome_kinds(genotypes$map$chromosome))
  all((phased$called == nrow(genotypes) | !is_autosomal)[job$markers$column])
}

# The rows of the individuals on each chip, the densest first. A chip ends where the next individual
# has under three quarters as many calls.
rows_by_chip <- function(called) {
  rows <- order(-called)
  unname(split(rows, cumsum(c(TRUE, called[rows[-1]] < 0.75 * called[rows[-length(rows)]]))))
}

# Returns the imputed `genotypes`, and their `accuracy`.
impute_chips <- function(genotypes, reference, hide, job) {
  chips <- rows_by_chip(ncol(genotypes) - cpp_count_missing_calls(genotypes, job$threads))
  if (is.null(reference) && length(chips[[1]]) < 10) {
    abort_cubreed("data", c(
      "The densest chip has {counted(length(chips[[1]]), 'individual')}, and a reference needs 10.",
      i = "Give a larger {.arg reference}, or leave out the markers that only those have."
    ), call = job$call)
  }
  done <- list()
  for (rows in lapply(chips, sort)) {
    own <- genotypes[rows, ]
    against <- reference %||% if (length(done) > 0) done[[1]]$genotypes
    done <- c(done, list(list(
      genotypes = with_imputed(own, run_beagle(own, against, job), job$threads),
      accuracy = hidden_accuracy(own, against, hide, job)
    )))
  }
  back <- order(unlist(lapply(chips, sort)))
  parts <- lapply(done, `[[`, "genotypes")
  list(
    genotypes = stack_aligned(parts, genotypes$ids[order(back)], job$threads)[back, ],
    accuracy = do.call(rbind, lapply(done, `[[`, "accuracy"))[back, ]
  )
}

# `genotypes`, with the calls and the phase that Beagle has `found` at some of its markers.
with_imputed <- function(genotypes, found, threads) {
  bytes <- packed_bytes(nrow(genotypes), 1)
  kinds <- chromosome_kinds(genotypes$map$chromosome)
  sex <- pedigree_of(genotypes)$sex
  chromosome <- factor(genotypes$map$chromosome, exclude = NULL)
  is_blank <- vapply(split(seq_along(chromosome), chromosome), function(columns) {
    length(columns) - cpp_count_missing_calls(genotypes[, columns], threads) < 2
  }, logical(nrow(genotypes)))
  is_blank <- matrix(is_blank, nrow(genotypes))
  codes <- phase <- list()
  for (columns in in_batches(seq_len(ncol(genotypes)), max(1, 2^20 %/% bytes))) {
    counts <- given <- as.matrix(genotypes[, columns])
    first <- replace(counts %/% 2L, which(counts == 1), NA)
    at <- match(columns, found$columns)
    if (!all(is.na(at))) {
      part <- found$genotypes[, at[!is.na(at)]]
      counts[, !is.na(at)] <- as.matrix(part)
      first[, !is.na(at)] <- as.matrix(part, haplotype = 1)
    }
    is_baseless <- is_blank[, as.integer(chromosome[columns]), drop = FALSE]
    for (kind in intersect(c("X", "Z"), kinds[columns])) {
      is_single <- outer(sex %in% copies_by_sex[[kind]]$one, kinds[columns] %in% kind, `&`)
      is_baseless <- is_baseless | (is_single & counts == 1)
    }
    undone <- which(is_baseless & is.na(given))
    counts[undone] <- first[undone] <- NA
    codes <- c(codes, list(cpp_pack_counts(counts, 1L, threads)))
    phase <- c(phase, list(cpp_pack_counts(first, 1L, threads)))
  }
  new_genotypes(
    unlist(codes), genotypes$ids, genotypes$map, 2L, 1L, genotypes$pedigree, unlist(phase)
  )
}

# Imputes again with some calls hidden, and returns each individual's figures.
hidden_accuracy <- function(genotypes, reference, hide, job) {
  none <- data.frame(
    hidden = integer(nrow(genotypes)), concordance = NA_real_, correlation = NA_real_
  )
  markers <- summarise_markers(genotypes, seq_len(nrow(genotypes)), job$threads)
  # Without a reference, a third of the individuals lose each of three times as many markers.
  share <- if (is.null(reference)) 1 / 3 else 1
  called <- intersect(job$markers$column, which(markers$called > 0))
  count <- min(ceiling(hide / share * length(called)), length(called), 2^24 %/% nrow(genotypes))
  if (count == 0) {
    return(none)
  }
  columns <- sort(called[order(cpp_uniforms(length(called), job$seed, "markers"))[seq_len(count)]])
  truth <- as.matrix(genotypes[, columns])
  is_hidden <- cpp_uniforms(length(truth), job$seed, "calls") < share & !is.na(truth)
  found <- run_beagle(with_calls(genotypes, columns, replace(truth, is_hidden, NA)), reference, job)
  at <- match(columns, found$columns)
  if (all(is.na(at))) {
    return(none)
  }
  guess <- as.matrix(found$genotypes[, at[!is.na(at)]])
  truth <- replace(truth, !is_hidden, NA)[, !is.na(at), drop = FALSE]
  base <- (reference %||% genotypes)[, columns[!is.na(at)]]
  compare_hidden(truth, guess, summarise_markers(base, seq_len(nrow(base)), job$threads)$mean)
}

with_calls <- function(genotypes, columns, counts) {
  bytes <- packed_bytes(nrow(genotypes), 1)
  places <- outer(seq_len(bytes), (columns - 1) * bytes, `+`)
  genotypes$codes[c(places)] <- cpp_pack_counts(counts, 1L, 1L)
  genotypes
}

compare_hidden <- function(truth, guess, mean) {
  sum_of <- function(x) rowSums(x, na.rm = TRUE)
  x <- sweep(truth, 2, mean)
  y <- sweep(replace(guess, is.na(truth), NA), 2, mean)
  figures <- data.frame(
    hidden = as.integer(sum_of(!is.na(truth))),
    concordance = rowMeans(truth == guess, na.rm = TRUE),
    correlation = sum_of(x * y) / sqrt(sum_of(x^2) * sum_of(y^2))
  )
  replace(figures, is.na(figures), NA)
}

# Each chip has its own figures, since a dense one's many good calls would hide a sparse one's.
report_imputation <- function(genotypes, threads) {
  figures <- genotypes$imputation
  chips <- lapply(rows_by_chip(figures$call_rate), function(rows) figures[sort(rows), ])
  chips <- Filter(function(chip) any(chip$hidden > 0), chips)
  left <- sum(as.numeric(cpp_count_missing_calls(genotypes, threads)))
  inform_cubreed("genotypes", c(
    "Imputed {counted(nrow(genotypes), 'individual')} at {counted(ncol(genotypes), 'marker')}.",
    rlang::set_names(vapply(chips, describe_chip, ""), "*"),
    i = if (left > 0) "{counted(left, 'call')} could not be imputed: see {.help impute_genotypes}."
  ))
  poor <- unlist(lapply(chips, poorly_imputed))
  if (length(poor) > 0) {
    warn_cubreed("call_rate", c(
      "{counted(length(poor), 'individual')} {cli::qty(length(poor))}{?is/are} poorly imputed, with
       a correlation below 0.8: {.val {some(poor)}}.",
      i = "{.code $imputation} has each one's figures. One with under 50 hidden calls is judged by
           its chip's."
    ))
  }
}

# `chip` has the rows of `$imputation` for one chip.
chip_mean <- function(chip, figure) {
  stats::weighted.mean(chip[[figure]], chip$hidden, na.rm = TRUE)
}

describe_chip <- function(chip) {
  sprintf(
    "%s with %.0f%% of the calls: concordance %.3f and correlation %.3f, on %s.",
    counted(nrow(chip), "individual"), 100 * mean(chip$call_rate), chip_mean(chip, "concordance"),
    chip_mean(chip, "correlation"), counted(sum(chip$hidden), "hidden call")
  )
}

poorly_imputed <- function(chip) {
  pooled <- if (sum(chip$hidden) >= 50) chip_mean(chip, "correlation") else NA
  correlation <- ifelse(chip$hidden >= 50, chip$correlation, pooled)
  chip$id[which(correlation < 0.8 & chip$call_rate < 0.95)]
}
