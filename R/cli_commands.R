# The shell's shorter commands, and what they all share. `options` is from parse_command().

# Calls `.f` with `...`, and with each option in `.names` that the user gave.
with_options <- function(.f, .options, .names, ...) {
  given <- c(list(...), .options[intersect(.names, names(.options))])
  quiet <- isTRUE(.options[["quiet"]])
  if ("progress" %in% names(formals(.f))) given$progress <- !quiet
  # The call refers to its arguments by name, so that a fit which records it holds no copy of the
  # data.
  symbols <- sprintf("argument_%d", seq_along(given))
  call <- as.call(c(quote(.f), rlang::set_names(lapply(symbols, as.name), rlang::names2(given))))
  run <- function() eval(call, rlang::set_names(given, symbols), environment())
  if (quiet) suppressMessages(run()) else run()
}

on_device <- c("device", "threads")

split_commas <- function(text) {
  if (!is.null(text)) trimws(strsplit(text, ",", fixed = TRUE)[[1]])
}

column_numbers <- function(text) {
  ranges <- split_commas(text)
  if (!all(grepl("^\\d{1,6}(:\\d{1,6})?$", ranges))) {
    abort_usage("{.code --annotation} must be as in 1:3,7, not {.val {text}}.")
  }
  unlist(Map(seq, as.numeric(sub(":.*", "", ranges)), as.numeric(sub(".*:", "", ranges))))
}

show_result <- function(x, options) {
  if (is.null(options[["quiet"]])) message(paste(utils::capture.output(print(x)), collapse = "\n"))
}

# The options that apply to genotypes alone.
reading_options <- function() {
  setdiff(names(c(genotype_options, filter_options)), c("dec", "encoding", "family-sep"))
}

genotypes_from <- function(options, path = options[["genotypes"]]) {
  known <- c("format", "map", "markers_in", "coding", "ploidy", "field", "family_sep", "encoding")
  genotypes <- with_options(read_genotypes, options, c(known, "dec", "threads"), path,
    na = split_commas(options[["na"]]), annotation = column_numbers(options[["annotation"]]),
    header = if (!is.null(options[["header"]])) as.logical(options[["header"]])
  )
  filters <- intersect(gsub("-", "_", names(filter_options)), names(options))
  if (length(filters) == 0) {
    genotypes
  } else {
    with_options(filter_genotypes, options, c(filters, "threads"), genotypes)
  }
}

table_from <- function(options, path, ..., .read = read_phenotypes) {
  # A warning that suggests read_phenotypes()'s `na` must name --missing, since --na is for
  # genotypes.
  reword <- function(warning) {
    text <- gsub(
      "`na(\\s+=\\s+(?=\\S)|(?=`))", "`--missing=", conditionMessage(warning), perl = TRUE
    )
    rlang::warn(text)
    tryInvokeRestart("muffleWarning")
  }
  passed <- c("dec", "encoding", "missing")
  withCallingHandlers(
    with_options(.read, options, intersect(passed, names(formals(.read))), path, ...),
    cubreed_warning_file = reword
  )
}

write_outputs <- function(prefix, tables, others = list()) {
  writers <- c(lapply(tables, report_writer), others)
  paths <- paste0(path.expand(prefix), ".", c(paste0(names(tables), ".csv"), names(others)))
  write_together(paths, 0, writers, call = NULL)
}

check_output <- function(out, ending = "") {
  if (grepl("(^|[/\\\\])(\\.{0,2}|~)$", out)) {
    abort_usage("{.code --out} must end in a name, as in {.file results/herd}, and {.val {out}} is
                 only a folder.")
  }
  check_writable(path.expand(paste0(out, ending)), 0, NULL, "out")
}

read_fit <- function(path) {
  check_file(path, call = NULL)
  fit <- tryCatch(readRDS(path), error = function(error) NULL, warning = function(warning) NULL)
  if (!inherits(fit, "cubreed_fit")) {
    abort_cubreed("file", "{.file {path}} is damaged, or is not a saved fit.", call = NULL)
  }
  fit
}

command_predict <- function(options) {
  check_output(options$out)
  if (is.null(options[["newdata"]]) == is.null(options[["genotypes"]])) {
    abort_usage("{.code predict} needs one of {.code --genotypes} and {.code --newdata}.")
  }
  if (!is.null(options[["newdata"]])) {
    refuse_options(options, c("mates", "strand", reading_options()), "--newdata")
    fit <- read_fit(options$fit)
    rows <- new_rows(options, fit$formula, split_commas(options[["text"]]))
    return(write_report(predicted_rows(fit, rows, options), options$out))
  }
  refuse_options(options, c("without", "text", "missing"), "--genotypes")
  fit <- read_fit(options$fit)
  mates <- if (!is.null(options[["mates"]])) genotypes_from(options, options$mates)
  values <- with_options(
    predict.cubreed_fit, options, c("strand", on_device), fit, genotypes_from(options),
    mates = mates
  )
  write_report(values, options$out)
}

command_grm <- function(options) {
  check_output(options$out, ".grm.bin")
  with_options(
    write_grm, options, c("method", "pairwise", on_device), genotypes_from(options), options$out
  )
}

command_gensel <- function(options) {
  with_options(run_gensel, options, c("folder", "chains", "encoding", on_device), options$operand)
}
