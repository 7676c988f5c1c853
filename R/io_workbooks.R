is_workbook <- function(path) {
  grepl("\\.xls[xm]?$", path, ignore.case = TRUE)
}

# One sheet in the form that read_cells() gives, so that it reads as its text would. A line is a
# row.
sheet_cells <- function(file, sheet, skip) {
  columns <- lapply(unname(as.list(read_sheet(file, sheet))), function(cells) {
    trim_blanks(gsub("\r\n?", "\n", gsub("[\001-\010\034-\037]", " ", sheet_text(cells, file))))
  })
  filled <- Reduce(`|`, lapply(columns, grepl, pattern = "\\S"), FALSE)
  line <- seq_along(filled)
  width <- rep(length(columns), length(line))
  take_rows(list(columns = columns, width = width, line = line, sep = "\t"), filled & line > skip)
}

read_sheet <- function(file, sheet) {
  path <- file$path
  read <- function(code) {
    withCallingHandlers(code, error = function(error) {
      abort_cubreed("file", c(
        "{.file {path}} cannot be read as an Excel workbook.",
        i = "If it is CSV or other text, end its name in .csv or .txt. Otherwise save it again."
      ), parent = error, call = file$call)
    })
  }
  sheets <- read(readxl::excel_sheets(path))
  if (is.null(sheet) && length(sheets) > 1) {
    inform_cubreed("file", c(
      "Reading {.val {sheets[[1]]}}, the first of the {length(sheets)} sheets of {.file {path}}.",
      i = "Give {.arg sheet} to choose."
    ))
  }
  sheet <- sheet %||% 1
  if (length(sheet) != 1 || !sheet %in% if (is.numeric(sheet)) seq_along(sheets) else sheets) {
    abort_cubreed("argument", "{.arg sheet} must be one of {.val {sheets}}, or its number.",
      call = file$call
    )
  }
  read(readxl::read_excel(path, sheet,
    range = readxl::cell_limits(c(1, 1)), col_names = FALSE, col_types = "list",
    .name_repair = "minimal", progress = FALSE
  ))
}

# A column of cells of any type, as text. Numbers get the fewest digits that keep their value.
sheet_text <- function(cells, file) {
  is_date <- vapply(cells, is.object, TRUE)
  is_number <- vapply(cells, is.double, TRUE) & !is_date
  text <- character(length(cells))
  other <- as.character(unlist(lapply(cells[!is_date & !is_number], as.character)))
  text[!is_date & !is_number] <- replace(other, is.na(other), "")
  number <- as.numeric(unlist(cells[is_number]))
  short <- sprintf("%.15g", number)
  text[is_number] <- ifelse(as.numeric(short) == number, short, sprintf("%.17g", number))
  # The text is parsed with the user's decimal mark, to which a point would part thousands.
  text[is_number] <- chartr(".", file[["dec"]] %||% ".", text[is_number])
  long <- which(is_number)[abs(number) >= 1e15]
  if (length(long) > 0) {
    text[long] <- sprintf("%.0f", unlist(cells[long]))
    warn_cubreed("ids", c(
      "Row {long[[1]]} of {.file {file$path}} has {text[[long[[1]]]]} as a number, and Excel keeps
       only 15 digits of one.",
      i = "If it is an ID, format the column as text and enter the IDs again."
    ))
  }
  times <- .POSIXct(as.numeric(unlist(cells[is_date])), "UTC")
  text[is_date] <- sub(" 00:00:00", "", format(times, "%Y-%m-%d %H:%M:%S"), fixed = TRUE)
  text
}
