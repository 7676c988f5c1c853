# Damages small files of every text format at random, and checks that read_genotypes() gives either
# genotypes or one of the package's own errors. tools/fuzz does the same for the C++ alone.
#
#   Rscript validation/mutate_files.R [files of each format]

library(cubreed)
helpers <- new.env(parent = asNamespace("cubreed"))
for (name in c("data", "formats")) {
  sys.source(sprintf("tests/testthat/helper-%s.R", name), helpers)
}
count <- as.numeric(c(commandArgs(TRUE), 200)[[1]])

pieces <- c(
  "", ",", "\t", " ", ";", "\"", "#", ":", "/", "-", "0", "9", "-1", "1e999", "NA", "H", "{x}",
  "Total", "id", "\u00e9", "\n", "\n\n"
)

# The first lines decide the most, so they are damaged the most.
mutate <- function(lines) {
  at <- sample.int(length(lines), 1, prob = 1 / seq_along(lines))
  place <- floor(stats::runif(1)^3 * nchar(lines[[at]]))
  start <- substr(lines[[at]], 1, place)
  rest <- substring(lines[[at]], place + sample(c(1, 2, 6), 1))
  switch(sample.int(7, 1, prob = c(1, 1, 1, 1, 4, 1, 1)),
    if (length(lines) > 1) lines[-at] else lines,
    append(lines, lines[[at]], at),
    lines[seq_len(at)],
    replace(lines, at, start),
    replace(lines, at, paste0(start, sample(pieces, 1), rest)),
    sub("[^,\t ]*[,\t ]?", sample(pieces, 1), lines),
    substr(lines, 1, place + 1)
  )
}

# The message of any condition that is not the package's own.
foreign_condition <- function(path, map) {
  tryCatch(
    {
      read <- function() as.matrix(read_genotypes(path, map = map, progress = FALSE))
      suppressWarnings(suppressMessages(read()), "cubreed_warning")
      NULL
    },
    cubreed_error = function(error) NULL,
    error = conditionMessage, warning = conditionMessage
  )
}

set.seed(1)
failures <- 0
for (name in names(helpers$text_formats)) {
  format <- helpers$text_formats[[name]]
  for (k in seq_len(count)) {
    panel <- helpers$random_panel(k %% 5)
    panel[c("counts", "map")] <- list(panel$counts[1:4, 1:6], panel$map[1:6, ])
    lines <- format$lines(panel)
    for (step in seq_len(sample.int(3, 1))) lines <- mutate(lines)
    path <- tempfile(fileext = c(format$extension, ".txt")[[1]])
    writeLines(enc2utf8(lines), path, useBytes = TRUE)
    problem <- foreign_condition(path, if (k %% 3 == 0) panel$map)
    unlink(path)
    if (!is.null(problem)) {
      failures <- failures + 1
      writeLines(c(paste0(name, ": ", problem), paste("   ", encodeString(utils::head(lines, 5)))))
    }
  }
}
writeLines(paste(failures, "failures in", count * length(helpers$text_formats), "files"))
quit(status = as.integer(failures > 0))
