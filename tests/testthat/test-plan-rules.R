on_first_use({
  herd <- simulate_population(700, 500, seed = 1)
  related <- grm(herd$genotypes)
  animals <- with(herd$phenotypes, data.frame(
    id, sex, gebv = true_value, max_matings = ifelse(sex == "M", 25, 1),
    Herd = paste0("farm", seq_along(id) %% 9), born = as.Date("2024-01-01") + seq_along(id)
  ))
  ranked <- animals$id[order(-animals$gebv)]
  carriers <- list(horns = ranked[seq(1, 250, by = 3)], dwarf = ranked[seq(1, 700, by = 7)])
})

plan <- function(table, n, ...) {
  plan_matings(table, related, n, ..., seed = 1, device = "cpu", progress = FALSE)
}

# The figures of a plan, from its list alone.
expect_sound_list <- function(found, limit) {
  shares <- tabulate(
    match(unlist(found$matings[1:2]), rownames(related)), 700
  ) / 2 / nrow(found$matings)
  testthat::expect_lte(sum(shares * related %*% shares) / 2, limit + 1e-12)
  testthat::expect_equal(found$merit, sum(shares * animals$gebv))
  testthat::expect_identical(anyDuplicated(found$matings[1:2]), 0L)
}

test_that("carriers never mate each other, and only a cap keeps their share down", {
  free <- plan(animals, 60, max_coancestry = 0.01, carriers = carriers, nodes = 0)
  capped <- plan(
    animals, 60, max_coancestry = 0.01, carriers = carriers, max_carriers = c(horns = 0.1)
  )
  for (found in list(free, capped)) {
    is_carrier <- lapply(carriers, function(own) matrix(unlist(found$matings[1:2]) %in% own, 60))
    expect_lt(max(vapply(is_carrier, function(x) max(rowSums(x)), 0)), 2)
    expect_equal(found$carriers$contribution, unname(vapply(is_carrier, mean, 0)))
    expect_identical(grepl("dwarf", found$matings$dam_carries), is_carrier$dwarf[, 2])
    expect_sound_list(found, 0.01)
  }
  expect_gt(free$carriers$contribution[[1]], 2 * free$carriers$candidates[[1]])
  expect_equal(capped$carriers$contribution[[1]], 0.1)
  expect_true(capped$optimal)
  expect_output(print(capped), "Carriers.*horns")
})

test_that("carriers come from a list, a table or a marker", {
  counts <- as.matrix(herd$genotypes)[, 7]
  found <- find_carriers(herd$genotypes, "snp007", "G")
  expect_identical(found$id, names(which(counts < 2)))
  expect_equal(found$copies, unname(2 - counts[found$id]))
  uncalled <- as_genotypes(cbind(gene = c(a = 2, b = 2, c = NA, d = 1)))
  expect_identical(suppressMessages(find_carriers(uncalled, "gene"))$id, c("c", "d"))
  expect_cubreed_error(find_carriers(herd$genotypes, "snp007", "T"), "markers", "no allele \"T\"")
  with <- function(carriers) plan(animals, 10, carriers = carriers, max_carriers = 0.1)$matings[1:4]
  expect_identical(with(data.frame(ID = carriers$horns)), with(carriers$horns))
  expect_identical(
    with(utils::stack(carriers) |> stats::setNames(c("id", "defect"))), with(carriers)
  )
  expect_warning(with(list(horns = carriers$horns, dwarf = "nobody")), "None of .* \"dwarf\"")
  expect_warning(with(c(carriers$horns[-1], toupper(carriers$horns[1]))), "Not all of the carriers")
  expect_identical(with(data.frame(id = carriers$horns, defect = "")), with(carriers$horns))
  expect_identical(with(found[0, ]), plan(animals, 10)$matings[1:4])
  flagged <- data.frame(id = ranked, carrier = 1:700 < 9)
  expect_cubreed_error(with(flagged), "candidates", "some are not")
  expect_cubreed_error(with(animals$gebv > 0), "argument", "IDs")
  expect_cubreed_error(with(animals$id[animals$sex == "M"]), "infeasible", "at most 2 uses")
  expect_cubreed_error(plan(animals, 10, max_carriers = 0.1), "argument", "needs `carriers`")
  expect_cubreed_error(
    plan(animals, 10, carriers = carriers, max_carriers = 10), "argument", "from 0 to 1"
  )
})

test_that("each herd keeps to its sires, at little cost in merit", {
  free <- plan(animals, 90, max_coancestry = 0.01, nodes = 0)
  for (most in list(3, c(farm1 = 1, farm2 = 2))) {
    found <- plan(animals, 90, max_coancestry = 0.01, max_herd_sires = most, nodes = 0)
    sires <- table(unique(found$matings[c("sire", "dam_Herd")])$dam_Herd)
    expect_true(all(sires[names(most) %||% TRUE] <= most))
    expect_sound_list(found, 0.01)
    expect_gt(found$merit, 0.99 * free$merit)
  }
  expect_cubreed_error(
    plan(animals, 300, max_herd_sires = 1), "infeasible", "`max_herd_sires` allows 9"
  )
  expect_cubreed_error(plan(animals[1:4], 9, max_herd_sires = 1), "argument", "no column herd")
  expect_cubreed_error(plan(animals, 9, max_herd_sires = c(farm10 = 1)), "ids", "farm10")
  homeless <- transform(animals, Herd = replace(Herd, 1:9, ""))
  expect_cubreed_error(plan(homeless, 9, max_herd_sires = 1), "candidates", "Every female needs")
})

test_that("a frontier's default limits can all be met with herds", {
  small <- simulate_population(100, 500, seed = 1)
  table <- transform(small$phenotypes, gebv = true_value, herd = rep(1:4, 25))
  frontier <- mating_frontier(table, grm(small$genotypes), 20,
    points = 3, max_herd_sires = 1, seed = 1, device = "cpu", progress = FALSE
  )
  expect_true(all(frontier$coancestry <= frontier$max_coancestry + 1e-12))
  expect_false(is.unsorted(frontier$max_coancestry, strictly = TRUE))
})

test_that("caps that cannot all be met are refused under a limit too", {
  table <- data.frame(
    id = animals$id[1:6], sex = rep(c("M", "F"), c(2, 4)), max_matings = c(4, 4, 2, 1, 2, 2),
    gebv = c(0.46, -0.96, -0.68, -0.47, -1.5, -0.04)
  )
  own <- list(a = table$id[c(2, 5)], b = table$id[c(1, 5)])
  expect_cubreed_error(
    plan(table, 3, carriers = own, max_carriers = 0.2, max_coancestry = 0.15), "infeasible", "1 use"
  )
})

test_that("sires that must be used each find a herd", {
  table <- transform(animals[1:120, ], Herd = 1:6, min_matings = 0)
  poorest <- with(table, order(sex == "F", gebv))[1:3]
  table$min_matings[poorest] <- c(1, 3, 7)
  for (seed in 1:3) {
    found <- plan_matings(table, related, 30,
      carriers = carriers, max_carriers = 0.2, max_herd_sires = 1, seed = seed, device = "cpu"
    )
    expect_true(all(table(found$matings$sire)[table$id[poorest]] >= c(1, 3, 7)))
    expect_identical(anyDuplicated(unique(found$matings[c("sire", "dam_Herd")])$dam_Herd), 0L)
  }
})

test_that("the candidates' other columns go through to the lists", {
  found <- plan(transform(animals, merit = "own"), 10)
  expect_named(
    found$contributions,
    c("id", "sex", "merit", "matings", "contribution", "Herd", "born", "merit_1")
  )
  expect_identical(found$matings$dam_born, animals$born[match(found$matings$dam, animals$id)])
  expect_identical(found$matings$sire_Herd, animals$Herd[match(found$matings$sire, animals$id)])
  expect_named(
    select_parents(animals[c(1, 3, 5)], related, 5, seed = 1)$contributions,
    c("id", "merit", "contribution", "Herd")
  )
})

test_that("hybrids have a parent of each pool, and plants have no sires", {
  lines <- data.frame(
    animals[1:60, c("id", "gebv")],
    group = factor(rep(c("dent", "flint"), c(15, 45)), c("flint", "dent"))
  )
  found <- plan(lines, 12, pools = "group", delta_f = 0.05)
  expect_true(all(found$matings$sire %in% lines$id[16:60], found$matings$dam %in% lines$id[1:15]))
  halves <- rep(c(1 / 30, 1 / 90), c(15, 45))
  expect_equal(found$candidates[["coancestry"]], sum(halves * related[1:60, 1:60] %*% halves) / 2)
  for (own in list(found, plan(lines, 12))) {
    printed <- paste(utils::capture.output(print(own)), collapse = " ")
    expect_match(printed, "12 crosses.*parent1 +parent2")
    expect_no_match(printed, "sire|dam")
  }
  expect_cubreed_error(
    plan(transform(lines, max_matings = 1), 20, pools = "group"), "infeasible", "15 dent parents"
  )
  expect_cubreed_error(
    plan(transform(lines, group = 1:3), 5, pools = "group"), "candidates", "one of two pools"
  )
  expect_cubreed_error(plan(animals, 5, pools = "Herd"), "candidates", "no sex")
})

test_that("a long list is annealed to near the best", {
  plants <- animals[c("id", "gebv")]
  values <- outer(plants$gebv, plants$gebv, `+`)[lower.tri(related)] / 2
  expect_equal(plan(plants, 250)$merit, mean(utils::tail(sort(values), 250)), tolerance = 1e-3)
  found <- plan(plants, 250, max_coancestry = 0.015, nodes = 0)
  expect_sound_list(found, 0.015)
  expect_gt(found$merit, 0.999 * found$bound)

  # Among plants that may mate only across the sexes, the search comes near the exact pairing.
  once <- transform(animals[1:3], max_matings = 1)
  exact <- plan(once, 250)
  used <- subset(once, id %in% exact$contributions$id)
  banned <- do.call(rbind, lapply(split(used$id, used$sex), function(ids) t(utils::combn(ids, 2))))
  expect_equal(plan(used[-2], 250, banned = banned)$inbreeding, exact$inbreeding, tolerance = 0.05)
})
