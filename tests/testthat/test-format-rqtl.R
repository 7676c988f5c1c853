cross_lines <- function(calls, top = c("id,s1,s2", ",1,X", ",0,12.5")) {
  c(top, paste(c("x", "y", "z"), calls[1:3], c(calls[[3]], calls[[4]], calls[[1]]), sep = ","))
}

rotate <- function(lines) {
  join_cells(",", simplify2array(strsplit(paste0(lines, ","), ",", fixed = TRUE)))
}

test_that("a cross may have any two parental letters, with or without R/qtl's map", {
  spellings <- list(
    B = c("A", "H", "B", "-"), B = c("a", "h", "b", "u"), D = c("B", "H", "D", "U"),
    S = c("N", "H", "S", "-"), W = c("M", "H", "W", "NA"), S = c("BB", "SB", "SS", "-"),
    L = c("CC", "LC", "LL", "-")
  )
  for (k in seq_along(spellings)) {
    lines <- cross_lines(spellings[[k]])
    bare <- c("line,s1,s2", lines[4:6])
    for (form in list(lines, rotate(lines), lines[-3], rotate(lines[-3]), bare)) {
      found <- expect_silent(read_lines(form))
      expect_identical(as.matrix(found), two_markers)
      expect_identical(found$map$allele, rep(names(spellings)[[k]], 2))
    }
  }
  expect_identical(counts_of(cross_lines(c(1:3, "-"))), two_markers)
  expect_identical(counts_of(cross_lines(c(0:2, "-"))), two_markers)
  expect_identical(read_lines(lines)$map[c("chromosome", "cm")], data.frame(
    chromosome = c("1", "X"), cm = c(0, 12.5)
  ))
})

test_that("partial calls are missing, and counted", {
  for (calls in list(c("A", "H", "B", "C"), c("A", "H", "B", "D"), c("AA", "AB", "BB", "not AA"))) {
    for (top in list(c("id,s1,s2", ",1,1"), "line,s1,s2")) {
      expect_message(found <- read_lines(cross_lines(calls, top)), "1 call: partial")
      expect_identical(as.matrix(found), two_markers)
    }
  }
})

test_that("the IDs are the phenotype id, wherever it is, or else the rows' numbers", {
  lines <- cross_lines(c("A", "H", "B", "-"))
  traits <- paste0(c("weight,sex,", ",,", ",,", "1.5,0,", "-,1,", "2,1,"), lines)
  many <- paste0(strrep(c("t,", ",", ",", "1,", "2,", "3,"), 600), lines)
  expect_identical(counts_of(many), two_markers)
  unnamed <- sub("^([^,]*,[^,]*),[^,]*", "\\1", traits)
  for (turn in list(identity, rotate)) {
    expect_message(found <- read_lines(turn(traits)), "weight and sex")
    expect_identical(as.matrix(found), two_markers)
    expect_warning(found <- counts_of(turn(unnamed), individuals = 2:3), "numbered")
    expect_identical(found, `rownames<-`(two_markers, 1:3)[2:3, ])
    expect_identical(counts_of(turn(unnamed), ids = c("x", "y", "z")), two_markers)
  }
})

test_that("a title and a total do not hide R/qtl's layout", {
  lines <- cross_lines(c("A", "H", "B", "-"))
  expect_identical(counts_of(c("sep=,", "", lines, "Total,3,2")), two_markers)
  expect_identical(counts_of(c("Cross,7,,,,", rotate(lines), "Total,,,2,1,2")), two_markers)
  expect_identical(counts_of(c("a,b,c", lines), skip = 1), two_markers)
})

test_that("a table that only lacks a name is not taken for R/qtl's", {
  refused(c("animal,s1,s2", ",1,2", "y,1,0", "z,2,0"), "Line 2.*no name")
  expect_identical(counts_of(c("animal,,s1,s2", "x,F,0,2", "y,M,1,NA", "z,F,2,0")), two_markers)
})

test_that("R/qtl2's control file gives the tables, their codes and their maps", {
  skip_if_not_installed("yaml")
  folder <- withr::local_tempdir()
  save <- function(name, ...) writeLines(c(...), file.path(folder, name))
  read <- function(name, ...) quietly(read_genotypes(file.path(folder, name), ...))
  save("geno.csv", "# nrow 3", "id,s1,s2", "x,N,Y", "y,both,-", "z,Y,N")
  save("gmap.csv", "# Genetic map", "marker,chr,pos", "s1,1,0", "s2,2,12.5")
  save("pmap.csv", "marker,chr,pos", "s2,2,3.25", "s1,1,0.5")
  save(
    "f2.yaml", "crosstype: f2", "geno: geno.csv", "gmap: gmap.csv", "pmap: pmap.csv",
    "alleles: [N, Y]", "genotypes: {N: 1, both: 2, Y: 3}"
  )
  found <- read("f2.yaml")
  expect_identical(as.matrix(found), two_markers)
  expect_identical(found$map, new_map(c("s1", "s2"), 1:2, c(5e5, 3.25e6), "Y", "N", c(0, 12.5)))
  expect_identical(read("f2.yaml", chromosomes = 2, individuals = "z"), found["z", "s2"])

  save("one.csv", "marker,x,y", "s1,L,C")
  save("two.csv", "marker,y,x", "s2,L,C")
  save("ril.json", '{"crosstype": "riself", "geno": ["one.csv", "two.csv"],',
    '"geno_transposed": true, "genotypes": {"L": 1, "C": 2}}'
  )
  expect_identical(as.matrix(read("ril.json")), cbind(s1 = c(x = 0L, y = 2L), s2 = c(2L, 0L)))
  save("other.yaml", "title: 7")
  expect_cubreed_error(read("other.yaml"), "file", "not a control file")
})

test_that("R/qtl's 1 and 2 alone are not taken for counts", {
  lines <- cross_lines(c(1, 2, 2, "-"))
  backcross <- matrix(c(0, 1, 1, 1, NA, 0), 3, dimnames = dimnames(two_markers))
  for (form in list(lines, rotate(lines))) {
    refused(form, "kind of cross is not clear")
    expect_equal(counts_of(form, coding = "0/1/2"), backcross)
    expect_equal(counts_of(form, coding = "0/1"), 2 * backcross)
  }
})

test_that("R/qtl's map may have decimal commas", {
  lines <- cross_lines(c("A", "H", "B", "-"))
  for (form in list(lines, rotate(lines))) {
    expect_identical(read_lines(chartr(",.", ";,", form))$map$cm, c(0, 12.5))
  }
})
