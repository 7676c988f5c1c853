on_first_use({
  herd <- simulate_population(80, 200, seed = 1, missing_rate = 0.02)
  hostile <- c(
    "<script>alert(1)</script>", "\"><img src=x onerror=alert(2)>", "Åsa & </td>", "=1+1"
  )
  genotypes <- herd$genotypes
  rownames(genotypes)[1:4] <- hostile
  records <- transform(herd$phenotypes,
    id = rownames(genotypes), y = y + 3 * (seq_along(y) <= 4),
    herd = c("../up", "Oak", "oak", "<b>", NA)
  )
  records[["<i>fat</i>"]] <- records$y + sin(1:80)
  fit <- fit_gblup(cbind(y, `<i>fat</i>`) ~ 1, records, genotypes)
  plan <- plan_matings(
    records[c("id", "sex", "y", "herd")], grm(genotypes), 30, merit = "y", delta_f = 0.03, seed = 1
  )
})

page_of <- function(x, ...) {
  path <- withr::local_tempfile(fileext = ".html")
  testthat::expect_silent(write_report(x, path, ...))
  xml2::read_html(path)
}

texts <- function(page, path) xml2::xml_text(xml2::xml_find_all(page, path))

test_that("each result makes a page that needs no other file, in which users' text stays text", {
  skip_without_png()
  skip_if_not_installed("xml2")
  results <- list(
    genotypes, fit, short_fit(y ~ 1, records, genotypes), plan,
    suppressMessages(cross_validate(fit, 2, seed = 1)), forward_validate(fit, records$id[46:80]),
    fit_blup(y ~ (1 | herd), records[!is.na(records$herd), ]) |> suppressMessages(),
    select_parents(records[c("id", "y")], grm(genotypes), 5, merit = "y", seed = 1)
  )
  ours <- c(
    "html", "head", "meta", "title", "style", "body", "h1", "h2", "section", "p", "ul", "li", "div",
    "table", "thead", "tbody", "tr", "th", "wbr", "td", "img", "footer"
  )
  for (x in results) {
    page <- page_of(x, title = hostile[[1]])
    expect_length(setdiff(xml2::xml_name(xml2::xml_find_all(page, "//*")), ours), 0)
    expect_match(texts(page, "//@src"), "^data:image/png;base64,iVBOR")
    expect_identical(texts(page, "//title | //h1"), rep(hostile[[1]], 2))
  }
  expect_true(all(c(hostile, "<i>fat</i>") %in% texts(page_of(fit), "//td")))
})

test_that("a page has all of a list, with sensible digits", {
  skip_without_png()
  skip_if_not_installed("xml2")
  page <- page_of(plan)
  column <- function(k) texts(page, sprintf("//section[h2='Matings']//td[%d]", k))
  rows <- match(column(1), plan$matings$dam)
  expect_setequal(rows, 1:30)
  expect_identical(column(2), plan$matings$sire[rows])
  expect_identical(column(3), sprintf("%.2f", plan$matings$merit[rows]))
  table <- data.frame(tag = c(276000891730313, NA), fine = c(TRUE, FALSE), x = c(-1e-9, 0.2468))
  page <- page_of(list("<Tags>" = table, Empty = table[0, ]))
  expect_identical(texts(page, "//td"), c("276000891730313", "yes", "0.000", "", "no", "0.247"))
  expect_identical(texts(page, "//h2 | //section/p"), c("<Tags>", "Empty", "None."))
})

test_that("rounding keeps the differences of an index, and a user's own numbers", {
  path <- withr::local_tempfile(fileext = ".csv")
  table <- data.frame(index = 100 + c(1, 2, 4) / 7, tag = c(1005.125, 7, 8), x = c(1, 20, 40) / 7)
  write_report(table, path, digits = 3)
  expect_identical(readLines(path)[[2]], "100.14,1005.125,0.14")
  skip_if_not_installed("bit64")
  expect_identical(cell_text(bit64::as.integer64("9007199254740993"), 3), "9007199254740993")
})

test_that("a list is split by herd, into files that stay in their folder", {
  folder <- withr::local_tempdir()
  paths <- write_report(plan, file.path(folder, "june.csv"), by = "herd")
  expect_identical(
    basename(paths), paste0("june.", c("_up", "_b_", "Oak", "oak.1", "unknown"), ".csv")
  )
  expect_setequal(list.files(folder, full.names = TRUE), paths)
  lists <- lapply(paths, read_phenotypes)
  expect_identical(unique(lists$Oak$dam_herd), "Oak")
  all <- do.call(rbind, lists)
  rows <- match(all$dam, plan$matings$dam)
  expect_setequal(rows, 1:30)
  expect_equal(all$merit, round(plan$matings$merit[rows], 2))
  pages <- write_report(plan, file.path(folder, "june.html"), by = "herd")
  expect_match(readLines(pages[["<b>"]]), "<h1>List: &lt;b&gt;</h1>", all = FALSE)
})

test_that("what cannot be reported is refused, and leaves no file", {
  folder <- withr::local_tempdir()
  expect_cubreed_error(write_report(fit, file.path(folder, "fit.csv")), "argument", "end `path` in")
  expect_cubreed_error(
    write_report(list(1), file.path(folder, "x.html")), "argument", "results to report"
  )
  expect_cubreed_error(
    write_report(plan, file.path(folder, "x.csv"), by = "farm"), "argument", "no column farm"
  )
  expect_cubreed_error(
    write_report(plan, file.path(folder, "no", "x.html")), "file", "does not exist"
  )
  expect_length(list.files(folder), 0)
})

test_that("an R that cannot draw PNG images is told what to install, and no page is left", {
  local_replacement("ggsave", function(...) warning("failed to load cairo"), package = "ggplot2")
  folder <- withr::local_tempdir()
  expect_cubreed_error(write_report(fit, file.path(folder, "fit.html")), "file", "package ragg")
  expect_length(list.files(folder), 0)
})

test_that("h2 keeps its digits beside large variances, and tests of markers lead with the best", {
  skip_without_png()
  skip_if_not_installed("xml2")
  large <- fit_gblup(I(1000 * y) ~ 1, records, genotypes)
  h2 <- texts(page_of(large), "//tr[td='h2']/td[@class='number']")[[1]]
  expect_equal(as.numeric(h2), signif(glance(large)$h2, 3))

  tests <- gwas(large)
  markers <- intersect(texts(page_of(tests), "//td"), tests$marker)
  expect_identical(markers, tests$marker[order(tests$p)[1:30]])
})
