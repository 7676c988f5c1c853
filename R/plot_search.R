#' Plot a plan, a frontier or a search
#'
#' A plan of matings shows who mates whom, coloured by the progeny's inbreeding, with the parents in
#' order of use. A choice of parents shows their contributions. A frontier shows the merit at each
#' limit on coancestry, and a search its best and mean fitness.
#'
#' @param x A result of [plan_matings()], [select_parents()], [mating_frontier()] or [evolve()].
#' @param what For a plan, `"matings"` or `"contributions"`. By default the first, if it has any.
#' @param ... Must be empty.
#' @returns A ggplot.
#' @export
#' @examples
#' herd <- simulate_population(100, 500, seed = 1)
#' plan <- plan_matings(herd$phenotypes, grm(herd$genotypes, threads = 2), 20,
#'   merit = "true_value", delta_f = 0.03, seed = 1, threads = 2
#' )
#' plot(plan)
plot.cubreed_plan <- function(x, what = NULL, ...) {
  check_no_dots(...)
  check_plan(x)
  choices <- intersect(c("matings", "contributions"), names(x))
  what <- what %||% choices[[1]]
  check_choice(what, choices)
  plot <- if (what == "matings") plot_matings(x) else plot_contributions(x$contributions)
  plot +
    ggplot2::labs(subtitle = sprintf("Merit %.4g, coancestry %.3g", x$merit, x$coancestry)) +
    plot_theme() +
    ggplot2::theme(axis.text.x = ggplot2::element_text(angle = 90, hjust = 1, vjust = 0.5))
}

# IDs are left off an axis that has too many to read.
id_axis <- function(scale, name, ids) {
  scale(paste0(name, " (", big_number(length(ids)), ")"), breaks = if (length(ids) <= 50) ids)
}

plot_matings <- function(plan) {
  matings <- plan$matings
  matings$sire <- factor(matings$sire, rev(intersect(plan$contributions$id, matings$sire)))
  matings$dam <- factor(matings$dam, unique(matings$dam[order(-as.integer(matings$sire))]))
  matings$times <- stats::ave(matings$merit, matings$sire, matings$dam, FUN = length)
  names <- if (is.null(plan$contributions$sex)) c("Parents", "Mates") else c("Sires", "Dams")
  ggplot2::ggplot(unique(matings), ggplot2::aes(.data$dam, .data$sire)) +
    ggplot2::geom_point(ggplot2::aes(colour = .data$inbreeding, size = .data$times), shape = 15) +
    id_axis(ggplot2::scale_x_discrete, names[[2]], levels(matings$dam)) +
    id_axis(ggplot2::scale_y_discrete, names[[1]], levels(matings$sire)) +
    ggplot2::scale_colour_viridis_c("Inbreeding", end = 0.9) +
    ggplot2::scale_size_area("Matings",
      max_size = min(6, 2.5 * sqrt(max(matings$times))),
      breaks = unique(round(pretty(matings$times))),
      guide = if (max(matings$times) == 1) "none" else "legend"
    )
}

plot_contributions <- function(parents) {
  parents$id <- factor(parents$id, parents$id)
  bars <- if (is.null(parents$sex)) {
    ggplot2::geom_col(fill = plot_colours[["main"]])
  } else {
    list(
      ggplot2::geom_col(ggplot2::aes(fill = .data$sex)),
      ggplot2::scale_fill_manual(
        "Sex", values = c(F = plot_colours[["accent"]], M = plot_colours[["main"]])
      )
    )
  }
  ggplot2::ggplot(parents, ggplot2::aes(.data$id, .data$contribution)) +
    bars +
    id_axis(ggplot2::scale_x_discrete, "Parents", levels(parents$id)) +
    ggplot2::labs(y = "Contribution")
}

#' @rdname plot.cubreed_plan
#' @export
plot.cubreed_frontier <- function(x, ...) {
  check_no_dots(...)
  if (all(is.na(x$merit))) {
    abort_cubreed("infeasible", "There is nothing to plot: none of the limits can be met.")
  }
  met <- as.data.frame(x)[!is.na(x$merit), ]
  plot_pair(met$max_coancestry, list(Plan = met$merit, "Upper bound" = met$bound)) +
    ggplot2::geom_point(data = function(table) table[table$line == "Plan", ], show.legend = FALSE) +
    ggplot2::labs(x = "Limit on coancestry", y = "Merit")
}

#' @rdname plot.cubreed_plan
#' @export
plot.cubreed_evolution <- function(x, ...) {
  check_no_dots(...)
  plot_pair(x$history$generation, list(Best = x$history$best, Mean = x$history$mean)) +
    ggplot2::geom_point(
      data = function(table) table[table$x == max(table$x), ], show.legend = FALSE
    ) +
    ggplot2::labs(x = "Generation", y = "Fitness")
}

# Plots the two named vectors of `lines` against `x`: the first solid, and the second dashed.
plot_pair <- function(x, lines) {
  table <- data.frame(
    x = x, y = unlist(lines, use.names = FALSE),
    line = factor(rep(names(lines), each = length(x)), names(lines))
  )
  ggplot2::ggplot(table, ggplot2::aes(.data$x, .data$y, colour = .data$line)) +
    (if (length(x) > 1) ggplot2::geom_line(ggplot2::aes(linetype = .data$line))) +
    ggplot2::scale_colour_manual(NULL, values = unname(plot_colours[c("main", "accent")])) +
    ggplot2::scale_linetype_manual(NULL, values = c("solid", "dashed")) +
    plot_theme()
}
