#' Plot principal components
#'
#' Shows each individual's scores on two components. Breeds and families appear as clusters.
#'
#' @param x A result of [principal_components()].
#' @param components The numbers of the two components to show.
#' @param colour A group or a number for each individual, such as its breed: in the order of the
#'   relationship matrix, or named by ID.
#' @param ... Must be empty.
#' @returns A ggplot.
#' @export
#' @examples
#' pigs <- simulate_population(200, 500, breeds = 3, crossbreds = 60, seed = 1)
#' components <- principal_components(grm(pigs$genotypes, threads = 2), threads = 2)
#' plot(components, colour = pigs$phenotypes$breed)
plot.cubreed_components <- function(x, components = 1:2, ..., colour = NULL) {
  check_no_dots(...)
  count <- nrow(x$variance)
  if (!is.numeric(components) || length(components) != 2 || !all(components %in% seq_len(count))) {
    expected <- paste("two of the", counted(count, "component"))
    abort_argument(components, expected, "components", environment())
  }
  table <- data.frame(x = x$scores[[components[[1]] + 1]], y = x$scores[[components[[2]] + 1]])
  labels <- sprintf("%s (%.1f%%)", x$variance$component, 100 * x$variance$share)[components]
  points <- if (is.null(colour)) {
    ggplot2::geom_point(colour = plot_colours[["main"]], size = 1.2, alpha = 0.6)
  } else {
    table$colour <- by_individual(colour, x$scores$id)
    ggplot2::geom_point(ggplot2::aes(colour = .data$colour), size = 1.2, alpha = 0.8)
  }
  ggplot2::ggplot(table, ggplot2::aes(.data$x, .data$y)) +
    points +
    ggplot2::labs(x = labels[[1]], y = labels[[2]]) +
    (if (!is.null(colour)) ggplot2::labs(colour = NULL)) +
    plot_theme()
}

by_individual <- function(colour, ids, call = caller_env()) {
  is_named <- !is.null(names(colour))
  fits <- if (is_named) all(ids %in% names(colour)) else length(colour) == length(ids)
  if (!is.atomic(colour) || !fits) {
    expected <- paste("a value for each of the", counted(length(ids), "individual"))
    abort_argument(colour, expected, "colour", call)
  }
  unname(if (is_named) colour[ids] else colour)
}
