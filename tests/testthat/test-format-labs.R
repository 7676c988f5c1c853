tabs <- function(...) chartr(",", "\t", c(...))

kasp_lines <- function(header = "MarkerName,SampleName,SNPcall,Xvalue",
                       calls = c("A:A", "G:A", "G:G", "T:T", "Uncallable", "C:C")) {
  c(header, paste(rep(c("s1", "s2"), each = 3), c("x", "y", "z"), calls, "1.41", sep = ","))
}

test_that("long KASP results are read by their columns' names, below any report", {
  expect_identical(counts_of(kasp_lines()), two_markers)
  facility <- kasp_lines("FacilityMarkerName,FacilitySampleName,SNPcall,X")
  expect_identical(counts_of(facility), two_markers)
  report <- c(
    "KBiosciences genotyping report,,,", "SNPID,SNPNum,AlleleY,AlleleX",
    paste0("s", 1:200, ",7,A,G"), "Data",
    kasp_lines("SNPID,SubjectID,Call,X"), "s1,NTC,NTC,0.2", "s2,,?,0.2"
  )
  expect_identical(as.matrix(expect_silent(read_lines(report))), two_markers)
  refused(c(report, "s2,,T:T,1.5"), "Line 213.*no sample")
  refused(c(report, "s2,w,Failed,1.5"), "Line 213.*marker \"s2\".*na")
  refused(kasp_lines(calls = 0:2), "A:G")
  refused(report[1:3], "no header")
})

test_that("KASP's alleles may be deletions, insertions or dyes", {
  found <- read_lines(kasp_lines(calls = c("-:-", "TA:-", "TA:TA", "Y:Y", "?", "X:X")))
  expect_identical(as.matrix(found), two_markers)
  expect_identical(found$map$other_allele, c("-", "X"))
})

test_that("a long KASP file may lack calls or repeat them", {
  more <- c("s1,x,A:A,1", "s1,y,?,1", "s2,y,T:T,1", "s2,y,C:C,1", "s2,y,T:T,1", "s1,w,G:G,1")
  found <- quietly(read_lines(c(kasp_lines(), more)))
  expect_identical(as.matrix(found), rbind(two_markers, w = c(2L, NA)))
  expect_identical(dropped(found)$calls, c(1L, 1L))
  expect_match(toString(dropped(found)$reason), "not in the file.*another result")
})

test_that("a KASP grid is read without its controls and its plates", {
  body <- c("x,A:A,T:T", "y,A:G,Unused", "z,G:G,-:-")
  expect_identical(counts_of(c("SampleName.LabID,s1,s2", body)), two_markers)
  controls <- c("NTC,NTC,NTC", "NTC,?,NTC")
  expect_identical(counts_of(c("Title,7", "", "DNA \\ Assay,s1,s2", body, controls)), two_markers)
  plates <- c("LGC-Genomics", "SubjectID,Well,s1,s2", sub(",", ",A01,", body))
  expect_identical(counts_of(plates), two_markers)
  remarks <- paste0(c("DNA \\ Assay,s1,s2", body), ",", c("Remarks", "good", "poor", "good"))
  expect_identical(counts_of(remarks), two_markers)
  expect_identical(counts_of(sub("Remarks", "Q", remarks), annotation = c(1, 4)), two_markers)
  expect_identical(counts_of(c("DNA \\ Assay,s1", "x,A:A:G:G", "y,G:A:G:G"))[, 1], c(x = 2, y = 3))
  expect_cubreed_error(read_lines(c("DNA \\ Assay,s1,s2", body, body)), "ids", "give `ids`")
})

test_that("Axiom's samples are told from its annotation and measurements", {
  body <- c("s1,AA,AB,BB,Affx-1,1,500,2,A", "s2,BB,NoCall,AA,Affx-2,---,---,2,C")
  header <- "probeset_id,x,y,z,Affy_SNP_ID,Chr_id,Start,Unheard_of,Allele_A"
  found <- quietly(read_lines(tabs(header, body)))
  expect_identical(as.matrix(found), two_markers)
  expect_identical(found$map, new_map(c("s1", "s2"), c("1", NA), c(500, NA), "B", "A"))
  expect_identical(counts_of(tabs(header, body), chromosomes = 1), two_markers[, 1, drop = FALSE])
  expect_warning(counts_of(tabs("##snp-count=3", header, body)), "truncated")
  measured <- tabs(
    "probeset_id,x.CEL_call_code,x.CEL_confidence,y.CEL_call_code,y.CEL_confidence,Other",
    "s1,A,0,AB,0,1", "s2,B,0,OTV,1,1", "s3,AC,0,AA,0,1"
  )
  expect_identical(unname(counts_of(measured)), unname(two_markers[1:2, ]))
  bases <- tabs("probeset_id,Chr_id,x,y,z", "s1,1,-/-,-/TC,TC/TC", "s2,X,T,---,C/C")
  expect_identical(counts_of(bases), two_markers)
})

test_that("Axiom's numbers mean what its header says", {
  codes <- c("NoCall:-1:2", "AA:0:2", "AB:1:2", "BB:2:2", "ZeroCN:3:0", "A:4:1", "B:5:1", "AC:7:2")
  above <- c(paste0("#%option-", 1:150, "=a,b"), paste0("#%call-code-", 1:8, "=", codes))
  body <- tabs("probeset_id,x,y,z", "s1,4,1,2", "s2,5,3,0", "s3,7,-1,0")
  expect_identical(counts_of(c(above, body)), two_markers)
  refused(c("#%guid=1", body), "Line 3.*\"4\"")
  expect_identical(counts_of(tabs("probeset_id,x,y,z", "s1,0,1,2", "s2,2,-1,0")), two_markers)
  centred <- tabs("probeset_id,x,y,z", "s1,-1,0,1", "s2,1,NA,-1")
  expect_warning(expect_identical(counts_of(centred), two_markers), "-1/0/1")
})

test_that("TASSEL's numbers are shares of an allele, with the markers in columns", {
  body <- c("rs1,0,1", "rs2,0.5,-999", "rs3,1,0")
  expected <- `rownames<-`(two_markers, paste0("rs", 1:3))
  lines <- c("<Numeric>", "<Marker>,s1,s2", body)
  for (form in list(tabs(lines), chartr(",", " ", lines[-1]), c("# Maize", lines))) {
    expect_identical(as.matrix(expect_silent(read_lines(form))), expected)
  }
  expect_identical(counts_of(tabs(lines[1:2], "x,0,2", "y,1,NA", "z,2,0")), two_markers)
  expect_cubreed_error(read_lines(lines, markers_in = "rows"), "argument", "in columns")
})

test_that("Flapjack's files may have notes, long alleles and pairs of letters, or be transposed", {
  top <- c("# fjFile = GENOTYPE", paste0("# fjFavAllele\tm", 1:150, "\tA"))
  forms <- list(
    c("x,A,T", "y,A/G,", "z,G,C"), c("x,AA,TT", "y,AG,NN", "z,GG,CC"),
    c("x,DEL,152", "y,INS/DEL,-", "z,INS,148"), c("x,0,2", "y,1,-", "z,2,0")
  )
  for (body in forms) expect_identical(counts_of(c(top, tabs(",s1,s2", body))), two_markers)
  turned <- c(top, tabs(",x,y,z", "s1,A,A/G,G", "s2,T,-,C"))
  expect_identical(counts_of(turned, markers_in = "rows"), two_markers)
  found <- read_lines(turned, map = local_lines(tabs("s1,1H,0.5", "s2,2H,10")))
  expect_identical(found$map$cm, c(0.5, 10))
})

test_that("QMSim's files may have a generation, and take a map's names", {
  lines <- c(
    "ID  Generation  Genotypes (paternal allele, maternal allele) ...",
    "x 1 1 1 2 2", "y 1 2 1 0 0", "z 2 2 2 1 1"
  )
  map <- data.frame(marker = c("s1", "s2"))
  expect_identical(counts_of(lines, map = map, markers_in = "columns"), two_markers)
  digits <- c("ID Genotypes (0 = a1,a1; 2 = a2,a2; 3 = a1,a2; 4 = a2,a1)", "x 02", "y 35", "z 20")
  expect_identical(counts_of(digits, map = map), two_markers)
  refused(c(digits, "w 01"), "Line 5.*\"1\"")
})

test_that("DArT's read counts are refused as such", {
  top <- c("*,*,*,*,plate,plate", "MarkerName,AlleleSequence,Variant,CallRate,x,y")
  refused(c(top, "t,ACGT,,1,80,12", "t,ACGT,-:A>G,1,3,40"), "read counts.*dose report")
  found <- quietly(read_lines(c(top, "t,ACGT,,1,1,1", "t,ACGT,-:A>G,1,0,1")))
  expect_identical(as.matrix(found), cbind(t = c(x = 0L, y = 1L)))
})

test_that("a code of one letter for a missing call is no allele in a long report", {
  lines <- c(
    "SNP Name\tSample ID\tAllele1 - Top\tAllele2 - Top", "s\ta\tA\tA", "s\tb\t0\t0", "s\tc\tA\tG"
  )
  expect_identical(as.matrix(read_lines(lines, na = "0"))[, 1], c(a = 0L, b = NA, c = 1L))
})

test_that("a DArT report's markers are at their SNPs, and not at the start of their tags", {
  lines <- c(
    "*,*,*,*,*,*,plate,plate",
    "AlleleID,SNP,Chrom_Wheat,ChromPosTag_Wheat,ChromPosSnp_Wheat,RepAvg,a,b",
    "1|F|0-19:A>G,19:A>G,1A,1000,1019,1,0,1", "1|F|0-40:C>T,40:C>T,1A,1000,1040,1,2,1"
  )
  expect_identical(quietly(read_lines(lines))$map$position, c(1019, 1040))
})

test_that("options that a long KASP file or QMSim's has no use for are refused", {
  kasp <- c("SubjectID,SNPID,Call", "a,s,A:G", "b,s,G:G")
  expect_cubreed_error(read_lines(kasp, markers_in = "rows"), "argument", "markers_in")
  qmsim <- c("ID Genotypes (paternal allele, maternal allele) ...", "1 1 2 2 2")
  expect_cubreed_error(read_lines(qmsim, ploidy = 4), "argument", "ploidy")
})
