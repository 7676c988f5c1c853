# Finding a column of a user's table by name, however the name is ordinarily spelt.

# Other names that users give each column, in the form that column_key() returns.
column_synonyms <- list(
  sex = "gender",
  min_matings = c("minmating", "minimummatings", "minuses", "minimumuses", "matingsmin"),
  max_matings = c("maxmating", "maximummatings", "maxuses", "maximumuses", "matingsmax"),
  marker = c("markername", "markerid", "snp", "snpname", "snpid"),
  chromosome = c("chr", "chrom"),
  position = c("pos", "bp"),
  frequency = c("freq", "allelefrequency")
)

# Reduces names to lower case without spaces, dots, dashes or underscores, for comparison.
column_key <- function(names) {
  gsub("[\\s\\h._-]", "", tolower(names), perl = TRUE)
}

# Returns the position of the column `name` among `names`, or NA. An exact spelling takes
# precedence, so that a user can resolve an ambiguity by renaming. `where` names the table in an
# error.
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

# Renames the `required` columns of `table`, and any `optional` ones that it has, to exactly those
# names. A column that only resembles an optional one is an error, since ignoring it could silently
# give a wrong result.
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

# Returns those of `names` that resemble `name` or one of its synonyms. They contain it as whole
# words, as `Animal Sex` does, or add one letter to it, or differ from it by a typing error. Typing
# errors count only in long names, since changing one letter of a short name makes another word.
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
