# What each of the shell's commands does. `options` is from parse_command().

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

table_from <- function(options, path, ...) {
  # A warning that suggests read_phenotypes()'s `na` must name --missing, since --na is for
  # genotypes.
  reword <- function(warning) {
    text <- gsub(
      "`na(\\s+=\\s+(?=\\S)|(?=`))", "`--missing=", conditionMessage(warning), perl = TRUE
    )
    rlang::warn(text)
    tryInvokeRestart("muffleWarning")
  }
  withCallingHandlers(
    with_options(read_phenotypes, options, c("dec", "encoding"), path, ...),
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

command_fit <- function(options) {
  check_output(options$out, ".fit.rds")
  formula <- tryCatch(str2lang(options$formula), error = function(error) NULL)
  if (!rlang::is_call(formula, "~", 2)) abort_usage("{.code --formula} must be as in 'y ~ sex'.")
  formula <- eval(formula, globalenv())
  model <- command_model(options)
  records <- table_from(options, options$phenotypes,
    id = options[["id"]], sheet = options[["sheet"]], na = split_commas(options[["missing"]])
  )
  weights <- options[["weights"]]
  if (!is.null(weights)) check_column(weights, records, "phenotypes", call = NULL)
  genotypes <- genotypes_from(options)
  fit <- rlang::exec(with_options, model$f, options, c(model$options, on_device),
    formula, records, genotypes,
    id = options[["id"]] %||% default_id(names(records)),
    weights = if (!is.null(weights)) records[[weights]], !!!model$priors
  )
  show_result(fit, options)
  tables <- fit$tables
  names(tables)[names(tables) == "dropped"] <- "dropped_records"
  tables$dropped_genotypes <- dropped(genotypes)
  write_outputs(
    options$out, tables, list(fit.rds = function(path) saveRDS(fit, path, compress = FALSE))
  )
}

# Returns the function `f` that fits the model, its `priors`, and the names of the `options` that
# are passed to it unchanged.
command_model <- function(options) {
  priors <- list(
    bayesc = bayes_c, bayesb = bayes_b, bayesa = bayes_a, bayesr = bayes_r, ridge = bayes_ridge
  )
  name <- tolower(options[["model"]] %||% "BayesC")
  if (!name %in% c(names(priors), "gblup")) abort_usage("There is no model {.val {options$model}}.")
  of_chains <- c(
    "family", "dominance", "iterations", "burn_in", "thin", "chains", "checkpoint",
    "checkpoint_seconds", "seed"
  )
  of_priors <- c("prob_zero", "genetic_variance")
  unused <- if (name == "gblup") {
    c(of_chains, of_priors, "residual_variance")
  } else {
    setdiff(of_priors, names(formals(priors[[name]])))
  }
  unused <- gsub("_", "-", intersect(unused, names(options)))
  if (length(unused) > 0) {
    abort_usage("{options$model} has no use for {.code {paste0('--', unused)}}.")
  }
  if (name == "gblup") {
    return(list(f = fit_gblup))
  }
  list(f = fit_bayes, options = of_chains, priors = list(
    prior = with_options(priors[[name]], options, of_priors),
    residual = variance_prior(options[["residual_variance"]])
  ))
}

command_predict <- function(options) {
  check_output(options$out)
  check_file(options$fit, call = NULL)
  fit <- tryCatch(
    readRDS(options$fit), error = function(error) NULL, warning = function(warning) NULL
  )
  if (!inherits(fit, "cubreed_fit")) {
    abort_cubreed("file", "{.file {options$fit}} is damaged, or is not a saved fit.", call = NULL)
  }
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
