# Finds the columns of a pedigree in a user's table, and reads their codes.

parent_roles <- c(sire = "sire", dam = "dam")
group_columns <- c(sire = "sire_group", dam = "dam_group")

# The usual names of each column, as pedigree_key() spells them. Those of an earlier element are
# preferred, so that a table may have both `id` and `line`.
pedigree_names <- list(
  id = list(
    c("id", "iid"), c("animal", "individual", "indiv", "ind", "progeny", "offspring", "child"),
    c("tree", "plant", "calf", "self", "member", "tier"),
    c("line", "genotype", "gid", "entry", "clone", "variety", "accession", "hybrid", "name")
  ),
  sire = list(
    c("sire", "father", "dad", "pat", "maleparent", "pollenparent", "vater"),
    c("male", "paternal", "pollen", "parent1", "par1"), "p1"
  ),
  dam = list(
    c("dam", "mother", "mum", "mom", "mat", "femaleparent", "seedparent", "mutter"),
    c("female", "maternal", "parent2", "par2"), "p2"
  ),
  sex = list(c("sex", "gender")),
  born = list(
    c("born", "birth", "birthdate", "dateofbirth", "dob", "bdate", "birthday", "hatchdate"),
    c("birthyear", "yearofbirth", "yob", "byear", "yearborn")
  )
)

# Reduces `Sire ID`, `id_sire` and `#sire` to `sire`.
pedigree_key <- function(names) {
  sub("^id(?=.{3})|(?<=.{3})(id|no|number|code|name|tag)$", "", perl = TRUE,
    sub("^#", "", column_key(names))
  )
}

# The positions among `names` of the likeliest columns for `role`.
pedigree_candidates <- function(names, role) {
  is_exact <- list(names == role, column_key(names) == role)
  keys <- list(column_key(names), pedigree_key(names))
  is_usual <- lapply(pedigree_names[[role]], function(usual) lapply(keys, `%in%`, usual))
  which(Find(any, c(is_exact, unlist(is_usual, recursive = FALSE))) %||% FALSE)
}

has_parent_columns <- function(names) {
  length(unlist(lapply(parent_roles, pedigree_candidates, names = names))) > 0
}

# Returns the position of the `id`, `sire`, `dam`, `sex` and `born` columns, or NA for one that the
# table lacks. `given` has the names or numbers of those that the user chose.
pedigree_positions <- function(table, given, source) {
  at <- rlang::rep_named(names(pedigree_names), NA_integer_)
  for (role in names(given)) at[[role]] <- chosen_column(given[[role]], table, role, source)
  if (anyDuplicated(at, incomparables = NA)) {
    abort_cubreed("argument", "{.arg {names(given)}} must be different columns.",
      call = source$call
    )
  }
  for (role in setdiff(names(at), names(given))) {
    found <- pedigree_candidates(replace(names(table), at[!is.na(at)], ""), role)
    if (length(found) > 1 && role != "born") {
      abort_cubreed("pedigree", c(
        "{source$name} has {length(found)} columns that could be {.field {role}}:
         {.field {names(table)[found]}}.",
        i = "Name the right one, as {.arg {role}} of {.fn as_pedigree} or {.fn read_pedigree}."
      ), call = source$call)
    }
    at[[role]] <- found[1]
  }
  with_unnamed_columns(at, table, source)
}

chosen_column <- function(x, table, role, source) {
  if (is.numeric(x)) {
    check_count(x, max = length(table), arg = role, call = source$call)
    return(as.integer(x))
  }
  match(find_column(x, table, source$arg, role, source$call), names(table))
}

# Columns whose names say nothing are taken in the usual order: individual, sire and dam. A named
# column is taken for a parent only if it holds some of the individuals.
with_unnamed_columns <- function(at, table, source) {
  is_automatic <- grepl("^(V|X|column_|\\.\\.\\.)?\\d*$", names(table))
  free <- setdiff(seq_along(table), at)
  guessed <- character()
  for (role in c("id", parent_roles)[is.na(at[c("id", parent_roles)])]) {
    column <- if (role == "id") free[1] else free[free > at[["id"]] & free <= at[["id"]] + 2][1]
    if (is.na(column) || is.na(at[["id"]]) && role != "id") next
    is_guess <- !is_automatic[[column]] || !all(is_automatic[seq_len(column)])
    if (role != "id" && is_guess && !holds_parents(table, column, at)) next
    at[[role]] <- column
    free <- setdiff(free, column)
    if (is_guess) guessed <- c(guessed, paste(names(table)[[column]], "as the", role))
  }
  if (is.na(at[["id"]]) || all(is.na(at[parent_roles]))) {
    abort_cubreed("pedigree", c(
      "{source$name} needs a column of individuals, and one of their sires or dams.",
      x = "Its columns are {.field {some(names(table), 20)}}.",
      i = "Name them as {.arg id}, {.arg sire} and {.arg dam} of {.fn as_pedigree} or
           {.fn read_pedigree}."
    ), call = source$call)
  }
  if (length(guessed) > 0) {
    inform_cubreed("pedigree", c(
      "Taking the column{?s} {guessed}.",
      i = "Give {.arg id}, {.arg sire} and {.arg dam} to choose others."
    ))
  }
  at
}

# Beside a parent's column that is known by name, a column of years or herds could pass for the
# other parent's where IDs are numbers. So that is never guessed.
holds_parents <- function(table, column, at) {
  is_named <- has_parent_columns(names(table)) ||
    any(!is.na(at[parent_roles]) & at[parent_roles] != column - 1)
  pair <- at[["id"]] + 1:2
  !is_named && max(pair) <= length(table) && !any(pair %in% at[c("sex", "born")]) &&
    all(vapply(table[pair], function(x) any(x %in% table[[at[["id"]]]] & !is.na(x)), TRUE))
}

# Returns a list of `id`, `sire` and `dam` as text, and then the table's other columns.
pedigree_columns <- function(table, at, source) {
  text <- lapply(at[c("id", parent_roles)], function(column) {
    if (is.na(column)) {
      return(rep(NA_character_, nrow(table)))
    }
    values <- table[[column]]
    where <- paste("column", names(table)[[column]], "of the pedigree")
    as.character(as_ids(if (inherits(values, "AsIs")) unclass(values) else values,
      where, source$call
    ))
  })
  others <- as.list(table)
  # A later check of the pedigree must find the sexes again.
  if (!is.na(at[["sex"]]) && !identical(pedigree_candidates(names(others), "sex"), at[["sex"]])) {
    names(others) <- make.unique(c("sex", names(others)), sep = "_")[-1]
    names(others)[[at[["sex"]]]] <- "sex"
  }
  columns <- c(text, others[setdiff(seq_along(others), at[c("id", parent_roles)])])
  rlang::set_names(columns, make.unique(names(columns), sep = "_"))
}

# Returns "M", "F", "both" for a plant or an animal that can be either parent, or NA.
pedigree_sexes <- function(x) {
  codes <- c(
    sex_codes, false = "F", # R reads a column that has only F as FALSE.
    rlang::rep_named(c("bull", "steer", "boar", "ram", "stallion", "gelding"), "M"),
    rlang::rep_named(c("cow", "heifer", "sow", "gilt", "ewe", "mare"), "F"),
    rlang::rep_named(c("h", "hermaphrodite", "monoecious", "both"), "both")
  )
  if (is.logical(x) && any(x, na.rm = TRUE)) codes <- character()
  spellings <- unique(x)
  unname(codes[tolower(trimws(spellings))])[match(x, spellings)]
}

# Returns numbers that are in the order of birth, or NA. Where dates are not all written year
# first, only their years are used, since 01/02/2024 can be read in two ways.
birth_times <- function(x) {
  if (inherits(x, c("Date", "POSIXt"))) {
    return(as.numeric(x))
  }
  spellings <- unique(x)
  text <- trimws(spellings)
  text[grepl("^(0*|-9+|\\.|NA|0000.*)$", text)] <- NA
  number <- suppressWarnings(as.numeric(text))
  date <- as.Date(sub("^(\\d{4})[-/.]?(\\d\\d)[-/.]?(\\d\\d).*|.*", "\\1-\\2-\\3", text), "%F")
  year <- sub("^((?:19|20)\\d\\d).*|.*\\D(\\d{4})(?:\\D.*)?$|.*", "\\1\\2", text, perl = TRUE)
  times <- if (identical(is.na(date), is.na(text))) {
    date
  } else if (identical(is.na(number), is.na(text)) && all(number < 1e5, na.rm = TRUE)) {
    number
  } else {
    year
  }
  as.numeric(times)[match(x, spellings)]
}
