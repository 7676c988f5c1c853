# Finds what cannot be true in a pedigree. Each check cuts the links at fault, lists them in the
# attribute `dropped`, and adds sentences about them to the attribute `faults`. Unless the user
# asked for cuts, check_no_faults() then raises one error that has them all.

check_no_faults <- function(pedigree, source) {
  faults <- attr(pedigree, "faults")
  if (length(faults) > 0) {
    abort_cubreed("pedigree", c(
      "The pedigree has links that cannot be true.",
      rlang::set_names(sprintf("{faults[[%d]]}", seq_along(faults)), names(faults)),
      i = "Correct it. Or give {.code cut = TRUE} to {.fn as_pedigree} or {.fn read_pedigree}, which
           makes such parents unknown and lists them."
    ), call = source$call)
  }
}

# `template` is for cli, and `bullet` is "x" for a fault or "i" for a hint.
note_fault <- function(pedigree, template, bullet = "x", envir = parent.frame()) {
  sentence <- cli::format_inline(gsub("\\s+", " ", template), .envir = envir)
  attr(pedigree, "faults") <- c(attr(pedigree, "faults"), rlang::set_names(sentence, bullet))
  pedigree
}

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
  if (length(rows) == 0) {
    return(pedigree)
  }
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
merge_repeated_ids <- function(pedigree) {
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
  for (role in parent_roles) pedigree <- without_rival_parents(pedigree, first, role)
  reason <- ifelse(differs, "repeated ID with other values", "repeated row")
  note_dropped(take_pedigree_rows(pedigree, -later), pedigree$id[later], NA, NA, reason)
}

# `first` is the first row that has each row's ID.
without_rival_parents <- function(pedigree, first, role) {
  parent <- pedigree[[role]]
  rows <- which(first %in% first[which(parent != parent[first])] & !is.na(parent))
  rows <- rows[!duplicated(paste(first[rows], parent[rows]))]
  if (length(rows) == 0) {
    return(pedigree)
  }
  ids <- unique(pedigree$id[rows]) # nolint: object_usage.
  pedigree <- note_fault(pedigree, "{.val {some(ids, 10)}} {?has/have} more than one set of parents.
    The {role}s of {.val {ids[[1]]}} are
    {.val {some(parent[rows][pedigree$id[rows] == ids[[1]]])}}.")
  cut_links(pedigree, rows, role, paste0("one of several ", role, "s"))
}

# `parents` is from parent_rows().
without_wrong_sexes <- function(pedigree, parents, source) {
  column <- pedigree_candidates(names(pedigree), "sex")
  sex <- if (length(column) == 1) pedigree_sexes(pedigree[[column]])
  is_sex <- function(code) data.table::`%chin%`(as.character(sex), code)
  if (!any(is_sex(c("M", "F")))) {
    return(pedigree)
  }
  uses <- lapply(parents, tabulate, nrow(pedigree))
  is_both <- uses$sire > 0 & uses$dam > 0 & !is_sex("both")
  wrong <- list(sire = is_sex("F") & uses$sire > 0, dam = is_sex("M") & uses$dam > 0)
  if (!any(is_both, wrong$sire, wrong$dam)) {
    return(pedigree)
  }
  ids <- lapply(c(wrong, list(both = is_both)), function(is_wrong) pedigree$id[is_wrong])
  check_sexes_not_reversed(ids, sum(!is.na(sex) & uses$sire + uses$dam > 0), source)
  pedigree <- note_wrong_sexes(pedigree, ids)
  for (role in parent_roles) {
    reason <- c(sire = "sire is female", dam = "dam is male")[[role]]
    pedigree <- cut_links(pedigree, which(wrong[[role]][parents[[role]]]), role, reason)
    is_rarer <- is_both & is.na(sex) & uses[[role]] == pmin(uses$sire, uses$dam)
    pedigree <- cut_links(pedigree, which(is_rarer[parents[[role]]]), role, "both sire and dam")
  }
  pedigree
}

# `ids` has the female sires as `sire`, the male dams as `dam`, and those who are `both`.
note_wrong_sexes <- function(pedigree, ids) {
  faults <- c(
    sire = "{?is a sire/are sires}, but of female sex",
    dam = "{?is a dam/are dams}, but of male sex",
    both = "{?is/are} both sire and dam"
  )
  for (name in names(which(lengths(ids) > 0))) {
    pedigree <- note_fault(pedigree, paste0("{.val {some(ids[[name]], 10)}} ", faults[[name]], "."))
  }
  if (any(lengths(ids) > 0)) {
    pedigree <- note_fault(pedigree, bullet = "i", "If it is the sexes that are wrong,
      {.code sex = FALSE} leaves them unchecked. A plant that can be either parent has the sex
      {.val both}.")
  }
  pedigree
}

# To cut these links would leave little of the pedigree.
check_sexes_not_reversed <- function(ids, sexed_parents, source) {
  wrong <- c(ids$sire, ids$dam)
  if (length(wrong) >= 10 && length(wrong) > sexed_parents / 2) {
    abort_cubreed("pedigree", c(
      "Most parents in the pedigree are of the wrong sex: {.val {some(wrong)}}.",
      i = "Check that the sires and dams are not swapped, and that 1 is male and 2 female.",
      i = "{.code sex = FALSE} in {.fn as_pedigree} or {.fn read_pedigree} leaves sexes unchecked."
    ), call = source$call)
  }
}

# Unless it is to `cut` them all, it stops at as many loops as an error can show. `parents` may
# still have links that have been cut.
without_loops <- function(pedigree, parents, born, cut) {
  shown <- 10
  most <- if (cut) .Machine$integer.max else shown + 1
  parents <- Map(replace, parents, lapply(pedigree[parent_roles], is.na), NA)
  loops <- lapply(cpp_pedigree_loops(parent_links(pedigree, parents), born, most), `+`, 1L)
  for (loop in utils::head(loops, shown)) {
    ids <- pedigree$id[loop]
    pedigree <- note_fault(pedigree, paste(
      "There is a loop: {.val {ids[[length(ids)]]}} is its own",
      if (length(ids) == 1) "parent." else "ancestor, through {.val {some(ids[-length(ids)], 20)}}."
    ))
  }
  if (length(loops) > shown) pedigree <- note_fault(pedigree, "There are more loops.")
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
    pairs <- paste0(pedigree$id[parent[late]], " (parent of ", offspring, ")")
    pairs <- unique(pairs)
    warn_cubreed("pedigree", c(
      "In {counted(length(pairs), 'case')}, a parent was born after its offspring:
       {some(pairs, 10)}.",
      i = "The links are kept. Check the dates, and whether an ID was used twice."
    ))
  }
}
