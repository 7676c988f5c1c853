# The shell's shorter commands, and what they all share. `options` is from parse_command().

# Calls `.f` with `...`, and with each option in `.names` that the user gave.
with_options <- function(.f, .options, .names, ...) {
  given <- c(list(...), .options[intersect(.names, names(.options))])
  if ("progress" %in% names(formals(.f))) given$progress <- !isTRUE(.options[["quiet"]])
  # The call refers to its arguments by name, so that a fit which records it holds no copy of the
  # data.
  symbols <- sprintf("argument_%d", seq_along(given))
  call <- as.call(c(quote(.f), rlang::set_names(lapply(symbols, as.name), rlang::names2(given))))
  frame <- environment()
  unless_quiet(.options, eval(call, rlang::set_names(given, symbols), frame))
}

# Runs `code`, and shows its messages unless the user gave --quiet.
unless_quiet <- function(options, code) {
  if (isTRUE(options[["quiet"]])) suppressMessages(code) else code
}

on_device <- c("device", "threads")

# For work that a command does itself, and not through an exported function.
context_from <- function(options) {
  progress <- is.null(options[["quiet"]])
  new_context(options[["device"]] %||% "auto", options[["threads"]], progress, call = NULL)
}

split_commas <- function(text) {
  if (!is.null(text)) trimws(strsplit(text, ",", fixed = TRUE)[[1]])
}

check_option_choice <- function(options, name, choices) {
  if (!all(options[[name]] %in% choices)) {
    abort_usage("{.code --{name}} must be {.or {choices}}, not {.val {options[[name]]}}.")
  }
}

show_result <- function(x, options) {
  if (is.null(options[["quiet"]])) message(paste(utils::capture.output(print(x)), collapse = "\n"))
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
    abort_usage("predict needs one of {.code --genotypes} and {.code --newdata}.")
  }
  if (!is.null(options[["newdata"]])) {
    unused <- c("mates", "no-reliability", names(pedigree_options), reading_options())
    refuse_options(options, unused, "--newdata")
    fit <- read_fit(options$fit)
    rows <- new_rows(options, fit$formula, split_commas(options[["text"]]))
    return(write_report(predicted_rows(fit, rows, options), options$out))
  }
  refuse_options(options, c("without", "text", "missing"), "--genotypes")
  write_report(predicted_individuals(read_fit(options$fit), options), options$out)
}

# The breeding values of --genotypes, on any base that the fit was given.
predicted_individuals <- function(fit, options) {
  if (is.null(options[["pedigree"]])) {
    refuse_options(options, names(pedigree_options), "A prediction without --pedigree")
  }
  # A sparse batch must not cost the others their markers.
  options$join <- options[["join"]] %||% "all"
  mates <- if (!is.null(options[["mates"]])) genotypes_from(options, options$mates)
  values <- with_options(
    predict.cubreed_fit, options, c("strand", on_device), fit, genotypes_from(options),
    mates = mates, reliability = if (isTRUE(options[["no_reliability"]])) FALSE,
    pedigree = if (!is.null(options[["pedigree"]])) pedigree_from(options, options$pedigree)
  )
  if (is.null(fit[["base"]]) || !is.null(mates)) values else on_fit_base(values, fit)
}

# Takes from new individuals' `values` the mean of the fit's base, by trait and component.
on_fit_base <- function(values, fit) {
  known <- breeding_values(fit)
  sets <- frame_rows(known, first_positions(value_sets(known)))
  label <- function(table) paste(table$trait, table[["component"]] %||% NA, recycle0 = TRUE)
  values$gebv <- values$gebv - base_means(known, fit$base, NULL)[match(label(values), label(sets))]
  values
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
