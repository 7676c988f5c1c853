# The random terms of a mixed model (src/core/reml/model.h), from the records of its traits. Beside
# its layout (R/reml_layouts.R) and the `form` and `rank` of its covariance, a term has
#   parts    those of its grouping that are not plain factors, by label
#   columns  a table with a row for each `trait`, `role` and `column` of the design: its `name` in
#            covariances(), its `block`, and the `unit` that multiplies the engine's effects
#   cells    of its design: the `observation`, `column`, `level`, any `copy`, and `value`, from 1
#   cosines  of the angles between its columns
#   given    its covariance matrix in the engine's units, with NA for what is to be estimated

# The columns that one trait has in a term, in the order of its design for each role.
trait_columns <- function(trait, term, has_several_traits) {
  roles <- term_roles(term)
  design <- colnames(term$design)
  columns <- data.frame(trait = trait, role = rep(roles, each = length(design)), column = design)
  component <- join_names(
    if (length(roles) > 1) columns$role, if (!identical(design, "(Intercept)")) columns$column
  )
  columns$name <- join_names(if (has_several_traits || is.null(component)) trait, component)
  columns
}

# The names of a model's term's columns, without their traits.
column_components <- function(term, model) {
  columns <- term$columns
  if (model$has_several_traits) substring(columns$name, nchar(columns$trait) + 2) else columns$name
}

join_names <- function(...) {
  given <- Filter(Negate(is.null), list(...))
  if (length(given) > 0) do.call(paste, c(given, sep = ":"))
}

# The labels of the variables that give the term its roles, or "" for a term of plain factors.
term_roles <- function(term) {
  roles <- lapply(term$keys, names)
  if (length(roles) == 0) "" else roles[[which.max(lengths(roles))]]
}

# The residual as a term whose columns are the groups with their own variance.
residual_columns <- function(records, has_several_traits) {
  groups <- levels(records$residual_group)
  trait <- records$trait
  name <- join_names(if (has_several_traits || is.null(groups)) trait, groups)
  data.frame(trait = trait, role = "", column = groups %||% "", name = name)
}

# The columns of every term of these traits, by label.
term_columns <- function(records, has_several_traits = length(records) > 1) {
  labels <- unique(unlist(lapply(records, function(one) names(one$random))))
  columns <- lapply(rlang::set_names(as.character(labels)), function(label) {
    do.call(rbind, lapply(unname(with_term(records, label)), function(one) {
      trait_columns(one$trait, one$random[[label]], has_several_traits)
    }))
  })
  residual <- do.call(rbind, lapply(unname(records), residual_columns, has_several_traits))
  c(columns, list(residual = residual))
}

with_term <- function(records, label) {
  Filter(function(one) label %in% names(one$random), records)
}

# A table of places for each role of a term's records.
record_places <- function(term) {
  labels <- part_labels(term$parts)[part_kinds(term$parts) != "factor"]
  lapply(seq_along(term_roles(term)), function(role) {
    keys <- lapply(term$keys, function(part) part[[min(role, length(part))]])
    group <- if (!is.null(term$group)) list(.group = term$group)
    list2DF(c(rlang::set_names(keys, labels), group))
  })
}

# `traits` has each trait's `observation` numbers and its `scale`.
mixed_term <- function(label, columns, records, traits, relations, call) {
  records <- with_term(records, label)
  term <- shared_description(label, lapply(records, function(one) one$random[[label]]), call)
  places <- lapply(unname(records), function(one) record_places(one$random[[label]]))
  designs <- rep(lapply(unname(records), function(one) one$random[[label]]$design), lengths(places))
  observations <- rep(lapply(traits[names(records)], `[[`, "observation"), lengths(places))
  places <- unlist(places, recursive = FALSE)
  given <- as.data.frame(data.table::rbindlist(places, use.names = FALSE))
  layout <- term_layout(term, given, relations, call)
  cells <- design_cells(designs)
  cells$observation <- unlist(observations, use.names = FALSE)[cells$row]
  cells[c("level", "copy")] <- list(layout$level[cells$row], layout$copy[cells$row])
  # A column without records, as in a fold, is left out. The others' cells are made of order 1.
  used <- present_levels(cells$column)
  cells$column <- first_positions(used)[cells$column]
  squares <- c(sum_within(cells$value^2, cells$column)) / tabulate(cells$column)
  size <- sqrt(relation_size(term, relations) * squares)
  cells$value <- cells$value / size[cells$column]
  columns <- columns[used, ]
  columns$unit <- vapply(traits[columns$trait], `[[`, 0, "scale", USE.NAMES = FALSE) / size
  within <- if (term$form == "diag") paste(columns$role, columns$column) else rep(1, length(used))
  columns$block <- match(within, within)
  layout[c("level", "copy")] <- NULL
  term$cosines <- design_cosines(designs)[used, used, drop = FALSE]
  c(term, layout, list(columns = columns, cells = cells[names(cells) != "row"]))
}

# The cosines of the angles between the columns of the block-diagonal matrix of these `designs`.
design_cosines <- function(designs) {
  owner <- rep(seq_along(designs), vapply(designs, ncol, 0L))
  products <- diag(length(owner))
  for (k in seq_along(designs)) products[owner == k, owner == k] <- crossprod(designs[[k]])
  products / tcrossprod(sqrt(diagonal(products)))
}

shared_description <- function(label, terms, call) {
  forms <- lapply(Filter(function(x) ncol(x$design) > 1 || x$form != "us", terms), function(x) {
    x[c("form", "rank")]
  })
  if (length(unique(forms)) > 1) {
    abort_cubreed("formula", c(
      "Correlated traits must give {.field {label}} the same form of covariance.",
      x = "They have {.code {unique(vapply(terms, `[[`, '', 'written'))}}."
    ), call = call)
  }
  parts <- terms[[1]]$parts
  labels <- replace(part_labels(parts), part_kinds(parts) == "factor", ".group")
  c(c(forms, list(list(form = "us")))[[1]], list(
    label = label, label_order = unique(labels), kinds = part_kinds(parts),
    parts = rlang::set_names(parts, labels)[labels != ".group"]
  ))
}

# The cells that are not zero in the block-diagonal matrix of these `designs`.
design_cells <- function(designs) {
  before <- function(sizes) cumsum(sizes) - sizes
  cells <- Map(function(design, rows, columns) {
    own <- dense_cells(design)
    list(row = rows + own$row, column = columns + own$column, value = own$value)
  }, designs, before(vapply(designs, nrow, 0L)), before(vapply(designs, ncol, 0L)))
  as.list(data.table::rbindlist(cells))
}

# `record` numbers the record of each observation.
mixed_residual <- function(columns, records, traits, record) {
  cells <- as.list(data.table::rbindlist(Map(function(one, trait) {
    group <- as.integer(one$residual_group %||% rep(1L, length(one$row)))
    list(
      observation = trait$observation, column = which(columns$trait == one$trait)[group],
      level = record[trait$observation], value = sqrt(mean(one$weight) / one$weight)
    )
  }, records, traits)))
  unit <- unlist(Map(function(one, trait) trait$scale * sqrt(mean(one$weight)), records, traits))
  columns$unit <- unname(unit[columns$trait])
  used <- present_levels(cells$column)
  columns <- columns[used, ]
  columns$block <- match(columns$column, columns$column)
  cells$column <- first_positions(used)[cells$column]
  list(
    label = "residual", form = "us", parts = list(), columns = columns, cells = cells,
    places = list2DF(nrow = max(record))
  )
}

# Adds what is `given` of the term's covariance, in the traits' units. Independent levels say
# nothing of the covariance of two columns that no level has both of: `is_informed` is then false,
# and columns that are not linked through others either go in separate blocks.
with_given_covariance <- function(term, given) {
  columns <- term$columns
  count <- nrow(columns)
  at <- match(columns$name, rownames(given))
  known <- (given %||% matrix(NA_real_))[at, at, drop = FALSE]
  term$given <- unname(known) / tcrossprod(columns$unit)
  term$is_informed <- same_block(columns$block)
  if (length(term$parts) == 0 && term$form %in% c("us", "diag") && anyDuplicated(columns$block)) {
    has <- matrix(0, nrow(term$places), count)
    has[cbind(term$cells$level, term$cells$column)] <- 1
    term$is_informed <- term$is_informed & crossprod(has) > 0
    linked <- term$is_informed | (!is.na(term$given) & term$given != 0)
    for (step in seq_len(ceiling(log2(count)))) linked <- crossprod(linked) > 0
    term$columns$block <- max.col(linked, "first")
  }
  term
}

same_block <- function(block) {
  outer(block, block, `==`)
}

# The term as cpp_plan_solvers() takes it. `matrix` numbers its dense relation.
engine_term <- function(term, matrix) {
  cells <- term$cells
  count <- nrow(term$columns)
  group <- term$copies$.group %||% character(max(1, NROW(term$copies)))
  block <- c(outer(term$columns$block, count * (match(group, group) - 1L), `+`))
  sorted <- order(cells$observation, method = "radix")
  list(
    columns = length(block), levels = nrow(term$places), block = match(block, unique(block)) - 1L,
    observation = cells$observation[sorted] - 1L, level = cells$level[sorted] - 1L,
    column = (cells$column + count * ((cells$copy %||% 1L) - 1L))[sorted] - 1L,
    value = cells$value[sorted], root = term$root[c("row", "column", "value")],
    matrix = if (!is.na(matrix)) matrix - 1L, has_markers = term$has_markers,
    metafounders = term$root[["share"]]
  )
}
