# A herd under selection, by the infinitesimal model with a genetic variance of 1. In each
# generation the `sires` males and the half of the females with the best records are mated at
# random. Everyone has a record, to which the environment adds `trend` for each generation.
selected_herd <- function(seed, size = 120, generations = 5, sires = 6, h2 = 0.3, trend = 0) {
  withr::local_seed(seed)
  sex <- rep_len(c("M", "F"), size)
  related <- diag(size)
  value <- stats::rnorm(size)
  parents <- list(sire = NA, dam = NA)
  herd <- NULL
  for (generation in seq_len(generations)) {
    id <- sprintf("g%d_%03d", generation, seq_len(size))
    y <- value + stats::rnorm(size, trend * generation, sqrt(1 / h2 - 1))
    herd <- rbind(herd, data.frame(id, parents, generation, sex, value, y))
    best <- function(of, count) utils::head(intersect(order(-y), which(sex == of)), count)
    sire <- sample(best("M", sires), size, TRUE)
    dam <- sample(best("F", size / 4), size, TRUE)
    mendelian <- 1 - (diag(related)[sire] + diag(related)[dam]) / 4
    value <- (value[sire] + value[dam]) / 2 + stats::rnorm(size, 0, sqrt(mendelian))
    related <- (related[sire, ] + related[dam, ]) / 2
    related <- (related[, sire] + related[, dam]) / 2 + diag(mendelian)
    parents <- list(sire = id[sire], dam = id[dam])
  }
  herd
}

# The forward validation of such a herd's last generation, at an `assumed` heritability, beside the
# truth of each figure and the errors that independent individuals would have.
validate_herd <- function(herd, assumed = 0.3, h2 = 0.3) {
  variances <- list("genetic(id)" = assumed / h2, residual = (1 - assumed) / h2)
  fit <- suppressMessages(fit_blup(y ~ sex, herd,
    pedigree = herd[c("id", "sire", "dam")], variances = variances, reliability = FALSE,
    device = "cpu", threads = 1, progress = FALSE
  ))
  is_young <- herd$generation == max(herd$generation)
  found <- forward_validate(fit, herd$id[is_young], device = "cpu", threads = 1, progress = FALSE)
  values <- attr(found, "values")
  true <- herd$value[match(values$id, herd$id)] - mean(herd$value[!is_young])
  data.frame(found,
    true_bias = mean(values$partial - true),
    true_dispersion = stats::cov(true, values$partial) / stats::var(values$partial),
    true_accuracy = stats::cor(true, values$partial), true_variance = stats::var(true),
    naive_bias_se = stats::sd(values$partial - values$whole) / sqrt(nrow(values)),
    naive_dispersion_se = summary(stats::lm(whole ~ partial, values))$coefficients[2, 2]
  )
}
