# Mixed models with known variances, which fit_bayes() with a ridge prior and fit_blup() both take.
# Each function gives the arguments that the two have in common.

compound <- function(variances, correlation) {
  sd <- sqrt(variances)
  tcrossprod(sd) * (correlation + diag(1 - correlation, length(sd)))
}

# Three traits with gaps, a herd, an environment, an age and uneven weights.
sampled_herd <- function(..., n = 150, seed = 1) {
  herd <- simulate_population(n = n, markers = 80, qtl = 20, traits = 3, seed = seed, ...)
  withr::local_seed(seed)
  data <- herd$phenotypes
  data$y2[sample(n, n / 4)] <- NA
  data$y3[sample(n, n / 3)] <- NA
  data$herd <- sample(letters[1:8], n, replace = TRUE)
  data$env <- sample(c("dry", "wet"), n, replace = TRUE)
  data$age <- stats::rnorm(n)
  data$w <- stats::runif(n, 0.5, 2)
  data$dam <- herd$pedigree$dam
  herd$data <- data[-(1:10), ]
  herd
}

sampled_cases <- list(
  "correlated traits with gaps" = function() {
    herd <- sampled_herd()
    list(cbind(y1, y2, y3) ~ sex + (1 | herd), herd$data, herd$genotypes,
      correlated = TRUE, weights = herd$data$w, variances = list(
        "genetic(id)" = compound(c(0.5, 0.4, 0.3), 0.6), herd = compound(c(0.1, 0.2, 0.1), -0.3),
        residual = compound(c(0.5, 0.6, 0.7), 0.5)
      )
    )
  },
  "traits that never meet" = function() {
    herd <- sampled_herd(breeds = 2)
    data <- herd$data
    data$y1[data$breed == data$breed[[1]]] <- NA
    data$y2[data$breed != data$breed[[1]]] <- NA
    list(cbind(y1, y2) ~ 1, data, herd$genotypes,
      correlated = TRUE,
      variances = list("genetic(id)" = compound(c(0.5, 0.4), 0.6), residual = diag(c(0.5, 0.6)))
    )
  },
  "a weight for each trait, and residuals by group" = function() {
    herd <- sampled_herd()
    residual <- kronecker(compound(c(0.5, 0.6), 0.4), diag(c(1, 3)))
    list(cbind(y1, y2) ~ env + age, herd$data, herd$genotypes,
      correlated = TRUE, weights = cbind(herd$data$w, rev(herd$data$w)), residual_by = "env",
      variances = list("genetic(id)" = compound(c(0.5, 0.4), 0.6), residual = residual)
    )
  },
  "genotype by environment" = function() {
    herd <- sampled_herd()
    list(y1 ~ env + (0 + env | genetic(id)), herd$data, herd$genotypes,
      variances = list("genetic(id)" = compound(c(0.5, 0.3), 0.7), residual = 0.5)
    )
  },
  "independent environments, and a product with one" = function() {
    herd <- sampled_herd()
    list(y1 ~ env + diag(0 + env | genetic(id)) + (1 | genetic(id):sex), herd$data, herd$genotypes,
      variances = list(
        "genetic(id)" = diag(c(0.5, 0.3)), "genetic(id):sex" = 0.2, residual = 0.5
      )
    )
  },
  "slopes and a known gene" = function() {
    herd <- sampled_herd()
    gene <- herd$genotypes$map$marker[[7]]
    list(y1 ~ age + marker(gene) + (age | genetic(id)) + (age | herd), herd$data, herd$genotypes,
      variances = list(
        "genetic(id)" = compound(c(0.5, 0.2), 0.3), herd = compound(c(0.2, 0.1), -0.4),
        residual = 0.5
      )
    )
  },
  "dominance and a matrix" = function() {
    herd <- sampled_herd()
    kinship <- 4 * grm(herd$genotypes) + 0.3
    list(cbind(y1, y2) ~ sex + (1 | related(id, kinship)) + (1 | dominance(id)), herd$data,
      herd$genotypes,
      correlated = TRUE, variances = list(
        "related(id, kinship)" = compound(c(0.12, 0.1), 0.6),
        "dominance(id)" = compound(c(0.2, 0.1), 0.2), residual = compound(c(0.5, 0.6), 0.3)
      )
    )
  },
  "an animal model" = function() {
    herd <- sampled_herd(generations = 5)
    list(cbind(y1, y2) ~ factor(generation), herd$data,
      pedigree = herd$pedigree, correlated = TRUE, variances = list(
        "genetic(id)" = compound(c(0.5, 0.4), 0.8), residual = compound(c(0.5, 0.6), 0.3)
      )
    )
  },
  "maternal effects in a pedigree, with a product" = function() {
    herd <- sampled_herd(generations = 5)
    list(y1 ~ sex + (1 | genetic(id, dam)) + (1 | genetic(id):env), subset(herd$data, !is.na(dam)),
      pedigree = herd$pedigree, variances = list(
        "genetic(id, dam)" = compound(c(0.5, 0.2), -0.3), "genetic(id):env" = 0.1, residual = 0.5
      )
    )
  },
  "single-step" = function() {
    herd <- sampled_herd(generations = 5, genotyped = 0.4)
    list(y1 ~ sex, herd$data, herd$genotypes,
      pedigree = herd$pedigree, polygenic = 0.2,
      variances = list("genetic(id)" = 0.5, residual = 0.5)
    )
  },
  "single-step of correlated traits" = function() {
    herd <- sampled_herd(generations = 5, genotyped = 0.4)
    list(cbind(y1, y2) ~ sex, herd$data, herd$genotypes,
      pedigree = herd$pedigree, polygenic = 0, align = FALSE, correlated = TRUE, variances = list(
        "genetic(id)" = compound(c(0.5, 0.4), 0.6), residual = compound(c(0.5, 0.6), 0.3)
      )
    )
  },
  "single-step with maternal effects" = function() {
    herd <- sampled_herd(generations = 5, genotyped = 0.4)
    list(y1 ~ sex + (1 | genetic(id, dam)), subset(herd$data, !is.na(dam)), herd$genotypes,
      pedigree = herd$pedigree,
      variances = list("genetic(id, dam)" = compound(c(0.5, 0.2), -0.3), residual = 0.5)
    )
  },
  "a formula for each trait, and groups of unknown parents" = function() {
    herd <- sampled_herd(generations = 5, genotyped = 0.4)
    links <- as.data.frame(herd$pedigree)[c("id", "sire", "dam")]
    links$sire[links$id %in% herd$data$id[seq(30, 140, by = 4)]] <- "bought"
    list(list(y1 ~ sex + (1 | herd), y2 ~ age), herd$data, herd$genotypes,
      pedigree = as_pedigree(links, groups = "bought"), correlated = TRUE, variances = list(
        "genetic(id)" = compound(c(0.5, 0.4), 0.6), herd = 0.2,
        residual = compound(c(0.5, 0.6), 0.3)
      )
    )
  }
)
