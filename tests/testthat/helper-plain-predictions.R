# A trial with every kind of variable that a formula can use. Its `rows` have the individuals 1 to
# 40, and the `pedigree` and `genotypes` those and ten more.
prediction_trial <- function() {
  withr::local_seed(1)
  herd <- simulate_population(n = 50, markers = 80, qtl = 10, seed = 1)
  ids <- rownames(herd$genotypes)
  rows <- expand.grid(id = ids[1:40], env = c("a", "b", "c"), stringsAsFactors = FALSE)
  rows[c("row", "column")] <- list(rep(1:8, 15), rep(rep(1:5, each = 8), 3))
  rows[c("day", "known", "w")] <- list(stats::runif(120, 5, 300), stats::rnorm(120), 1 + 1:120 %% 3)
  rows[c("dam", "mate")] <- list(sample(ids[1:12], 120, TRUE), sample(ids[41:48], 120, TRUE))
  rows$block <- sample(letters[1:4], 120, TRUE)
  rows$y <- herd$phenotypes$true_value[match(rows$id, ids)] + stats::rnorm(120) + sin(rows$row / 2)
  rows$z <- replace(10 * rows$y + stats::rnorm(120, sd = 10), sample(120, 30), NA)
  parents <- function(from) c(rep(NA, 12), sample(ids[from], 38, TRUE))
  pedigree <- data.frame(id = ids, sire = parents(1:6), dam = parents(7:12))
  list(rows = rows, genotypes = herd$genotypes, pedigree = pedigree, ids = ids)
}

# Universal kriging of the rows whose `y` is NA. `x` is the model matrix, `random` the covariance
# matrix of the random effects of all the rows, and `residual` that of their residuals.
plain_predictions <- function(y, x, random, residual) {
  old <- !is.na(y)
  decomposition <- qr(x[old, , drop = FALSE])
  x <- x[, decomposition$pivot[seq_len(decomposition$rank)], drop = FALSE]
  inverse <- solve((random + residual)[old, old])
  information <- crossprod(x[old, ], inverse %*% x[old, ])
  fixed <- solve(information, crossprod(x[old, ], inverse %*% y[old]))
  weights <- random[!old, old] %*% inverse
  left <- x[!old, , drop = FALSE] - weights %*% x[old, ]
  variance <- diag(random)[!old] - rowSums(weights * random[!old, old]) +
    rowSums(left * t(solve(information, t(left))))
  predicted <- weights %*% y[old] + left %*% fixed
  data.frame(predicted = c(predicted), se = unname(sqrt(variance)))
}

# VanRaden's matrix at the frequencies of the `base`.
plain_relationships <- function(genotypes, base) {
  counts <- as.matrix(genotypes)
  frequency <- colMeans(counts[unique(base), ]) / 2
  varies <- frequency > 0 & frequency < 1
  tcrossprod(sweep(counts, 2, 2 * frequency)[, varies]) / sum(2 * frequency * (1 - frequency))
}

alike <- function(x) outer(x, x, `==`)
