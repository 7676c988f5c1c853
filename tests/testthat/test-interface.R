# Each default that has changed on purpose since 0.0.0.9000, with its new form.
changed_defaults <- c(
  "estimate_scale = FALSE" = "estimate_scale = NULL", # In bayes_a() and bayes_b().
  'family = "0"' = "family = NULL", "sex = NA" = "sex = NULL" # In write_plink().
)

expect_interface_kept <- function(section, current) {
  versions <- list.files(test_path("interface"))
  expect_gt(length(versions), 0)
  for (version in versions) {
    lines <- readLines(test_path("interface", version, paste0(section, ".txt")))
    released <- lapply(parse_interface(lines), function(items) {
      if (version != "0.0.0.9000") {
        return(items)
      }
      ifelse(items %in% names(changed_defaults), changed_defaults[items], items)
    })
    expect_gt(length(released), 0)
    breaks <- interface_breaks(released, current)
    expect(length(breaks) == 0, paste(c(sprintf("Since %s:", version), breaks), collapse = "\n"))
  }
}

test_that("every released function and method keeps its arguments, their order and defaults", {
  expect_interface_kept("functions", interface_of_functions())
})

test_that("released results keep their classes, fields and columns, and mistakes their kinds", {
  expect_interface_kept("results", interface_of_results())
})

test_that("every released kind of condition is still raised", {
  expect_interface_kept("conditions", interface_of_conditions())
})

test_that("the shell keeps its released commands, flags and files", {
  expect_interface_kept("shell", interface_of_shell())
})

test_that("an addition keeps the interface, and a removal, a move or a new type breaks it", {
  released <- list(
    "arguments f" = c("x", "y = 1", "...", "a = c(1, 2)", "b"), "arguments g" = character(),
    "columns f(x)" = c("id <character>", "gebv <number>"), "flags fit" = c("--out=", "--quiet")
  )
  expect_identical(parse_interface(format_interface(released)), released)
  with_entry <- function(name, ...) {
    interface_breaks(released, replace(released, name, list(c(...))))
  }

  expect_length(with_entry("arguments f", "x = 0", "y = 1", "z", "...", "a = c(1, 2)", "b", "c"), 0)
  expect_length(with_entry("columns f(x)", "id <character>", "gebv <number>", "pev <number>"), 0)
  expect_length(with_entry("flags fit", "--new", "--quiet", "--out="), 0)

  expect_match(interface_breaks(released, released[-2]), "arguments g: is gone")
  expect_match(with_entry("arguments f", "x", "y = 2", "...", "a = c(1, 2)", "b"), "lacks y = 1")
  expect_match(with_entry("arguments f", "x", "z", "y = 1", "...", "a = c(1, 2)", "b"), "order")
  expect_match(with_entry("arguments f", "x", "y = 1", "...", "b", "a = c(1, 2)"), "order")
  expect_match(with_entry("columns f(x)", "id <factor>", "gebv <number>"), "lacks id <character>")
  expect_match(with_entry("columns f(x)", "id <character>", "n <number>", "gebv <number>"), "order")
  expect_match(with_entry("flags fit", "--out", "--quiet"), "lacks --out=")
})
