# Fits each model that BGLR also has with both programs, to real data and under the same priors.
#   CUBREED_DATA=folder Rscript validation/bglr.R [device]

library(cubreed)
source("tests/testthat/helper-data.R")
device <- c(commandArgs(TRUE), "auto")[[1]]
iterations <- 22000
burn_in <- 2000
lowest_correlation <- 0.997
widest_gap <- 0.05

grain <- wheat()
grain$records <- transform(grain$records,
  high = E1 > 0.3, grade = cut(E1, c(-Inf, -1, 0, 0.8, Inf), ordered_result = TRUE)
)
# A sixth of the markers, for BGLR's sake.
animals <- mice()
animals$genotypes <- animals$genotypes[, seq(1, ncol(animals$genotypes), 6)]

cases <- list(
  "ridge" = list(data = grain, trait = "E1", prior = bayes_ridge(0.5)),
  "BayesA" = list(data = grain, trait = "E1", prior = bayes_a(0.5)),
  "BayesA, scale estimated" = list(
    data = grain, trait = "E1", prior = bayes_a(0.5, estimate_scale = TRUE)
  ),
  "BayesB" = list(data = grain, trait = "E1", prior = bayes_b(0.9, 0.5)),
  "binary" = list(data = grain, trait = "high", prior = bayes_c(0.9, 0.8)),
  "ordered" = list(data = grain, trait = "grade", prior = bayes_ridge(0.8)),
  "dominance" = list(
    data = animals, trait = "weight", fixed = "sex", prior = bayes_c(0.9, 3),
    dominance = bayes_c(0.9, 0.5), residual = 5
  )
)

# BGLR's S0 is the prior mean times df - 2. Huge counts fix probIn, and a huge shape the scale.
bglr_term <- function(x, prior) {
  included <- 1 - prior$shares[[1]]
  scale <- prior$genetic_variance / included / sum(colMeans(x^2)) * (prior$df - 2)
  model <- if (prior$name == "Bayesian ridge") "BRR" else prior$name
  shape <- if (prior$estimate_scale) 1.1 else 1e9
  list(
    X = x, model = model, df0 = prior$df, S0 = scale, probIn = included, counts = 1e9,
    shape0 = shape, rate0 = shape / scale, saveEffects = TRUE
  )
}

# Draws by individuals: the breeding values, and the whole genetic values.
bglr_values <- function(case, records) {
  counts <- as.matrix(case$data$genotypes)
  x <- centre_counts(counts)
  terms <- list(additive = bglr_term(x, case$prior))
  if (!is.null(case$dominance)) {
    h <- centre_counts(1 * (counts == 1))
    terms$dominance <- bglr_term(h, case$dominance)
    terms$fixed <- list(X = cbind(records[[case$fixed]] == "M", -rowMeans(h)), model = "FIXED")
  }
  y <- records[[case$trait]]
  prefix <- tempfile()
  fit <- BGLR::BGLR(as.numeric(y), if (is.numeric(y)) "gaussian" else "ordinal",
    ETA = terms, nIter = iterations, burnIn = burn_in, thin = 5, df0 = 4, S0 = 2 * case$residual,
    saveAt = prefix, verbose = FALSE
  )
  draws <- function(name) BGLR::readBinMat(paste0(prefix, "ETA_", name, "_b.bin"))
  a <- draws("additive")
  if (!is.null(case$dominance)) {
    slope <- utils::read.table(paste0(prefix, "ETA_fixed_b.dat"), skip = 1)[[2]]
    d <- draws("dominance") - utils::tail(slope, nrow(a)) / ncol(x)
    a <- a + sweep(d, 2, 1 - colMeans(counts), `*`)
  }
  list(values = tcrossprod(a, x), residual = fit$varE, cuts = fit$threshold)
}

compare <- function(case) {
  case$residual <- c(case$residual, 0.5)[[1]]
  records <- case$data$records[match(case$data$genotypes$ids, case$data$records$id), ]
  continuous <- is.numeric(records[[case$trait]])
  ours <- fit_bayes(stats::reformulate(c("1", case$fixed), case$trait), records,
    case$data$genotypes,
    prior = case$prior, dominance = case$dominance, iterations = iterations, burn_in = burn_in,
    residual = variance_prior(if (continuous) case$residual), chains = 2, seed = 1, device = device,
    progress = FALSE
  )
  set.seed(1)
  theirs <- bglr_values(case, records)
  values <- breeding_values(ours)
  cuts <- Filter(is.finite, theirs$cuts)
  data.frame(
    correlation = stats::cor(values$gebv, colMeans(theirs$values)),
    genetic = glance(ours)$genetic / mean(theirs$values^2),
    residual = glance(ours)$residual / theirs$residual,
    pev = mean(values$pev) / mean(apply(theirs$values, 2, stats::var)),
    thresholds = if (length(cuts) > 1) utils::tail(coef(ours), 1)[[1]] / diff(range(cuts)) else 1
  )
}

results <- do.call(rbind, lapply(cases, compare))
cat(
  "The correlation of GEBVs, and cubreed's figures over those of BGLR",
  format(packageVersion("BGLR")), "\n"
)
print(results, digits = 4)
agrees <- all(results$correlation >= lowest_correlation, abs(results[-1] - 1) <= widest_gap)
cat(if (agrees) "They agree.\n" else "THEY DO NOT AGREE.\n")
quit(status = !agrees)
