#' Join batches of genotypes
#'
#' Stacks the individuals of several batches or chips, and matches their markers by name and allele.
#' The result counts the alleles of the first batch that has each marker.
#'
#' A batch that counts a marker's other allele is turned round. So is one on the other strand, such
#' as T/C for A/G. Where either side does not know its alleles at all, as with a plain matrix, both
#' are taken to count the same one.
#'
#' An A/T or C/G marker has the same letters on both strands, so its own alleles cannot show a
#' change of strand. With `strand = "auto"` such markers are matched by letter if no other marker
#' has changed strand, with a message if any is turned round; and otherwise they cannot be matched.
#'
#' Nor can a marker with other alleles, or one whose name is repeated, unless both sides list the
#' very same markers at known positions. A message counts all these, and [dropped()] lists them.
#'
#' With `repeated = "merge"`, an individual that was genotyped again keeps the row of its first
#' batch, and has every call that any batch has. A call on which they disagree is made missing, and
#' [dropped()] lists it. So many that the samples seem to be of two individuals give a warning.
#'
#' @param ... [Packed genotypes][genotypes] of one ploidy.
#' @param repeated What an ID in more than one batch is: an `"error"`, or one to `"merge"`.
#' @param markers `"shared"` keeps the markers that every batch has and matches. `"all"` keeps every
#'   marker, with missing calls in a batch that does not; relate such genotypes with
#'   `grm(pairwise = TRUE)`.
#' @param strand `"auto"`; `"same"`, to match A/T and C/G markers by letter in any case; or
#'   `"unknown"`, never to match them.
#' @param deparse.level Ignored.
#' @inheritParams fit_bayes
#' @returns Packed genotypes, as dosages if any batch has them.
#' @export
#' @examples
#' genotypes <- simulate_population(10, 50, seed = 1)$genotypes
#' both <- rbind(genotypes[1:4, ], genotypes[5:10, 50:11])
#' dim(both)
#' head(dropped(both))
rbind.cubreed_genotypes <- function(..., markers = "shared", strand = "auto", threads = NULL,
                                    deparse.level = 1, repeated = "error") { # nolint: object_name.
  call <- quote(rbind())
  batches <- Filter(Negate(is.null), list(...))
  check_choice(markers, c("shared", "all"), call = call)
  check_strand(strand, call)
  threads <- resolve_threads(threads, call)
  check_batches(batches, call)
  ids <- unlist(lapply(batches, `[[`, "ids"), use.names = FALSE)
  check_choice(repeated, c("error", "merge"), call = call)
  if (repeated == "error") {
    as_unique_ids(ids, "the batches together", call = call, remedy = "If those were genotyped
      again, give {.code repeated = \"merge\"}.")
  }
  joined <- join_maps(batches, markers, strand, threads, call)
  result <- stack_batches(batches, joined, ids, threads, call)
  merged <- if (anyDuplicated(ids) > 0) merge_repeated(result, threads)
  gone <- rbind(joined$gone, merged$gone)
  report_dropped(gone, "the joined genotypes")
  earlier <- unname(lapply(batches, `[[`, "dropped"))
  rlang::exec(with_dropped, merged$genotypes %||% result, !!!earlier, gone)
}

# Returns the joined `map`, each batch's `matches` to its markers, and a table of what is `gone`.
join_maps <- function(batches, markers, strand, threads, call) {
  joined <- list(map = with_cm(batches[[1]]$map), matches = list())
  for (k in seq_along(batches)) joined <- add_batch(joined, batches[[k]]$map, k, strand)
  count <- nrow(joined$map)
  matches <- lapply(joined$matches, function(match) {
    lapply(match[c("column", "turned", "reason")], `[`, seq_len(count))
  })
  is_shared <- Reduce(`&`, lapply(matches, function(match) !is.na(match$column)))
  gone <- unmatched_table(joined$map, matches, vapply(batches, nrow, 0L), markers == "all")
  kept <- is_shared | markers == "all"
  if (!any(is_shared) && markers == "shared") {
    abort_cubreed("markers", c(
      "The batches have no marker in common: {format_reasons(gone$reason)}.",
      i = "Check that they use the same marker names, and code alleles in the same way."
    ), call = call)
  }
  check_batch_alleles(batches, matches, threads)
  matches <- lapply(matches, function(match) lapply(match, `[`, kept))
  list(map = map_rows_of(joined$map, kept), matches = matches, gone = gone)
}

check_batches <- function(batches, call) {
  for (k in seq_along(batches)) {
    name <- rlang::names2(batches)[[k]]
    check_genotypes(batches[[k]], if (nzchar(name)) name else paste("batch", k), call)
  }
  ploidy <- unique(vapply(batches, `[[`, 0L, "ploidy"))
  if (length(ploidy) > 1) {
    abort_cubreed("genotypes", "The batches differ in ploidy: {ploidy}.", call = call)
  }
}

# Matches one more batch to the `map` so far, which learns its new markers and alleles.
add_batch <- function(joined, own, k, strand) {
  map <- joined$map
  match <- if (k == 1) {
    list(
      column = seq_len(nrow(own)), turned = logical(nrow(own)), flipped = FALSE, doubtful = FALSE
    )
  } else {
    match_markers(map, own, strand, quote(rbind()))
  }
  report_strands(match, paste("batch", k))
  match$reason <- replace(rep(NA, nrow(map)), is.na(match$column), match$dropped$reason)
  theirs <- map_rows_of(own, match$column)
  on_strand <- function(allele) ifelse(match$flipped & !is.na(allele), complement(allele), allele)
  theirs[c("allele", "other_allele")] <- list(
    on_strand(ifelse(match$turned, theirs$other_allele, theirs$allele)),
    on_strand(ifelse(match$turned, theirs$allele, theirs$other_allele))
  )
  for (name in map_details) map[[name]][is.na(map[[name]])] <- theirs[[name]][is.na(map[[name]])]
  new <- which(!own$marker %in% map$marker)
  match$column <- c(match$column, new)
  list(map = rbind(map, map_rows_of(own, new)), matches = c(joined$matches, list(match)))
}

# The table of what a join drops. With `keep_all` it lists, for each batch, the markers whose calls
# are lost because they do not match. A marker that the batch lacks loses none, and is not listed.
unmatched_table <- function(map, matches, sizes, keep_all) {
  tables <- Map(function(match, k) {
    reason <- replace(match$reason, is.na(match$column) & is.na(match$reason), "absent")
    at <- which(!is.na(reason) & !(keep_all & reason == "absent"))
    words <- sprintf("%s in batch %d", reason[at], k)
    cbind(dropped_table(words, map$marker[at], calls = if (keep_all) sizes[[k]] else NA), at = at)
  }, matches, seq_along(matches))
  table <- do.call(rbind, tables)
  table[keep_all | !duplicated(table$at), names(table) != "at"]
}

stack_batches <- function(batches, joined, ids, threads, call) {
  map <- joined$map
  codes_per_allele <- max(vapply(batches, `[[`, 0L, "codes_per_allele"))
  bytes <- packed_bytes(length(ids), nrow(map), codes_per_allele)
  check_host_memory(2 * bytes, "Join fewer individuals or markers.", call)
  aligned <- Map(function(batch, match) {
    column <- match$column
    turned <- match$turned %in% TRUE
    if (!any(turned) && identical(column, seq_len(ncol(batch)))) {
      return(batch)
    }
    subset_genotypes(batch, seq_len(nrow(batch)), column, threads, turned, map)
  }, batches, joined$matches)
  stack_aligned(aligned, ids, threads, map)
}

# Of batches that have the same markers and alleles.
stack_aligned <- function(aligned, ids, threads, map = aligned[[1]]$map) {
  codes_per_allele <- max(vapply(aligned, `[[`, 0L, "codes_per_allele"))
  stack <- function(each) cpp_stack_genotypes(each, length(ids), codes_per_allele, threads)
  has_phase <- !vapply(aligned, function(batch) is.null(batch$phase), TRUE)
  if (any(has_phase) && !all(has_phase)) {
    inform_cubreed("genotypes", "The phase is not kept: batch {which.min(has_phase)} has none.")
  }
  new_genotypes(
    stack(aligned), ids, map, aligned[[1]]$ploidy, codes_per_allele, stack_pedigrees(aligned),
    if (all(has_phase)) stack(lapply(aligned, first_haplotypes))
  )
}
