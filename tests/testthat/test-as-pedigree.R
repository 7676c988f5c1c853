family_table <- function(...) {
  data.frame(id = c("c", "a", "b"), sire = c("a", NA, NA), dam = c("b", NA, NA), ...)
}

# The links that were cut, as in "c sire a".
cuts_of <- function(table, ...) {
  pedigree <- suppressMessages(as_pedigree(table, ..., cut = TRUE))
  expect_silent(checked_pedigree(pedigree))
  cuts <- dropped(pedigree)
  sort(paste(cuts$id, cuts$role, cuts$parent)[!is.na(cuts$role)])
}

test_that("columns are found by their usual names, in any order", {
  spellings <- list(
    c("Animal", "FATHER", "Mother"), c("ID", "male", "female"), c("progeny", "Parent1", "parent_2"),
    c("Animal ID", "Sire.ID", "id_dam"), c("line", "P1", "P2")
  )
  for (names in spellings) {
    table <- stats::setNames(family_table(weight = 1:3), c(names, "weight"))[c(3, 4, 1, 2)]
    expect_identical(links_of(expect_silent(as_pedigree(table))), family_table(weight = 1:3))
  }
  expect_identical(links_of(as_pedigree(unname(as.matrix(family_table())))), family_table())
  lesser_names <- family_table(line = "x", male = TRUE)
  expect_identical(links_of(as_pedigree(lesser_names)), lesser_names)
})

test_that("other names are given, or guessed aloud, or refused", {
  table <- stats::setNames(family_table(), c("vaca", "padre", "madre"))
  expect_message(guessed <- as_pedigree(table), loosely("padre as the sire"))
  expect_identical(links_of(guessed), family_table())
  given <- as_pedigree(table[3:1], id = "vaca", sire = 2, dam = "Madre")
  expect_identical(links_of(given), family_table())
  expect_cubreed_error(as_pedigree(table, sire = "toro"), "argument", "no column toro")
  expect_cubreed_error(as_pedigree(table, sire = 2, dam = "padre"), "argument", "different")
  records <- data.frame(id = 1:3, herd = 1, weight = 50)
  expect_cubreed_error(as_pedigree(records), "pedigree", "one of their sires or dams")
  twice <- family_table(mother = "x", mum = "y")[-3]
  expect_cubreed_error(as_pedigree(twice), "pedigree", "2 columns that could be dam")
  expect_cubreed_error(as_pedigree(family_table()[0, ]), "pedigree", "no rows")
  expect_cubreed_error(as_pedigree("pedigree.csv"), "argument", "read_pedigree")
})

test_that("one parent's column is enough", {
  expect_identical(as_pedigree(family_table()[-2])$dam, c("b", NA, NA))
  expect_message(sires <- as_pedigree(family_table(year = 1)[-3]), "no column of dams")
  expect_identical(sires$dam, rep(NA_character_, 3))
})

test_that("IDs are text, whatever their type", {
  numbers <- data.frame(id = c(1e5, 276000810332898, 3), sire = c(0, 1e5, NaN), dam = NA)
  expect_identical(as_pedigree(numbers)$id, c("100000", "276000810332898", "3"))
  expect_identical(as_pedigree(numbers)$sire, c(NA, "100000", NA))
  factors <- data.frame(lapply(family_table(), factor))
  expect_identical(links_of(as_pedigree(factors)), family_table())
  written <- data.frame(id = c("100000", "7", "8"), sire = c("0.0", "1e+05", "7.0"))
  expect_message(respelt <- as_pedigree(written), loosely('as "100000" and "7"'))
  expect_identical(respelt$sire, c(NA, "100000", "7"))
})

test_that("unknown parents have many spellings, but an individual's ID is not one", {
  codes <- c("0", "", " ", NA, "NA", ".", "0000", "-", "unknown", "N/A")
  table <- data.frame(id = seq_along(codes), sire = codes)
  expect_true(all(is.na(expect_silent(as_pedigree(table))$sire)))
  named_so <- data.frame(id = c("None", "x"), sire = c(0, "None"))
  expect_identical(as_pedigree(named_so)$sire, c(NA, "None"))
  from_zero <- data.frame(id = 0:2, sire = c(-1, 0, 0), dam = c(-1, -1, 1))
  expect_cubreed_error(as_pedigree(from_zero), "pedigree", 'ID "0" on row 1')
  expect_equal(inbreeding(as_pedigree(from_zero, unknown = -1))$inbreeding, c(0, 0, 0.25))
  expect_warning(suppressMessages(as_pedigree(from_zero[-1, ])), loosely('"-1" is taken as a real'))
})

test_that("parents without a row are added at the end, with a warning if they nearly have one", {
  expect_message(pedigree <- as_pedigree(family_table(weight = 1:3)[1, ]), "Added 2 parents")
  expect_identical(links_of(pedigree), family_table(weight = c(1L, NA, NA)))
  lost_zeros <- data.frame(id = c("007", "008"), sire = c(0, 7))
  expect_warning(suppressMessages(as_pedigree(lost_zeros)), loosely('has one for "007"'))
  expect_identical(with_founders(pedigree, c("z", "a", "z"))$id, c("c", "a", "b", "z"))
})

test_that("groups are no individuals, even if they have rows", {
  table <- data.frame(id = c(-1, 1, 2), sire = c(0, -1, 1), dam = c(0, -2, -2))
  expect_message(pedigree <- as_pedigree(table, groups = c(-1, -2)), "row of a group")
  expect_identical(links_of(pedigree), data.frame(
    id = c("1", "2"), sire = c(NA, "1"), dam = NA_character_, sire_group = c("-1", NA),
    dam_group = "-2"
  ))
  expect_identical(as_pedigree(pedigree), pedigree)
  expect_cubreed_error(as_pedigree(table, groups = 1), "pedigree", "parents of its own")
  expect_warning(as_pedigree(family_table(), groups = "x"), "No parent is in the group")
})

test_that("rows that agree are merged, and listed", {
  table <- rbind(family_table(), family_table()[c(2, 1), ])
  table$dam[[1]] <- NA
  expect_message(pedigree <- as_pedigree(table), "Left out 2 rows")
  expect_identical(links_of(pedigree), family_table())
  expect_identical(dropped(pedigree)$id, c("a", "c"))
  expect_identical(nrow(dropped(as_pedigree(family_table()))), 0L)
  no_id <- rbind(family_table(), c(NA, "a", "b"))
  expect_cubreed_error(as_pedigree(no_id), "pedigree", "no ID on row 4")
})

test_that("two sets of parents are an error, or both are cut", {
  table <- rbind(family_table(), c("{d}", NA, NA), c("c", "{d}", "b"))
  expect_cubreed_error(as_pedigree(table), "pedigree", 'sires of "c" are "a" and "\\{d\\}"')
  expect_setequal(cuts_of(table), c("c sire {d}", "c sire a"))
})

test_that("a plant may be either parent, unless sexes are known", {
  table <- rbind(family_table(), c("d", "b", "c"), c("e", "a", "a"), c("f", "a", NA))
  expect_silent(as_pedigree(table))
  expect_silent(as_pedigree(cbind(table, sex = c("F", "both", "H", NA, NA, "M"))))
  table$Gender <- c(2, 0, 2, 1, 1, 1)
  expect_cubreed_error(as_pedigree(table), "pedigree", '"b" is a sire, but of female sex')
  expect_cubreed_error(as_pedigree(table), "pedigree", '"a" and "b" are both sire and dam')
  expect_identical(cuts_of(table), c("d sire b", "e dam a"))
  expect_silent(inbreeding(as_pedigree(table, sex = FALSE)))
  names(table)[[4]] <- "sexo"
  expect_identical(cuts_of(table, sex = "sexo"), c("d sire b", "e dam a"))
})

test_that("sexes that are mostly wrong are never cut", {
  table <- data.frame(id = 1:24, sire = c(rep(0, 12), 1:12), sex = 2)
  expect_cubreed_error(suppressMessages(as_pedigree(table, cut = TRUE)), "pedigree", "swapped")
})

test_that("a loop is named without its descendants, and births choose its cut", {
  table <- data.frame(id = letters[1:5], sire = c("c", "a", "b", "c", "e"), dam = NA)
  error <- expect_cubreed_error(as_pedigree(table), "pedigree", '"e" is its own parent')
  expect_match(conditionMessage(error), loosely('"a" is its own ancestor, through "c" and "b"'))
  expect_no_match(conditionMessage(error), '"d"')
  years <- c(2003, 2001, 2002, 2004, 0)
  dates <- c("2001-03-01", "2001-01-01", "2001-02-01", "2002-01-01", NA)
  digits <- as.numeric(gsub("-", "", dates))
  for (born in list(years, dates, as.Date(dates), digits, paste0("1/2/", years))) {
    expect_identical(cuts_of(cbind(table, dob = born)), c("b sire a", "e sire e"))
  }
})

test_that("one wrong link that closes many loops takes one cut", {
  for (seed in 1:5) {
    table <- random_pedigree(300, seed, window = 20, unknown = 0)
    ancestor <- names(which.max(plain_pedigree_matrix(table)["p300", 1:40]))
    table$dam[table$id == ancestor] <- "p300"
    expect_length(cuts_of(shuffled_rows(table, seed)), 1)
  }
  ring <- data.frame(id = 1:1e5, sire = c(1e5, 1:99999), dam = c(1e5, 1:99999))
  expect_identical(cuts_of(ring), c("1 dam 100000", "1 sire 100000"))
})

test_that("cuts leave no loop in a random tangle", {
  withr::local_seed(1)
  table <- data.frame(id = 1:200, sire = sample(200), dam = sample(200))
  expect_lt(length(cuts_of(table)), 100)
})

test_that("a parent born after its offspring warns once, and is kept", {
  table <- family_table(born = c(2000, 2001, 2000))
  expect_warning(pedigree <- as_pedigree(table), loosely("1 case.*a \\(parent of c\\)"))
  expect_identical(links_of(pedigree), table)
  expect_silent(inbreeding(pedigree))
})

test_that("an edited or subset pedigree is checked again", {
  pedigree <- as_pedigree(family_table())
  expect_identical(expect_silent(inbreeding(pedigree[1, ]))$id, c("c", "a", "b"))
  pedigree$sire[[3]] <- "a"
  pedigree$dam[[3]] <- 0
  expect_identical(inbreeding(pedigree)$inbreeding, c(0.25, 0, 0))
  pedigree$dam[[2]] <- "c"
  expect_cubreed_error(inbreeding(pedigree), "pedigree", "loop")
  expect_cubreed_error(relationship_matrix(pedigree["id"]), "pedigree", "needs a column")
})

test_that("a pedigree prints its counts and its first rows", {
  pedigree <- as_pedigree(family_table())
  expect_output(print(pedigree, n = 2), "3 individuals, with 1 sire, 1 dam and 2 f.*and 1 more row")
})

test_that("genotypes give the pedigree that they came with", {
  genotypes <- as_genotypes(`rownames<-`(random_counts(3, 5), c("c", "a", "b")))
  expect_cubreed_error(as_pedigree(genotypes), "pedigree", "no pedigree")
  genotypes$pedigree <- family_table(sex = c(NA, "M", "F"), family = "f")
  expect_identical(links_of(as_pedigree(genotypes)), genotypes$pedigree)
  expect_identical(as_pedigree(genotypes$pedigree), as_pedigree(genotypes))
})
