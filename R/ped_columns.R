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
# table lacks. `given` has the names or numbers of those that the user chose. If its `sex` is FALSE,
# any column of sexes is returned as `unchecked_sex`.
pedigree_positions <- function(table, given, source) {
  ignores_sex <- isFALSE(given$sex)
  given <- Filter(Negate(is.null), if (ignores_sex) given[names(given) != "sex"] else given)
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
  at <- with_unnamed_columns(at, table)
  check_pedigree_columns(at, table, source)
  if (ignores_sex) at[c("sex", "unchecked_sex")] <- c(NA, at[["sex"]])
  at
}

chosen_column <- function(x, table, role, source) {
  if (is.numeric(x)) {
    check_count(x, max = length(table), arg = role, call = source$call)
    return(as.integer(x))
  }
  match(find_column(x, table, source$arg, role, source$call), names(table))
}

# Where no parent's column is known, the two after the individuals' are the sires and dams. If they
# have names they must each hold some of the individuals, since they could be anything.
with_unnamed_columns <- function(at, table) {
  known <- at
  if (is.na(at[["id"]])) at[["id"]] <- setdiff(seq_along(table), at)[1]
  is_named <- !grepl("^(V|X|column_|\\.\\.\\.)?\\d*$", names(table))
  pair <- setdiff(intersect(at[["id"]] + 1:2, seq_along(table)), at)
  holds_individuals <- function(x) is.atomic(x) && any(x[!is.na(x)] %in% table[[at[["id"]]]])
  if (all(is.na(at[parent_roles]))) {
    is_likely <- length(pair) == 2 && all(vapply(table[pair], holds_individuals, TRUE))
    if (!any(is_named[pair]) || is_likely) at[parent_roles] <- pair[1:2]
  }
  guessed <- at[is.na(known) & !is.na(at)]
  if (any(is_named[guessed]) && !all(is.na(at[parent_roles]))) {
    inform_cubreed("pedigree", c(
      "Taking the column {paste(names(table)[guessed], 'as the', names(guessed))}.",
      i = "Give {.arg id}, {.arg sire} and {.arg dam} to choose others."
    ))
  }
  at
}

check_pedigree_columns <- function(at, table, source) {
  absent <- parent_roles[is.na(at[parent_roles])]
  if (is.na(at[["id"]]) || length(absent) == 2) {
    abort_cubreed("pedigree", c(
      "{source$name} needs a column of individuals, and one of their sires or dams.",
      x = "Its columns are {.field {some(names(table), 20)}}.",
      i = "Name them as {.arg id}, {.arg sire} and {.arg dam} of {.fn as_pedigree} or
           {.fn read_pedigree}."
    ), call = source$call)
  }
  unused <- names(table)[setdiff(seq_along(table), at)]
  if (length(absent) == 1 && length(unused) > 0) {
    inform_cubreed("pedigree", c(
      "{source$name} has no column of {absent}s, so all are unknown.",
      i = "If it is {.or {.field {some(unused)}}}, give that as {.arg {absent}}."
    ))
  }
}

# Returns a list of `id`, `sire` and `dam` as text, and then the table's other columns.
pedigree_columns <- function(table, at, source) {
  text <- lapply(at[c("id", parent_roles)], function(column) {
    if (is.na(column)) {
      return(rep(NA_character_, nrow(table)))
    }
    values <- table[[column]]
    if (inherits(values, "AsIs")) values <- unclass(values)
    as.character(as_ids(values, "the pedigree", source$call))
  })
  others <- as.list(table)
  # A later check of the pedigree must find the sexes again.
  if (!is.na(at[["sex"]]) && !identical(pedigree_candidates(names(others), "sex"), at[["sex"]])) {
    names(others) <- make.unique(c("sex", names(others)), sep = "_")[-1]
    names(others)[[at[["sex"]]]] <- "sex"
  }
  if (!is.na(at["unchecked_sex"])) names(others)[[at[["unchecked_sex"]]]] <- "unchecked_sex"
  columns <- c(text, others[setdiff(seq_along(others), at[c("id", parent_roles)])])
  rlang::set_names(columns, make.unique(names(columns), sep = "_"))
}

# Returns "M", "F", "both" for a plant or an animal that can be either parent, or NA.
pedigree_sexes <- function(x) {
  codes <- c(
    sex_codes, false = "F", # R reads a column that has only F as FALSE.
    steer = "M", gelding = "M", # These can be in a pedigree, but not among candidates.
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

# The year of each birth, or else whatever number stands for it.
birth_years <- function(x) {
  is_date <- grepl("^\\s*\\d{4}[-/.]?\\d\\d[-/.]?\\d\\d", as.character(x))
  birth_times(ifelse(is_date, substr(trimws(as.character(x)), 1, 4), as.character(x)))
}

# The column of a checked pedigree that holds the sexes or the births, or NULL.
pedigree_column <- function(pedigree, role) {
  at <- pedigree_candidates(names(pedigree), role)
  if (length(at) > 0) pedigree[[at[[1]]]] else pedigree[[paste0("unchecked_", role)]]
}
