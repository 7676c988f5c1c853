# Runs Beagle 5. Its files name individuals, chromosomes and markers by number, so no text of the
# user's reaches them, and the map that it is given carries the real distances.

# What every run of one call shares. The caller deletes the `folder`.
beagle_job <- function(beagle, map, cm_per_mb, effective_size, seed, context) {
  command <- beagle_command(beagle, context$call)
  if (is.null(cm_per_mb) && !has_centimorgans(map)) cm_per_mb <- 1
  cm <- centimorgans(map, cm_per_mb, context$call)
  cm[chromosome_kinds(map$chromosome) %in% c("Y", "W", "MT")] <- NA
  column <- genetic_order(map$chromosome, cm)
  markers <- data.frame(
    column, chromosome = match(map$chromosome[column], unique(map$chromosome[column])),
    position = seq_along(column)
  )
  # Beagle needs the distances to rise.
  markers$cm <- cm[column] + 1e-5 * data.table::rowid(markers$chromosome)
  folder <- tempfile("beagle")
  dir.create(folder)
  c(as.list(context)[c("threads", "progress", "call")], list(
    command = command, markers = markers, folder = folder, seed = seed, size = effective_size
  ))
}

beagle_command <- function(beagle, call) {
  check_string(beagle, call = call)
  is_jar <- grepl("\\.jar$", beagle)
  if (is_jar) check_file(beagle, call = call)
  program <- Sys.which(if (is_jar) "java" else path.expand(beagle))
  if (!nzchar(program)) {
    abort_cubreed("program", c(
      "Imputation needs {if (is_jar) 'Java, to run Beagle' else 'Beagle 5'}, and
       {.file {names(program)}} was not found.",
      i = "On Debian or Ubuntu, {.code apt install beagle}. Elsewhere, install Java and give the
           path of Beagle's {.file .jar} as {.arg beagle}."
    ), call = call)
  }
  c(normalizePath(program), if (is_jar) c("-jar", normalizePath(beagle)))
}

# Returns the phased `genotypes` of the `columns` that Beagle could impute. `reference` is NULL, or
# phased genotypes with the same markers.
run_beagle <- function(genotypes, reference, job) {
  count_called <- function(x) {
    summarise_markers(x, seq_len(nrow(x)), job$threads)$called[job$markers$column]
  }
  is_called <- count_called(genotypes) > 0
  is_known <- if (is.null(reference)) is_called else count_called(reference) > 0
  markers <- cbind(job$markers, is_called)[is_known, ]
  markers <- markers[stats::ave(markers$is_called, markers$chromosome, FUN = sum) >= 2, ]
  if (nrow(markers) == 0) {
    return(list(columns = integer()))
  }
  path <- function(name) file.path(job$folder, name)
  data.table::fwrite(list(markers$chromosome, markers$position, markers$cm, markers$position),
    path("markers.map"),
    sep = "\t", col.names = FALSE, scipen = 20
  )
  write_beagle_vcf(genotypes, markers[markers$is_called, ], FALSE, path("own.vcf.gz"))
  if (!is.null(reference)) write_beagle_vcf(reference, markers, TRUE, path("reference.vcf.gz"))
  call_beagle(job, c(
    "gt=own.vcf.gz", if (!is.null(reference)) "ref=reference.vcf.gz", "map=markers.map", "out=out",
    sprintf("window=%.0f", beagle_window(markers)), sprintf("ne=%.0f", job$size),
    sprintf("seed=%d", job$seed), sprintf("nthreads=%d", job$threads)
  ))
  found <- read_genotypes(path("out.vcf.gz"), field = "GT", phase = TRUE, threads = job$threads)
  list(genotypes = found, columns = job$markers$column[found$map$position])
}

# In centimorgans. Beagle fails at a window in which the chip has no marker.
beagle_window <- function(markers) {
  gaps <- vapply(split(markers, markers$chromosome), function(own) {
    max(diff(c(min(own$cm), own$cm[own$is_called], max(own$cm))))
  }, 0)
  max(40, 3 * gaps)
}

write_beagle_vcf <- function(genotypes, markers, is_phased, path) {
  connection <- gzfile(path, "wb", compression = 1)
  on.exit(close(connection))
  fixed <- c("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")
  samples <- paste0(if (is_phased) "r" else "s", seq_len(nrow(genotypes)))
  writeLines(c("##fileformat=VCFv4.2", paste(c(fixed, samples), collapse = "\t")), connection)
  # By a call's count and its first haplotype. Beagle allows no missing call in a reference, so one
  # that was left so goes as heterozygous.
  words <- if (is_phased) c("0|0", "0|1", "1|1", "1|0") else c("0/0", "0/1", "1/1", "./.")
  spellings <- vapply(paste0("\t", words), charToRaw, raw(4))
  for (rows in in_batches(seq_len(nrow(markers)), max(1, 2^22 %/% nrow(genotypes)))) {
    part <- genotypes[, markers$column[rows]]
    code <- as.matrix(part)
    if (is_phased) code[which(code == 1 & as.matrix(part, haplotype = 1) == 1)] <- 3L
    code[is.na(code)] <- 3L
    calls <- readChar(c(spellings[, code + 1L]), rep(4 * nrow(part), length(rows)), useBytes = TRUE)
    starts <- sprintf(
      "%d\t%d\t.\tA\tC\t.\t.\t.\tGT", markers$chromosome[rows], markers$position[rows]
    )
    writeLines(paste0(starts, calls), connection)
  }
}

call_beagle <- function(job, arguments) {
  if (job$progress) cli::cli_progress_bar(format = "{cli::pb_spin} Beagle: {cli::pb_elapsed}")
  frame <- environment()
  result <- processx::run(job$command[[1]], c(job$command[-1], arguments),
    wd = job$folder, error_on_status = FALSE, stderr_to_stdout = TRUE, cleanup_tree = TRUE,
    stdout_callback = function(...) if (job$progress) cli::cli_progress_update(.envir = frame)
  )
  if (!identical(result$status, 0L) || !file.exists(file.path(job$folder, "out.vcf.gz"))) {
    abort_cubreed("program", c(
      "Beagle failed, and said last:", x = "{last_words(result$stdout)}",
      i = if (grepl("OutOfMemory", result$stdout)) {
        "Give Java more memory, as by {.code Sys.setenv(JAVA_TOOL_OPTIONS = \"-Xmx50g\")}."
      }
    ), call = job$call)
  }
}

# The end of Java's output, without its stack trace.
last_words <- function(output) {
  lines <- grep("^\\s*(at |$)", strsplit(output, "\n")[[1]], value = TRUE, invert = TRUE)
  paste(utils::tail(lines, 4), collapse = " ")
}
