#' Plot the tests of markers
#'
#' A Manhattan plot shows each marker's evidence along the genome, with a dashed line at
#' Bonferroni's 5% threshold. A QQ plot shows the p-values against those expected by chance, with
#' the inflation factor, and the band in which 95% of independent markers without effects would lie.
#' Linked markers stray from that band more often.
#'
#' @param x A result of [gwas()].
#' @param what `"manhattan"` or `"qq"`.
#' @inheritParams plot.cubreed_fit
#' @returns A ggplot.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 5, seed = 1)
#' tests <- gwas(fit_blup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2), threads = 2)
#' plot(tests)
#' plot(tests, "qq")
plot.cubreed_gwas <- function(x, what = "manhattan", ..., traits = NULL, components = NULL) {
  check_no_dots(...)
  check_choice(what, c("manhattan", "qq"))
  check_gwas(x, c("chromosome", "position", "effect", "se"))
  table <- pick_panels(as.data.frame(x), traits, components)
  if (all(is.na(table$p))) abort_cubreed("argument", "There is nothing to plot.")
  # A p-value below 1e-308 is stored as 0.
  from_z <- log(2) + stats::pnorm(-abs(table$effect / table$se), log.p = TRUE)
  table$y <- -ifelse(table$p > 0, log(table$p), from_z) / log(10)
  if (what == "manhattan") plot_manhattan(table) else plot_quantiles(table[!is.na(table$y), ])
}

plot_manhattan <- function(table) {
  tested <- c(tapply(!is.na(table$y), table$trait, sum))
  lines <- data.frame(
    trait = factor(names(tested), levels(table$trait)), y = -log10(0.05 / pmax(tested, 1))
  )
  genome_plot(table, "y", quote(-log[10](italic(p)))) +
    ggplot2::geom_point(size = 0.8, na.rm = TRUE) +
    ggplot2::geom_hline(ggplot2::aes(yintercept = .data$y), lines,
      linetype = "dashed", colour = plot_colours[["accent"]], linewidth = 0.4
    )
}

# The kth least of n uniform numbers has the beta distribution with k and n + 1 - k.
plot_quantiles <- function(table) {
  table <- table[order(table$trait, -table$y), ]
  panels <- split(table, table$trait, drop = TRUE)
  table$x <- unlist(lapply(panels, function(own) -log10(seq_len(nrow(own)) / (nrow(own) + 1))))
  band <- do.call(rbind, lapply(panels, function(own) {
    n <- nrow(own)
    k <- unique(round(exp(seq(0, log(n), length.out = 200))))
    limit <- function(chance) -log10(stats::qbeta(chance, k, n + 1 - k))
    data.frame(
      trait = own$trait[[1]], x = -log10(k / (n + 1)), y = limit(0.975), to = limit(0.025)
    )
  }))
  figures <- do.call(rbind, lapply(panels, function(own) {
    data.frame(trait = own$trait[[1]], label = sprintf("Inflation %.2f", inflation_factor(own$p)))
  }))
  ggplot2::ggplot(table, ggplot2::aes(.data$x, .data$y)) +
    ggplot2::geom_ribbon(ggplot2::aes(ymin = .data$y, ymax = .data$to), band, fill = "grey88") +
    ggplot2::geom_abline(linetype = "dashed", colour = "grey40") +
    ggplot2::geom_point(colour = plot_colours[["main"]], size = 0.9) +
    ggplot2::geom_text(ggplot2::aes(-Inf, Inf, label = .data$label), figures,
      hjust = -0.1, vjust = 1.6, size = 3.3
    ) +
    ggplot2::facet_wrap("trait", scales = "free_y") +
    ggplot2::labs(
      x = quote(Expected ~ -log[10](italic(p))), y = quote(Observed ~ -log[10](italic(p)))
    ) +
    plot_theme()
}
