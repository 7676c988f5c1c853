related <- function(ids = c("007", "1E5", "Zo\u00eb", "x4", "x5", "x6")) {
  cells <- round(plain_grm(random_counts(length(ids), 40)) + diag(0.05, length(ids)), 6)
  `dimnames<-`(cells, list(ids, ids))
}
on_first_use({
  g <- related()
})

read_text_grm <- function(lines, ..., extension = ".txt") {
  found <- quietly(read_grm(local_lines(lines, extension), ...))
  found[, , drop = FALSE]
}

square_lines <- function(g, sep, corner = "id", rows = TRUE) {
  body <- join_cells(sep, if (rows) rownames(g), g)
  c(if (!is.null(corner)) paste(c(corner, colnames(g)), collapse = sep), body)
}

pair_lines <- function(g, kept = upper.tri(g, TRUE), labels = seq_len(nrow(g)), sep = " ") {
  paste(labels[row(g)[kept]], labels[col(g)[kept]], g[kept], sep = sep)
}

test_that("rows that are numbered from 0 are not taken for IDs", {
  path <- local_lines(pair_lines(g, labels = 0:5), ".grm.sp")
  expect_warning(read_grm(path), "numbers its individuals from 0")
  expect_identical(read_grm(path, ids = rownames(g))[, ], g)
  writeLines(paste("F", 1:6), withr::local_file(sub("sp$", "id", path)))
  expect_identical(read_grm(path)[, ], `dimnames<-`(g, list(1:6, 1:6)))
  expect_cubreed_error(read_text_grm(c("5", "id1 id2 value")), "file", "no line with a pair")
})

test_that("a square matrix is read with names on either side or both", {
  for (ids in list(rownames(g), c("a", "b"), c("11", "12", "13"), c("a", "b", "c", "d"))) {
    expected <- related(ids)
    forms <- list(
      square_lines(expected, ","), square_lines(expected, ",", "\"\""),
      square_lines(expected, " ", character()), square_lines(expected, "\t", NULL),
      square_lines(expected, "\t", character(), rows = FALSE),
      chartr(".", ",", square_lines(expected, ";")),
      c("##Matrix_Type=Centered_IBS", length(ids), square_lines(expected, "\t", NULL))
    )
    for (lines in forms) expect_identical(read_text_grm(lines), expected)
    expect_identical(read_text_grm(join_cells(" ", expected), ids = ids), expected)
  }
  expect_identical(read_text_grm(square_lines(g[, 6:1], ","), extension = ".csv.gz"), g)
})

test_that("a list of pairs is read as BLUPF90, ASReml and R write it", {
  ids <- rownames(g)
  blupf90 <- sprintf("%8d%8d %22.12E", row(g), col(g), g)[t(lower.tri(g, TRUE))]
  asreml <- c("Row,Column,Value", pair_lines(g, lower.tri(g, TRUE), sep = ","))
  for (lines in list(blupf90, sub("E", "D", blupf90), asreml, rev(pair_lines(g, TRUE)))) {
    expect_identical(read_text_grm(lines, ids = ids), g)
  }
  expect_identical(read_text_grm(pair_lines(g, labels = ids)), g)
  named <- pair_lines(g, labels = ids, sep = ",")
  expect_identical(read_text_grm(c(",a,b,g", paste0(seq_along(named), ",", named))), g)
  expect_identical(read_text_grm(pair_lines(g[1:2, 1:2], labels = ids)), g[1:2, 1:2])
  expect_warning(numbered <- read_text_grm(blupf90), "ids", class = "cubreed_warning_ids")
  expect_identical(rownames(numbered), as.character(1:6))
})

test_that("an inverse is inverted, and is never taken for the matrix in silence", {
  # Two unrelated parents and their offspring.
  a <- matrix(c(1, 0, 0.5, 0, 1, 0.5, 0.5, 0.5, 1), 3, dimnames = rep(list(c("s", "d", "o")), 2))
  giv <- c("!LDET -0.69 !GROUPSDF 0", pair_lines(solve(a), lower.tri(a, TRUE)))
  expect_equal(read_text_grm(giv, ids = rownames(a), extension = ".giv"), a)
  expect_cubreed_error(read_text_grm(giv, ids = rownames(a)), "argument", "inverse = TRUE")
  expect_cubreed_error(read_text_grm(giv[-1], extension = "_Gi"), "argument", "inverse = TRUE")
  expect_equal(read_text_grm(giv, ids = rownames(a), inverse = TRUE), a)
  sparse <- local_lines(pair_lines(a, lower.tri(a, TRUE) & a != 0), ".grm")
  expect_message(found <- read_grm(sparse, ids = rownames(a)), "1 pair")
  expect_identical(found[, ], a)
})

test_that("plink2's text is its binary matrix", {
  genotypes <- as_genotypes(random_counts(50, 200))
  bed <- write_plink(genotypes, file.path(withr::local_tempdir(), "x"), family = "F")[["bed"]]
  expected <- read_grm(run_plink2(bed, "--make-grm-bin"))
  options <- c(rel = "--make-rel", rel = "--make-rel square", grm = "--make-grm-list")
  for (k in seq_along(options)) {
    stem <- run_plink2(bed, options[[k]])
    expect_equal(read_grm(paste0(stem, ".", names(options)[[k]])), expected, tolerance = 1e-5)
  }
})

test_that("a matrix that is cut, uneven or unnamed is refused", {
  refused <- function(lines, kind, pattern, ...) {
    expect_cubreed_error(read_text_grm(lines, ...), kind, pattern)
  }
  square <- square_lines(g, ",")
  pairs <- pair_lines(g, labels = rownames(g))
  refused(square[-7], "file", "not square")
  refused(sub(",[^,]*$", "", square), "file", "not square")
  refused(replace(square, 4, sub(",[^,]*$", ",NA", square[[4]])), "file", "Line 4.*NA")
  refused(replace(square, 4, sub(",[^,]*$", ",9", square[[4]])), "relationship", "not symmetric")
  refused(sub(",x4,", ",y4,", square), "file", "x4.*no column")
  refused(pairs[-21], "file", "no diagonal cell for .x6")
  refused(c(pairs, "x4 x5 0.9"), "file", "two values")
  refused(c(pairs, "x5 x4 0.9"), "relationship", "not symmetric")
  refused(pairs, "argument", "IDs of its own", ids = 1:6)
  refused(pair_lines(g), "ids", "6 individuals, but 5", ids = 1:5)
  refused(join_cells(" ", g), "ids", "does not name")
  refused(c("id,sex", "a,F"), "file", "does not hold")
})

test_that("the hybrids' matrices are those that read.csv() gives", {
  path <- real_data("hybrids", "grm_dent.csv")
  expect_equal(read_grm(path)[, ], as.matrix(utils::read.csv(path, row.names = 1)))
})
