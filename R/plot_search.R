#' Plot a plan, a frontier or a search
#'
#' A plan's `"matings"` have a row for each sire, and a point for each of his mates at the merit of
#' their progeny, coloured by its inbreeding. Its `"contributions"` name the most used parents. Each
#' shows up to 40 rows. A frontier shows the merit at each limit on coancestry, and a search its
#' best and mean fitness.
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
  plot <- if (what == "matings") plot_matings(x) else plot_contributions(x)
  plot +
    ggplot2::labs(subtitle = sprintf("Merit %.4g, coancestry %.3g", x$merit, x$coancestry)) +
    plot_theme()
}

# More rows than this could not be read.
most_named <- 40

# The mates are named too, where there is room.
plot_matings <- function(plan) {
  matings <- plan$matings[c("sire", "dam", "merit", "inbreeding")]
  if (!has_pools(plan) && !has_sexes(plan)) {
    rank <- lapply(matings[c("sire", "dam")], match, plan$contributions$id)
    is_turned <- rank$dam < rank$sire
    matings[is_turned, c("sire", "dam")] <- matings[is_turned, c("dam", "sire")]
  }
  counts <- table(factor(matings$sire, intersect(plan$contributions$id, matings$sire)))
  named <- utils::head(names(counts), most_named)
  matings$sire <- factor(
    matings$sire, rev(named), rev(sprintf("%s (%d)", named, counts[seq_along(named)]))
  )
  shown <- matings[!is.na(matings$sire), ]
  noun <- if (has_sexes(plan)) c("sire", "mating") else c("parent", "cross")
  ggplot2::ggplot(shown, ggplot2::aes(.data$merit, .data$sire)) +
    ggplot2::geom_point(ggplot2::aes(colour = .data$inbreeding), size = 2.4, alpha = 0.85) +
    ggplot2::geom_vline(xintercept = plan$merit, linetype = "dashed", colour = "grey40") +
    (if (nrow(matings) <= most_named) {
      ggplot2::geom_text(
        ggplot2::aes(label = .data$dam), size = 2.7, vjust = -1, check_overlap = TRUE
      )
    }) +
    ggplot2::scale_x_continuous(expand = ggplot2::expansion(0.08)) +
    ggplot2::scale_colour_viridis_c("Progeny's\ninbreeding", end = 0.9) +
    ggplot2::labs(
      x = "Expected merit of the progeny; the line is the plan's mean",
      y = if (has_sexes(plan)) "Sire (matings)" else "Parent (crosses)",
      caption = if (length(counts) > most_named) {
        paste(
          "Not shown:", counted(nrow(matings) - nrow(shown), noun[[2]]), "of",
          counted(length(counts) - most_named, paste("other", noun[[1]]))
        )
      }
    )
}

plot_contributions <- function(plan) {
  parents <- utils::head(plan$contributions, most_named)
  rest <- utils::tail(plan$contributions$contribution, -most_named)
  caption <- if (length(rest) > 0) {
    others <- counted(length(rest), "other parent")
    sprintf("Not shown: %s, with %.0f%% in all", others, 100 * sum(rest))
  }
  parents$id <- factor(parents$id, rev(parents$id))
  parents$side <- if (has_sexes(plan)) {
    factor(parents$sex, c("M", "F"), c("Sires", "Dams"))
  } else {
    plan_pools(plan)[seq_len(nrow(parents))]
  }
  bars <- if (is.null(parents[["side"]])) {
    ggplot2::geom_col(fill = plot_colours[["main"]])
  } else {
    list(
      ggplot2::geom_col(ggplot2::aes(fill = .data$side)),
      ggplot2::scale_fill_manual(NULL, values = unname(plot_colours[c("main", "accent")]))
    )
  }
  ggplot2::ggplot(parents, ggplot2::aes(.data$id, .data$contribution)) +
    bars +
    ggplot2::scale_y_continuous(labels = function(x) paste0(100 * x, "%")) +
    ggplot2::coord_flip() +
    ggplot2::labs(x = NULL, y = "Share of the next generation's genes", caption = caption)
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
