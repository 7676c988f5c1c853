# Finding a column of a user's table by name, however the name is ordinarily spelt.

# Other words for a column, as column_key() gives them.
column_synonyms <- list(
  sex = "gender",
  min_matings = c("minmating", "minimummatings", "minuses", "minimumuses", "matingsmin"),
  max_matings = c("maxmating", "maximummatings", "maxuses", "maximumuses", "matingsmax"),
  marker = c("markername", "markerid", "snp", "snpname", "snpid"),
  chromosome = c("chr", "chrom"),
  position = c("pos", "bp"),
  frequency = c("freq", "allelefrequency")
)

# A name without its letter case, spaces, dots, dashes and underscores.
column_key <- function(names) {
  gsub("[\\s\\h._-]", "", tolower(names), perl = TRUE)
}

# The place of the column `name` among `names`, or NA. A column that is spelt exactly so is taken
# before any other, since it is how a user settles the matter. `where` names the table in an error.
column_position <- function(names, name, where, kind = "data", call = caller_env()) {
  found <- which(names == name)
  if (length(found) == 0) {
    found <- which(column_key(names) %in% c(column_key(name), column_synonyms[[name]]))
  }
  if (length(found) > 1) {
    abort_cubreed(kind, c(
      "{where} has {length(found)} columns that could be {.field {name}}: {.field {names[found]}}.",
      i = "Name the right one {.field {name}}, and only that one."
    ), call = call)
  }
  found[1]
}

# `table` with its `required` columns, and those that it has of the `optional`, under exactly those
# names. An optional column that seems to be there under another name is an error, since a result
# without it would be wrong in silence.
with_column_names <- function(table, required = NULL, optional = NULL, where = "The table",
                              kind = "data", call = caller_env()) {
  wanted <- c(required, optional)
  at <- vapply(wanted, function(name) column_position(names(table), name, where, kind, call), 0L)
  others <- names(table)[!seq_along(table) %in% at]
  for (name in wanted[is.na(at)]) {
    near <- near_misses(others, name)
    if (name %in% required || length(near) > 0) {
      abort_cubreed(kind, c(
        "{where} has no column {.field {name}}.",
        i = if (length(near) > 0) "If {.or {.field {near}}} is meant, rename it {.field {name}}.",
        i = if (name %in% required) "Its columns are {.field {some(names(table), 20)}}.",
        i = if (name %in% optional) "If not, leave {.field {near}} out."
      ), call = call)
    }
  }
  names(table)[at[!is.na(at)]] <- wanted[!is.na(at)]
  table
}

# Those of `names` that have `name` or a synonym as whole words, as `Animal Sex` has, or as their
# start, or that are a slip of the keys from it. In a short name, one letter makes another word.
near_misses <- function(names, name) {
  spaced <- gsub("([a-z])([A-Z0-9])", "\\1 \\2", names, perl = TRUE)
  words <- gsub("[^[:alnum:]]+", " ", tolower(spaced))
  keys <- column_key(names)
  is_near <- function(key) {
    letters <- strsplit(gsub("[^[:alnum:]]", "", key), "")[[1]]
    slips <- c(utils::adist(keys, key))
    grepl(paste0("(^| )", paste(letters, collapse = " ?"), "( |$)"), words) |
      (nchar(key) >= 3 & startsWith(keys, key) & slips == 1) |
      (nchar(key) >= 6 & slips <= 1 + (nchar(key) >= 9) & substr(keys, 1, 2) == substr(key, 1, 2))
  }
  names[which(Reduce(`|`, lapply(c(column_key(name), column_synonyms[[name]]), is_near)))]
}
