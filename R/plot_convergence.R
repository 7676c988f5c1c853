# `chosen()` keeps the rows of the traits that were asked for. Correlated traits share one solve,
# and so one panel.
plot_convergence <- function(fit, chosen, call) {
  models <- Filter(function(fitted) !is.null(fitted[["convergence"]]), fit[["models"]])
  if (length(models) == 0) {
    abort_cubreed("argument", c(
      "This fit has no residuals by iteration to plot, since the iterative solver did not make it.",
      i = if (inherits(fit, "cubreed_bayes")) "{.code plot(fit, \"traces\")} shows its chains."
    ), call = call)
  }
  table <- chosen(do.call(rbind, lapply(models, convergence_table)))
  table <- table[!duplicated(table[c("model", "iteration")]), ]
  table$model <- factor(table$model, unique(table$model))
  ggplot2::ggplot(table, ggplot2::aes(.data$iteration, .data$residual)) +
    ggplot2::geom_hline(ggplot2::aes(yintercept = .data$tolerance),
      table[!duplicated(table$model), ],
      linetype = "dashed", colour = "grey40"
    ) +
    ggplot2::geom_line(data = table[table$iterations > 0, ], colour = plot_colours[["main"]]) +
    ggplot2::geom_point(
      data = table[table$iteration == table$iterations, ], colour = plot_colours[["accent"]]
    ) +
    ggplot2::scale_y_log10() +
    ggplot2::facet_wrap("model", scales = "free_x") +
    ggplot2::labs(x = "Iteration", y = "Relative residual") +
    plot_theme()
}

# A row for each trait and iteration. A residual of zero has no place on the plot's scale.
convergence_table <- function(fitted) {
  convergence <- fitted$convergence
  residual <- pmax(c(convergence$history, convergence$residual), .Machine$double.eps)
  data.frame(
    trait = rep(fitted$traits, each = length(residual)), model = toString(fitted$traits),
    iteration = seq_along(residual) - 1, residual, convergence[c("iterations", "tolerance")]
  )
}
