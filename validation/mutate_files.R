# Damages small files of every text format at random, and checks that read_genotypes() and
# read_pedigree() give either a result or one of the package's own errors. tools/fuzz does the same
# for the C++ alone.
#
#   Rscript validation/mutate_files.R [files of each format]

library(cubreed)
helpers <- new.env(parent = asNamespace("cubreed"))
for (name in c("data", "formats", "pedigrees")) {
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

# Damages `lines` and has `read(path)` read them. If that raises a condition that is not the
# package's own, it prints the message and returns TRUE.
fails <- function(name, lines, extension, read) {
  for (step in seq_len(sample.int(3, 1))) lines <- mutate(lines)
  path <- tempfile(fileext = extension)
  on.exit(unlink(path))
  writeLines(enc2utf8(lines), path, useBytes = TRUE)
  problem <- tryCatch(
    {
      suppressWarnings(suppressMessages(read(path)), "cubreed_warning")
      NULL
    },
    cubreed_error = function(error) NULL,
    error = conditionMessage, warning = conditionMessage
  )
  if (!is.null(problem)) {
    writeLines(c(paste0(name, ": ", problem), paste("   ", encodeString(utils::head(lines, 5)))))
  }
  !is.null(problem)
}

genotypes_fail <- function(k, name) {
  format <- helpers$text_formats[[name]]
  panel <- helpers$random_panel(k %% 5)
  panel[c("counts", "map")] <- list(panel$counts[1:4, 1:6], panel$map[1:6, ])
  fails(name, format$lines(panel), c(format$extension, ".txt")[[1]], function(path) {
    as.matrix(read_genotypes(path, map = if (k %% 3 == 0) panel$map, progress = FALSE))
  })
}

pedigree_fails <- function(k, sep, has_header) {
  table <- helpers$random_pedigree(8, k, window = 3)
  if (k %% 2 == 0) table[] <- lapply(table, sub, pattern = "p", replacement = "")
  if (k %% 3 == 0) table <- cbind(table, sex = c("M", "F"), born = 2001:2008)
  lines <- do.call(paste, c(rbind(if (has_header) names(table), table), sep = sep))
  fails("pedigree", lines, ".txt", function(path) {
    pedigree <- read_pedigree(path, groups = if (k %% 5 == 0) "-1", cut = k %% 4 < 2)
    relationship_matrix(pedigree, threads = 1)
  })
}

set.seed(1)
genotype_files <- expand.grid(
  k = seq_len(count), name = names(helpers$text_formats), stringsAsFactors = FALSE
)
pedigree_files <- expand.grid(
  k = seq_len(count), sep = c(",", " ", "\t"), has_header = c(TRUE, FALSE), stringsAsFactors = FALSE
)
failed <- c(
  do.call(mapply, c(genotypes_fail, genotype_files)),
  do.call(mapply, c(pedigree_fails, pedigree_files))
)
writeLines(paste(sum(failed), "failures in", length(failed), "files"))
quit(status = as.integer(any(failed)))
