# What stands in for base R's functions where there are millions of records, held to those.

test_that("numbered levels are found, listed and summed as by match() and rowsum()", {
  withr::local_seed(1)
  level <- sample(c(1:7, 11L), 101, TRUE)
  expect_identical(first_positions(level), match(1:11, level))
  expect_identical(present_levels(level), sort(unique(level)))
  expect_identical(first_positions(integer()), integer())
  expect_identical(present_levels(integer()), integer())
  for (x in list(factor(letters[level], rev(letters)), ordered(level, 1:12), factor(c(NA, "a")))) {
    expect_identical(without_unused_levels(x), factor(x))
  }
  text <- c(letters[level], NA, "B", "\u00e9")
  expect_identical(text_factor(text), factor(text))
  dense <- match(level, unique(level))
  values <- matrix(stats::rnorm(202), 101)
  expect_equal(sum_within(values, dense), unname(rowsum(values, dense)), tolerance = 1e-14)
  expect_equal(c(sum_within(values[, 1], factor(level))), c(rowsum(values[, 1], level)))
})

test_that("rows are sorted key by key as order() sorts them by all at once", {
  withr::local_seed(1)
  keys <- list(
    sample(40, 300, TRUE), sample(c(0.5, 2), 300, TRUE), sample(c("a", "B"), 300, TRUE),
    factor(sample(2, 300, TRUE), 2:1), as.Date("2020-01-01") + sample(2, 300, TRUE)
  )
  rows <- sort(sample(300, 250))
  expected <- rows[rlang::exec(order, !!!lapply(keys, `[`, rows), method = "radix")]
  expect_identical(sorted_rows(rows, keys), expected)
})

test_that("a file's lines are counted across blocks", {
  path <- withr::local_tempfile(lines = c("one", "", "three", "four"))
  for (block in c(1, 4, 100)) expect_identical(count_line_ends(path, block), 4)
})

test_that("a model frame's rows are taken as `[` takes them", {
  records <- data.frame(
    y = 1:6 / 2, day = as.Date("2020-01-01") + 1:6, pen = factor(c(1, 1, 2, 2, 3, 3)), age = 6:1
  )
  contrasts(records$pen) <- stats::contr.sum(3)
  for (table in list(records, `rownames<-`(records, letters[1:6]))) {
    frame <- stats::model.frame(y ~ day + pen + poly(age, 2) + I(age^2), table)
    for (rows in list(c(5L, 2L, 3L), 4L, integer())) {
      expect_identical(frame_rows(frame, rows), frame[rows, , drop = FALSE])
    }
  }
})

test_that("narrowing the IDs loses none that nearly matches", {
  withr::local_seed(1)
  spell <- function(count) {
    pieces <- c("0", "0", "1", "2", "a", "A", "b", " ", "\u00a0", "-", "\u00e9", "\u00c9")
    unique(replicate(count, paste(sample(pieces, sample(4, 1), TRUE), collapse = "")))
  }
  known <- spell(2000)
  ids <- spell(30)
  narrowed <- resembling(known, ids)
  expect_lt(length(narrowed), length(known))
  expect_gt(sum(loose_id(known) %in% loose_id(ids)), 30)
  expect_identical(setdiff(known[loose_id(known) %in% loose_id(ids)], narrowed), character())
})

test_that("IDs match whatever their encoding", {
  known <- c("a", "\u00e9lan", NA)
  ids <- c(iconv("\u00e9lan", "UTF-8", "latin1"), "b", NA, "a")
  expect_identical(match_ids(ids, known), match(ids, known))
  expect_identical(match_ids(ids, NULL), rep(NA_integer_, 4))
})

test_that("small factors give the same fit when many records make them sparse", {
  herd <- simulate_population(400, 20, generations = 4, seed = 1)
  records <- withr::with_seed(1, transform(herd$phenotypes,
    group = factor(sample(110, 400, TRUE)), parity = factor(sample(5, 400, TRUE)),
    age = stats::rnorm(400, 700, 30)
  ))
  records$stage <- factor(pmin(4, as.integer(records$parity)))
  fit <- function(solver) {
    fit_blup(y ~ sex + group + parity + stage + age, records,
      pedigree = herd$pedigree, variances = list("genetic(id)" = 1, residual = 2),
      solver = solver, reliability = solver == "exact", tolerance = 1e-11, device = "cpu",
      threads = 1
    )
  }
  dense_columns <- function(fit) {
    ncol(fixed_equations(fit$training$records$y, rep(1, 400))$to_effects)
  }
  dense <- fit("exact")
  expect_identical(dense_columns(dense), 6L)
  local_replacement("many_records", 399)
  expect_identical(dense_columns(dense), 1L)
  expect_equal(fit("exact")$tables, dense$tables)
  expect_equal(fixed_effects(fit("iterative"))$estimate, fixed_effects(dense)$estimate)
})
