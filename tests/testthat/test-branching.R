# Every vector of uses from 0 to `most` with this total.
all_uses <- function(items, total, most) {
  grid <- as.matrix(expand.grid(rep(list(0:most), items)))
  unname(grid[rowSums(grid) == total, ])
}

test_that("from the worst start, branching reaches the optimum of enumeration and proves it", {
  sires <- all_uses(6, 5, 4)
  dams <- all_uses(8, 5, 1)
  uses <- cbind(
    sires[rep(seq_len(nrow(sires)), nrow(dams)), ],
    dams[rep(seq_len(nrow(dams)), each = nrow(sires)), ]
  )
  for (seed in 1:200) {
    withr::local_seed(seed)
    # With few markers the matrix is singular, and with rounding many merits tie.
    q <- tcrossprod(matrix(stats::rnorm(14 * sample(c(3, 30), 1)), 14))
    q <- q / mean(diag(q)) / 200
    merit <- round(stats::runif(14), sample(c(1, 9), 1)) / 10
    quadratic <- rowSums(uses %*% q * uses)
    limit <- c(
      stats::quantile(quadratic, c(0.02, 0.3), names = FALSE) + 1e-13, Inf
    )[[1 + seed %% 3]]
    capped <- stats::rbinom(14, 1, 0.3)
    cap <- sample(c(2, 10), 1)
    most_used <- sample(c(2, 6), 1)
    allowed <- which(
      quadratic <= limit & uses %*% capped <= cap & rowSums(uses[, 1:6] > 0) <= most_used
    )
    if (length(allowed) == 0) next
    values <- c(uses[allowed, , drop = FALSE] %*% merit)
    space <- search_space(q,
      merit = merit, weight = 0, floor = -1, limit = limit, most = rep(c(4, 1), c(6, 8)),
      start = uses[allowed[[which.min(values)]], ], group_sizes = c(6, 8),
      most_used = c(most_used, 8),
      caps = cap, capped = capped
    )
    relaxed <- relax_within_caps(space, 5e-8)
    branch <- function(nodes) {
      cpp_branch(space, relaxed, list(slack = 5e-8, nodes = nodes, seconds = Inf))
    }
    found <- branch(Inf)
    expect_true(
      toString(found$uses) %in% apply(
        uses[allowed[values > max(values) - 1e-10], , drop = FALSE], 1, toString
      )
    )
    expect_equal(found$bound, max(values))
    for (nodes in c(0, 300, 1000)) {
      expect_gte(branch(nodes)$bound, max(values) - 1e-12)
    }
  }
})

test_that("a middling plan is proven optimal, even after no search at all", {
  herd <- simulate_population(400, 2000, seed = 1)
  table <- transform(herd$phenotypes, gebv = true_value, max_matings = ifelse(sex == "M", 10, 1))
  plan <- function(...) {
    plan_matings(table, grm(herd$genotypes), 40, delta_f = 0.015, seed = 1, device = "cpu", ...)
  }
  found <- plan()
  expect_true(found$optimal)
  expect_output(print(found), "proven optimal")
  expect_equal(plan(generations = 1)[c("merit", "optimal")], found[c("merit", "optimal")])
  unproven <- plan(nodes = 0)
  expect_false(unproven$optimal)
  expect_gt(unproven$bound, found$bound)
})
