# The parts of a self-contained web page. htmltools escapes all text, so users' names stay text.

# A writer for write_together(). The `parts` are made when it runs.
page_writer <- function(title, parts) {
  tags <- htmltools::tags
  function(path) {
    style <- readLines(system.file("report.css", package = "cubreed"))
    made <- sprintf("Made by cubreed %s on %s.", utils::packageVersion("cubreed"), Sys.Date())
    header <- htmltools::tagList(
      tags$meta(charset = "utf-8"),
      tags$meta(name = "viewport", content = "width=device-width, initial-scale=1"),
      tags$title(title), tags$style(htmltools::HTML(paste(style, collapse = "\n")))
    )
    body <- tags$body(tags$h1(title), parts(), tags$footer(made))
    lines_writer(c(
      "<!DOCTYPE html>", "<html lang=\"en\">", "<head>", as.character(header), "</head>",
      as.character(body), "</html>"
    ))(path)
  }
}

# It is left out if there is nothing in it.
html_section <- function(heading, ..., note = NULL) {
  parts <- Filter(Negate(is.null), list(...))
  if (length(parts) > 0) {
    tags <- htmltools::tags
    tags$section(tags$h2(heading), if (!is.null(note)) tags$p(class = "note", note), parts)
  }
}

html_lines <- function(lines) {
  htmltools::tags$ul(class = "facts", lapply(gsub("\\s+", " ", lines), htmltools::tags$li))
}

# Columns that hold nothing are left out. A tag for each cell would take too long in a herd's list.
html_table <- function(table, digits) {
  if (NROW(table) == 0) {
    return(NULL)
  }
  table <- as.data.frame(table)
  table <- table[!vapply(table, function(x) all(is.na(x)), TRUE)]
  escape <- function(x) htmltools::htmlEscape(in_utf8(x, "the table", NULL))
  is_number <- function(x) is.numeric(x) || isTRUE(attr(x, "is_number"))
  style <- ifelse(vapply(table, is_number, TRUE), " class=\"number\"", "")
  cells <- Map(table, style, f = function(x, style) {
    paste0("<td", style, ">", escape(cell_text(x, digits)), "</td>")
  })
  header <- paste0(
    "<th", style, ">", gsub("_", "_<wbr>", escape(names(table))), "</th>", collapse = ""
  )
  htmltools::HTML(paste0(
    "<div class=\"table\"><table>\n<thead><tr>", header, "</tr></thead>\n<tbody>\n",
    paste0("<tr>", do.call(paste0, unname(cells)), "</tr>\n", collapse = ""),
    "</tbody></table></div>"
  ))
}

# Numbers that are text already, which html_table() aligns as it does others.
as_figures <- function(text) {
  structure(text, is_number = TRUE)
}

cell_text <- function(x, digits) {
  x <- if (inherits(x, "integer64")) as_ids(x, "the table", NULL) else plain_values(x, NULL)
  text <- if (is.logical(x)) {
    ifelse(x, "yes", "no")
  } else if (is.numeric(x) && !is.object(x)) {
    decimals <- column_decimals(x, digits)
    sprintf("%.*f", decimals, round(x, decimals) + 0)
  } else {
    as.character(x)
  }
  replace(text, is.na(x), "")
}

# The decimals that give a column's typical number so many significant `digits`, and its spread one
# fewer. A column that has three at most, as a user's own may, keeps just those.
column_decimals <- function(x, digits) {
  x <- x[is.finite(x)]
  exact <- Find(function(decimals) all(x == round(x, decimals)), 0:3)
  size <- mean(abs(x[x != 0]))
  spread <- if (isTRUE(stats::sd(x) > size / 1e6)) stats::sd(x) else size
  exact %||% as.integer(min(15, max(0, digits - 1 - floor(log10(min(size, 10 * spread))))))
}

# `height` is in inches, for a width of 9.
html_plot <- function(plot, description, height = 4.5) {
  path <- tempfile(fileext = ".png")
  on.exit(unlink(path))
  ggplot2::ggsave(path, plot, width = 9, height = min(height, 40), dpi = 130)
  if (!file.exists(path)) {
    abort_cubreed("file", call = NULL, c(
      "This R cannot draw PNG images, which a web page needs.",
      i = "Install the package ragg, or an R that has cairo."
    ))
  }
  htmltools::tags$img(src = base64enc::dataURI(file = path, mime = "image/png"), alt = description)
}
