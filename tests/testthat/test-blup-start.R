on_first_use({
  flock <- simulate_population(1000, 300,
    generations = 4, genotyped = 0.4, traits = 2, seed = 1, threads = 1
  )
  records <- transform(flock$phenotypes, pen = rep_len(letters, 1000), y2 = 100 * y2)
  records$dam <- flock$pedigree$dam
  records$age <- sin(1:1000)
  grouped <- as.data.frame(flock$pedigree)
  grouped[is.na(grouped$sire), c("sire", "dam")] <- rep_len(c("old", "old", "new"), 250)
  newborn <- utils::tail(records$id, 5)
  # Some that were born earlier are genotyped only now.
  untested <- c(newborn, utils::tail(setdiff(flock$genotypes$ids, newborn), 3))
  gene <- flock$genotypes$map$marker[[7]]
})
known <- list("genetic(id)" = 0.5, pen = 0.1, residual = 0.5)

blup <- function(formula = y1 ~ sex + (1 | pen), data = records, genotypes = flock$genotypes,
                 pedigree = as_pedigree(grouped, c("old", "new")), ..., variances = known,
                 solver = "iterative", device = "cpu") {
  suppressMessages(fit_blup(formula, data, genotypes, pedigree, ...,
    variances = variances, solver = solver, reliability = FALSE, device = device, threads = 1,
    progress = FALSE
  ))
}

# The relative residual that the fit's first model began at.
began_at <- function(fit) with(fit$models[[1]]$convergence, c(history, residual)[[1]])

expect_started <- function(warm, cold, below) {
  expect_lt(began_at(warm), below)
  expect_near(breeding_values(warm)$gebv, breeding_values(cold)$gebv, "values", 1e-5)
  levels <- function(fit) c(0, random_effects(fit)$estimate)
  expect_near(levels(warm), levels(cold), "levels", 1e-5)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("a fit that starts from itself has little left to do, on", device), {
    local_device(device)
    units <- tcrossprod(c(1, 100))
    two <- 0.1 + diag(0.3, 2)
    cases <- list(
      list(), list(polygenic = 0), list(polygenic = 1), list(align = FALSE), list(genotypes = NULL),
      list(metafounders = TRUE),
      list(y1 ~ marker(gene) + (1 | pen), pedigree = NULL), list(y1 ~ marker(gene) + (1 | pen)),
      list(cbind(y1, y2) ~ sex + (1 | pen),
        correlated = TRUE, variances = lapply(known, function(x) x * two * units)
      ),
      list(y1 ~ (1 | genetic(id, dam)) + (age | pen) + (1 | genetic(id):sex), genotypes = NULL,
        variances = list(
          "genetic(id, dam)" = two, pen = two, "genetic(id):sex" = 0.1, residual = 0.5
        )
      )
    )
    for (case in cases) {
      cold <- do.call(blup, c(case, device = device))
      warm <- do.call(blup, c(case, list(start = strip_fit(cold), device = device)))
      expect_started(warm, cold, 1e-5)
    }
  })
}

test_that("the effects that are read from a fit's tables are the solver's, for any terms", {
  cases <- c(lapply(1:8, random_case), list(
    mixed_case(list(y = c("animal", "maternal"), z = "animal"), "both", groups = c("a", "b")),
    mixed_case(c("regression", "mate"), "both", genes = "m3")
  ))
  for (case in cases) {
    fit <- suppressWarnings(classes = "cubreed_warning", {
      fit_case(case, variances = case$truth, solver = "iterative", reliability = FALSE, threads = 1)
    })
    context <- new_context("cpu", 1)
    stored <- stored_solution(fit, fit$models[[1]], context)$effects
    training <- replace(fit$training, "variances", list(model_parameters(fit$models[[1]])))
    solved <- with_reopened_system(training, names(fit$traits), context, function(system) {
      first_point(system, numeric())$solution$effects
    })
    is_read <- !is.na(unlist(stored))
    expect_gt(mean(is_read), 0.8)
    expect_near(unlist(stored)[is_read], unlist(solved)[is_read], "effects")
  }
})

test_that("an exact fit starts it too, whatever the order of the rows and the counted alleles", {
  counts <- as.matrix(flock$genotypes)
  map <- transform(flock$genotypes$map, allele = "A", other_allele = "G")
  first <- blup(genotypes = as_genotypes(counts, map = map), solver = "exact")
  counts[, 1:100] <- 2 - counts[, 1:100]
  map[1:100, c("allele", "other_allele")] <- list("G", "A")
  warm <- blup(
    data = records[1000:1, ], genotypes = as_genotypes(counts[400:1, 300:1], map = map[300:1, ]),
    pedigree = as_pedigree(grouped[1000:1, ], c("new", "old")), start = first
  )
  expect_lt(began_at(warm), 1e-5)
  values <- with(breeding_values(warm), gebv[match(grouped$id, id)])
  expect_near(values, breeding_values(first)$gebv, "values", 1e-5)
})

test_that("last month's fit saves iterations, and changes no answer", {
  earlier <- grouped[!grouped$id %in% newborn, ]
  last <- blup(
    data = records[!records$id %in% newborn, ], pedigree = as_pedigree(earlier, c("old", "new")),
    genotypes = flock$genotypes[!flock$genotypes$ids %in% untested, ]
  )
  grouped$sire[[1000]] <- "imported"
  records$pen[[1000]] <- "built"
  now <- function(...) {
    blup(data = records, pedigree = as_pedigree(grouped, c("old", "new", "imported")), ...)
  }
  cold <- now()
  warm <- now(start = strip_fit(last))
  expect_started(warm, cold, 0.2)
  expect_lt(warm$models[[1]]$convergence$iterations, cold$models[[1]]$convergence$iterations)
})

test_that("a start may have other traits, terms, relations and markers", {
  cold <- blup()
  both <- blup(cbind(y2, y1) ~ sex + (1 | pen), variances = lapply(known, `*`, c(1e4, 1)))
  expect_started(blup(start = both), cold, 1e-5)
  renamed <- flock$genotypes
  renamed$map$marker <- paste0("other", renamed$map$marker)
  others <- list(
    blup(y1 ~ 1, variances = known[-2]), blup(genotypes = NULL), blup(pedigree = NULL),
    blup(metafounders = TRUE), blup(genotypes = flock$genotypes[, 1:200]),
    blup(genotypes = renamed),
    blup(y1 ~ (age | genetic(id)), variances = list("genetic(id)" = diag(0.3, 2), residual = 1)),
    blup(data = transform(records, y1 = -1e12 * y1), variances = lapply(known, `*`, 1e24))
  )
  for (other in others) expect_started(blup(start = other), cold, 1 + 1e-9)
  two <- lapply(known, `*`, matrix(c(1, 30, 30, 1e4), 2))
  joint <- function(...) blup(cbind(y1, y2) ~ (1 | pen), ..., correlated = TRUE, variances = two)
  expect_started(joint(start = cold), joint(), 1)
  expect_message(class = "cubreed_message_argument", regexp = "other traits", {
    fit_blup(y2 ~ (1 | pen), records, start = cold, threads = 1)
  })
  expect_cubreed_error(blup(start = replace(cold, "tables", list(NULL))), "damaged", "tables")
})

test_that("a start is forgotten where the records say nothing of its effects", {
  pens <- function(y, ...) {
    blup(y ~ 0 + (1 | pen), data.frame(y, pen = rep(letters[1:4], each = 2)), NULL, NULL, ...,
      variances = known[-1]
    )
  }
  fit <- pens(rep(c(-1, 1), 4), start = pens(1:8))
  expect_equal(random_effects(fit)$estimate, numeric(4))
})

test_that("REML starts from the variances that the fits share", {
  reml <- function(...) blup(..., genotypes = NULL, variances = NULL, solver = "exact")
  joint <- reml(cbind(y1, y2) ~ 1, correlated = TRUE)
  apart <- reml(cbind(y2, y1) ~ (1 | pen), start = joint)
  expect_equal(apart$training$start$residual, diag(diag(covariances(joint)$residual))[2:1, 2:1],
    ignore_attr = TRUE
  )
  expect_equal(covariances(apart), covariances(reml(cbind(y2, y1) ~ (1 | pen))), tolerance = 1e-3)
  alone <- reml(y2 ~ 1, start = apart)
  expect_named(alone$training$start, c("genetic(id)", "residual"))
  expect_equal(c(alone$training$start$residual), covariances(apart)$residual[["y2", "y2"]])
})

test_that("a fit does not keep the one that it started from", {
  last <- blup()
  size <- function(...) {
    length(serialize(connection = NULL, do.call(fit_blup, list(quote(y1 ~ sex), records,
      pedigree = flock$pedigree, variances = known[-2], solver = "exact", threads = 1, ...
    ))))
  }
  expect_lt(size(start = last) - size(), 0.1 * length(serialize(strip_fit(last), NULL)))
})

test_that("a solve that has not converged is not extended, and goes on as the error says", {
  herd <- simulate_population(200, 100, generations = 3, genotyped = 0.5, seed = 1, threads = 1)
  fit <- withr::with_options(list(cubreed.most_iterations = 5), suppressWarnings({
    fit_blup(y ~ sex, herd$phenotypes, herd$genotypes, herd$pedigree,
      variances = list("genetic(id)" = 0.5, residual = 0.5), solver = "iterative",
      reliability = FALSE, threads = 1
    )
  }))
  expect_cubreed_error(extend_fit(fit), "argument", "iterative solver that has not converged")
  further <- update(fit, variances = fit, start = fit)$models[[1]]$convergence
  expect_true(further$converged)
  expect_lt(further$history[[1]], 0.5)
})
