# A field's residuals, and its fitted spatial trend, plot by plot.

# A row for each `trait`, `layer` and record, with its `trial`, `row`, `column` and `value`, and the
# names of the two directions.
field_table <- function(fit, data, positions, call) {
  fitted <- record_table(fit, call)
  given <- if (!is.null(data) || !is.null(positions)) given_places(fit, data, positions, call)
  tables <- lapply(fit$training$records, function(records) {
    places <- if (is.null(given)) term_places(records) else given[records$row, ]
    if (!is.null(places)) field_layers(records, places, fitted, fit$tables$random_effects)
  })
  tables <- Filter(Negate(is.null), tables)
  if (length(tables) == 0) {
    abort_cubreed("argument", c(
      "The fit does not say where its plots are: it has no {.fn ar1} terms in two directions.",
      i = "Give {.arg data}, and its columns as {.code positions = c(\"row\", \"column\")}."
    ), call = call)
  }
  stack_traits(tables)
}

field_layers <- function(records, places, fitted, effects) {
  own <- of_trait(fitted, records$trait)
  layers <- list(Residual = own$.resid[match(records$row, own$row)])
  trend <- spatial_trend(records, of_trait(effects, records$trait))
  # The level of a smooth trend can hardly be told from the trial's own mean.
  if (!is.null(trend)) layers[["Spatial trend"]] <- trend - stats::ave(trend, places[[3]])
  layers <- lapply(layers, function(value) {
    list(trial = places[[3]], row = places[[1]], column = places[[2]], value = value)
  })
  data.frame(data.table::rbindlist(layers, idcol = "layer"),
    row_name = names(places)[[1]], column_name = names(places)[[2]]
  )
}

# The row, the column and the trial of each row of `data`.
given_places <- function(fit, data, positions, call) {
  check_class(data, "data.frame", "the data frame that was fitted", call = call)
  if (!is.character(positions) || !length(positions) %in% 2:3) {
    abort_argument(positions, "the names of a row, a column and any trial", "positions", call)
  }
  columns <- vapply(positions, function(name) {
    find_column(name, data, "data", "positions", call)
  }, "")
  for (records in fit$training$records) check_fitted_rows(data, records, call)
  places <- lapply(columns[1:2], function(name) field_positions(data[[name]], name, call))
  trial <- if (length(columns) == 3) factor(data[[columns[[3]]]]) else factor(character(nrow(data)))
  rlang::set_names(data.frame(places[[1]], places[[2]], trial), c(columns[1:2], "trial"))
}

# Plots need have no IDs, so their rows are known by the trait and its fixed effects.
check_fitted_rows <- function(data, records, call) {
  is_same <- function(name) {
    given <- plain_values(data[[name]], call)
    is.matrix(given) ||
      identical(as.character(given[records$row]), as.character(records$frame[[name]]))
  }
  shared <- intersect(names(records$frame), names(data))
  if (nrow(data) != source_rows(records) || !all(vapply(shared, is_same, TRUE))) {
    abort_cubreed("records", c(
      "{.arg data} does not have the fit's records, in their order.",
      i = "Give the very table that was fitted."
    ), call = call)
  }
}

# The terms of a field: intercepts, whose groupings have autoregressions and no relation.
field_terms <- function(records) {
  Filter(function(term) {
    kinds <- part_kinds(term$parts)
    identical(term$left, 1) && any(kinds == "ar1") && all(kinds %in% c("ar1", "factor"))
  }, records[["random"]])
}

# As given_places(), for each record, or NULL if the terms do not have two directions.
term_places <- function(records) {
  terms <- unname(field_terms(records))
  keys <- unlist(unlist(lapply(terms, function(term) unname(term$keys)), FALSE), FALSE)
  keys <- keys[!duplicated(names(keys))]
  if (length(keys) == 2) {
    groups <- Filter(Negate(is.null), lapply(terms, `[[`, "group"))
    list2DF(c(keys, list(trial = c(groups, list(factor(character(length(records$row)))))[[1]])))
  }
}

# By record, the sum of the field's terms in a trait's random `effects`; or NULL.
spatial_trend <- function(records, effects) {
  terms <- field_terms(records)
  Reduce(`+`, Map(function(term, label) {
    is_factor <- part_kinds(term$parts) == "factor"
    parts <- rep(list(term$group), length(is_factor))
    parts[!is_factor] <- lapply(term$keys, `[[`, 1)
    level <- do.call(paste, c(parts[!is_factor | cumsum(is_factor) == 1], sep = ":"))
    own <- effects[effects$term == label, ]
    own$estimate[match(level, own$level)]
  }, terms, names(terms)))
}

plot_field <- function(table) {
  table <- plot_means(table)
  has_traits <- nlevels(table$trait) > 1
  if (has_traits) {
    residuals <- table[table$layer == "Residual", ]
    spread <- c(tapply(residuals$value, residuals$trait, stats::sd))
    table$value <- table$value / replace(spread, !(spread > 0) %in% TRUE, 1)[table$trait]
  }
  fields <- data.table::uniqueN(table[c("trait", "trial")])
  has_trials <- !identical(unique(as.character(table$trial)), "")
  # Each of several fields has its trend below its residuals.
  is_paired <- fields > 1 && any(table$layer != "Residual")
  whole <- function(limits) unique(round(pretty(limits)))
  ggplot2::ggplot(table, ggplot2::aes(.data$column, .data$row, fill = .data$value)) +
    ggplot2::geom_tile(width = 1, height = 1) +
    diverging_fill(if (has_traits) "Standard\ndeviations" else levels(table$trait),
      max(abs(table$value), .Machine$double.eps)
    ) +
    ggplot2::scale_x_continuous(table$column_name[[1]], whole, expand = c(0, 0)) +
    ggplot2::scale_y_continuous(table$row_name[[1]], whole, expand = c(0, 0)) +
    ggplot2::facet_wrap(c(if (has_traits) "trait", if (has_trials) "trial", "layer"),
      nrow = if (is_paired) 2 * ceiling(fields / 6), dir = if (is_paired) "v" else "h",
      scales = "free", labeller = function(labels) ggplot2::label_value(labels, FALSE)
    ) +
    plot_theme() +
    ggplot2::theme(
      panel.grid.major = ggplot2::element_blank(),
      panel.background = ggplot2::element_rect(fill = "grey25")
    )
}

# One row for each plot, which is the mean of its records.
plot_means <- function(table) {
  is_placed <- stats::complete.cases(table[c("trial", "row", "column")])
  if (!all(is_placed)) {
    inform_cubreed("records", "{counted(sum(!is_placed & table$layer == 'Residual'), 'record')}
                               without a position cannot be shown.")
  }
  table <- table[is_placed, ]
  if (nrow(table) == 0) abort_cubreed("argument", "There is nothing to plot.", call = NULL)
  place <- table[c("trait", "layer", "trial", "row", "column")]
  plot <- data.table::frankv(place, ties.method = "dense")
  if (anyDuplicated(plot) > 0) {
    inform_cubreed("records", c(
      "Some plots have several records, so their mean is shown.",
      i = "If they are in different trials, name that column third in {.arg positions}."
    ))
  }
  table$value <- (c(rowsum(table$value, plot)) / tabulate(plot))[plot]
  table[!duplicated(plot), ]
}
