# What the shell's `fit` reads and writes for a mixed model. `options` is from parse_command().

# The arguments of fit_blup() or fit_bayes() that are not options as they stand.
mixed_inputs <- function(options) {
  if (is.null(options[["pedigree"]])) {
    refuse_options(options, names(pedigree_options), "A fit without --pedigree")
  }
  if (is.null(options[["pedigree"]]) || is.null(options[["genotypes"]])) {
    refuse_options(options, c("polygenic", "no_align"), "A fit that is not single-step")
  }
  readers <- list(
    variances = variances_from, start = variances_from, pedigree = pedigree_from,
    marker_weights = marker_weights_from, marker_sets = marker_sets_from, metafounders = gamma_from
  )
  given <- rlang::set_names(intersect(names(readers), names(options)))
  c(
    lapply(given, function(name) readers[[name]](options, options[[name]])),
    list(align = is.null(options[["no_align"]]))
  )
}

# The name of a term, such as genetic(id, dam), may hold the `separator` within its brackets.
split_outside_brackets <- function(text, separator) {
  if (!is.null(text)) {
    characters <- strsplit(text, "")[[1]]
    depth <- cumsum((characters == "(") - (characters == ")"))
    breaks <- which(characters == separator & depth == 0)
    trimws(substring(text, c(0, breaks) + 1, c(breaks - 1, length(characters))))
  }
}

# From text such as "a=1,f(b, c)=2", the values as text, by name.
split_pairs <- function(text, example) {
  pairs <- lapply(split_outside_brackets(text, ","), split_outside_brackets, "=")
  names <- vapply(pairs, `[[`, "", 1)
  if (any(lengths(pairs) != 2, !nzchar(unlist(pairs)), duplicated(names))) {
    abort_usage("{.val {text}} must give each name one value, as in {.val {example}}.")
  }
  rlang::set_names(vapply(pairs, `[[`, "", 2), names)
}

pedigree_from <- function(options, path) {
  given <- if (!is.null(options[["pedigree_layout"]])) {
    split_pairs(options$pedigree_layout, "id=calf,sire=3,header=TRUE")
  }
  known <- c("id", parent_roles, "sex", "born", "header", "sheet", "skip")
  if (!all(names(given) %in% known)) {
    abort_usage("{.code --pedigree-layout} takes {.or {known}}, not
                 {.val {setdiff(names(given), known)}}.")
  }
  as_value <- function(x) {
    if (grepl("^(\\d+|TRUE|FALSE)$", x)) utils::type.convert(x, as.is = TRUE) else x
  }
  # Its messages name arguments that are all given through one option.
  reword <- function(condition) {
    text <- conditionMessage(condition)
    names <- paste(known, collapse = "|")
    text <- gsub(sprintf("`(%s)\\s+=\\s+(\\w+)`", names), "`--pedigree-layout \\1=\\2`", text)
    text <- gsub(sprintf("`(%s)`", names), "`--pedigree-layout \\1=`", text)
    gsub("\\s+(of|to|in)\\s+`as_pedigree\\(\\)`\\s+or\\s+`read_pedigree\\(\\)`", "", text)
  }
  withCallingHandlers(
    rlang::exec(with_options, read_pedigree_noting, options, c("cut", "dec", "encoding"), path,
      groups = split_commas(options[["groups"]]), unknown = split_commas(options[["unknown"]]),
      !!!lapply(given, as_value)
    ),
    cubreed_error = function(error) stop(reword(error), call. = FALSE),
    cubreed_warning = function(warning) {
      rlang::warn(reword(warning))
      tryInvokeRestart("muffleWarning")
    }
  )
}

# As read_pedigree(), with the parents that it `added` as an attribute.
read_pedigree_noting <- function(...) {
  added <- NULL
  pedigree <- withCallingHandlers(read_pedigree(...),
    cubreed_message_pedigree = function(note) added <<- c(added, note[["added"]])
  )
  structure(pedigree, added = added)
}

# TRUE to estimate it, or else a saved fit, or the matrix in a table as gamma_table() writes it.
gamma_from <- function(options, text) {
  if (identical(text, "estimate")) {
    if (is.null(options[["genotypes"]])) {
      abort_usage("{.code --metafounders estimate} needs {.code --genotypes}.")
    }
    return(TRUE)
  }
  if (grepl("\\.rds$", text, ignore.case = TRUE)) {
    return(read_fit(text))
  }
  table <- table_from(options, text, id = "row", text = "column")
  for (name in c("column", "gamma")) check_column(name, table, "metafounders", call = NULL)
  groups <- unique(c(table$row, table$column))
  cells <- cbind(match(table$row, groups), match(table$column, groups))
  pairs <- cbind(pmin(cells[, 1], cells[, 2]), pmax(cells[, 1], cells[, 2]))
  is_whole <- nrow(pairs) == choose(length(groups) + 1, 2) && anyDuplicated(pairs) == 0
  if (!is_whole || anyNA(groups) || !numbers(nrow(table))(table$gamma)) {
    abort_cubreed("file", c(
      "{.file {text}} needs one number for each group, and for each pair of groups.",
      i = "Write it as {.code cubreed fit} writes OUT.gamma.csv."
    ), call = NULL)
  }
  with_cells(matrix(0, length(groups), length(groups), dimnames = list(groups, groups)),
    cells, table$gamma
  )
}

gamma_table <- function(gamma) {
  at <- which(lower.tri(gamma, diag = TRUE), arr.ind = TRUE)
  data.frame(row = rownames(gamma)[at[, 1]], column = rownames(gamma)[at[, 2]], gamma = gamma[at])
}

marker_weights_from <- function(options, path) {
  table <- table_from(options, path, id = "marker")
  check_column("weight", table, "marker_weights", call = NULL)
  rlang::set_names(table[["weight"]], table[["marker"]])
}

# By set, in the file's order, the names of its markers. A marker with a blank set is in none.
marker_sets_from <- function(options, path) {
  table <- table_from(options, path, id = "marker", text = "set")
  if (all(is.na(table[["set"]]))) {
    abort_cubreed("file", "{.file {path}} puts no marker in a set.", call = NULL)
  }
  split(table[["marker"]], factor(table[["set"]], unique(table[["set"]])))
}

# The `sets` less the markers that the command has left out, and lists in OUT.dropped_genotypes.csv.
without_filtered <- function(sets, genotypes) {
  if (!is.null(sets)) {
    gone <- setdiff(dropped(genotypes)[["marker"]], genotypes$map$marker)
    lapply(sets, function(markers) markers[!markers %in% gone])
  }
}

# The matrices of --related, by name. `parsed` is from parse_formulas().
related_matrices <- function(options, parsed) {
  paths <- if (!is.null(options[["related"]])) split_pairs(options$related, "K=kinship.txt")
  parts <- as.list(Filter(function(part) part$kind == "related", formula_parts(parsed)))
  names(parts) <- vapply(parts, function(part) c(all.vars(part$matrix), "")[[1]], "")
  odd <- c(setdiff(names(parts), c(names(paths), "")), setdiff(names(paths), names(parts)))
  if (length(odd) > 0) {
    abort_usage("{.val {odd}} must be both in {.code --related}, as in K=kinship.txt, and in the
                 formula, as in {.code (1 | related(line, K))}.")
  }
  # Where the formula says whether a file has an inverse, the file's cells are passed as they are.
  Map(function(path, name) {
    with_options(read_grm, options, c("family_sep", "encoding", "threads"), path,
      inverse = if (!is.null(parts[[name]]$inverse)) FALSE
    )
  }, as.list(paths), names(paths))
}

# From a saved fit, a table as parameter_tables() writes it, or text such as "herd=1,residual=2 3".
variances_from <- function(options, text) {
  if (file.exists(text) || !grepl("=", text, fixed = TRUE)) {
    is_fit <- grepl("\\.rds$", text, ignore.case = TRUE)
    return(if (is_fit) read_fit(text) else read_variances(options, text))
  }
  given <- split_pairs(text, "genetic(id)=0.4,residual=0.6")
  values <- lapply(strsplit(given, "\\s+"), utils::type.convert, as.is = TRUE)
  if (!all(vapply(values, function(x) is.numeric(x) || all(is.na(x)), TRUE))) {
    abort_usage("The variances in {.val {text}} must be numbers.")
  }
  # Terms are named as R writes them, with its own spacing.
  respelt <- function(name) tryCatch(label_of(str2lang(name)), error = function(error) name)
  rlang::set_names(values, vapply(names(given), respelt, ""))
}

read_variances <- function(options, path) {
  refuse <- function(problem) {
    abort_cubreed("file", c(
      "{.file {path}} {problem}.",
      i = "Write it as {.code cubreed fit} writes OUT.covariances.csv."
    ), call = NULL)
  }
  table <- table_from(options, path, id = "term", text = c("row", "column"))
  estimate <- table[["estimate"]]
  if (is.null(estimate) || !(is.numeric(estimate) || all(is.na(estimate)))) {
    refuse("needs a column of numbers named estimate")
  }
  if (anyNA(table$term) || any(is.na(table$row) != is.na(table$column))) {
    refuse("needs a term on each line, and either both a row and a column or neither")
  }
  lapply(split(table, factor(table$term, unique(table$term))), function(own) {
    names <- unique(c(own$row, own$column))
    cells <- cbind(match(own$row, names), match(own$column, names))
    sorted <- cbind(pmin(cells[, 1], cells[, 2]), pmax(cells[, 1], cells[, 2]))
    is_repeated <- duplicated(sorted) & !duplicated(cbind(sorted, own$estimate))
    if (any(is_repeated) || (anyNA(names) && length(names) > 1)) {
      refuse(paste("has two values for one cell of", own$term[[1]]))
    }
    whole <- matrix(NA_real_, length(names), length(names), dimnames = list(names, names))
    if (anyNA(names)) own$estimate[[1]] else with_cells(whole, cells, as.numeric(own$estimate))
  })
}

# A fit's `covariances` and `correlations`, with a line for each cell of one triangle. The first can
# be read back, so it has the autocorrelations too, unless each trait has its own.
parameter_tables <- function(fit) {
  cells <- function(kind, diagonal) {
    by_term <- unlist(lapply(unname(fit$models), `[[`, kind), recursive = FALSE)
    data.table::rbindlist(Map(function(x, term) {
      at <- which(lower.tri(x$estimate, diagonal), arr.ind = TRUE)
      names <- rownames(x$estimate)
      c(
        list(term = rep(term, nrow(at)), row = names[at[, 1]], column = names[at[, 2]]),
        lapply(x[intersect(c("estimate", "sd", "lower", "upper"), names(x))], `[`, at)
      )
    }, by_term, names(by_term)))
  }
  are_apart <- length(fit$models) > 1
  autocorrelations <- data.table::rbindlist(lapply(fit$models, function(fitted) {
    own <- fitted$autocorrelations
    trait <- rep(if (are_apart) fitted$traits else NA_character_, nrow(own))
    list(term = own$term, row = trait, column = trait, estimate = own$estimate, sd = own$sd)
  }))
  tables <- list(
    covariances = rbind(cells("covariances", TRUE), if (!are_apart) autocorrelations, fill = TRUE),
    correlations = rbind(cells("correlations", FALSE), autocorrelations, fill = TRUE)
  )
  lapply(tables, as.data.frame)
}
