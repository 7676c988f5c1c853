# The correlations among one term's columns, as the lower triangle of a matrix.

plot_correlations <- function(fit, term, traits, call) {
  fit <- current_blup_fit(fit, "x", call)
  check_trait_names(traits, names(fit$traits), "traits", call)
  terms <- unique(unlist(lapply(fit$models, function(fitted) {
    names(Filter(function(x) nrow(x$estimate) > 1, fitted$correlations))
  })))
  # Genetic terms come first, and are those that random_effects() lacks.
  genetic <- setdiff(terms, c(fit$tables$random_effects$term, "residual"))
  if (length(terms) > 0) term <- term %||% c(genetic, terms)[[1]]
  if (!is.null(term)) check_plotted_term(term, terms, "a term with several columns", call)
  table <- do.call(rbind, lapply(fit$models, correlation_cells, term, traits, length(fit$traits)))
  if (NROW(table) == 0) {
    abort_cubreed("argument", c(
      "There are no correlations to plot.",
      i = "They come from {.code correlated = TRUE}, or a term such as
           {.code (0 + env | genetic(id))}."
    ), call = call)
  }
  side <- max(as.integer(table$column))
  figures <- ggplot2::aes(label = .data$label, colour = I(.data$ink))
  table$label <- sprintf("%.2f", table$estimate)
  has_sd <- !is.na(table$sd) & side < 10
  table$label[has_sd] <- sprintf("%s\n(%.2f)", table$label, table$sd)[has_sd]
  table$ink <- ifelse((table$estimate < -0.7) %in% TRUE, "white", "black")
  errors <- sub("^(.)", "\\U\\1", error_name(fit), perl = TRUE)
  ggplot2::ggplot(table, ggplot2::aes(.data$column, .data$row)) +
    ggplot2::geom_tile(ggplot2::aes(fill = pmax(-1, pmin(1, .data$estimate))), colour = "white") +
    (if (side < 16) ggplot2::geom_text(figures, size = if (side < 6) 3.6 else 2.8)) +
    diverging_fill("Correlation", 1) +
    ggplot2::scale_x_discrete(NULL, guide = ggplot2::guide_axis(angle = if (side > 4) 45 else 0)) +
    ggplot2::scale_y_discrete(NULL, limits = rev) +
    ggplot2::facet_wrap("panel", scales = "free") +
    ggplot2::labs(caption = if (any(has_sd)) paste(errors, "are in brackets.")) +
    plot_theme() +
    ggplot2::theme(panel.grid.major = ggplot2::element_blank())
}

# The cells of one of `fit$models`, for the chosen `traits` of a fit that has `count` of them.
correlation_cells <- function(fitted, term, traits, count) {
  own <- if (!is.null(term)) fitted$correlations[[term]]
  names <- as.character(rownames(own$estimate))
  is_chosen <- lapply(intersect(traits %||% fitted$traits, fitted$traits), function(trait) {
    count == 1 | names == trait | startsWith(names, paste0(trait, ":"))
  })
  kept <- which(Reduce(`|`, is_chosen, logical(length(names))))
  if (length(kept) < 2) {
    return(NULL)
  }
  cells <- t(utils::combn(kept, 2))[, 2:1, drop = FALSE]
  data.frame(
    panel = if (length(fitted$traits) > 1) term else paste0(fitted$traits, ": ", term),
    row = factor(names[cells[, 1]], names[kept]), column = factor(names[cells[, 2]], names[kept]),
    estimate = own$estimate[cells], sd = own$sd[cells]
  )
}
