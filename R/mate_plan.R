# `found` is the result of optimise_uses(), with `matings` added if there are any. `table` has all
# the candidates, including those left out of the pool.
new_plan <- function(found, pool, table, limit) {
  pool$contribution <- found$uses * pool$per_use
  if (!is.null(found$matings)) pool$matings <- found$uses
  columns <- intersect(c("id", "sex", "merit", "matings", "contribution"), names(pool))
  parents <- pool[found$uses > 0, columns]
  parents <- parents[order(-parents$contribution, -parents$merit), ]
  figures <- c("matings", "merit", "coancestry", "inbreeding", "bound", "search")
  new_stored("cubreed_plan", c(
    list(contributions = data.frame(parents, row.names = NULL)),
    found[intersect(figures, names(found))],
    list(
      max_coancestry = limit$limit,
      candidates = c(n = nrow(table), merit = mean(table$merit), coancestry = limit$present)
    )
  ))
}

#' @export
print.cubreed_plan <- function(x, digits = 4, ...) {
  check_plan(x)
  figure <- function(value) format(value, digits = digits)
  of_all <- function(name) figure(zapsmall(c(x$candidates[[name]], x[[name]]), 8)[[1]])
  sexes <- table(x$contributions$sex)
  writeLines(c(
    paste0(
      "<Plan> ", if (!is.null(x$matings)) paste(counted(nrow(x$matings), "mating"), "of "),
      counted(nrow(x$contributions), "parent"),
      if (length(sexes) > 0) paste0(" (", toString(paste(rev(sexes), rev(names(sexes)))), ")"),
      " from ", counted(x$candidates[["n"]], "candidate")
    ),
    paste0(
      "Merit:      ", figure(x$merit), ", against ", of_all("merit"),
      " for all candidates; none can pass ", figure(x$bound)
    ),
    paste0(
      "Coancestry: ", figure(x$coancestry), ", against ",
      of_all("coancestry"), " for all candidates",
      if (is.finite(x$max_coancestry)) paste("; the limit is", figure(x$max_coancestry))
    ),
    if (!is.null(x$matings)) paste("Inbreeding:", figure(x$inbreeding), "among the progeny")
  ))
  print_table("Parents", x$contributions, digits, most = 10)
  print_table("Matings", x$matings, digits, most = 10)
  invisible(x)
}
