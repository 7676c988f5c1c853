#' Plot a fit
#'
#' Like every plot in cubreed, these are ggplot2 objects: print one to draw it, add layers or a
#' theme with `+`, and save it with [ggplot2::ggsave()].
#'
#' Chromosomes go by number and then by name, and markers with no place on the map come last. With
#' no map at all, markers are in the order of the genotypes.
#'
#' @section Kinds of plot:
#' * `"effects"`, `"inclusion"`: each marker's, along the genome. A fit without markers shows its
#'   `"rankings"` by default, or failing that its `"fitted"` values.
#' * `"traces"`: a Bayesian fit's chains. Those of correlations go with the first of their model's
#'   traits.
#' * `"convergence"`: the iterative solver's relative residual by iteration, and its tolerance.
#' * `"fitted"`: the records against their fitted values.
#' * `"rankings"`: the `top` breeding values, each with 1.96 standard errors of prediction either
#'   way. With `term`, or without a genetic term, it ranks the levels of a random term.
#' * `"correlations"`: the genetic correlations of traits or environments, from [correlations()],
#'   with their standard errors or posterior standard deviations. `term` names another term, or
#'   `"residual"`.
#' * `"field"`: each plot's residual in its place, by trial, beside any fitted spatial trend less
#'   its mean in the trial. The places are those of the formula's `ar1()` terms, or else give `data`
#'   and `positions`. A plot without a record is dark grey. Several traits are each shown in
#'   standard deviations of their residuals.
#'
#' @param x A fit, or a result of [window_variances()] or [cross_validate()].
#' @param what For a fit, one of the kinds below. For windows: their `"share"`, `"inclusion"` or
#'   `"above_average"`.
#' @param traits The traits to show. By default, all.
#' @param components The components to show, where effects have them. By default, all.
#' @param term A random term, named as in [covariances()].
#' @param top How many to rank in each panel.
#' @param data The data that the fit was made from.
#' @param positions The names of its columns with each plot's row, its column and, if there are
#'   several, its trial: as in `c("row", "column", "trial")`.
#' @param ... Must be empty.
#' @returns A ggplot.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ sex, herd$phenotypes, herd$genotypes,
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' plot(fit, "inclusion")
#' plot(window_variances(fit, bp = 1e7, threads = 2))
#' plot(fit, "rankings", top = 20)
plot.cubreed_fit <- function(x, what = "effects", ..., traits = NULL, components = NULL,
                             term = NULL, top = 30, data = NULL, positions = NULL) {
  check_no_dots(...)
  check_fit(x)
  x <- current_fit(x)
  call <- environment()
  if (missing(what) && is.null(x$map)) what <- if (has_rankings(x)) "rankings" else "fitted"
  check_choice(what, names(plot_options))
  check_plot_options(what, names(match.call()), call)
  if (what %in% c("inclusion", "traces")) check_bayes_fit(x)
  if (what %in% c("effects", "inclusion")) check_has_markers(x)
  chosen <- function(table) pick_panels(table, traits, components, call)
  markers <- x$tables$marker_effects
  switch(what,
    effects = plot_genome(chosen(markers), "effect", "Effect of one allele"),
    inclusion = plot_genome(chosen(markers), "inclusion", "Chance of an effect", 1),
    traces = plot_traces(chosen(trace_table(x))),
    convergence = plot_convergence(x, chosen, call),
    fitted = plot_agreement(chosen(fitted_table(x, call)), "Fitted value", "Record, or its class"),
    rankings = plot_rankings(x, term, top, chosen, call),
    correlations = plot_correlations(x, term, traits, call),
    field = plot_field(chosen(field_table(x, data, positions, call)))
  )
}

# The options that each kind of plot takes, beside `traits`.
plot_options <- list(
  effects = "components", inclusion = "components", traces = NULL, fitted = NULL,
  rankings = c("components", "term", "top"), correlations = "term", field = c("data", "positions"),
  convergence = NULL
)

check_plot_options <- function(what, given, call) {
  unused <- setdiff(intersect(given, unlist(plot_options)), plot_options[[what]])
  if (length(unused) > 0) {
    abort_cubreed("argument", "A plot of {.val {what}} does not take {.arg {unused}}.", call = call)
  }
}

#' @rdname plot.cubreed_fit
#' @export
plot.cubreed_windows <- function(x, what = "share", ..., traits = NULL, components = NULL) {
  check_no_dots(...)
  labels <- c(
    share = "Share of the genetic variance", inclusion = "Chance of an effect",
    above_average = "Chance of a share above the average"
  )
  check_choice(what, names(labels))
  lacking <- setdiff(c("trait", "chromosome", "start", "end", what), names(x))
  if (length(lacking) > 0) abort_cubreed("argument", "{.arg x} has lost {.field {lacking}}.")
  table <- pick_panels(as.data.frame(x), traits, components)
  table$position <- (table$start + table$end) / 2
  plot_genome(table, what, labels[[what]], if (what != "share") 1, "Window")
}

#' @rdname plot.cubreed_fit
#' @export
plot.cubreed_validation <- function(x, ..., traits = NULL) {
  check_no_dots(...)
  table <- x$predictions[x$predictions$round == 1, ]
  # A few groups, such as environments, each have a panel.
  table$component <- if (length(unique(table[["group"]])) <= 12) table[["group"]]
  table <- pick_panels(table, traits, NULL)
  gebv <- table[["gebv_within"]] %||% table$gebv
  table[c("x", "y", "same_scale")] <- list(gebv, table$observed, TRUE)
  plot_agreement(table, "Breeding value, from the other folds", "Record less other effects")
}

# Keeps the rows of the chosen `traits`, and makes `trait` a factor so that panels keep their order.
pick_traits <- function(table, traits, call = caller_env()) {
  if (nrow(table) == 0 || (!is.null(traits) && length(traits) == 0)) {
    abort_cubreed("argument", "There is nothing to plot.", call = call)
  }
  check_trait_names(traits, unique(table$trait), "traits", call)
  table$trait <- factor(table$trait, unique(traits %||% table$trait))
  table[!is.na(table$trait), ]
}

# The same for `components` too. Each has its own panel, so its name is joined to that of `trait`.
pick_panels <- function(table, traits, components, call = caller_env()) {
  table <- pick_traits(table, traits, call)
  known <- unique(stats::na.omit(table[["component"]]))
  if (!is.null(components) && (length(components) == 0 || !all(components %in% known))) {
    abort_cubreed("argument", c(
      "{.arg components} must be names of components.",
      i = if (length(known) > 0) "They are {.val {some(known, 20)}}." else "There are none."
    ), call = call)
  }
  if (length(known) == 0) {
    return(table)
  }
  if (!is.null(components)) table <- table[table$component %in% components, ]
  table <- table[order(table$trait, match(table$component, components %||% known)), ]
  panel <- paste0(table$trait, ifelse(is.na(table$component), "", paste(":", table$component)))
  table$trait <- factor(panel, unique(panel))
  table
}

# Adds each row's position `x` along the whole genome, and its chromosome as the factor `band`.
place_on_genome <- function(table) {
  if (all(is.na(table$position))) table$position <- table[["cm"]] %||% table$position
  if (length(map_order(table)) == 0) {
    table$position <- data.table::rowid(table$trait, table$chromosome)
  }
  ordered <- map_order(table)
  table$band <- factor(
    replace(rep("?", nrow(table)), ordered, table$chromosome[ordered]),
    c(unique(table$chromosome[ordered]), if (length(ordered) < nrow(table)) "?")
  )
  along <- as.numeric(data.table::rowid(table$trait, table$band))
  if (length(ordered) > 0) {
    # Markers with no place are spread as densely as the others.
    span <- sum(tapply(table$position[ordered], table$band[ordered, drop = TRUE], max))
    along <- along * span * nlevels(table$trait) / length(ordered)
    along[ordered] <- table$position[ordered]
  }
  widths <- c(tapply(along, table$band, max))
  starts <- cumsum(c(0, utils::head(widths, -1) + sum(widths) / (12 * length(widths) + 100)))
  table$x <- starts[table$band] + along
  structure(table, middles = starts + widths / 2, has_map = length(ordered) > 0)
}

plot_genome <- function(table, column, label, top = NULL, unit = "Marker") {
  genome_plot(table, column, label, unit) +
    ggplot2::geom_linerange(ggplot2::aes(ymin = 0, ymax = .data$y), linewidth = 0.25) +
    ggplot2::geom_point(size = 0.8) +
    ggplot2::expand_limits(y = c(0, top))
}

# The axes and panels of a plot along the genome, without its layers.
genome_plot <- function(table, column, label, unit = "Marker") {
  table <- place_on_genome(table)
  table$y <- table[[column]]
  table$shade <- factor(as.integer(table$band) %% 2, 1:0)
  axis <- if (attr(table, "has_map")) {
    ggplot2::scale_x_continuous("Chromosome",
      breaks = attr(table, "middles"), labels = levels(table$band), expand = c(0.01, 0),
      guide = ggplot2::guide_axis(check.overlap = TRUE)
    )
  } else {
    ggplot2::scale_x_continuous(unit, expand = c(0.01, 0))
  }
  ggplot2::ggplot(table, ggplot2::aes(.data$x, .data$y, colour = .data$shade)) +
    axis +
    ggplot2::scale_colour_manual(values = unname(plot_colours[c("main", "pale")]), guide = "none") +
    ggplot2::facet_wrap("trait", ncol = ceiling(nlevels(table$trait) / 5), scales = "free_y") +
    ggplot2::labs(y = label) +
    plot_theme() +
    ggplot2::theme(panel.grid.major.x = ggplot2::element_blank())
}

# Returns up to 1,000 evenly spaced draws of each chain, for the parameters that are not constant.
trace_table <- function(fit) {
  for (fitted in fit[["models"]]) {
    first <- fitted$traits[[1]]
    fit$traits[[first]]$traces <- c(fit$traits[[first]]$traces, fitted$traces)
  }
  stack_traits(lapply(fit$traits, function(trait) {
    traces <- Filter(function(x) stats::sd(x) > 1e-10 * abs(x[[1]]), trait$traces)
    count <- nrow(trait$traces[[1]])
    shown <- unique(round(seq(1, count, length.out = min(count, 1000))))
    table <- expand.grid(
      iteration = fit$settings$burn_in + shown * fit$settings$thin,
      chain = factor(seq_len(fit$settings$chains)), term = as.character(names(traces))
    )
    table$value <- as.numeric(unlist(lapply(traces, function(x) x[shown, ])))
    table
  }))
}

plot_traces <- function(table) {
  ggplot2::ggplot(table, ggplot2::aes(.data$iteration, .data$value, colour = .data$chain)) +
    ggplot2::geom_line(linewidth = 0.25, alpha = 0.8) +
    ggplot2::facet_wrap(c(if (nlevels(table$trait) > 1) "trait", "term"),
      scales = "free", labeller = function(labels) ggplot2::label_value(labels, FALSE)
    ) +
    ggplot2::scale_colour_viridis_d(
      end = 0.85, guide = if (nlevels(table$chain) > 8) "none" else "legend"
    ) +
    ggplot2::labs(x = "Iteration", y = NULL, colour = "Chain") +
    plot_theme()
}

# A threshold trait's class is plotted as its number, which is not on the same scale as the fitted
# liability.
fitted_table <- function(fit, call) {
  table <- record_table(fit, call)
  class <- unlist(lapply(fit$training$records, function(records) {
    as.integer(records$class)[order(records$row)]
  }))
  data.frame(
    trait = table$trait, x = table$.fitted, same_scale = is.na(class),
    y = ifelse(is.na(class), table$.fitted + table$.resid, class), row.names = NULL
  )
}

# Plots `y` against `x`. For traits where the two are on the `same_scale`, it adds their regression
# line and a dashed line of equality.
plot_agreement <- function(table, x_label, y_label) {
  lines <- do.call(rbind, lapply(split(table, table$trait), function(own) {
    line <- stats::lm.fit(cbind(1, own$x), own$y)$coefficients
    correlation <- suppressWarnings(stats::cor(own$x, own$y))
    data.frame(own[1, c("trait", "same_scale")],
      intercept = line[[1]], slope = line[[2]],
      figures = sprintf("r = %.2f, slope %.2f", correlation, line[[2]])
    )
  }))
  lines <- lines[lines$same_scale, ]
  names <- c("Fitted line", "Equality")
  line <- function(table, name) {
    mapping <- ggplot2::aes(
      intercept = .data$intercept, slope = .data$slope, colour = name, linetype = name
    )
    ggplot2::geom_abline(mapping, table, na.rm = TRUE, key_glyph = "path")
  }
  key <- function(scale, values) {
    if (nrow(lines) > 0) scale(NULL, values = rlang::set_names(values, names), breaks = names)
  }
  equal <- replace(lines, c("intercept", "slope"), lapply(0:1, rep, nrow(lines)))
  ggplot2::ggplot(table, ggplot2::aes(.data$x, .data$y)) +
    ggplot2::geom_point(colour = plot_colours[["main"]], size = 1, alpha = 0.45, stroke = 0.2) +
    line(equal, names[[2]]) +
    line(lines, names[[1]]) +
    key(ggplot2::scale_colour_manual, c(plot_colours[["accent"]], "grey40")) +
    key(ggplot2::scale_linetype_manual, c("solid", "dashed")) +
    ggplot2::geom_text(ggplot2::aes(-Inf, Inf, label = .data$figures), lines,
      hjust = -0.08, vjust = 1.6, size = 3.3
    ) +
    ggplot2::facet_wrap("trait", scales = "free") +
    ggplot2::labs(x = x_label, y = y_label) +
    plot_theme() +
    ggplot2::theme(legend.position = "bottom")
}
