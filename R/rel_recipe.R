# A recipe says how markers become relationships: it holds the method, the base population's allele
# frequencies and the markers' weights. src/core/relationship/relationship.cpp gives the equations.

# These are in the order of RelationshipMethod in src/core/relationship/relationship.h.
relationship_methods <- c("vanraden", "standardised", "dominance")

# Returns the arguments of relationship_rule() in src/core/relationship/relationship.h, together
# with the method's `name` and the number of `markers` in use. `seen` is the summary of the
# markers, if that has been made already.
relationship_recipe <- function(genotypes, method, frequencies, weights, threads,
                                call = caller_env(), pairwise = FALSE, seen = NULL) {
  check_flag(pairwise, call = call)
  if (identical(method, "standardized")) method <- "standardised"
  check_choice(method, relationship_methods, call = call)
  if (method == "dominance") check_whole_counts(genotypes, call)
  seen <- seen %||% summarise_markers(genotypes, seq_len(nrow(genotypes)), threads)
  frequency <- seen$frequency
  if (is.null(frequencies)) {
    check_enough_individuals(genotypes, call)
    check_markers_vary(seen, nrow(genotypes), call)
  } else {
    frequency <- base_frequencies(frequencies, genotypes$map, seen$called == 0, call)
    if (method == "standardised") check_fixed_alleles(frequency, seen, genotypes$map, call)
  }
  weight <- if (!is.null(weights)) marker_weights(weights, genotypes$map, call)
  used <- !is.na(frequency) & (weight %||% 1) > 0
  if (!any(used & frequency > 0 & frequency < 1)) {
    abort_cubreed("genotypes", c(
      "No marker varies in the base population and has a weight above zero.",
      i = "Check {.arg frequencies} and {.arg weights}."
    ), call = call)
  }
  recipe <- list(
    method = match(method, relationship_methods) - 1L, ploidy = genotypes$ploidy,
    frequency = frequency, weight = weight %||% numeric(), name = method, markers = sum(used)
  )
  c(recipe, if (pairwise) list(pairwise = TRUE))
}

# Pairwise relationships take two products, and neither is in integers.
relationship_workload <- function(left, right, method, weights, pairwise, copies = 1) {
  is_plain <- identical(method, "vanraden") && length(weights) == 0 && !pairwise
  product_workload(nrow(left), nrow(right), ncol(left),
    symmetric = identical(left$ids, right$ids), products = 1 + pairwise,
    in_integers = is_plain && left$codes_per_allele == 1,
    input_bytes = length(left$codes), copies = copies
  )
}

check_enough_individuals <- function(genotypes, call) {
  if (nrow(genotypes) < 2) {
    abort_cubreed("data", c(
      "At least two individuals are needed, and there {?is/are} {nrow(genotypes)}.",
      i = "Or give the {.arg frequencies} of a base population."
    ), call = call)
  }
}

check_whole_counts <- function(genotypes, call = caller_env()) {
  if (genotypes$ploidy == 1 || cpp_has_fractions(genotypes)) {
    abort_cubreed("genotypes", c(
      "Dominance needs whole allele counts, and a ploidy of 2 or more.",
      i = "A dosage does not say how likely a heterozygote is. Round dosages to calls first."
    ), call = call)
  }
}

check_fixed_alleles <- function(frequency, seen, map, call) {
  odd <- which(frequency %in% 0:1 & frequency != seen$frequency)
  if (length(odd) > 0) {
    abort_cubreed("markers", c(
      "{.val {some(map$marker[odd])}} cannot be standardised.",
      x = "{.arg frequencies} gives one allele no chance, but the genotypes have it.",
      i = "Leave such markers out."
    ), call = call)
  }
}

base_frequencies <- function(frequencies, map, uncalled, call) {
  turned <- FALSE
  frequencies <- plain_values(frequencies, call)
  if (is.data.frame(frequencies)) {
    frequencies <- with_column_names(
      frequencies, c("marker", "frequency"), c("allele", "other_allele"), "`frequencies`",
      "argument", call
    )
    known <- as.list(frequencies)[intersect(c("marker", map_details), names(frequencies))]
    match <- match_markers(map, do.call(new_map, known))
    check_all_matched(match$dropped, "frequencies", call)
    turned <- match$turned
    frequencies <- frequencies[["frequency"]][match$column]
  } else if (length(frequencies) == 1 && is.null(names(frequencies))) {
    frequencies <- rep(frequencies, nrow(map))
  }
  frequency <- by_marker(frequencies, map, "from 0 to 1", 1, "frequencies", call, uncalled)
  replace(frequency, turned, 1 - frequency[turned])
}

# Only the ratios of the weights matter, so the largest is scaled to 1.
marker_weights <- function(weights, map, call) {
  weight <- by_marker(weights, map, "finite, and zero or more", Inf, "weights", call)
  weight / max(weight, .Machine$double.xmin)
}

# Returns the value of `x` for each marker of `map`, matched by name if `x` has names. Each must be
# from 0 to `most`, except that it may be NA where `excused` is true.
by_marker <- function(x, map, expected, most, arg, call, excused = FALSE) {
  x <- plain_values(x, call)
  if (!is.numeric(x) || (is.null(names(x)) && length(x) != nrow(map))) {
    wanted <- paste("a number for each of the", counted(nrow(map), "marker"))
    abort_argument(x, wanted, arg, call)
  }
  if (!is.null(names(x)) && !identical(names(x), map$marker)) {
    match <- match_markers(map, new_map(names(x)))
    check_all_matched(match$dropped, arg, call)
    x <- x[match$column]
  }
  bad <- which((!is.finite(x) & !(is.na(x) & excused)) | x < 0 | x > most)[1]
  if (!is.na(bad)) {
    abort_cubreed("argument", c(
      "{.arg {arg}} must be {expected}.",
      x = "Marker {.val {map$marker[[bad]]}} has {x[[bad]]}.",
      i = "Correct it, or leave the marker out of the genotypes."
    ), call = call)
  }
  as.numeric(x)
}

check_all_matched <- function(dropped, arg, call) {
  if (nrow(dropped) > 0) {
    abort_cubreed("markers", c(
      "{.arg {arg}} does not cover every marker: {format_reasons(dropped$reason)}.",
      x = "Among them are {.val {some(dropped$marker)}}.",
      i = "Add them, or leave them out of the genotypes."
    ), call = call)
  }
}
