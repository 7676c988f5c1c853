# Writes a matrix or packed genotypes from PLINK's own description of its format, and returns the
# .bed's path.
local_plink <- function(counts, envir = parent.frame()) {
  prefix <- file.path(withr::local_tempdir(.local_envir = envir), "my set.v2")
  bytes <- lapply(split(seq_len(ncol(counts)), seq_len(ncol(counts)) %/% 1000), function(columns) {
    code <- matrix(c(3L, 2L, 0L)[as.matrix(counts[, columns, drop = FALSE]) + 1], nrow(counts))
    code <- rbind(replace(code, is.na(code), 1L), matrix(0L, -nrow(code) %% 4, ncol(code)))
    as.raw(colSums(matrix(code, 4) * 4^(0:3)))
  })
  writeBin(c(as.raw(c(0x6c, 0x1b, 1)), unlist(bytes, use.names = FALSE)), paste0(prefix, ".bed"))
  writeLines(paste("0", rownames(counts), "0 0 1 -9"), paste0(prefix, ".fam"))
  bim <- paste("1", colnames(counts), 0, seq_len(ncol(counts)), "T", "C", sep = "\t")
  writeLines(bim, paste0(prefix, ".bim"))
  paste0(prefix, ".bed")
}

# Runs plink2 on a .bed, and returns the stem of its output.
run_plink2 <- function(bed, ..., threads = 1) {
  testthat::skip_if_not(nzchar(Sys.which("plink2")), "No plink2")
  stem <- sub("\\.bed$", "", bed)
  arguments <- c("--bfile", shQuote(stem), ..., "--threads", threads, "--out", shQuote(stem))
  stopifnot(system2("plink2", arguments, stdout = FALSE) == 0)
  stem
}
