on_first_use({
  herd <- simulate_population(40, 60, seed = 1, chromosomes = 1)
  relationship <- grm(herd$genotypes, device = "cpu")
  candidates <- transform(herd$phenotypes[16:1, ], gebv = true_value + 3)
})

# The merit and coancestry of every choice of `n` parents, and whether it has each candidate.
enumerate <- function(n) {
  chosen <- t(utils::combn(16, sum(n), function(k) 1:16 %in% k))
  share <- rep(1 / n, 16)[1:16]
  if (length(n) == 2) {
    chosen <- chosen[chosen %*% (candidates$sex == "M") == n[["M"]], ]
    share <- 1 / (2 * n[candidates$sex])
  }
  contribution <- sweep(chosen, 2, share, `*`)
  related <- relationship[candidates$id, candidates$id]
  list(
    chosen = chosen, merit = c(contribution %*% candidates$gebv),
    coancestry = rowSums(contribution %*% related * contribution) / 2
  )
}

expect_optimal <- function(plan, merits) {
  parents <- plan$contributions
  testthat::expect_equal(plan$merit, max(merits))
  testthat::expect_gte(plan$bound, max(merits) - 1e-12)
  testthat::expect_identical(parents$merit, candidates$gebv[match(parents$id, candidates$id)])
  testthat::expect_equal(plan$merit, sum(parents$contribution * parents$merit))
  shares <- parents$contribution
  related <- relationship[parents$id, parents$id]
  testthat::expect_equal(plan$coancestry, sum(shares * related %*% shares) / 2)
  testthat::expect_lte(plan$coancestry, plan$max_coancestry + 1e-13)
}

for (device in c("cpu", "cuda")) {
  select <- function(n, ...) {
    local_device(device)
    select_parents(candidates, relationship, n, ..., stall = 20, seed = 1, device = device)
  }

  test_that(paste("the choice is that of enumeration, at every limit, on", device), {
    for (n in list(5, c(M = 2, F = 4))) {
      all <- enumerate(n)
      for (limit in c(stats::quantile(all$coancestry, c(0, 0.01, 0.2, 0.7), names = FALSE), Inf)) {
        for (start in c("relaxed", "random")) {
          plan <- select(n, max_coancestry = limit, start = start)
          expect_optimal(plan, all$merit[all$coancestry <= limit + 1e-14])
        }
      }
      expect_equal(plan$bound, plan$merit)
    }
  })

  test_that(paste("candidates can be forced in and out on", device), {
    all <- enumerate(c(M = 2, F = 4))
    worst <- which.min(candidates$gebv)
    best <- order(-candidates$gebv)[1:2]
    limit <- stats::median(all$coancestry)
    plan <- select(c(female = 4, male = 2),
      max_coancestry = limit, include = candidates$id[worst], exclude = candidates$id[best]
    )
    allowed <- all$coancestry <= limit & all$chosen[, worst] & rowSums(all$chosen[, best]) == 0
    expect_optimal(plan, all$merit[allowed])
  })

  test_that(paste("a limit that cannot be met gives the lowest that can on", device), {
    lowest <- min(enumerate(5)$coancestry)
    for (limit in c(-0.01, 0.999 * lowest)) {
      error <- expect_cubreed_error(select(5, max_coancestry = limit), "infeasible", "lowest")
      expect_equal(error$lowest_coancestry, lowest)
    }
  })
}

select <- function(n = 5, ..., table = candidates, matrix = relationship) {
  select_parents(table, matrix, n, ..., stall = 10, seed = 1, device = "cpu")
}

test_that("delta_f is measured from the candidates' own coancestry, at the matrix's ploidy", {
  present <- mean(relationship[candidates$id, candidates$id]) / 2
  expect_equal(select(delta_f = 0.05)$max_coancestry, present + 0.05 * (1 - present))
  tetraploid <- structure(relationship, ploidy = 4L)
  expect_equal(select(matrix = tetraploid)$coancestry, select()$coancestry / 2)
})

test_that("the order of the table, the codes for sex and the merit's name change nothing", {
  run <- function(...) select(c(M = 2, F = 4), delta_f = 0.06, ...)$contributions[1:4]
  table <- stats::setNames(candidates[16:1, c("id", "sex", "gebv")], c("id", "sex", "index"))
  for (codes in list(1:2, c("Male", "FEMALE"), factor(c("m", "f")), c("Boar", "gilt"))) {
    recoded <- transform(table, sex = codes[match(sex, c("M", "F"))])
    expect_identical(run(table = recoded, merit = "index"), run())
  }
  expect_output(print(select(c(M = 2, F = 4))), "6 parents \\(2 M, 4 F\\) from 16.*proven optimal")
})

test_that("the bound is the published optimum of a continuous problem", {
  read <- function(name) utils::read.table(real_data("search", sprintf("robustocs50_%s.txt", name)))
  cells <- as.matrix(read("A50"))
  a <- matrix(0, 50, 50)
  a[cells[, 1:2]] <- a[cells[, 2:1]] <- cells[, 3]
  pool <- data.frame(
    row = 1:50, merit = read("EBV50")[[1]], least = 0, most = 1, per_use = 0.5,
    group = match(read("SEX50")[[2]], c("M", "F"))
  )
  pool <- pool[order(pool$group), ]
  # The most of merit - w'Aw / 4 is the most, over limits on w'Aw, of the bound less a quarter of
  # it.
  objective <- function(limit) {
    rules <- list(totals = c(1, 1), most_used = 50, ploidy = 1, limit = limit)
    space <- uses_space(pool, a, rules, 1)
    space$centre + space$spread * cpp_relax(space, 0)$bound - limit / 4
  }
  best <- stats::optimise(objective, c(0.15, 0.6), maximum = TRUE)
  expect_equal(best$objective, 2.0844, tolerance = 5e-5)
})

test_that("bad input is refused", {
  refused <- function(code, kind, pattern) expect_cubreed_error(code, kind, pattern)
  edited <- function(...) select(c(M = 2, F = 4), table = transform(candidates, ...))
  refused(select(matrix = relationship[-3, -3]), "ids", "1 candidate is not in.*ind03")
  refused(select(table = candidates[c(1:16, 1), ]), "ids", "duplicated")
  refused(edited(gebv = replace(gebv, 1, NA)), "candidates", "ind16\" has none")
  refused(edited(sex = replace(sex, 1, "steer")), "candidates", "unknown codes.*steer")
  refused(edited(sex = NULL), "candidates", "no column sex")
  refused(select(matrix = replace(relationship, 2, 0.9)), "relationship", "not symmetric")
  refused(select(17), "infeasible", "17 parents.*from 0 to 16")
  refused(select(c(M = 2, F = 15)), "infeasible", "15 females")
  refused(select(1, include = candidates$id[1:2]), "infeasible", "from 2 to 16")
  refused(select(include = "ind01", exclude = "ind01"), "infeasible", "both included and excluded")
  refused(select(include = "ind40"), "ids", "not among the candidates")
  refused(select(c(2, 4)), "argument", "one for each sex")
  refused(select(max_coancestry = 0.1, delta_f = 0.01), "argument", "not both")
})
