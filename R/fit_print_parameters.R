# Prints the parameters of a mixed model, each with its error or its interval.

most_printed_columns <- 10

# A row for each pair of a term's columns whose correlation the model has. It is NULL for a fit
# with none.
correlation_table <- function(fit) {
  tables <- lapply(fit[["models"]], function(fitted) {
    data.table::rbindlist(Map(function(x, term) {
      names <- rownames(x$estimate)
      pairs <- which(lower.tri(x$estimate) & !(x$estimate %in% 0 & is.na(x$sd)), arr.ind = TRUE)
      c(
        list(term = rep(term, nrow(pairs)), first = names[pairs[, 2]], second = names[pairs[, 1]]),
        lapply(x[intersect(c("estimate", "sd", "lower", "upper"), names(x))], `[`, pairs)
      )
    }, fitted$correlations, names(fitted$correlations)))
  })
  table <- as.data.frame(data.table::rbindlist(tables))
  if (any(!is.na(table$estimate))) table[!is.na(table$estimate), ]
}

# What a fit's `sd` is.
error_name <- function(fit) {
  if (inherits(fit, "cubreed_bayes")) "posterior standard deviations" else "standard errors"
}

estimate_and_error <- function(estimate, sd, format) {
  shown <- function(x) vapply(x, format, "")
  paste0(shown(estimate), ifelse(is.na(sd), "", paste0(" (", shown(sd), ")")))
}

print_cells <- function(title, cells, rows, columns) {
  names <- list(unique(rows), unique(columns))
  wide <- matrix("", length(names[[1]]), length(names[[2]]), dimnames = names)
  wide[cbind(rows, columns)] <- cells
  rownames(wide) <- paste0(" ", rownames(wide))
  writeLines(c("", title))
  print(wide, quote = FALSE, right = TRUE)
}

# The variance components, with a column for each trait.
print_side_by_side <- function(components, errors, digits) {
  rounded <- function(x) format(x, digits = digits)
  cells <- estimate_and_error(components$estimate, components$sd, rounded)
  title <- paste0("Variance components (", errors, ")")
  print_cells(title, cells, components$term, components$trait)
}

print_correlations <- function(table) {
  for (term in unique(table$term)) {
    own <- table[table$term == term, ]
    columns <- length(unique(c(own$first, own$second)))
    if (columns > most_printed_columns) {
      writeLines(c("", strwrap(sprintf(
        "Correlations in %s: from %.2f to %.2f among %d columns; see correlations()",
        term, min(own$estimate), max(own$estimate), columns
      ))))
    } else if (!all(is.na(own[["lower"]]))) {
      interval <- ifelse(is.na(own$lower), "", sprintf(" (%.2f, %.2f)", own$lower, own$upper))
      cells <- paste0(sprintf("%.2f", own$estimate), interval)
      print_cells(paste("Correlations in", term, "(95% intervals)"), cells, own$second, own$first)
    } else {
      cells <- estimate_and_error(own$estimate, own$sd, function(x) sprintf("%.2f", x))
      print_cells(paste("Correlations in", term), cells, own$second, own$first)
    }
  }
}

print_heritabilities <- function(table, digits) {
  if (all(is.na(table$group))) table$group <- NULL
  if (!is.null(table$group)) table$group[is.na(table$group)] <- "(all)"
  print_table("Heritabilities", table, digits, most = 20)
}
