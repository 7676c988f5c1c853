# Finds what cannot be true in a pedigree. Each fault is an error, unless its links are to be `cut`.

offer_to_cut <- "Correct the pedigree. Or give {.code cut = TRUE} to {.fn as_pedigree} or
                 {.fn read_pedigree}, which makes such parents unknown and lists them."

# A `role` of NA stands for a whole row.
pedigree_dropped <- function(id = character(), role = NA, parent = NA, reason = NA) {
  columns <- list(id = id, role = role, parent = parent, reason = reason)
  list2DF(lapply(columns, function(x) rep_len(as.character(x), length(id))))
}

note_dropped <- function(pedigree, id, role, parent, reason) {
  if (length(id) > 0) {
    added <- pedigree_dropped(id, role, parent, reason)
    attr(pedigree, "dropped") <- rbind(attr(pedigree, "dropped"), added)
  }
  pedigree
}

cut_links <- function(pedigree, rows, role, reason) {
  pedigree <- note_dropped(pedigree, pedigree$id[rows], role, pedigree[[role]][rows], reason)
  pedigree[[role]][rows] <- NA
  pedigree
}

report_pedigree_changes <- function(dropped) {
  is_link <- !is.na(dropped$role)
  if (length(is_link) > 0) {
    inform_cubreed("dropped", c(
      if (any(is_link)) {
        "Cut {counted(sum(is_link), 'link')} to a parent:
         {format_reasons(dropped$reason[is_link])}."
      },
      if (!all(is_link)) {
        "Left out {counted(sum(!is_link), 'row')}: {format_reasons(dropped$reason[!is_link])}."
      },
      i = "{.fn dropped} lists them, for a result of {.fn as_pedigree} or {.fn read_pedigree}."
    ))
  }
}

# Keeps the first row of each ID, and fills its gaps from the others.
merge_repeated_ids <- function(pedigree, cut, source) {
  first <- data.table::chmatch(pedigree$id, pedigree$id)
  later <- which(first != seq_along(first))
  if (length(later) == 0) {
    return(pedigree)
  }
  differs <- logical(length(later))
  for (k in which(vapply(pedigree, function(x) is.atomic(x) && is.null(dim(x)), TRUE))) {
    x <- pedigree[[k]]
    fills <- rev(later[is.na(x[first[later]]) & !is.na(x[later])])
    x[first[fills]] <- x[fills]
    pedigree[[k]] <- x
    differs <- differs | (x[later] != x[first[later]]) %in% TRUE
  }
  for (role in parent_roles) {
    parent <- pedigree[[role]]
    disputed <- first %in% first[which(parent != parent[first])] & !is.na(parent)
    rows <- which(disputed)[!duplicated(paste(first[disputed], parent[disputed]))]
    if (length(rows) > 0 && !cut) abort_two_parents(pedigree$id[rows], parent[rows], role, source)
    pedigree <- cut_links(pedigree, rows, role, paste0("one of several ", role, "s"))
  }
  reason <- ifelse(differs, "repeated ID with other values", "repeated row")
  note_dropped(take_pedigree_rows(pedigree, -later), pedigree$id[later], NA, NA, reason)
}

abort_two_parents <- function(id, parent, role, source) {
  ids <- unique(id)
  abort_cubreed("pedigree", c(
    "{length(ids)} ID{?s} {?has/have} more than one set of parents: {.val {some(ids, 10)}}.",
    x = "The {role}s of {.val {ids[[1]]}} are {.val {some(parent[id == ids[[1]]])}}.",
    i = offer_to_cut
  ), call = source$call)
}

without_wrong_sexes <- function(pedigree, cut, source) {
  column <- pedigree_candidates(names(pedigree), "sex")
  sex <- if (length(column) == 1) pedigree_sexes(pedigree[[column]])
  if (!any(sex %in% c("M", "F"))) {
    return(pedigree)
  }
  parents <- parent_rows(pedigree)
  uses <- lapply(parents, tabulate, nrow(pedigree))
  is_both <- is.na(sex) & uses$sire > 0 & uses$dam > 0
  wrong <- list(sire = sex %in% "F" & uses$sire > 0, dam = sex %in% "M" & uses$dam > 0)
  faults <- sum(wrong$sire, wrong$dam)
  is_reversed <- faults >= 10 && faults > sum(!is.na(sex) & uses$sire + uses$dam > 0) / 2
  if ((faults > 0 || any(is_both)) && (!cut || is_reversed)) {
    ids <- lapply(c(wrong, list(both = is_both)), function(is_wrong) pedigree$id[is_wrong])
    abort_wrong_sexes(ids, is_reversed, source)
  }
  for (role in parent_roles) {
    reason <- c(sire = "sire is female", dam = "dam is male")[[role]]
    pedigree <- cut_links(pedigree, which(wrong[[role]][parents[[role]]]), role, reason)
    is_rarer <- is_both & uses[[role]] == pmin(uses$sire, uses$dam)
    pedigree <- cut_links(pedigree, which(is_rarer[parents[[role]]]), role, "both sire and dam")
  }
  pedigree
}

abort_wrong_sexes <- function(ids, is_reversed, source) {
  abort_cubreed("pedigree", c(
    "Some parents in the pedigree are of the wrong sex.",
    x = if (length(ids$sire) > 0) "{.val {some(ids$sire, 10)}} {?is a female sire/are female sires}.",
    x = if (length(ids$dam) > 0) "{.val {some(ids$dam, 10)}} {?is a male dam/are male dams}.",
    x = if (length(ids$both) > 0) "{.val {some(ids$both, 10)}} {?is/are} both sire and dam.",
    i = if (is_reversed) {
      "Most are, so check that the sires and dams are not swapped, and that 1 is male and 2 female."
    } else {
      offer_to_cut
    },
    i = "If an individual can be either parent, give its sex as {.val both}."
  ), call = source$call)
}

without_loops <- function(pedigree, born, cut, source) {
  shown <- 5
  most <- if (cut) .Machine$integer.max else shown + 1
  loops <- lapply(cpp_pedigree_loops(parent_links(pedigree), born, most), `+`, 1L)
  if (length(loops) > 0 && !cut) {
    chains <- lapply(utils::head(loops, shown), function(loop) pedigree$id[rev(loop)])
    lines <- sprintf(
      "{.val {chains[[%1$d]][[1]]}} is its own %2$s.", seq_along(chains), ifelse(
        lengths(chains) == 1, "parent",
        sprintf("ancestor, through {.val {some(rev(chains[[%d]][-1]), 20)}}", seq_along(chains))
      )
    )
    abort_cubreed("pedigree", c(
      "The pedigree has {cli::qty(length(loops))}{?a loop/loops}.", rlang::set_names(lines, "x"),
      x = if (length(loops) > shown) "There are more.", i = offer_to_cut
    ), call = source$call)
  }
  rows <- vapply(loops, function(loop) loop[[length(loop)]], 0L)
  parent <- pedigree$id[vapply(loops, `[[`, 0L, 1)]
  for (role in parent_roles) {
    pedigree <- cut_links(pedigree, rows[which(pedigree[[role]][rows] == parent)], role, "loop")
  }
  pedigree
}

warn_if_born_late <- function(pedigree, born) {
  if (all(is.na(born))) {
    return(invisible())
  }
  parent <- unlist(parent_rows(pedigree), use.names = FALSE)
  late <- which(born[parent] > born)
  if (length(late) > 0) {
    offspring <- pedigree$id[(late - 1) %% nrow(pedigree) + 1]
    pairs <- unique(paste0(pedigree$id[parent[late]], " (parent of ", offspring, ")"))
    warn_cubreed("pedigree", c(
      "In {counted(length(pairs), 'case')}, a parent was born after its offspring:
       {some(pairs, 10)}.",
      i = "The links are kept. Check the dates, and whether an ID was used twice."
    ))
  }
}
