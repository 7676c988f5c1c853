known_map <- function(panel, format) {
  map <- panel$map[c("marker", format$knows %||% map_details)]
  if (!is.null(format$alleles)) map[c("allele", "other_allele")] <- as.list(format$alleles)
  map
}

read_panel <- function(panel, format, ..., gzip = "", ending = "\n", change = identity) {
  path <- local_lines(
    change(format$lines(panel)), paste0(format$extension %||% ".txt", gzip), ending
  )
  map <- if (is.null(format$alleles)) panel$map else known_map(panel, format)
  if (!isTRUE(format$needs_map)) map <- NULL
  quietly(read_genotypes(path, map = map, coding = format$coding, ...))
}

for (name in names(text_formats)) {
  format <- text_formats[[name]]

  test_that(paste("random panels come back from", name), {
    for (seed in 1:6) {
      panel <- random_panel(seed)
      if ("cm" %in% format$knows) panel$map$cm <- panel$map$position / 4e5
      expected <- as_genotypes(panel$counts, known_map(panel, format))
      found <- read_panel(panel, format,
        gzip = c("", ".gz")[[seed %% 2 + 1]], ending = c("\n", "\r\n", "\r")[[seed %% 3 + 1]],
        change = function(lines) {
          if (seed > 3) c(paste0("\ufeff", lines[[1]]), lines[-1], "", " ") else lines
        }
      )
      expect_identical(found, expected)
    }
  })

  test_that(paste("a part of", name, "is the subset of the whole"), {
    panel <- random_panel(7)
    whole <- read_panel(panel, format)
    format$needs_map <- TRUE
    part <- function(...) as.matrix(read_panel(panel, format, ...))
    expect_identical(
      part(individuals = rownames(whole)[4:2], markers = colnames(whole)[c(8, 3)]),
      as.matrix(whole[2:4, c(3, 8)])
    )
    expect_identical(part(chromosomes = 10), as.matrix(whole[, panel$map$chromosome == "10"]))
    expect_cubreed_error(part(individuals = c("nobody", rownames(whole)[[1]])), "ids", "nobody")
    expect_cubreed_error(part(markers = "nothing"), "markers", "nothing")
    expect_cubreed_error(part(chromosomes = "Y"), "markers", "chromosome \"Y\"")
  })

  test_that(paste("a damaged line of", name, "is refused with its number"), {
    panel <- random_panel(8)
    last <- length(format$lines(panel))
    refused <- function(line, damage) {
      change <- function(lines) replace(lines, line, damage(lines[[line]]))
      expect_cubreed_error(
        read_panel(panel, format, change = change), "file", paste("Line", line, "of")
      )
    }
    refused(last, function(line) substr(line, 1, nchar(line) * 0.6))
    refused(
      last - 1, function(line) paste(line, line, sep = substr(gsub("[^\t,;]", "", line), 1, 1))
    )
  })
}

test_that("polyploids and dosages come back", {
  for (ploidy in c(1, 4, 6)) {
    panel <- random_panel(ploidy, ploidy)
    expected <- as_genotypes(panel$counts, panel$map, ploidy)
    expect_identical(read_lines(vcf_lines(panel)), expected)
    expect_identical(
      read_panel(panel, text_formats[["table of letters"]], ploidy = ploidy), expected
    )
  }
  panel <- random_panel(1)
  # The first rows are hard calls, so storage changes on the way.
  panel$counts[-(1:3), -(1:3)] <- round(0.9 * panel$counts[-(1:3), -(1:3)] + 0.0625, 4)
  expected <- as.matrix(as_genotypes(panel$counts))
  for (name in c("VCF of dosages", "raw", "gensel", "table of counts", "table of -1/0/1")) {
    expect_identical(as.matrix(read_panel(panel, text_formats[[name]])), expected)
  }
  commas <- function(lines) c(lines[[1]], chartr(".", ",", lines[-1]))
  expect_identical(
    as.matrix(read_panel(panel, text_formats[["table of counts"]], change = commas)), expected
  )
  expect_identical(
    c(as.matrix(read_lines(c("a 0.501.002.00", "b 1.250.000.10")))), c(0.5, 1.25, 1, 0, 2, 0.1)
  )
})

test_that("lines longer than the buffer, and many rows, read in both directions", {
  counts <- random_counts(301, 2001, 0.02)
  colnames(counts) <- paste0(strrep("long", 40), seq_len(2001))
  panel <- list(counts = counts)
  for (name in c("table of counts", "table of -1/0/1")) {
    expect_identical(read_panel(panel, text_formats[[name]], ending = "\r\n"), as_genotypes(counts))
  }
})

test_that("what a VCF cannot give is counted, reported and listed", {
  lines <- c(
    "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c", "1 10 . A G . q10 . GT 0/1 1 ./1",
    "1 20 many A G,T . . . GT 0/1 1/2 0/0", "1 30 none A G . . . DP 3 4 5",
    "1 40 fixed A . . . . GT:DS 0/0:0 . 0|0", "1 50 odd A . . . . GT 0/1 0/0 0/0",
    "1 60 three A G . . . GT 0/1/1 1|1 0/0"
  )
  expect_message(
    found <- read_lines(chartr(" ", "\t", lines)),
    loosely("1 marker left out: more than two alleles"),
    class = "cubreed_message_dropped"
  )
  expect_identical(
    as.matrix(found),
    cbind("1:10" = c(a = 1L, b = 2L, c = NA), fixed = c(0L, NA, 0L), three = c(NA, 2L, 0L))
  )
  expect_identical(dropped(found)$marker, c("many", "none", "odd", "1:10", "three", "1:10"))
  expect_identical(dropped(found)$calls, c(NA, NA, NA, 1L, 1L, 1L))
  expect_identical(nrow(dropped(found[1:2, ])), 0L)
})

test_that("letters count the same allele in any order, and a third one is reported", {
  lines <- c("animal,s1,s2,s3,s4", "a,TT,AC,GG,C-", "b,AT,CG,GG,CC", "c,AA,AA,NN,CT")
  for (order in list(1:4, c(1, 4:2))) {
    found <- quietly(read_lines(lines[order]))
    expect_identical(as.matrix(found)["a", ], c(s1 = 2L, s3 = 2L, s4 = NA))
    expect_identical(found$map$allele, c("T", "G", "T"))
    expect_identical(
      dropped(found)[c("marker", "calls")], data.frame(marker = c("s2", "s4"), calls = c(NA, 1L))
    )
  }
  crosses <- read_lines(c("line,s1,s2", "a,A,A", "b,H,A", "c,B,-"))
  expect_identical(c(as.matrix(crosses)), c(0L, 1L, 2L, 0L, 0L, NA))
  expect_identical(crosses$map$allele, c("B", "B"))
})

test_that("a table's ambiguities name the argument that settles them", {
  lines <- c(",a,b,c", "d,0,1,2", "e,2,1,0")
  expect_cubreed_error(read_lines(lines), "file", "markers_in")
  expect_identical(
    dimnames(read_lines(lines, markers_in = "rows")), list(c("a", "b", "c"), c("d", "e"))
  )
  expect_identical(
    colnames(read_lines(lines, map = data.frame(marker = letters[1:3]))), letters[1:3]
  )
  binary <- c("animal,a,b", "x,0,1", "y,1,1")
  expect_cubreed_error(read_lines(binary), "file", "coding")
  expect_identical(c(as.matrix(read_lines(binary, coding = "0/1"))), c(0L, 2L, 2L, 2L))
  expect_cubreed_error(read_lines(c(binary, "z,2,-1")), "file", "Line 4.*na = -1")
  expect_cubreed_error(read_lines(c(binary, "z,4,3")), "file", "Line 4.*ploidy")
  expect_identical(as.matrix(read_lines(c(binary, "z,2,9"), na = 9))["z", ], c(a = 2L, b = NA))
  late <- c(binary, paste0("i", 1:200, ",0,1"), "z,-1,0")
  expect_warning(found <- read_lines(late), loosely("-1/0/1.*203 individuals.*2 markers"))
  expect_identical(as.matrix(found)[c("x", "z"), "a"], c(x = 1L, z = 0L))
  expect_cubreed_error(read_lines(c(late, "w,2,0")), "file", "na = -1")
  bare <- c("0 1 2", "2 2 0")
  expect_cubreed_error(read_lines(bare, markers_in = "columns"), "ids", "ids")
  expect_warning(expect_identical(dim(read_lines(bare, ids = c("x", "y"))), 2:3), "width")
  expect_warning(expect_identical(dim(read_lines(bare, ids = c("x", "y", "z"))), 3:2), "width")
})

test_that("tables from R, spreadsheets and PLINK read alike", {
  counts <- random_counts(6, 5, 0.1)
  rownames(counts)[1:2] <- c("=1+1", "a, \"b\"")
  expected <- as_genotypes(counts)
  path <- withr::local_tempfile()
  utils::write.csv(counts, path)
  expect_warning(expect_identical(read_genotypes(path), expected), "columns")
  utils::write.table(t(counts), path, qmethod = "double")
  expect_warning(expect_identical(read_genotypes(path), expected), "rows")
  write_report(data.frame(Animal = rownames(counts), sex = "F", counts), path)
  expect_message(
    found <- read_lines(c("Herd 7, 2024", "", paste0(readLines(path), ",,"), ",,,")), "Skipped"
  ) |>
    expect_message("sex")
  expect_identical(found, expected)
  traw <- c("CHR\tSNP\t(C)M\tPOS\tCOUNTED\tALT\t0_a\t0_b", "1\ts\t0\t5\tG\tA\t2\tNA")
  expect_identical(quietly(read_lines(traw))$map, new_map("s", "1", 5, "G", "A"))
})

test_that("another encoding is named, never guessed", {
  text <- "line\ts1\ts2\r\nZoë\t0\t2\r\n"
  path <- withr::local_tempfile()
  for (encoding in c("windows-1252", "UTF-16")) {
    writeBin(iconv(text, "UTF-8", encoding, toRaw = TRUE)[[1]], path)
    expect_cubreed_error(read_genotypes(path), "file", "encoding")
    expect_identical(rownames(read_genotypes(path, encoding = encoding)), "Zoë")
  }
})

test_that("files that are cut short, empty or of another kind are refused", {
  panel <- random_panel(2)
  refused <- function(code, pattern) expect_cubreed_error(quietly(code), "file", pattern)
  cut_short <- function(path, bytes) {
    writeBin(readBin(path, "raw", file.size(path) - bytes), path)
    path
  }
  refused(read_genotypes(cut_short(local_lines(vcf_lines(panel), ".vcf.gz"), 30)), "truncated")
  panel$counts[nrow(panel$counts), ncol(panel$counts)] <- 1
  refused(read_genotypes(cut_short(local_lines(vcf_lines(panel)), 3)), "truncated")
  expect_identical(
    read_genotypes(cut_short(local_lines(vcf_lines(panel)), 1)), read_lines(vcf_lines(panel))
  )
  refused(read_lines(vcf_lines(panel)[1:2]), "no genotypes below")
  refused(read_lines("##fileformat=VCFv4.2"), "empty")
  refused(read_genotypes(cut_short(local_lines(""), 1)), "empty")
  long <- long_report_lines(panel)
  refused(read_lines(utils::head(long, -1)), "Line \\d+.*of the \\d+ markers")
  refused(read_lines(utils::head(long, -ncol(panel$counts))), "truncated")
  refused(read_lines(c(long, long[[7]])), "repeats marker")
  refused(read_lines(long, strand = "Plus"), "Allele1 - Plus")
  refused(read_lines(utils::head(dart_lines(panel, TRUE), -1)), "two rows")
  refused(read_lines(dart_lines(panel, TRUE)[-(5:6 + 1)][-7]), "Line")
  refused(read_lines("fam a 0 0 1 -9", extension = ".ped"), "pedigree")
  refused(read_lines(c("id,name,town", "1,Ann,Leeds", "2,Bob,York")), "no genotypes")
  refused(read_lines(c("a 0120", "b 0130")), "Line 2.*\"3\"")
  refused(read_genotypes(system.file("Meta", "package.rds", package = "base")), "not text")
  expect_cubreed_error(read_lines(c("a 0120", "a 0120")), "ids", "duplicated")
  expect_cubreed_error(
    read_lines(c("a 0120", "b 0120"), field = "DS"), "argument", "field.*blupf90"
  )
})

test_that("a line past the limit, or a result past the memory, is refused", {
  path <- withr::local_tempfile(fileext = ".gz")
  connection <- gzfile(path, "wb", compression = 1)
  for (k in 1:17) writeBin(rep(charToRaw("0"), 2^24), connection)
  close(connection)
  expect_cubreed_error(read_genotypes(path), "file", "Line 1.*256 MB")

  free <- most_packed_bytes
  utils::assignInNamespace("most_packed_bytes", function() 10, "cubreed")
  withr::defer(utils::assignInNamespace("most_packed_bytes", free, "cubreed"))
  expect_cubreed_error(read_lines(vcf_lines(random_panel(1))), "memory", "too many")
  expect_cubreed_error(read_lines(long_report_lines(random_panel(1))), "memory", "too many")
})
