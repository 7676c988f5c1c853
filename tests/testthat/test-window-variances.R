on_first_use({
  herd <- mixed_herd(600, 300)
  records <- herd$phenotypes[1:550, ]
})

# From the stored draws, with dense matrices.
plain_windows <- function(fit, genotypes, window) {
  draws <- stored_effects(fit, "y")
  markers <- seq_len(ncol(genotypes))
  effect <- draws[markers, ]
  holds <- effect != 0
  if (nrow(draws) > length(markers)) {
    effect <- effect + (1 - 2 * marker_effects(fit)$frequency) * draws[-markers, ]
    holds <- holds | sweep(draws[-markers, ], 2, fit$traits$y$predictor$dominance$direction) != 0
  }
  x <- centre_counts(as.matrix(genotypes)[1:550, ])
  genetic <- colMeans((x %*% effect)^2)
  figures <- lapply(split(markers, window), function(own) {
    variance <- colMeans((x[, own, drop = FALSE] %*% effect[own, , drop = FALSE])^2)
    share <- variance / genetic
    data.frame(
      markers = length(own), variance = mean(variance), share = mean(share),
      share_sd = sqrt(mean((share - mean(share))^2)),
      inclusion = mean(colSums(holds[own, , drop = FALSE]) > 0),
      above_average = mean(share > 1 / length(unique(window)))
    )
  })
  do.call(rbind, unname(figures))
}

for (backend in backends) {
  test_that(paste("windows match a plain computation on", backend), {
    device <- local_backend(backend)
    # The map is not in order, so a window's markers are far apart.
    shuffled <- herd$genotypes[, order(sin(1:300))]
    dosages <- as_genotypes(0.9 * as.matrix(shuffled), shuffled$map)
    window <- with(shuffled$map, as.integer(chromosome) * 100 + position %/% 7e6)
    for (case in list(list(shuffled, NULL), list(shuffled, bayes_c(0.9)), list(dosages, NULL))) {
      fit <- short_fit(
        y ~ 1, records, case[[1]], prior = bayes_c(0.9), dominance = case[[2]], iterations = 30
      )
      expected <- plain_windows(fit, case[[1]], window)
      found <- window_variances(fit, 7e6, device = device)
      expect_equal(as.list(found)[names(expected)], as.list(expected), tolerance = 1e-5)
    }
  })
}

test_that("one window holds all the variance, also when draws are thinned", {
  one <- simulate_population(90, 40, qtl = 4, seed = 1, chromosomes = 1)
  fit <- short_fit(y ~ 1, one$phenotypes, one$genotypes, prior = bayes_a(), iterations = 1500)
  whole <- window_variances(fit, Inf)
  expect_equal(c(whole$share, whole$inclusion), c(1, 1), tolerance = 1e-6)
  expect_lt(whole$share_sd, 1e-5)
})

test_that("windows find planted QTL", {
  big <- simulate_population(1500, 2000, qtl = 8, h2 = 0.5, chromosomes = 4, seed = 5)
  fit <- short_fit(y ~ 1, big$phenotypes, big$genotypes, iterations = 800)
  windows <- window_variances(fit)
  x <- as.matrix(big$genotypes[, big$qtl$marker])
  share <- apply(x, 2, stats::var) * big$qtl$effect^2 / 0.5
  place <- big$genotypes$map[match(big$qtl$marker, big$genotypes$map$marker), ]
  at <- match(
    paste(place$chromosome, place$position %/% 1e6),
    paste(windows$chromosome, windows$start %/% 1e6)
  )
  expect_gte(sum(share > 0.03), 3)
  expect_gt(min(windows$inclusion[at[share > 0.03]]), 0.95)
  # The posterior of a window that is seldom included is far from normal, and its SD says little.
  large <- share > 0.03
  expect_within(windows$share[at[large]], share[large], windows$share_sd[at[large]], at_most = 0.06)
  expect_lt(max(windows$share[at[!large]]), 0.06)
  expect_lt(max(windows$inclusion[-at]), 0.9)
})

test_that("albino coat is placed on chromosome 7 of the mice", {
  data <- mice()
  fit <- short_fit(coat == "albino" ~ 1, data$records, data$genotypes,
    prior = bayes_c(0.999), iterations = 600
  )
  windows <- window_variances(fit)
  best <- windows[which.max(windows$share), ]
  expect_identical(best$chromosome, "7")
  expect_gt(best$inclusion, 0.95)
  expect_gt(
    sum(windows$share[windows$chromosome == "7"]),
    10 * sum(windows$share[windows$chromosome != "7"])
  )
})

test_that("windows can count markers, and say which have no place", {
  genotypes <- herd$genotypes
  genotypes$map$chromosome <- rep(c("chr10", "X", "chr2"), each = 100)
  genotypes$map$position[[1]] <- NA
  genotypes$map$chromosome[[2]] <- "0"
  fit <- short_fit(cbind(y, fat) ~ 1, records, genotypes)
  expect_message(windows <- window_variances(fit, markers = 60), "2 markers")
  expect_identical(windows$chromosome, rep(c("chr2", "chr10", "X"), each = 2, times = 2))
  expect_identical(windows$markers[1:6], c(60L, 40L, 60L, 38L, 60L, 40L))
  expect_identical(windows$first_marker[[3]], "snp003")
  expect_identical(dropped(windows)$marker, c("snp001", "snp002"))
})

test_that("windows are refused without a map, draws or training data", {
  fit <- short_fit(y ~ 1, records, as_genotypes(as.matrix(herd$genotypes)))
  expect_cubreed_error(window_variances(fit), "map", "need a map")
  expect_cubreed_error(window_variances(fit), "map", "read_genotypes")
  expect_identical(window_variances(fit, markers = 200)$markers, c(200L, 100L))
  expect_cubreed_error(window_variances(fit, 1e6, 10), "argument", "one of")
  expect_cubreed_error(window_variances(fit, 0), "argument", "positive")
  expect_cubreed_error(window_variances(strip_fit(fit)), "argument", "stripped")
  gblup <- fit_gblup(y ~ 1, records[1:50, ], herd$genotypes[1:50, ], device = "cpu")
  expect_cubreed_error(window_variances(gblup), "argument", "no chains")
})

test_that("a map in centimorgans gets windows in them, or a warning", {
  counts <- as.matrix(herd$genotypes[1:60, 1:40])
  map <- data.frame(marker = colnames(counts), chromosome = rep(1:2, each = 20))
  cm <- 0:19 * 0.3
  fit_on <- function(...) {
    short_fit(y ~ 1, records[1:60, ], as_genotypes(counts, cbind(map, ...)))
  }
  expected <- rep(c(10L, 10L), 2)
  genetic <- fit_on(cm = cm)
  expect_message(windows <- window_variances(genetic), "1 cM", class = "cubreed_message_map")
  expect_identical(windows$markers, rep(c(4L, 3L, 3L), 4))
  expect_identical(window_variances(genetic, cm = 3)$start, rep(cm[c(1, 11)], 2))
  expect_identical(window_variances(genetic, markers = 10)$markers, expected)
  expect_cubreed_error(window_variances(genetic, 5e6), "map", "only in centimorgans")

  both <- fit_on(cm = cm, position = 1:20 * 2e5)
  expect_identical(window_variances(both, cm = 3)$markers, expected)
  expect_identical(window_variances(both)$markers, rep(c(4L, 5L, 5L, 5L, 1L), 2))

  unlabelled <- fit_on(position = cm)
  expect_warning(window_variances(unlabelled), "one window.*cM", class = "cubreed_warning_map")
  expect_identical(window_variances(unlabelled, bp = 3)$markers, expected)
  expect_cubreed_error(window_variances(unlabelled, cm = 3), "map", "no genetic positions")
})
