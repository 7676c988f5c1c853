on_first_use({
  herd <- simulate_population(200, 45, qtl = 20, seed = 1, chromosomes = 3, dominance = 0.5)
  # The markers are not in the order of the map.
  genotypes <- herd$genotypes[, withr::with_seed(1, sample(45))]
  map <- genotypes$map
  fit <- fit_gblup(y ~ 1, herd$phenotypes, genotypes)
  effect <- marker_effects(fit)$effect
  haplotypes <- lapply(1:2, function(seed) {
    `colnames<-`(random_counts(11, 45, ploidy = 1, seed = seed), map$marker)
  })
  lines <- as_genotypes(2 * haplotypes[[1]], map)
  outbred <- with_phase(haplotypes[[1]], haplotypes[[2]], map)
})

plain_variances <- function(counts, effect, progeny, cm = map$cm) {
  r <- (1 - exp(-2 * abs(outer(cm, cm, `-`)) / 100)) / 2
  r[outer(map$chromosome, map$chromosome, `!=`) | is.na(r)] <- 0.5
  diag(r) <- 0
  linkage <- (1 - 2 * r) / switch(progeny, dh = 1, ril = 1 + 2 * r, f2 = 2)
  outer(rownames(counts), rownames(counts), Vectorize(function(one, other) {
    d <- (counts[one, ] - counts[other, ]) / 2 * effect
    sum(d * linkage %*% d)
  }))
}

variance <- function(..., of = fit) unname(predict_crosses(of, ..., what = "variance"))

for (device in c("cpu", "cuda")) {
  test_that(paste("the variances of inbred parents are the plain sums on", device), {
    local_device(device)
    for (progeny in c("dh", "ril", "f2")) {
      expected <- plain_variances(as.matrix(lines), effect, progeny)
      expect_equal(variance(lines, progeny = progeny, device = device), expected)
      expect_equal(
        variance(lines[1:2, 45:1], lines[-1, ], progeny = progeny, device = device),
        expected[1:2, -1]
      )
    }
    expect_identical(diag(variance(lines, device = device)), numeric(11))
  })

  test_that(paste("long genomes are taken a stretch at a time on", device), {
    long <- simulate_population(20, 1500, seed = 1, chromosomes = 4)
    own <- fit_gblup(y ~ 1, long$phenotypes, long$genotypes)
    counts <- 2 * (as.matrix(long$genotypes)[1:3, ] > 0)
    found <- variance(
      as_genotypes(counts, long$genotypes$map), of = own, device = local_device(device)
    )
    d <- (counts[1, ] - counts[3, ]) / 2 * marker_effects(own)$effect
    place <- with(long$genotypes$map, cm / 100 + 1e3 * as.numeric(chromosome))
    expect_equal(found[1, 3], sum(d * exp(-2 * abs(outer(place, place, `-`))) %*% d))
  })
}

# The counts of so many progeny of the first two of some phased parents.
simulated_progeny <- function(parents, progeny, count) {
  gametes <- function(pair) plain_gametes(pair[[1]], pair[[2]], map)
  of <- function(row) {
    gametes(lapply(1:2, function(k) as.matrix(parents, haplotype = k)[rep(row, count), ]))
  }
  pair <- list(of(1), of(2))
  selfings <- switch(progeny, f2 = 1, ril = 12, 0)
  for (generation in seq_len(selfings)) pair <- list(gametes(pair), gametes(pair))
  if (progeny == "dh") 2 * gametes(pair) else pair[[1]] + pair[[2]]
}

test_that("variance and usefulness are those of simulated meioses, for every kind of progeny", {
  withr::local_seed(1)
  inbred <- with_phase(haplotypes[[1]], haplotypes[[1]], map)
  for (progeny in c("dh", "ril", "f2", "outbred")) {
    for (parents in c(list(outbred), if (progeny != "outbred") list(inbred))) {
      counts <- simulated_progeny(parents, progeny, 8000)
      values <- c(sweep(counts, 2, colMeans(as.matrix(genotypes))) %*% effect)
      of <- function(...) predict_crosses(fit, parents, progeny = progeny, ...)[1, 2]
      squares <- (values - mean(values))^2
      expect_within(of(what = "variance"), mean(squares), stats::sd(squares) / sqrt(8000))
      error <- stats::sd(values) / sqrt(8000)
      expect_within(of(what = "usefulness", selected = 1), mean(values), error)
      # The best fifth of a normal sample has a mean with 1.7 times that error.
      best <- mean(utils::tail(sort(values), 1600))
      expect_within(of(what = "usefulness", selected = 0.2), best, 1.7 * error)
    }
  }
})

test_that("the barley's variances are PopVar's", {
  barley <- new.env()
  load(real_data("barley", "think_barley.rda"), barley)
  cells <- as.matrix(barley$G.in_ex_imputed)
  counts <- matrix(
    as.numeric(cells[-1, -1]) + 1, nrow(cells) - 1, dimnames = list(cells[-1, 1], cells[1, -1])
  )
  own <- as_genotypes(counts, stats::setNames(barley$map.in_ex, c("marker", "chromosome", "cm")))
  yields <- fit_gblup(Yield ~ 1, barley$y.in_ex, own, id = "Entry")
  effects <- read_real("barley", "popvar_effects.csv")
  yields$traits$Yield$predictor$effect <- effects$Yield[match(colnames(own), effects$marker)]
  crosses <- read_real("barley", "popvar_crosses.csv")
  for (progeny in c("dh", "ril")) {
    found <- predict_crosses(yields, own, what = "variance", progeny = progeny)
    # PopVar's are given to seven digits.
    expect_equal(
      found[as.matrix(crosses[1:2])], crosses[[paste0("popvar_", progeny)]], tolerance = 1e-6
    )
  }
})

test_that("an index has the variance of its weighted effects", {
  records <- transform(herd$phenotypes, z = true_value + sin(1:200))
  both <- fit_gblup(cbind(y, z) ~ 1, records, genotypes)
  effects <- matrix(marker_effects(both)$effect, ncol = 2) %*% c(2, -1)
  expect_equal(
    variance(lines, index = c(y = 2, z = -1), of = both),
    plain_variances(as.matrix(lines), c(effects), "dh")
  )
})

test_that("with dominance, lines have no heterosis and outbred progeny their breeding values", {
  own <- short_fit(y ~ 1, herd$phenotypes, genotypes, dominance = TRUE, iterations = 50)
  mean_of <- function(...) predict_crosses(own, ..., what = "usefulness", selected = 1)
  expect_equal(
    mean_of(lines), predict_crosses(own, lines) - predict_crosses(own, lines, what = "heterosis")
  )
  gebv <- predict(own, outbred)$gebv
  expect_equal(unname(mean_of(outbred, progeny = "outbred")), outer(gebv, gebv, `+`) / 2)
})

test_that("genetic positions are needed, from either map or from a rate", {
  physical <- as_genotypes(as.matrix(genotypes), map[c("marker", "chromosome", "position")])
  own <- fit_gblup(y ~ 1, herd$phenotypes, physical)
  bare <- as_genotypes(as.matrix(lines))
  expect_cubreed_error(variance(bare, of = own), "map", "no genetic positions.*cm_per_mb")
  expect_equal(variance(lines, of = own), variance(lines))
  expect_equal(
    variance(bare, of = own, cm_per_mb = 3),
    plain_variances(as.matrix(lines), effect, "dh", 3e-6 * map$position)
  )
  unplaced <- transform(map, cm = replace(cm, 1:5, NA))
  expect_warning(
    found <- variance(as_genotypes(as.matrix(lines), unplaced), of = own), "5 of the 45"
  )
  expect_equal(found, plain_variances(as.matrix(lines), effect, "dh", unplaced$cm))
})

test_that("parents that do not suit the progeny are named", {
  expect_cubreed_error(
    variance(genotypes[1:3, ], progeny = "outbred"), "genotypes", "needs the phase"
  )
  expect_warning(variance(genotypes[1:3, ]), loosely("3 parents are heterozygous with no phase"))
  expect_cubreed_error(variance(lines, progeny = "f3"), "argument", "outbred")
  expect_cubreed_error(predict_crosses(fit, lines, progeny = "ril"), "argument", "not the value")
  expect_cubreed_error(variance(lines, selected = 5), "argument", "such as 0.05")
  expect_identical(dim(variance(lines[integer(), ], lines)), c(0L, 11L))
})

test_that("centimorgans are not taken for base pairs", {
  in_cm <- as_genotypes(as.matrix(lines), transform(map, position = round(cm), cm = NULL))
  fit <- fit_gblup(y ~ 1, herd$phenotypes[1:11, ] |> transform(id = rownames(lines)), in_cm)
  expect_cubreed_error(
    predict_crosses(fit, in_cm, what = "variance", cm_per_mb = 1), "map", "base pairs"
  )
})
