# Writers of every text format, from the formats' own descriptions. Each takes a panel and gives
# the file's lines. `arguments` are what reading it needs, and `knows` the map's columns that it
# keeps.

# Counts, with a `map` of alleles that are never A/T or C/G.
random_panel <- function(seed, ploidy = 2) {
  withr::local_seed(seed)
  counts <- random_counts(sample(4:70, 1), sample(8:70, 1), 0.1, ploidy, seed)
  counts[1:2, ] <- c(0, ploidy)
  rownames(counts) <- sample(
    c("007", "1E5", "123456789012345678", "é-1", paste0("x", 1:70)), nrow(counts)
  )
  colnames(counts) <- paste0("BTA_", seq_len(ncol(counts)), ".1")
  pairs <- matrix(c("A", "C", "G", "A", "T", "C", "G", "T"), 2)[, sample(4, ncol(counts), TRUE)]
  list(counts = counts, ploidy = ploidy, map = new_map(
    colnames(counts), sort(sample(c("1", "10", "X"), ncol(counts), TRUE)),
    seq_len(ncol(counts)) * 1e5, pairs[1, ], pairs[2, ]
  ))
}

# A matrix of text, with markers in rows.
spell_calls <- function(panel, missing, joint = "", alleles = panel$map[4:5]) {
  counts <- t(panel$counts)
  letters <- lapply(
    seq_len(panel$ploidy), function(k) ifelse(counts >= k, alleles[[1]], alleles[[2]])
  )
  calls <- matrix(do.call(paste, c(letters, sep = joint)), nrow(counts))
  replace(calls, is.na(counts), missing)
}

spell_numbers <- function(counts, missing = "NA") {
  replace(matrix(as.character(counts), nrow(counts)), is.na(counts), missing)
}

join_cells <- function(sep, ...) {
  apply(cbind(...), 1, paste, collapse = sep)
}

place_cells <- function(map) {
  cbind(map$chromosome, sprintf("%.0f", map$position))
}

vcf_lines <- function(panel, format = "GT",
                      calls = spell_calls(panel, "./.", "/", list("1", "0"))) {
  fixed <- c("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")
  map <- panel$map
  c(
    "##fileformat=VCFv4.2", paste(c(fixed, rownames(panel$counts)), collapse = "\t"),
    join_cells(
      "\t", place_cells(map), map$marker, map$other_allele, map$allele, ".", "PASS", ".", format,
      calls
    )
  )
}

hapmap_lines <- function(panel, calls = spell_calls(panel, "NN")) {
  fixed <- c(
    "rs#", "alleles", "chrom", "pos", "strand", "assembly#", "center", "protLSID", "assayLSID",
    "panel", "QCcode"
  )
  map <- panel$map
  c(
    paste(c(fixed, rownames(panel$counts)), collapse = "\t"),
    join_cells(
      "\t", map$marker, paste0(map$other_allele, "/", map$allele), place_cells(map), "+",
      matrix("NA", nrow(map), 6), calls
    )
  )
}

illumina_header <- function(panel, sep = "\t") {
  c("[Header]", paste0(c("Num SNPs", "Num Samples"), sep, rev(dim(panel$counts))), "[Data]")
}

long_report_lines <- function(panel) {
  calls <- c(spell_calls(panel, "-,-", ","))
  c(
    illumina_header(panel, ","), "SNP Name,Sample ID,Allele1 - Top,Allele2 - Top,GC Score",
    paste(
      colnames(panel$counts), rep(rownames(panel$counts), each = ncol(panel$counts)), calls, 0.9,
      sep = ","
    )
  )
}

dart_lines <- function(panel, two_rows) {
  counts <- t(panel$counts)
  snp <- paste0("12:", panel$map$other_allele, ">", panel$map$allele)
  row <- function(name, snp, codes) join_cells(",", name, snp, "1", spell_numbers(codes, "-"))
  body <- if (two_rows) {
    c(rbind(row("reference", "", 1 * (counts < 2)), row(rownames(counts), snp, 1 * (counts > 0))))
  } else {
    row(rownames(counts), snp, matrix(c(0, 2, 1)[counts + 1], nrow(counts)))
  }
  c(
    paste(c("*,*,*", rep("plate", ncol(counts))), collapse = ","),
    paste(c("AlleleID,SNP,RepAvg", colnames(counts)), collapse = ","), body
  )
}

table_lines <- function(corner, cells, names, sep = ",") {
  c(paste(c(corner, names[[2]]), collapse = sep), join_cells(sep, names[[1]], cells))
}

text_formats <- list(
  vcf = list(lines = vcf_lines),
  "phased VCF with more fields" = list(lines = function(panel) {
    calls <- spell_calls(panel, ".", "|", list("1", "0"))
    vcf_lines(panel, "GT:DP", matrix(paste0(calls, ":12"), nrow(calls)))
  }),
  "VCF of dosages" = list(lines = function(panel) {
    vcf_lines(
      panel, "DP:DS", matrix(paste0("7:", spell_numbers(t(panel$counts), ".")), ncol(panel$counts))
    )
  }),
  hapmap = list(lines = hapmap_lines),
  "one-letter HapMap" = list(lines = function(panel) {
    calls <- spell_calls(panel, "NN")
    codes <- c(AC = "M", GA = "R", TC = "Y", GT = "K")[calls]
    hapmap_lines(panel, matrix(ifelse(is.na(codes), substr(calls, 1, 1), codes), nrow(calls)))
  }),
  ped = list(extension = ".ped", needs_map = TRUE, lines = function(panel) {
    join_cells("\t", "0", rownames(panel$counts), "0 0 0 -9", t(spell_calls(panel, "0 0", " ")))
  }),
  raw = list(knows = "allele", lines = function(panel) {
    names <- list(
      paste("0", rownames(panel$counts), "0 0 0 -9"),
      paste0(panel$map$marker, "_", panel$map$allele)
    )
    table_lines("FID IID PAT MAT SEX PHENOTYPE", spell_numbers(panel$counts), names, " ")
  }),
  "long FinalReport" = list(needs_map = TRUE, lines = long_report_lines),
  "FinalReport matrix" = list(needs_map = TRUE, lines = function(panel) {
    calls <- matrix(paste0(spell_calls(panel, "--"), "|0.87"), ncol(panel$counts))
    c(illumina_header(panel), table_lines("", calls, rev(dimnames(panel$counts)), "\t"))
  }),
  "two-row DArT" = list(
    knows = c("allele", "other_allele"), lines = function(panel) dart_lines(panel, TRUE)
  ),
  "one-row DArT" = list(
    knows = c("allele", "other_allele"), lines = function(panel) dart_lines(panel, FALSE)
  ),
  blupf90 = list(needs_map = TRUE, lines = function(panel) {
    ids <- rownames(panel$counts)
    # In the C locale, format() would spell out the letters beyond ASCII.
    gap <- strrep(" ", 1 + max(nchar(ids)) - nchar(ids))
    paste0(" ", ids, gap, join_cells("", spell_numbers(panel$counts, "5")))
  }),
  alphagenes = list(needs_map = TRUE, lines = function(panel) {
    join_cells(" ", rownames(panel$counts), spell_numbers(panel$counts, "9"), "")
  }),
  gensel = list(knows = character(), lines = function(panel) {
    table_lines("SNP", spell_numbers(10 * panel$counts - 10), dimnames(panel$counts), " ")
  }),
  "table of counts" = list(knows = character(), lines = function(panel) {
    table_lines("id", spell_numbers(panel$counts, ""), dimnames(panel$counts), ";")
  }),
  "table of -1/0/1" = list(knows = character(), lines = function(panel) {
    table_lines("SNP", spell_numbers(t(panel$counts) - 1), rev(dimnames(panel$counts)), "\t")
  }),
  "table of letters" = list(lines = function(panel) {
    cells <- cbind(
      place_cells(panel$map), panel$map$other_allele, panel$map$allele,
      spell_calls(panel, "NA", "/")
    )
    table_lines("Marker,Chrom,Position,REF,ALT", cells, rev(dimnames(panel$counts)))
  })
)

local_lines <- function(lines, extension = ".txt", ending = "\n", envir = parent.frame()) {
  path <- withr::local_tempfile(fileext = extension, .local_envir = envir)
  connection <- if (endsWith(extension, ".gz")) gzfile(path, "wb") else file(path, "wb")
  writeBin(charToRaw(enc2utf8(paste0(lines, ending, collapse = ""))), connection)
  close(connection)
  path
}

read_lines <- function(lines, ..., extension = ".txt") {
  read_genotypes(local_lines(lines, extension), ...)
}

quietly <- function(code) {
  suppressMessages(code, "cubreed_message")
}
