calls <- c("animal,m1,m2,m3", "a,0,1,2", "b,2,1,0")
map_from <- function(lines, extension = ".csv") {
  read_lines(calls, map = local_lines(lines, extension))$map
}
with_header <- function(header, places = c(1000, 2500, 1000)) {
  map_from(c(header, paste0("m", 1:3, ",", c(1, 1, 2), ",", places)))
}
physical <- new_map(paste0("m", 1:3), c(1, 1, 2), c(1000, 2500, 1000))
genetic <- new_map(paste0("m", 1:3), c(1, 1, 2), cm = c(0, 2.5, 4))

test_that("a map's columns are found by the names that labs give them", {
  headers <- c(
    "SNP,BTA,Position", "Name,SSC,Position (bp)", "SNP,UMD_chr,UMD_pos", "marker,Chr No.,Location",
    "SNP ID,Chromosome (ARS-UCD1.2),Physical position"
  )
  as_decimals <- c("SNP,chr,pos", "m1,1.0,1000", "m2,1.0,2500", "m3,2.0,1000")
  expect_identical(map_from(as_decimals), physical)
  for (header in headers) expect_identical(with_header(header), physical)
  frame <- data.frame(SNP = paste0("m", 1:3), Chr = c(1, 1, 2), cM = genetic$cm)
  expect_identical(read_lines(calls, map = frame)$map, genetic)
})

test_that("a column's name gives its unit", {
  for (name in c("Position (Mb)", "Mb", "PosMb", "pos_Mbp")) {
    expect_identical(with_header(paste0("SNP,Chr,", name), c(0.001, 0.0025, 0.001)), physical)
  }
  expect_identical(with_header("SNP,Chr,kb", c(1, 2.5, 1)), physical)
  for (name in c("cM", "Position (cM)", "pos.cm", "Genetic distance", "PositioncM", "GenPos")) {
    expect_identical(with_header(paste0("SNP,Chr,", name), genetic$cm), genetic)
  }
  both <- with_header("SNP,Chr,cM,bp", paste0(genetic$cm, ",", physical$position))
  expect_identical(both, transform(physical, cm = genetic$cm))
  expect_message(unknown <- with_header("marker,chr,pos", genetic$cm), "fractions.*cM")
  expect_identical(unknown$position, genetic$cm)
})

test_that("a column that is not used is named", {
  expect_warning(with_header("SNP,Group,pos"), "Group.*no chromosome", class = "cubreed_warning")
  expect_message(with_header("SNP,chr,pos,score", "5,0.9"), "score is not used")
})

test_that("Flapjack's maps are told from PLINK's", {
  rows <- paste0("m", 1:3, "\t", c(1, 1, 2), "\t")
  expect_identical(map_from(paste0(rows, genetic$cm), ".map"), genetic)
  tagged <- c("# fjFile = MAP", "1\t90", "2\t80", paste0(rows, genetic$cm))
  expect_identical(map_from(tagged, ".txt"), genetic)
  expect_identical(map_from(paste0(rows, c(1, 2, 1), "00000"), ".map")$position, c(1e5, 2e5, 1e5))
  plink <- paste(c(1, 1, 2), paste0("m", 1:3), physical$position)
  expect_identical(map_from(c("# A comment", plink), ".map"), physical)
})

test_that("the advice for a map with no header leads to its places", {
  calls <- c("animal,s1,s2", "x,0,2", "y,1,NA")
  path <- local_lines(c("1,s1,10", "2,s2,20"), ".csv")
  refused(calls, "give the result as `map`", map = path)
  map <- read_phenotypes(path, columns = c("chromosome", "marker", "position"))
  expect_identical(read_lines(calls, map = map)$map$position, c(10, 20))
})

test_that("a spreadsheet's codes for a missing place are missing, and an empty map is refused", {
  calls <- c("id,snp1,snp2", "a,0,1", "b,2,1", "c,1,0")
  map <- local_lines(c("marker,chr,pos", "snp1,1,10", "snp2,#N/A,#N/A"), ".csv")
  expect_identical(quietly(read_lines(calls, map = map))$map$position, c(10, NA))
  empty <- local_lines("# fjFile = MAP")
  expect_cubreed_error(read_lines(calls, map = empty), "file", "does not have a marker")
})
