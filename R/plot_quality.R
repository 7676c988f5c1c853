#' Plot the quality of genotypes
#'
#' `"figures"` shows how each figure of the [summary][genotypes] varies. `"individuals"` shows
#' each one's heterozygosity against its call rate, and names the ten that lie furthest out: a
#' failed sample is to the left, and a mixed one above the rest.
#'
#' @param x A `summary()` of [genotypes].
#' @param what `"figures"` or `"individuals"`.
#' @param ... Must be empty.
#' @returns A ggplot.
#' @export
#' @examples
#' quality <- summary(simulate_population(200, 1000, missing_rate = 0.02, seed = 1)$genotypes)
#' plot(quality)
#' plot(quality, "individuals")
plot.cubreed_genotypes_summary <- function(x, what = "figures", ...) {
  check_no_dots(...)
  check_choice(what, c("figures", if (has_heterozygosity(x)) "individuals"))
  if (what == "individuals") {
    return(plot_individual_quality(x$individuals))
  }
  figures <- lapply(quality_figures(x), function(values) values[!is.na(values)])
  varies <- vapply(figures, function(values) any(values != values[[1]]), TRUE)
  table <- utils::stack(figures[varies | !any(varies)])
  ggplot2::ggplot(table, ggplot2::aes(.data$values)) +
    ggplot2::geom_histogram(bins = 30, fill = plot_colours[["main"]]) +
    ggplot2::facet_wrap("ind", scales = "free") +
    ggplot2::labs(x = NULL, y = "Number") +
    plot_theme()
}

has_heterozygosity <- function(quality) {
  !all(is.na(quality$individuals[["heterozygosity"]]))
}

plot_individual_quality <- function(table) {
  table <- table[!is.na(table$heterozygosity), ]
  distance <- function(x) abs(x - stats::median(x)) / max(stats::mad(x), 0.005)
  far <- pmax(distance(table$call_rate), distance(table$heterozygosity))
  named <- table[utils::head(order(-far), min(10, sum(far > 4))), ]
  ggplot2::ggplot(table, ggplot2::aes(.data$call_rate, .data$heterozygosity)) +
    ggplot2::geom_point(colour = plot_colours[["main"]], size = 1.3, alpha = 0.6) +
    ggplot2::geom_text(ggplot2::aes(label = .data$id), named,
      size = 3, vjust = -0.7, hjust = "inward", check_overlap = TRUE
    ) +
    ggplot2::scale_y_continuous(expand = ggplot2::expansion(0.08)) +
    ggplot2::expand_limits(x = c(0.95, 1)) +
    ggplot2::labs(x = "Call rate", y = "Heterozygosity") +
    plot_theme()
}
