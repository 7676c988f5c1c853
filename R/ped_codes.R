# Tells individuals from the codes that stand for unknown parents, and gives every parent a row.

always_unknown <- c(NA, "", ".", "NA")

# `codes` has the user's `groups` and `unknown`. It `is_settled` if the table was a pedigree
# already, in which case an ID that has a row is an individual however it is spelt.
with_parent_codes <- function(pedigree, codes) {
  for (role in parent_roles) {
    parent <- pedigree[[role]]
    rowless <- which(is.na(data.table::chmatch(parent, pedigree$id)) & !is.na(parent))
    grouped <- rowless[parent[rowless] %in% codes$groups]
    if (length(codes$groups) > 0) {
      earlier <- as.character(pedigree[[group_columns[[role]]]] %||% rep(NA, length(parent)))
      pedigree[[group_columns[[role]]]] <- replace(earlier, grouped, parent[grouped])
    }
    spellings <- unique(parent[rowless])
    unknown <- spellings[is_unknown_parent(spellings, codes$unknown)]
    pedigree[[role]] <- replace(parent, c(grouped, rowless[parent[rowless] %in% unknown]), NA)
  }
  unused <- setdiff(codes$groups, unlist(pedigree[intersect(group_columns, names(pedigree))]))
  if (length(unused) > 0) {
    warn_cubreed("pedigree", "No parent is in the group{?s} {.val {some(unused)}}.")
  }
  pedigree
}

is_unknown_parent <- function(x, unknown) {
  x <- trim_blanks(x)
  if (!is.null(unknown)) {
    return(x %in% c(always_unknown, unknown))
  }
  x %in% c(always_unknown, "NaN", "nan", "<NA>", "\\N") | grepl("^0+([.,]0+)?$", x) |
    grepl(sub("|#.+", "|#N/A", blank_pattern, fixed = TRUE), x, perl = TRUE)
}

# Some programs want a row for each group, and spreadsheets leave empty rows.
without_code_rows <- function(pedigree, codes, source) {
  zero <- if (is.null(codes$unknown) && !codes$is_settled) "0"
  blank <- if (codes$is_settled) c(NA, "") else always_unknown
  rows <- which(data.table::`%chin%`(pedigree$id, c(blank, zero, codes$unknown, codes$groups)))
  if (length(rows) == 0) {
    return(pedigree)
  }
  id <- pedigree$id[rows]
  is_empty <- function(role) {
    is_unknown_parent(pedigree[[role]][rows], codes$unknown) |
      (pedigree[[role]][rows] == id) %in% TRUE
  }
  # Where the row of 0 has other codes for its own parents, the IDs are counted from zero.
  is_numbered <- id %in% zero & !(pedigree$sire[rows] %in% "0" | pedigree$dam[rows] %in% "0")
  wrong <- which(!is_empty("sire") | !is_empty("dam") | is_numbered)
  if (length(wrong) > 0) abort_code_row(id[[wrong[[1]]]], rows[[wrong[[1]]]], codes, source)
  if (length(rows) == nrow(pedigree)) {
    abort_cubreed("pedigree", "{source$name} has no individuals.", call = source$call)
  }
  reason <- ifelse(id %in% codes$groups, "row of a group", "row with no ID")
  note_dropped(take_pedigree_rows(pedigree, -rows), id, NA, NA, reason)
}

abort_code_row <- function(id, row, codes, source) {
  noun <- if (is.null(source$line)) "row" else "line"
  place <- paste(noun, source$line[row] %||% row) # nolint: object_usage.
  abort_cubreed("pedigree", call = source$call, if (id %in% always_unknown) {
    c("{source$name} has parents but no ID on {place}.", i = "Fill it in, or leave the row out.")
  } else if (id %in% codes$groups) {
    c(
      "{.val {id}} is in {.arg groups}, but has parents of its own on {place}.",
      i = "A group stands for unknown parents. Give it a label that no individual has."
    )
  } else {
    c(
      "{source$name} has the ID {.val {id}} on {place}, but that stands for an unknown parent.",
      i = "If it is an individual, give the codes for unknown parents, as in {.code unknown = NA}."
    )
  })
}

# A column of numbers with gaps is written by R as 1e+05, and by pandas as 7.0, where the IDs'
# column of integers has 100000 and 7.
with_numbers_respelt <- function(pedigree) {
  plainly <- function(x) {
    odd <- grep("^(\\d{1,15}\\.0+|\\d(\\.\\d+)?e\\+(0\\d|1[0-4]))$", x, perl = TRUE)
    replace(x, odd, sprintf("%.0f", as.numeric(x[odd])))
  }
  rowless <- rowless_parents(pedigree)
  row <- if (length(rowless) > 0) match(plainly(rowless), plainly(pedigree$id))
  from <- rowless[!is.na(row)]
  if (length(from) == 0) {
    return(pedigree)
  }
  to <- pedigree$id[row[!is.na(row)]]
  inform_cubreed("pedigree", "Among the parents, taking {.val {some(from)}} as {.val {some(to)}}.")
  for (role in parent_roles) {
    at <- match(pedigree[[role]], from)
    pedigree[[role]][!is.na(at)] <- to[at[!is.na(at)]]
  }
  pedigree
}

rowless_parents <- function(pedigree) {
  parents <- c(pedigree$sire, pedigree$dam)
  unique(parents[is.na(data.table::chmatch(parents, pedigree$id)) & !is.na(parents)])
}

with_parents_rows <- function(pedigree, source) {
  rowless <- rowless_parents(pedigree)
  if (length(rowless) == 0) {
    return(pedigree)
  }
  if (!source$is_quiet) {
    inform_cubreed("pedigree", "Added {counted(length(rowless), 'parent')} with no row as
      {cli::qty(length(rowless))}{?a founder/founders}: {.val {some(rowless)}}.", added = rowless)
    warn_if_misspelt(rowless, pedigree$id, "parent")
    warn_if_codes(rowless)
  }
  with_founders(pedigree, rowless)
}

# A parent whose ID is not quite that of its row would lose all its ancestors.
warn_if_misspelt <- function(absent, ids, noun) {
  loosely <- function(x) tolower(gsub("^[\\h0]+|\\h+$", "", x, perl = TRUE))
  row <- match(loosely(absent), loosely(ids))
  near <- which(!is.na(row))
  if (length(near) > 0) {
    warn_cubreed("ids", c(
      "The pedigree has no row for the {noun} {.val {absent[[near[[1]]]]}}, but has one for
       {.val {ids[[row[[near[[1]]]]]]}}. They are taken as two individuals.",
      x = if (length(near) > 1) "In all, {length(near)} IDs differ so slightly from another.",
      i = "IDs are matched as text. Check for lost leading zeros, spaces and letter case."
    ))
  }
}

warn_if_codes <- function(rowless) {
  codes <- grep("^(-\\d+|9{3,}|(?i:unk|u+|x+))$", rowless, value = TRUE, perl = TRUE)
  if (length(codes) > 0) {
    warn_cubreed("pedigree", c(
      "{.val {some(codes)}} {?is/are} taken as {?a real parent/real parents}, whose offspring are
       sibs.",
      i = "Give codes for unknown parents as {.arg unknown}, or their groups as {.arg groups}."
    ))
  }
}
