# Checks of genotypes whose markers or alleles have no names, and so can only be taken on trust.

# The numbers in names that this package or R made up, such as marker_7 and V7, or else NULL.
marker_numbers <- function(names) {
  pattern <- "^(marker_|V|X)([1-9][0-9]{0,8})$"
  if (length(names) > 0 && grepl(pattern, names[[1]]) && all(grepl(pattern, names, perl = TRUE))) {
    as.integer(sub(pattern, "\\2", names, perl = TRUE))
  }
}

# How many markers were numbered, where that is known. map_rows_of() notes it on a subset. After a
# column of IDs, read.table() starts at V2.
numbered_count <- function(map) {
  numbers <- marker_numbers(map$marker)
  if (is.null(numbers)) {
    return(NULL)
  }
  first <- if (map$marker[[1]] == "V2") 2 else 1
  attr(map, "numbered") %||% if (all(numbers == seq_along(numbers) + first - 1)) length(numbers)
}

# Made-up names are only places in a file, so one more marker would shift all those after it.
check_marker_numbering <- function(from, to, call) {
  counts <- list(numbered_count(from), numbered_count(to))
  if (length(unlist(counts)) == 0 || !any(from$marker %in% to$marker)) {
    return(invisible())
  }
  highest <- c(max(0, marker_numbers(from$marker)), max(0, marker_numbers(to$marker)))
  sizes <- c(counts[[1]] %||% highest[[1]], counts[[2]] %||% highest[[2]])
  is_known <- lengths(counts) > 0
  if (any(highest == 0) || sizes[[1]] == sizes[[2]]) {
    return(invisible())
  }
  words <- paste0(ifelse(is_known, "", "at least "), big_number(sizes)) # nolint: object_usage.
  problem <- c(
    "Markers with no names cannot be matched by position when their numbers differ.",
    x = "One set had {words[[1]]} markers when they were numbered, and the other {words[[2]]}.",
    i = "Give each set its own {.arg map} as it is read. Or take the same markers from both, in the
         same order, and name them with {.code colnames(x) <- names}."
  )
  if (is_known[[which.min(sizes)]]) abort_cubreed("markers", problem, call = call)
  warn_cubreed("markers", problem)
}

seen_frequencies <- function(genotypes, threads) {
  markers <- summarise_markers(genotypes, seq_len(nrow(genotypes)), threads)
  list(frequency = markers$frequency, individuals = markers$called)
}

# The fit's allele frequencies, in the form of align_genotypes()'s `known`.
fit_frequencies <- function(fit) {
  function() {
    if (is_single_step(fit)) {
      frequency <- fit$tables$marker_effects$frequency[seq_len(nrow(fit$map))]
      return(list(frequency = frequency, individuals = sum(fit_individuals(fit)$is_genotyped)))
    }
    trait <- Find(has_predictors, fit$traits)
    frequency <- trait_predictors(trait)[[1]]$mean / fit$ploidy
    list(frequency = frequency, individuals = trait$counts[["recorded"]])
  }
}

# Compares each batch of a join with the largest. `matches` are by marker of the joined map.
check_batch_alleles <- function(batches, matches, threads) {
  unnamed <- Map(function(batch, match) !has_alleles(batch$map)[match$column], batches, matches)
  if (!any(unlist(unnamed), na.rm = TRUE)) {
    return(invisible())
  }
  seen <- Map(function(batch, match) {
    own <- lapply(seen_frequencies(batch, threads), `[`, match$column)
    own$frequency <- ifelse(match$turned %in% TRUE, 1 - own$frequency, own$frequency)
    own
  }, batches, matches)
  main <- which.max(vapply(batches, nrow, 0))
  for (k in seq_along(batches)[-main]) {
    check_counted_alleles(
      seen[[main]], seen[[k]], unnamed[[main]] | unnamed[[k]], paste("batch", main),
      paste("batch", k)
    )
  }
}

# `first` and `second` are from seen_frequencies(), for the same markers.
check_counted_alleles <- function(first, second, unnamed, owner, where) {
  used <- which(unnamed & !is.na(first$frequency) & !is.na(second$frequency))
  sets <- lapply(list(first, second), function(set) {
    size <- rep_len(set$individuals, length(unnamed))[used]
    list(excess = set$frequency[used] - 0.5, individuals = size)
  })
  sets <- sets[order(-vapply(sets, function(set) sum(set$individuals), 0))]
  mirrored <- mirrored_markers(sets[[1]]$excess, sets[[2]]$excess)
  is_all <- are_mostly_mirrored(sets[[1]]$excess, sets[[2]]$excess, sets[[1]]$individuals)
  if (is_all || mirrored > 0) {
    warn_cubreed("markers", c(
      "The other allele seems to be counted in {where}, at {if (is_all) 'most markers' else
       paste(counted(mirrored, 'marker'), 'or more')}: the frequencies there mirror those of
       {owner}.",
      i = "The alleles are not named on both sides, so they cannot be matched. Name them in each
           set's {.arg map}, as {.field allele} and {.field other_allele}.",
      i = if (is_all) "Or turn every count round: {.code as_genotypes(x$ploidy - as.matrix(x))}."
    ))
  }
}

# `p` and `q` are frequencies less a half, and `p` is from the larger number of `individuals`. Drift
# and sampling leave q centred on p, so even another breed's slope on it is not negative. Only
# markers where p is clearly off a half count, and they must be more than one linked block. Those
# that are fixed in p do not: a panel may have them only because the other set differs there.
are_mostly_mirrored <- function(p, q, individuals) {
  clear <- abs(p) > pmax(0.2, 1.5 / sqrt(individuals)) & abs(p) < 0.5
  agreement <- (sign(p) * q)[clear]
  sum(clear) > length(p) / 10 && sum(agreement) < -0.3 * sum(abs(p[clear])) &&
    sum(agreement) < -3.5 * sqrt(sum(agreement^2))
}

# How many markers are mirrored beyond doubt, if they are over 1%. Minor allele frequencies are the
# same whichever allele is counted, so they show how far the two sets differ in truth.
mirrored_markers <- function(p, q) {
  common <- abs(p) < 0.4
  if (sum(common) < 30) {
    return(0)
  }
  spread <- sqrt(mean((abs(p) - abs(q))[common]^2))
  is_mirrored <- abs(p - q) > max(0.4, 7 * spread) & abs(p + q) < max(0.02, 2 * spread)
  count <- sum(is_mirrored & abs(p) < 0.5)
  if (count > max(2, length(p) / 100)) count else 0
}
