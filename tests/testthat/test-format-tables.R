expected <- two_markers
expect_said <- function(lines, pattern, ...) {
  said <- paste(testthat::capture_messages(read_lines(lines, ...)), collapse = " ")
  testthat::expect_match(said, loosely(pattern))
}
rows_of <- function(first, second, header = "marker") {
  paste(c(header, first, second), c("x,y,z", "0,1,2", "2,NA,0"), sep = ",")
}

test_that("0 is an allele in calls of a VCF's kind, and missing beside 1 and 2", {
  lines <- c("marker,x,y,z", "s1,0/0,0|1,1/1", "s2,1/1,./.,0/0")
  expect_identical(counts_of(lines), expected)
  expect_identical(counts_of(c(lines[-3], "s2,1/1:9,.,0/0:12")), expected)
  expect_identical(counts_of(c("animal,s1,s2", "x,0/0,1/1", "y,1/0,NA", "z,1/1,0/0")), expected)
  many <- c(lines, "s3,0/2,0/1,0/1", "s4,0/0,0/0,0/0")
  expect_identical(counts_of(many), cbind(expected, s4 = 0L))
  expect_identical(counts_of(c(lines[1], "s1,1/1,1/2,2/2", "s2,2/2,0/0,1/1")), expected)
  refused(c(lines[1], "s1,0/0,1/1,2/2"), "GT.*letters")
  refused(c(lines, "s3,0,0/0,0/0"), "Line 4")
  pairs <- c(lines[1], "s1,11,12,22", "s2,22,00,11")
  refused(pairs, "coding = \"letters\"")
  expect_identical(counts_of(pairs, coding = "letters"), expected)
  expect_identical(counts_of(c(lines[1], "s1,00,01,11", "s2,11,NA,00"), coding = "GT"), expected)
})

test_that("HapMap's calls may be numbers", {
  panel <- random_panel(1)
  numbers <- hapmap_lines(panel, spell_numbers(t(panel$counts), "N"))
  expect_message(found <- read_lines(numbers), "which allele")
  expect_identical(found, as_genotypes(panel$counts, panel$map[1:3]))
  calls <- spell_calls(panel, "./.", "/", list("1", "0"))
  expect_identical(read_lines(hapmap_lines(panel, calls)), as_genotypes(panel$counts, panel$map))
})

test_that("signs of direction that conflict are an error, and a weak one warns", {
  for (header in c("marker,m1,m2", "ID,cow1,cow2")) {
    refused(c(header, "a,0,2", "b,1,2"), "Rows are suggested.*markers_in")
  }
  refused(c("animal,a,b", "m1,0,2", "m2,1,2"), "markers_in")
  refused(c("sample,a,b", "rs1,0,2", "rs2,1,2"), "markers_in")
  for (corner in c("ID", "Genotype", "CloneID")) {
    expect_warning(
      read_lines(rows_of("s1", "s2", corner)),
      loosely("in columns.*2 individuals.*3 markers.*markers_in")
    )
    expect_identical(counts_of(rows_of("s1", "s2", corner), markers_in = "rows"), expected)
    expect_identical(colnames(expect_silent(read_lines(rows_of("rs1", "rs2", corner)))), c(
      "rs1", "rs2"
    ))
  }
  bases <- c("ID,x,y,z", "s1,AA,AG,GG", "s2,TT,CT,CC", "s3,CC,CC,AA")
  expect_identical(rownames(expect_silent(read_lines(bases))), c("x", "y", "z"))
})

test_that("two columns of alleles are one call", {
  body <- c("x,A,A,T,T", "y,A,G,0,0", "z,G,G,C,C")
  for (header in c("s1,s1,s2,s2", "s1,,s2,", "s1_1,s1_2,s2_1,s2_2", "s1,s1.1,s2,s2.1", "s1,s2")) {
    expect_identical(counts_of(c(paste0("animal,", header), body)), expected)
  }
  rows <- c("marker,x_a,x_b,y_a,y_b,z_a,z_b", "s1,A,A,G,A,G,G", "s2,T,T,-,-,C,C")
  expect_identical(counts_of(rows), expected)
  numbers <- c("animal,s1a,s1b,s2a,s2b", chartr("AGCT", "1212", body))
  refused(numbers, "coding = \"alleles\"")
  expect_identical(counts_of(numbers, coding = "alleles"), expected)
  unpaired <- c("animal,s1,other,s2,more", body)
  expect_said(unpaired, "homozygotes.*alleles")
  expect_identical(counts_of(unpaired, coding = "alleles"), expected)
  refused(rows_of("s1", "s2"), "two columns", coding = "alleles")
})

test_that("annotation is told from calls, and reported", {
  notes <- list(
    maf = c(0.5, 0.25), pos_cM = 0:1, "A1,A2" = c("A,G", "C,T"), "LG,cM" = c("1,0", "1,7.5"),
    Remark = c("good", "poor")
  )
  for (name in names(notes)) {
    lines <- rows_of(paste0("s1,", notes[[name]][1]), paste0("s2,", notes[[name]][2]), paste0(
      "marker,", name
    ))
    expect_identical(counts_of(lines), expected)
    expect_said(lines, paste0("annotation.*", sub(".*,", "", name)))
  }
  expect_identical(counts_of(paste0(rows_of("s1", "s2"), c(",MAF", ",0.5", ",0.5"))), expected)
  lines <- c(",animal,generation,s1,s2,Total", "1,x,1,0,2,2", "2,y,1,1,,1", "3,z,2,2,0,2")
  expect_identical(counts_of(lines), expected)
  expect_said(lines, "over column 1, generation,? and Total")
})

test_that("a column that may be annotation or calls is never lost", {
  lines <- rows_of("s1,1", "s2,2", "marker,LG")
  refused(lines, "LG.*annotation = 1.*annotation = 1:2")
  expect_identical(counts_of(lines, annotation = 1), rbind(LG = 1:2, expected))
  expect_identical(read_lines(lines, annotation = 1:2)$map$chromosome, c("1", "2"))
  expect_identical(counts_of(rows_of("s1,0", "s2,2", "marker,REF"))["REF", ], c(s1 = 0L, s2 = 2L))
  refused(rows_of("s1,0.31", "s2,0.12", "marker,score"), "score.*annotation")
  refused(rows_of("s1,2,1,5", "s2,2,1,9", "marker,count,chr,pos"), "annotation")
  refused(c("x,y,chr,marker", "0,2,1,s1", "0,2,1,s2"), "names after the calls")
  expect_cubreed_error(read_lines(lines, annotation = 9), "argument", "annotation")
})

test_that("letters are read in either case, unless that tells the alleles apart", {
  table <- function(...) c("marker,x,y,z", paste0(c("s1,", "s2,"), c(...)))
  expect_identical(counts_of(table("aa,ag,GG", "TT,nn,cc")), expected)
  expect_identical(counts_of(table("AA,AG,GG", "TT,XX,CC")), expected)
  expect_identical(counts_of(table("a,r,G", "t,n,c")), expected)
  expect_identical(counts_of(table("a,h,b", "b,-,a")), expected)
  expect_identical(counts_of(table("AA,Aa,aa", "bb,--,BB")), expected)
  late <- c(table("AA,AG,GG", "TT,TT,CC"), paste0("t", 1:100, ",AA,AA,GG"), "u,AA,Aa,aa")
  refused(late, "Line 104.*Aa")
})

test_that("a header is told from a first row of calls, or asked for", {
  for (first in c("x,9,9,2", "x,9,0,2")) {
    expect_identical(rownames(counts_of(c(first, "y,0,1,2"), markers_in = "columns", na = 9)), c(
      "x", "y"
    ))
  }
  expect_identical(nrow(counts_of(c("x,ag,cc", "y,aa,ct"), markers_in = "columns")), 2L)
  numbered <- `colnames<-`(expected, 1:2)
  body <- c("x 0 2", "y 1 NA", "z 2 0")
  expect_identical(counts_of(c("Name 1 2", body), markers_in = "columns"), numbered)
  refused(c("Cow 1 2", body), "header = TRUE")
  expect_identical(counts_of(c("Cow 1 2", body), header = TRUE, markers_in = "columns"), numbered)
  expect_identical(nrow(counts_of(c("w 1 2", body), header = FALSE, markers_in = "columns")), 4L)
})

test_that("small numbers can be IDs", {
  lines <- c("Cow,snp1,snp2", "1,0,2", "2,1,0")
  expect_identical(dimnames(counts_of(lines)), list(c("1", "2"), c("snp1", "snp2")))
  expect_said(lines, "names are from Cow")
  expect_identical(ncol(counts_of(lines, annotation = 0, ids = c("x", "y"))), 3L)
  expect_identical(ncol(counts_of(sub("Cow", "snp0", lines), ids = c("x", "y"))), 3L)
})

test_that("tables that resemble other formats are read as tables", {
  for (corner in c("CHROM", "#CHROM")) {
    lines <- rows_of("1,5,s1,A,G", "2,7,.,N,T", paste0(corner, ",POS,ID,REF,ALT"))
    found <- quietly(read_lines(chartr(",", "\t", lines)))
    expect_identical(found$map, new_map(c("s1", "2:7"), 1:2, c(5, 7), c("G", "T"), c("A", NA)))
    expect_identical(unname(as.matrix(found)), unname(expected))
  }
  short <- rows_of("s1,A/G,1,5", "s2,C/T,1,7", "rs#,alleles,chrom,pos")
  expect_identical(counts_of(short), expected)
  refused(short, "11 columns", format = "hapmap")
  hapmap <- hapmap_lines(random_panel(1))
  expect_identical(read_lines(sub("^rs#", "SNP", hapmap)), read_lines(hapmap))
  for (corner in c("ID", "SNP")) {
    gensel <- c(paste0(corner, ",s1,s2"), "x,-10,10", "y,0,NA", "z,10,-10")
    expect_identical(suppressWarnings(counts_of(gensel), "cubreed_warning_file"), expected)
    expect_identical(counts_of(gensel, format = "gensel"), expected)
  }
  expect_identical(counts_of(c("marker x y z", "s1 -10 0 10", "s2 10 NA -10")), expected)
})

test_that("a row of totals is passed over", {
  for (total in c("Total,2,1,2", "SUM,20,1,2", "Mean,1,1,1")) {
    expect_identical(counts_of(c(rows_of("s1", "s2"), total)), expected)
    expect_said(c(rows_of("s1", "s2"), total), "summary on line 4")
  }
  expect_identical(ncol(counts_of(rows_of("s1", "Sum"), markers = "Sum")), 1L)
  letters <- c("marker,x,y,z", "s1,AA,AG,GG", "s2,TT,NA,CC", "Count,2,1,2")
  expect_identical(counts_of(letters), expected)
})

test_that("no record is dropped for its name, or touched by na", {
  lines <- c("animal,s1,s2", "Mean,0,2", "9,1,9", "Count,2,0")
  found <- as.matrix(expect_silent(read_lines(lines, na = c(9, "Mean"))))
  expect_identical(found, `rownames<-`(expected, c("Mean", "9", "Count")))
  expect_identical(colnames(counts_of(rows_of("s1", "Total"))), c("s1", "Total"))
})

test_that("a bad call is named by its marker and its individual", {
  refused(c(rows_of("s1", "s2"), "{s3},0,7,1"), "Line 4.*marker \"[{]s3[}]\" and individual \"y\"")
  refused(c("animal,s1,s2", "x,2,0", "y,0,7"), "individual \"y\" and marker \"s2\"")
  refused(c("x 0120", "y 0130"), "marker \"marker_3\"")
})

test_that("H is the heterozygote of a marker's own alleles, and a homozygote may be one letter", {
  table <- function(...) c("marker,x,y,z", paste0(c("s1,", "s2,"), c(...)))
  found <- read_lines(table("A,H,G", "T,N,C"))
  expect_identical(as.matrix(found), expected)
  expect_identical(found$map$allele, c("G", "T"))
  expect_identical(counts_of(table("A,A/G,G", "T,-,C")), expected)
  expect_identical(counts_of(table("A,AG,G", "T,-,C")), expected)
  late <- c(table("A,A,G", "T,T,C"), paste0("t", 1:100, ",A,A,G"), "u,A,A/G,G")
  expect_identical(counts_of(late)[, "u"], expected[, "s1"])
})

test_that("1 and 2 alone are not taken for counts in silence", {
  lines <- paste(paste0("i", 1:10), c("1 2 2 2 1 1", "1 1 2 1 2 2"))
  refused(lines, "markers_in")
  expect_warning(counts_of(lines, markers_in = "columns"), loosely("6 markers.*coding = .alleles"))
  found <- counts_of(lines, markers_in = "columns", coding = "alleles")
  expect_identical(unname(found[1:2, ]), rbind(c(1L, 2L, 0L), 0:2))
})

test_that("a table's centimorgans are kept", {
  found <- quietly(read_lines(rows_of("s1,1,0", "s2,1,7.5", "marker,chr,cM")))
  expect_identical(found$map, new_map(c("s1", "s2"), "1", cm = c(0, 7.5)))
})

test_that("positions and maps are not misread", {
  lines <- c("marker;chr;pos;x", "s1;1;1.500;0", "s2;1;900;2")
  refused(lines, "Line 2.*1.500.*dec")
  position <- function(...) quietly(read_lines(...))$map$position
  expect_identical(position(lines, dec = ","), c(1500, 900))
  expect_identical(position(c(lines, "s3;1;2.000.000;1")), c(1500, 900, 2e6))
  expect_identical(position(c(lines, "s3;1;2.25;1")), c(1.5, 900, 2.25))
  map <- local_lines(sub(";[^;]*$", "", lines))
  refused(rows_of("s1", "s2"), "dec", map = map)
  expect_identical(position(rows_of("s1", "s2"), map = map, dec = ","), c(1500, 900))

  places <- c("1:100000", "1:200")
  expect_identical(colnames(counts_of(rows_of("1,100000", "1,200", "chr,pos"))), places)
  map <- local_lines(c("chr,pos", "1,100000", "1,200"))
  expect_identical(colnames(counts_of(c("x 0 2", "y 2 2"), map = map)), places)
  refused(rows_of("s1", "s2"), "markers, chromosomes", map = local_lines(c("chr,cM", "1,5", "1,6")))
})

test_that("a last call that shows it was cut is refused, and a whole one needs no line ending", {
  read_cut <- function(calls, bytes, rows = 60) {
    lines <- paste0("i", seq_len(rows), ",", calls)
    text <- paste(c("animal,s1,s2,s3", lines), collapse = "\n")
    quietly(read_genotypes(local_lines(substr(text, 1, nchar(text) - bytes), ending = "")))
  }
  for (calls in c("0,1,2", "0.25,1.00,1.75", "0,-10,10", "AA,NN,AG", "0/0,0/1,1/1")) {
    expect_identical(dim(expect_silent(read_cut(calls, 0))), c(60L, 3L))
    for (bytes in seq_len(nchar(sub(".*,", "", calls)))) {
      expect_cubreed_error(read_cut(calls, bytes), "file", "Line 61")
    }
  }
  expect_identical(sum(is.na(as.matrix(expect_silent(read_cut("2,0,", 0))))), 60L)
  expect_warning(read_cut("0,1,2", 1, rows = 3), "may be truncated")
})

test_that("DArT's kinds are told apart by their IDs too, and named", {
  dart <- function(details, ...) c(paste0(details, ",RepAvg,x,y,z"), paste0(c(...), ",1,", calls))
  calls <- c("1,1,0", "0,1,1", "0,-,1", "1,-,0")
  ids <- paste0(rep(7:8, each = 2), c("|F|0--9:A>G", "|F|0-9:A>G-9:A>G"))
  twins <- paste0(rep(7:8, each = 2), ",9:A>G")
  for (lines in list(
    dart("AlleleID", ids), dart("AlleleID,SNP", paste0(ids, ",9:A>G")), dart("CloneID,SNP", twins)
  )) {
    expect_message(found <- read_lines(lines), "two rows")
    expect_identical(unname(as.matrix(found)), unname(expected))
    expect_identical(found$map$allele, c("G", "G"))
  }
  refused(dart("AlleleID", ids[c(2, 1, 4, 3)]), "Line 3.*second row")
  expect_said(dart("CloneID", 1:4), "SilicoDArT")
  calls <- c("0,2,1", "1,-,0")
  expect_said(dart("AlleleID", ids[c(2, 4)]), "one row")
  expect_identical(unname(counts_of(dart("AlleleID", ids[c(2, 4)]))), unname(expected))
})

test_that("N is no allele of a VCF", {
  panel <- random_panel(1)
  panel$map$other_allele <- "N"
  expect_identical(unique(read_lines(vcf_lines(panel))$map$other_allele), NA_character_)
})

test_that("GenSel's coding with markers in rows is not taken for GenSel's own in silence", {
  withr::local_seed(1)
  counts <- sapply(seq(0.05, 0.95, length.out = 90), stats::rbinom, n = 60, size = 2)
  dimnames(counts) <- list(paste0("US", 1:60), paste0("ALGA", 1:90))
  as_lines <- function(x) {
    rows <- apply(10 * x - 10, 1, paste, collapse = " ")
    c(paste(c("SNP", colnames(x)), collapse = " "), paste(rownames(x), rows))
  }
  expect_equal(as.matrix(expect_silent(read_lines(as_lines(counts)))), counts)
  expect_warning(read_lines(as_lines(t(counts))), "markers_in", class = "cubreed_warning_file")
  expect_equal(counts_of(as_lines(t(counts)), markers_in = "rows"), counts)
  few <- counts[1:6, 44:46]
  map <- data.frame(marker = colnames(few), chromosome = 1, position = 1:3)
  expect_equal(counts_of(as_lines(t(few)), map = map), few)
})

test_that("a header may name its column of row numbers #", {
  lines <- c("#,marker,a,b,c", "1,snp1,0,1,2", "2,snp2,2,2,0")
  counts <- cbind(snp1 = c(a = 0L, b = 1L, c = 2L), snp2 = c(2L, 2L, 0L))
  expect_identical(as.matrix(quietly(read_lines(lines, markers_in = "rows"))), counts)
})

test_that("markers in rows with no header are not taken for AlphaGenes' individuals", {
  lines <- c("rs101 0 1 2 1", "rs102 2 2 0 1", "rs103 1 0 0 2")
  expect_cubreed_error(read_lines(lines), "ids", "does not name its 4 individuals")
  expect_identical(colnames(quietly(read_lines(lines, ids = letters[1:4]))), paste0("rs", 101:103))
})

test_that("a table's places may be missing, and centimorgans that are no numbers are named", {
  lines <- c("marker,chr,cM,a,b,c", "snp1,1,0.5,0,1,2", "snp2,#N/A,#N/A,2,2,0")
  map <- quietly(read_lines(lines))$map
  expect_identical(map[c("chromosome", "cm")], data.frame(chromosome = c("1", NA), cm = c(0.5, NA)))
  expect_warning(quietly(read_lines(sub("0.5", "2..5", lines, fixed = TRUE))), "Line 2 .*2..5")
})
