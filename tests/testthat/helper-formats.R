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

# A cross's calls, with markers in rows.
cross_calls <- function(panel, spellings = c("A", "H", "B"), missing = "-") {
  counts <- t(panel$counts)
  matrix(replace(spellings[counts + 1], is.na(counts), missing), nrow(counts))
}

axiom_lines <- function(panel, calls) {
  c(
    paste0("##", c("snp-count=", "samples-per-snp="), rev(dim(panel$counts))),
    paste(c("probeset_id", rownames(panel$counts), "Chr_id\tStart\tExtra\tCR"), collapse = "\t"),
    join_cells("\t", panel$map$marker, calls, place_cells(panel$map), "2", "99.5")
  )
}

rqtl_cells <- function(panel, calls = cross_calls(panel)) {
  rbind(
    c("weight", "", "", seq_len(nrow(panel$counts)) / 4), c("ID", "", "", rownames(panel$counts)),
    cbind(panel$map$marker, panel$map$chromosome, panel$map$cm, calls)
  )
}

# A format with `alleles` calls them the same at every marker.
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
  "long KASP" = list(needs_map = TRUE, lines = function(panel) {
    c(
      "KBiosciences genotyping report", "Export version,1.3", "", "Data",
      "MasterPlate,MasterWell,Call,X,Y,SNPID,SubjectID",
      paste(
        "P1,A01", c(t(spell_calls(panel, "Uncallable", ":"))), "1.25,0.5",
        rep(colnames(panel$counts), each = nrow(panel$counts)), rownames(panel$counts),
        sep = ","
      )
    )
  }),
  "KASP grid" = list(needs_map = TRUE, lines = function(panel) {
    table_lines("DNA \\ Assay", t(spell_calls(panel, "?", ":")), dimnames(panel$counts))
  }),
  "Axiom's AB codes" = list(
    knows = c("chromosome", "position"), alleles = c("B", "A"),
    lines = function(panel) {
      axiom_lines(panel, cross_calls(panel, c("AA", "AB", "BB"), "NoCall"))
    }
  ),
  "Axiom's numbers" = list(
    knows = c("chromosome", "position"), alleles = c("B", "A"),
    lines = function(panel) {
      axiom_lines(panel, cross_calls(panel, 0:2, -1))
    }
  ),
  "Axiom's bases" = list(needs_map = TRUE, lines = function(panel) {
    axiom_lines(panel, spell_calls(panel, "---", "/"))
  }),
  tassel = list(knows = character(), lines = function(panel) {
    cells <- spell_numbers(panel$counts / 2, "NaN")
    c("<Numeric>", table_lines("<Marker>", cells, dimnames(panel$counts), "\t"))
  }),
  flapjack = list(needs_map = TRUE, lines = function(panel) {
    cells <- sub("(.)/\\1", "\\1", t(spell_calls(panel, "-", "/")))
    c("# fjFile = GENOTYPE", table_lines("", cells, dimnames(panel$counts), "\t"))
  }),
  "R/qtl" = list(
    knows = c("chromosome", "cm"), alleles = c("B", "A"),
    lines = function(panel) {
      join_cells(",", t(rqtl_cells(panel)))
    }
  ),
  "rotated R/qtl" = list(
    knows = c("chromosome", "cm"), alleles = c("S", "L"),
    lines = function(panel) {
      join_cells(",", rqtl_cells(panel, cross_calls(panel, c("LL", "SL", "SS"))))
    }
  ),
  "T3's GBS calls" = list(needs_map = TRUE, lines = function(panel) {
    calls <- sub("^[A-Z]{2}$", "H", sub("(.)\\1", "\\1", spell_calls(panel, "N")))
    table_lines("SNP", calls, rev(dimnames(panel$counts)), "\t")
  }),
  "QMSim's alleles" = list(
    needs_map = TRUE, knows = "chromosome", alleles = c("2", "1"),
    lines = function(panel) {
      calls <- t(spell_calls(panel, "0 0", " ", list("2", "1")))
      c("ID Genotypes (paternal allele, ...)", join_cells(" ", rownames(panel$counts), calls))
    }
  ),
  "QMSim's digits" = list(
    needs_map = TRUE, knows = "chromosome", alleles = c("2", "1"),
    lines = function(panel) {
      digits <- join_cells("", t(cross_calls(panel, c(0, 4, 2), 5)))
      c("ID Genotypes (0 = a1,a1; 2 = a2,a2; 3 = a1,a2)", paste(rownames(panel$counts), digits))
    }
  ),
  "table of counts" = list(knows = character(), lines = function(panel) {
    table_lines("animal", spell_numbers(panel$counts, ""), dimnames(panel$counts), ";")
  }),
  "table of -1/0/1" = list(knows = character(), coding = "-1/0/1", lines = function(panel) {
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

# Two markers of three individuals, which each small table spells in its own way.
two_markers <- cbind(s1 = c(x = 0L, y = 1L, z = 2L), s2 = c(2L, NA, 0L))

counts_of <- function(lines, ...) as.matrix(quietly(read_lines(lines, ...)))

refused <- function(lines, pattern, ...) {
  expect_cubreed_error(counts_of(lines, ...), "file", pattern) # nolint: object_usage.
}
