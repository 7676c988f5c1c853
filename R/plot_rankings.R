# The best individuals, or levels of a random term, with the errors of their predictions.

has_rankings <- function(fit) {
  nrow(fit$tables$breeding_values) + nrow(fit$tables$random_effects) > 0
}

# `chosen` keeps a table's rows for the panels that were asked for.
plot_rankings <- function(fit, term, top, chosen, call) {
  check_count(top, call = call)
  if (!has_rankings(fit)) abort_cubreed("argument", "This fit has nothing to rank.", call = call)
  table <- fit$tables$breeding_values
  effects <- fit$tables$random_effects
  if (is.null(term) && nrow(table) > 0) {
    table[c("level", "estimate", "sd")] <- list(table$id, table$gebv, sqrt(table$pev))
    label <- "Breeding value"
  } else {
    terms <- unique(effects$term)
    term <- term %||% c(intersect(fit$training$records[[1]]$subjects, terms), terms)[[1]]
    check_plotted_term(term, terms, "a random term of {.fn random_effects}", call)
    table <- effects[effects$term == term, ]
    label <- paste("Effect of", term)
  }
  table <- chosen(table)
  table <- table[order(table$trait, -table$estimate), ]
  table <- table[data.table::rowid(table$trait) <= top, ]
  table$place <- factor(seq_len(nrow(table)), rev(seq_len(nrow(table))))
  table$reach <- stats::qnorm(0.975) * table$sd
  interval <- ggplot2::aes(xmin = .data$estimate - .data$reach, xmax = .data$estimate + .data$reach)
  ggplot2::ggplot(table, ggplot2::aes(.data$estimate, .data$place)) +
    ggplot2::geom_vline(xintercept = 0, linetype = "dashed", colour = "grey40") +
    (if (!all(is.na(table$sd))) {
      ggplot2::geom_linerange(interval, colour = plot_colours[["pale"]], linewidth = 0.7)
    }) +
    ggplot2::geom_point(colour = plot_colours[["main"]], size = 1.4) +
    ggplot2::scale_y_discrete(NULL,
      labels = rlang::set_names(table$level, table$place),
      guide = ggplot2::guide_axis(check.overlap = TRUE)
    ) +
    ggplot2::facet_wrap("trait", ncol = min(4, nlevels(table$trait)), scales = "free") +
    ggplot2::labs(x = paste0(label, if (!all(is.na(table$sd))) ", with its 95% interval")) +
    plot_theme() +
    ggplot2::theme(panel.grid.major.y = ggplot2::element_blank())
}

check_plotted_term <- function(term, terms, expected, call) {
  if (!rlang::is_string(term) || !term %in% terms) {
    abort_cubreed("argument", c(
      paste0("{.arg term} must name ", expected, "."),
      i = if (length(terms) > 0) "This fit has {.val {some(terms, 20)}}." else "This fit has none."
    ), call = call)
  }
}
