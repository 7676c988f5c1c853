# Each function makes a random model of one shape, as helper-plain-solver.R describes them.
solver_shapes <- list(
  "a residual alone" = function() toy_case(toy_layout(17)),
  "correlated residuals alone, with no fixed effects" = function() {
    layout <- toy_layout(19, 3, gaps = 0.3)
    toy_case(layout, fixed = toy_design(integer(), integer(), 0))
  },
  "crossed factors, with weights and residuals by group" = function() {
    layout <- toy_layout(61)
    terms <- list(toy_term(layout, 7), toy_term(layout, 23, sample(c(1:20, NA), 61, TRUE)))
    residual <- toy_residual(layout, weighted = TRUE, groups = 3)
    toy_case(layout, terms, fixed = toy_fixed(layout, 4, 2), residual = residual)
  },
  "random slopes, correlated and not" = function() {
    layout <- toy_layout(53)
    toy_case(layout, list(
      toy_term(layout, 9, slopes = TRUE), toy_term(layout, 5, slopes = TRUE, block = 0:1)
    ))
  },
  "a pedigree with repeated records" = function() {
    layout <- toy_layout(150)
    animal <- sample(30:120, 150, TRUE)
    toy_case(layout, fixed = toy_fixed(layout, 11), list(
      toy_term(layout, 120, animal, root = toy_root(120)), toy_term(layout, 120, animal)
    ))
  },
  "maternal effects on two traits with gaps" = function() {
    layout <- toy_layout(60, 2, gaps = 0.25)
    dam <- sample(c(1:12, NA), 60, TRUE)
    term <- toy_term(layout, 45, second = dam, root = toy_root(45))
    toy_case(layout, list(term), residual = toy_residual(layout, weighted = TRUE, groups = 2))
  },
  "one record of each genotyped individual" = function() {
    layout <- toy_layout(37)
    toy_case(layout, list(toy_term(layout, 37, 1:37, matrix = 0)), list(toy_kinship(37)))
  },
  "complete traits, with a centred matrix and individuals without records" = function() {
    layout <- toy_layout(29, 3)
    term <- toy_term(layout, 40, sample.int(40, 29), matrix = 0)
    toy_case(layout, list(term), list(toy_kinship(40, centred = TRUE)))
  },
  "a dense term with no fixed effects" = function() {
    layout <- toy_layout(31)
    toy_case(layout, list(toy_term(layout, 31, 31:1, matrix = 0)), list(toy_kinship(31, 9)),
      fixed = toy_design(integer(), integer(), 0), residual = toy_residual(layout, weighted = TRUE)
    )
  },
  "traits with gaps, and fewer markers than individuals" = function() {
    layout <- toy_layout(41, 3, gaps = 0.3)
    term <- toy_term(layout, 41, sample.int(41), block = c(0, 1, 0), matrix = 0)
    toy_case(layout, list(term), list(toy_kinship(41, 12, centred = TRUE)))
  },
  "many records of a few clones" = function() {
    layout <- toy_layout(160)
    clone <- sample.int(13, 160, TRUE)
    terms <- list(toy_term(layout, 15, clone, matrix = 0), toy_term(layout, 15, clone))
    toy_case(layout, terms, list(toy_kinship(15, clones = 3)), toy_fixed(layout, 9))
  },
  "terms that share a matrix, and parents in the same column" = function() {
    layout <- toy_layout(47)
    parents <- toy_design(rep(1:47, 2), sample.int(11, 94, TRUE), 11, value = 0.5)
    terms <- list(
      toy_term(layout, 11, slopes = TRUE, matrix = 1), toy_term(layout, 8, matrix = 0),
      c(parents, list(block = 0, matrix = 1))
    )
    toy_case(layout, terms, list(toy_kinship(8), toy_kinship(11, centred = TRUE)))
  },
  "every kind of relation at once" = function() {
    layout <- toy_layout(90, 2, gaps = 0.2)
    terms <- list(
      toy_term(layout, 21, second = sample.int(21, 90, TRUE), matrix = 0),
      toy_term(layout, 50, block = 0:1, root = toy_root(50)), toy_term(layout, 6, slopes = TRUE)
    )
    toy_case(layout, terms, list(toy_kinship(21, 14, clones = 2)), toy_fixed(layout, 3),
      residual = toy_residual(layout, weighted = TRUE)
    )
  }
)

with_new_roots <- function(values, case) {
  Map(function(own, term) {
    cells <- term$root$value
    c(own, if (!is.null(cells)) list(root = cells * stats::runif(length(cells), 0.8, 1.2)))
  }, values, case$model$terms)
}
