#' Run a GenSel job
#'
#' Runs a GenSel parameter file as it is, with [fit_bayes()], and writes GenSel's result files.
#' Compatibility has not been checked against GenSel itself: the formats come from a user's guide to
#' version 4.58R and from users' job scripts.
#'
#' @section Keywords:
#' Each line has a keyword, in any letter case, and its value; `//` and `#` start a comment.
#' Relative paths start from the job's folder.
#'
#' * Files: `markerFileName`; `phenotypeFileName` or `trainPhenotypeFileName`;
#'   `testPhenotypeFileName`; `mapOrderFileName`; and `includeFileName` and `excludeFileName`, which
#'   list markers, with any number to a line.
#' * Model: `analysisType Bayes`; `bayesType` (BayesA, BayesB, BayesC or BayesCPi); `probFixed`;
#'   `varGenotypic`; `varResidual`; `degreesFreedomEffectVar` (4); `nuRes` (10); `findScale`;
#'   `isCategorical`.
#' * Chain: `chainLength`, which includes `burnin`; `seed` (1234); `plotPosteriors`.
#' * Map: `linkageMap`; `outputMarkerHeaderName`, the map's column of markers (by default its
#'   first); `addMapInfoToMarkers`; and `windowBV`, for windows of 1 Mb, or else `windowWidth`, in
#'   markers.
#'
#' `outputFreq`, `numMHIter`, `mcmcSamples` and `modelSequence` change no estimate here. A warning
#' names any keyword that has no effect. Any other keyword or model, such as `includeRange` or
#' BayesCCSub, is an error that names it. For GenSel's cache `x.txt.newbin`, the `x.txt` beside it
#' is read.
#'
#' As in GenSel, the markers' prior variance is `varGenotypic / ((1 - probFixed) * sum(2pq))`. In
#' BayesCPi that holds at each value of `probFixed`: see [bayes_c()].
#'
#' In a file of records, the first column is the ID and the second the trait. Of the others, one
#' whose name ends in `$` is a factor, one that ends in `#` is passed over, `rinverse`, in any
#' letter case, holds weights, and any other is a covariate. `.` and `NA` are missing.
#'
#' @section Results:
#' Each file is named after the job, with the lowest run number that overwrites nothing, as in
#' `job.mrkRes1`. Effects are for one copy of the allele that is coded 10. IDs are written byte for
#' byte.
#'
#' | File | Contents | Written as `NA`, as their definition is not known |
#' |---|---|---|
#' | `.out` | counts, options, variances and the time | |
#' | `.mrkRes` | markers | `EffectVar`, `WindowFreq`, `shrink` |
#' | `.ghatREL` | training and test animals; `gHat` averages 0 in training | `meanBias#` |
#' | `.cgrRes` | fixed effects, as contrasts with each factor's first level | |
#' | `.winQTL` | any windows, by their share of the variance | `var(ghat)`, `corr`, `regr` |
#' | `.posteriors.pdf` | with `plotPosteriors`, the traces | |
#'
#' @param path The path of the parameter file.
#' @param folder Where to write. By default, the job's own folder.
#' @param chains The number of chains, each of `chainLength`. GenSel runs one.
#' @param encoding The encoding of all the job's files, as named by [iconvlist()].
#' @inheritParams fit_bayes
#' @returns The fit, invisibly. `fit$files` has the paths that were written.
#' @export
#' @examples
#' herd <- simulate_population(200, 100, seed = 1)
#' folder <- tempfile()
#' dir.create(folder)
#' save <- function(x, name) {
#'   write.table(x, file.path(folder, name), quote = FALSE, row.names = FALSE)
#' }
#' save(data.frame(id = herd$phenotypes$id, 10 * as.matrix(herd$genotypes) - 10), "markers.txt")
#' save(setNames(herd$phenotypes[c("id", "y", "sex")], c("id", "y", "sex$")), "records.txt")
#' writeLines(con = file.path(folder, "job.inp"), c(
#'   "markerFileName markers.txt", "phenotypeFileName records.txt", "bayesType BayesC",
#'   "probFixed 0.5", "varGenotypic 0.5", "varResidual 0.5", "chainLength 4000", "burnin 500"
#' ))
#' fit <- run_gensel(file.path(folder, "job.inp"), threads = 2)
#' readLines(fit$files[["ghatREL"]], 3)
#' unlink(folder, recursive = TRUE)
run_gensel <- function(path, ..., folder = dirname(path), chains = 1, encoding = "UTF-8",
                       device = "auto", threads = NULL, progress = TRUE) {
  check_no_dots(...)
  check_file(path)
  check_string(folder)
  call <- environment()
  started <- proc.time()[["elapsed"]]
  stem <- file.path(path.expand(folder), sub("(.)\\.[^.]*$", "\\1", basename(path)))
  job <- read_gensel_job(path, encoding, call)
  check_writable(paste0(stem, ".out1"), 0, call, "folder")
  idle <- idle_keywords(job)
  if (length(idle) > 0) {
    details <- sprintf("{.field %s}: %s.", names(idle), idle)
    warn_cubreed(
      "argument",
      c("These keywords of {.file {path}} have no effect:", rlang::set_names(details, "*"))
    )
  }
  train <- read_gensel_records(
    job$phenotypeFileName %||% job$trainPhenotypeFileName, encoding, call
  )
  test <- if (!is.null(job$testPhenotypeFileName)) {
    read_gensel_records(job$testPhenotypeFileName, encoding, call)
  }
  genotypes <- gensel_genotypes(job, encoding, threads, progress, call)
  # Windows that cannot be made are refused before the chains run.
  if (job$windowBV) suppressMessages(markers_in_windows(genotypes$map, FALSE, call))
  data <- train$data
  fit <- fit_bayes(train$formula, data, genotypes, names(data)[[1]],
    prior = gensel_prior(job, genotypes, data, resolve_threads(threads)),
    residual = if (job$isCategorical) {
      variance_prior()
    } else {
      variance_prior(job$varResidual, job$nuRes)
    },
    weights = data[["rinverse"]], family = if (job$isCategorical) "threshold" else "gaussian",
    iterations = job$chainLength, burn_in = job$burnin, chains = chains, seed = job$seed,
    device = device, threads = threads, progress = progress
  )
  windows <- if (job$windowBV || !is.null(job$windowWidth)) {
    window_variances(
      fit, markers = if (!job$windowBV) job$windowWidth, device = device, threads = threads
    )
  }
  run <- list(job = job, idle = idle, fit = fit, windows = windows, train = train, test = test)
  run$seconds <- proc.time()[["elapsed"]] - started
  fit$files <- write_gensel_results(run, stem, encoding, call)
  inform_cubreed("file", "Wrote {.file {fit$files}}.")
  invisible(fit)
}

# The file's `cells` as they were written, the `data` to fit, and their `formula`.
read_gensel_records <- function(path, encoding, call) {
  table <- read_gensel_table(path, encoding, call)
  names <- table$cells[1, ]
  names[column_key(names) == "rinverse"] <- "rinverse"
  if (min(dim(table$cells)) < 2 || anyDuplicated(names) || !is.na(as_decimal(names[2]))) {
    abort_line(table, table$line[[1]], "must name an ID, a trait and any effects, once each.", c(
      i = "The records follow it, and columns are separated by spaces or tabs."
    ))
  }
  cells <- rlang::set_names(as.data.frame(table$cells[-1, , drop = FALSE]), names)
  used <- seq_along(names) <= 2 | !endsWith(names, "#")
  data <- cells[used]
  for (name in names(data)[-1]) {
    text <- replace(data[[name]], data[[name]] %in% c(".", "NA"), NA)
    is_factor <- endsWith(name, "$") && name != names[[2]]
    data[[name]] <- if (is_factor) text else suppressWarnings(as.numeric(text))
    for (row in utils::head(which(is.na(data[[name]]) & !is.na(text)), 1)) {
      line <- table$line[[row + 1]]
      abort_line(table, line, "has {.val {text[[row]]}} in column {.field {name}}.", c(
        i = "It must be a number. The name of a factor ends in $, and a missing value is a dot."
      ))
    }
    if (!is_factor) {
      warn_missing_codes(
        data[[name]], name, list(path = path, line = table$line[-1]), "write a dot"
      )
    }
  }
  effects <- lapply(setdiff(names(data)[-(1:2)], "rinverse"), as.name)
  right <- Reduce(function(a, b) call("+", a, b), effects) %||% 1
  list(
    cells = cells, data = data, formula = rlang::new_formula(as.name(names[[2]]), right, baseenv())
  )
}

gensel_genotypes <- function(job, encoding, threads, progress, call) {
  listed <- function(path) {
    if (!is.null(path)) read_marker_list(path, encoding, call)
  }
  lists <- list(
    includeFileName = listed(job$includeFileName), excludeFileName = listed(job$excludeFileName)
  )
  genotypes <- read_genotypes(job$markerFileName, "gensel",
    map = if (!is.null(job$mapOrderFileName)) read_gensel_map(job, encoding, call),
    encoding = encoding, threads = threads, progress = progress
  )
  markers <- colnames(genotypes)
  for (keyword in names(Filter(length, lists))) {
    unknown <- setdiff(lists[[keyword]], markers)
    # The first line may be a header.
    if (any(unknown != lists[[keyword]][[1]]) || identical(unknown, lists[[keyword]])) {
      warn_cubreed(
        "markers", "{.field {keyword}} lists {.val {some(unknown)}}, not among the markers."
      )
    }
  }
  kept <- markers %in% (lists$includeFileName %||% markers) & !markers %in% lists$excludeFileName
  if (all(kept)) genotypes else genotypes[, kept]
}

# Any number of names to a line.
read_marker_list <- function(path, encoding, call) {
  words <- unlist(strsplit(read_text_lines(path, encoding, call), "[\\h,;]+", perl = TRUE))
  words <- sub("^\"(.*)\"$", "\\1", words[nzchar(words)])
  if (length(words) == 0) abort_cubreed("file", "{.file {path}} lists no markers.", call = call)
  words
}

# A map may have several pairs of columns, and linkageMap names the one to use.
read_gensel_map <- function(job, encoding, call) {
  table <- read_gensel_table(job$mapOrderFileName, encoding, call)
  header <- table$cells[1, ]
  prefixes <- sub("_chr$", "", grep("_chr$", header, value = TRUE))
  prefix <- job$linkageMap %||% if (length(prefixes) == 1) prefixes else "PREFIX"
  wanted <- paste0(prefix, c("_chr", "_pos"))
  if (!all(wanted %in% header)) {
    abort_line(table, table$line[[1]], "has no columns {.field {wanted}}.", c(
      i = if (length(prefixes) > 0) "Give {.field linkageMap} as {.or {.val {prefixes}}}."
    ))
  }
  named <- gensel_marker_column(header, job$outputMarkerHeaderName, table)
  cells <- table$cells[-1, c(named, match(wanted, header)), drop = FALSE]
  cells[cells %in% c(".", "NA") & col(cells) > 1] <- NA
  position <- suppressWarnings(as.numeric(cells[, 3]))
  for (row in utils::head(which(is.na(position) & !is.na(cells[, 3])), 1)) {
    abort_line(table, table$line[[row + 1]], "has {.val {cells[row, 3]}} as its position.")
  }
  data.frame(marker = cells[, 1], chromosome = cells[, 2], position = position)
}

gensel_marker_column <- function(header, name, table) {
  at <- if (is.null(name)) 1 else column_position(header, name, "The map", "file", table$call)
  if (is.na(at)) {
    abort_line(table, table$line[[1]], "has no column {.field {name}}.", c(
      i = "Give {.field outputMarkerHeaderName} as one of {.val {some(header, 10)}}."
    ))
  }
  at
}

# GenSel divides varGenotypic by the sum of 2pq, where our priors divide by the markers' variances.
gensel_prior <- function(job, genotypes, data, threads) {
  rows <- which(genotypes$ids %in% data[[1]][stats::complete.cases(data)])
  markers <- summarise_markers(genotypes, rows, threads)
  ratio <- sum(markers$variance) / sum(markers$mean * (1 - markers$mean / 2))
  variance <- if (!is.null(job$varGenotypic) && isTRUE(ratio > 0)) job$varGenotypic * ratio
  df <- job$degreesFreedomEffectVar
  switch(job$bayesType,
    BayesA = bayes_a(variance, df, estimate_scale = job$findScale),
    BayesB = bayes_b(job$probFixed, variance, df, estimate_scale = job$findScale),
    BayesC = bayes_c(job$probFixed, variance, df),
    BayesCPi = bayes_c(NULL, variance, df)
  )
}
