# Lists, numbers and tables, as messages and print methods show them.

# Shortens `x` to its first few values, for a message that might otherwise list thousands.
some <- function(x, most = 5) {
  cli::cli_vec(x, list("vec-trunc" = most, "vec-trunc-style" = "head"))
}

big_number <- function(x) {
  format(x, big.mark = ",", scientific = FALSE, trim = TRUE)
}

counted <- function(count, noun) {
  paste0(big_number(count), " ", noun, if (count != 1) ifelse(endsWith(noun, "ss"), "es", "s"))
}

format_bytes <- function(bytes) {
  format(structure(bytes, class = "object_size"), units = "auto", standard = "SI")
}

print_table <- function(title, table, digits, most = Inf) {
  if (NROW(table) == 0) {
    return(invisible())
  }
  unused <- names(table) %in% c("rhat", "ess") & vapply(table, function(x) all(is.na(x)), TRUE)
  unused <- unused | (names(table) == "trait" & length(unique(table[["trait"]])) == 1)
  shown <- utils::head(as.data.frame(table)[!unused], most)
  decimals <- c(rhat = "%.3f", ess = "%.0f", position = "%.0f")
  for (name in names(Filter(is.numeric, shown))) {
    shown[[name]] <- if (name %in% names(decimals)) {
      sprintf(decimals[[name]], shown[[name]])
    } else {
      vapply(shown[[name]], format, "", digits = digits)
    }
  }
  writeLines(c("", title))
  print(shown, row.names = FALSE)
  if (nrow(table) > most) writeLines(sprintf(" and %s more", big_number(nrow(table) - most)))
}
