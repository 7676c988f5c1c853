vcf_of <- function(..., format = "GT", sites = paste0("1 ", seq_along(c(...)), " . A G")) {
  rows <- c(...)
  samples <- paste0("s", seq_along(strsplit(rows[[1]], " ")[[1]]), collapse = " ")
  header <- paste("#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT", samples)
  chartr(" ", "\t", c(header, paste(sites, ". . .", format, rows)))
}

dosages_of <- function(..., individuals = NULL) {
  lines <- vcf_of("0/0:0 0/0:0 0/0:0", ..., format = "GT:DS")
  unname(as.matrix(quietly(read_lines(lines, field = "DS", individuals = individuals)))[, 2])
}

test_that("a haploid's dosage is on the scale of its call", {
  expect_equal(dosages_of("1:1 0|1:1 0:0.2"), c(2, 1, 0.4))
  expect_equal(dosages_of("1:0.9 .:0.45 ./.:0.45"), c(1.8, 0.9, 0.45))
  expect_equal(dosages_of("0/1:1 .:0.45 1/1:2"), c(1, 0.45, 2))
  # These were scaled by their writer.
  expect_equal(dosages_of("1:1.9 0:0.2 0/1:1"), c(1.9, 0.2, 1))
  expect_equal(dosages_of("1:1.9 0:0.2 0/1:1", individuals = "s2"), 0.2)
  # A later marker shows that for one at which no haploid has the allele.
  expect_equal(dosages_of("0:0.4 0:0.2 0/1:1", "1:1.9 0:0.2 0/1:1"), c(0.4, 0.2, 1))
})

test_that("a dosage may be rounded just out of range, or left to its call", {
  expect_equal(dosages_of("1|1:2.001 0|1:0.98 0|0:-0.001"), c(2, 0.98, 0))
  expect_equal(dosages_of("1/1 0/1:. ./."), c(2, 1, NA))
  expect_cubreed_error(dosages_of("1|1:2.1 0|1:1 0|0:0"), "file", "2.1.*ploidy")
})

test_that("the rows of a split site are named apart, and each can be asked for", {
  sites <- c("1 10 . A G", "1 10 . A T", "1 30 . C T", "2 5 rs1 C T", "2 5 rs1 C CA")
  lines <- vcf_of("0/0 0/1", "1/1 0/0", "0/1 0/1", "0/0 1/1", "0/1 0/0", sites = sites)
  expect_message(found <- read_lines(lines), "4 markers.*1:10:A:G")
  expect_identical(colnames(found), c("1:10:A:G", "1:10:A:T", "1:30", "rs1:C:T", "rs1:C:CA"))
  expect_identical(read_lines(lines, markers = c("1:10:A:T", "1:30")), found[, 2:3])
  expect_identical(rbind(found[1, ], found[2, 5:1]), found)
})

test_that("phase is kept on request, through subsets and joins", {
  lines <- vcf_of("0|1 1|0 1/1 ./. 1|0", "1|0:3 0/1 0|0 1 0|1:9", format = "GT:DP")
  expect_warning(found <- quietly(read_lines(lines, phase = TRUE)), "1 heterozygous call")
  first <- cbind(c(0L, 1L, 1L, NA, 1L), c(1L, NA, 0L, 1L, 0L))
  second <- cbind(c(1L, 0L, 1L, NA, 0L), c(0L, NA, 0L, 1L, 1L))
  haplotype <- function(x, k) unname(as.matrix(x, haplotype = k))
  expect_identical(haplotype(found, 1), first)
  expect_identical(haplotype(found, 2), second)
  expect_identical(haplotype(found[5:4, 2:1], 1), first[5:4, 2:1])
  expect_output(print(found), "hard calls with phase")

  turned <- found[3:5, ]
  turned$map[c("allele", "other_allele")] <- list("A", "G")
  both <- rbind(found[1:2, ], turned)
  expect_identical(haplotype(both, 1), rbind(first[1:2, ], 1L - first[3:5, ]))
  plain <- quietly(read_lines(lines))
  expect_message(joined <- rbind(found[1:2, ], plain[3:5, ]), "phase is not kept")
  expect_cubreed_error(haplotype(joined, 1), "genotypes", "phase = TRUE")
})

test_that("phased genotypes are fitted as any others are", {
  panel <- random_panel(2)
  panel$counts[is.na(panel$counts)] <- 1L
  lines <- vcf_lines(panel, calls = spell_calls(panel, ".|.", "|", list("1", "0")))
  records <- data.frame(id = rownames(panel$counts), y = sin(seq_len(nrow(panel$counts))))
  values <- lapply(c(TRUE, FALSE), function(phase) {
    genotypes <- read_lines(lines, phase = phase)
    fit <- short_fit(y ~ 1, records, genotypes, dominance = bayes_c(0.5), seed = 1)
    predict(fit, genotypes[4:1, rev(colnames(genotypes))])
  })
  expect_identical(values[[1]], values[[2]])
})

test_that("phase that cannot be kept is refused, or comes with a warning", {
  expect_cubreed_error(read_lines(vcf_of("0|1|1|0"), phase = TRUE), "argument", "ploidy 4")
  expect_cubreed_error(read_lines(vcf_of("0|1"), field = "DS", phase = TRUE), "argument", "dosages")
  expect_warning(read_lines(vcf_of("0|1:7", format = "GT:PS"), phase = TRUE), "phase sets")
})

test_that("a transposed VCF is refused as one", {
  cells <- do.call(rbind, strsplit(vcf_of("0/0 0/1", "1/1 0/0"), "\t"))
  expect_cubreed_error(read_lines(apply(cells, 2, paste, collapse = "\t")), "file", "transposed")
})
