on_first_use({
  counts <- random_counts(301, 99, missing = 0.02)
  genotypes <- as_genotypes(counts)
  relationship <- grm(genotypes, device = "cpu")
})

local_prefix <- function(envir = parent.frame()) {
  file.path(withr::local_tempdir(.local_envir = envir), "my herd")
}

read_floats <- function(path) {
  readBin(path, "double", file.size(path) / 4, size = 4, endian = "little")
}

# Single precision rounds to 6e-8 of a value, and these are below 2.
single <- 2e-7

test_that("the files are laid out as GCTA's", {
  paths <- write_grm(relationship, local_prefix(), family = "herd")
  expect_match(paths, "my herd\\.grm\\.(bin|N\\.bin|id)$")
  by_rows <- unlist(lapply(1:301, function(i) relationship[i, 1:i]))
  expect_lt(max(abs(read_floats(paths[["bin"]]) - by_rows)), single)
  expect_identical(read_floats(paths[["counts"]]), rep(99, 301 * 302 / 2))
  expect_identical(readLines(paths[["id"]]), paste0("herd\ti", 1:301))
  expect_setequal(list.files(dirname(paths[[1]])), basename(paths))
})

for (device in c("cpu", "cuda")) {
  test_that(paste("streaming from genotypes gives the matrix on", device), {
    for (tile in c(0, 48)) {
      withr::local_options(cubreed.tile = tile)
      for (method in c("vanraden", "dominance")) {
        paths <- write_grm(genotypes, local_prefix(), method, device = local_device(device))
        expect_cells(read_grm(paths[["bin"]]), plain_grm(counts, method), single)
      }
    }
  })
}

test_that("IDs come back as they were written", {
  ids <- c("007", "1E5", "NA", "Bj\u00f6rk", "#1", "=A1", "123456789012345678")
  small <- `dimnames<-`(diag(7), list(ids, ids))
  paths <- write_grm(small, local_prefix())
  expect_identical(read_grm(paths[["id"]]), structure(small, ploidy = 2L))
  expect_identical(attr(read_grm(paths[[1]], ploidy = 4)[1:2, 1:2], "ploidy"), 4L)
  expect_identical(rownames(read_grm(paths[[1]], family_sep = ":"))[[1]], "0:007")
})

test_that("plink2's files are read", {
  complete <- random_counts(61, 203)
  stem <- run_plink2(local_plink(complete), "--make-grm-bin")
  expect_cells(read_grm(stem), plain_grm(complete, "standardised"), single)
})

test_that("an ID file may have a header, one column, or Windows line ends", {
  paths <- write_grm(relationship, local_prefix())
  expected <- read_grm(paths[[1]])
  ids <- rownames(counts)
  for (lines in list(c("#IID", ids), c("#FID\tIID", paste(0, ids)), paste0("0 ", ids, "\r"))) {
    writeLines(lines, paths[["id"]])
    expect_identical(read_grm(paths[[1]]), expected)
  }
})

test_that("files that do not match, or are absent, are refused", {
  paths <- write_grm(relationship, local_prefix())
  writeLines(readLines(paths[["id"]])[-1], paths[["id"]])
  expect_cubreed_error(read_grm(paths[[1]]), "file", "300 individuals.*fits 301")
  writeLines(rep("0 a", 301), paths[["id"]])
  expect_cubreed_error(read_grm(paths[[1]]), "ids", "duplicated")
  unlink(paths[["id"]])
  expect_cubreed_error(read_grm(paths[[1]]), "file", "grm.id.* does not exist")
})

test_that("a failed write leaves no half file, and spares the earlier ones", {
  paths <- write_grm(relationship, local_prefix())
  before <- tools::md5sum(list.files(dirname(paths[[1]]), full.names = TRUE))
  half <- function(path) writeLines("half", path)
  expect_cubreed_error(kind = "file", pattern = "could not be written.*failed", {
    write_together(paths, 1, list(half, function(path) {
      cpp_write_triangle(relationship, file.path(path, "not a folder"))
    }, half))
  })
  expect_identical(tools::md5sum(list.files(dirname(paths[[1]]), full.names = TRUE)), before)
})

test_that("a full disk is an error", {
  skip_if_not(file.exists("/dev/full"))
  expect_error(cpp_write_triangle(relationship, "/dev/full"), class = "cubreed::FileError")
  many <- simulate_population(5e6, 1, seed = 1)$genotypes
  expect_cubreed_error(write_grm(many, local_prefix(), device = "cpu"), "file", "more than is free")
})

test_that("what cannot be written is refused before anything is", {
  prefix <- local_prefix()
  spaced <- genotypes
  rownames(spaced)[[3]] <- "cow 3"
  expect_cubreed_error(write_grm(spaced, prefix), "ids", "cow 3")
  expect_cubreed_error(write_grm(relationship[1:2, ], prefix), "relationship", "square")
  expect_cubreed_error(write_grm(relationship, prefix, "dominance"), "argument", "to genotypes")
  expect_cubreed_error(write_grm(relationship, file.path(prefix, "x")), "file", "does not exist")
  expect_length(list.files(dirname(prefix)), 0)
})

test_that("finished strips are kept in a checkpoint, until the matrix is complete", {
  withr::local_options(cubreed.tile = 64)
  folder <- withr::local_tempdir()
  writeLines("The user's own.", file.path(folder, "notes.txt"))
  prefix <- local_prefix()
  write <- function(...) write_grm(genotypes, prefix, ..., checkpoint = folder, device = "cpu")
  local({
    save <- save_task
    local_replacement("save_task", function(checkpoint, task, ...) {
      if (task == 4) stop("Killed") else save(checkpoint, task, ...)
    })
    expect_error(write(), "Killed")
  })
  expect_length(list.files(dirname(prefix)), 0)
  expect_cubreed_error(write("dominance"), "checkpoint", "another method")
  damaged <- file.path(folder, "strip-2.bin")
  writeBin(rev(file_bytes(damaged)[[1]]), damaged)
  expect_cubreed_error(write(), "checkpoint", "strip-2.bin. is damaged")
  unlink(damaged)
  strips <- arguments_of("stream_strips", paths <- write())[[1]][[3]]
  expect_identical(vapply(strips, `[[`, 0, "first"), 64 * c(1, 3, 4))
  unbroken <- write_grm(genotypes, local_prefix(), device = "cpu")
  expect_identical(file_bytes(paths), file_bytes(unbroken))
  expect_identical(list.files(folder), "notes.txt")
})
