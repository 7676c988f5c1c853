# The colours and theme of every plot. People with any common colour blindness can tell the colours
# apart.
plot_colours <- c(main = "#1B5E8C", pale = "#7FB2D4", accent = "#D55E00")

# Blue below zero and orange above it, as far as `limit` each way.
diverging_fill <- function(name, limit) {
  ggplot2::scale_fill_gradient2(name,
    low = plot_colours[["main"]], mid = "grey97", high = plot_colours[["accent"]],
    limits = c(-limit, limit), na.value = "grey75"
  )
}

plot_theme <- function() {
  ggplot2::theme_bw() +
    ggplot2::theme(
      panel.grid.minor = ggplot2::element_blank(), strip.background = ggplot2::element_blank(),
      strip.text = ggplot2::element_text(face = "bold", hjust = 0)
    )
}
