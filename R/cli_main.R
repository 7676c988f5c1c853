#' Run cubreed from the shell
#'
#' The script `exec/cubreed` passes its arguments to this function. It has seven commands, each with
#' its own `--help`:
#'
#' | Command | Does | Writes |
#' |---|---|---|
#' | `qc` | [check_parentage()] and more | `OUT.html`, `OUT.parentage.csv` and so on |
#' | `fit` | [fit_bayes()] or [fit_blup()] | `OUT.fit.rds`, `OUT.breeding_values.csv` and so on |
#' | `predict` | [predict()][predict.cubreed_fit] | the CSV file `OUT` |
#' | `grm` | [write_grm()] | `OUT.grm.bin`, `OUT.grm.N.bin` and `OUT.grm.id` |
#' | `cross` | [predict_crosses()] | the CSV file `OUT` |
#' | `mate` | [plan_matings()] | `OUT.matings.csv` and `OUT.contributions.csv` |
#' | `gensel` | [run_gensel()] | GenSel's files |
#'
#' Only help and the version go to standard output; everything else goes to standard error. Outputs
#' replace those of the same name, except for `gensel`, and get their names only when all are
#' complete. CSV files are written as by [write_report()]. In the C locale, the command line and
#' the names of files are taken to be UTF-8.
#'
#' `fit` and `mate` also write the page `OUT.html` with `--report`.
#'
#' To put the script on the PATH, link to it from a folder that is there:
#'
#' ```sh
#' ln -s "$(Rscript -e 'cat(system.file("exec", "cubreed", package = "cubreed"))')" ~/.local/bin/
#' ```
#'
#' @section A new batch:
#' ```sh
#' cubreed qc --genotypes 'batches/*.bed' --regenotyped merge --pedigree herd.csv --out may \
#'   --min-individual-call-rate 0.9 --reference dense.vcf.gz
#' ```
#'
#' | `qc` writes | From | When |
#' |---|---|---|
#' | `OUT.html`, `OUT.individuals.csv`, `OUT.markers.csv` | The summary, before filters | Always |
#' | `OUT.dropped_genotypes.csv`, `OUT.batches.csv` | [dropped()], and the files | Always |
#' | `OUT.parentage.csv` | [check_parentage()] | With `--pedigree`, or a .fam's parents |
#' | `OUT.sexes.csv` | [check_sex()] | With X, Z or `--sex-chromosome` |
#' | `OUT.imputation.csv` | [impute_genotypes()] | `--impute` or `--reference` |
#' | `OUT.clean.bed`, `.bim` and `.fam` | Those that passed the filters | The same, or `--write` |
#'
#' A wrong parent or sex is reported, and nothing is changed for it.
#'
#' @section Crosses and matings:
#' ```sh
#' cubreed cross --fit barley.fit.rds --genotypes lines.bed --parents best.txt --progeny dh \
#'   --out crosses.csv
#' cubreed mate --candidates best.csv --genotypes lines.bed --plants --crosses crosses.csv \
#'   --matings 10 --delta-f 0.05 --out block
#' cubreed mate --candidates herd.csv --pedigree pedigree.csv --overlapping --delta-f 0.01 \
#'   --carriers tests.csv --max-carriers 0.1 --max-herd-sires 3 --matings 400 --lists --out june
#' ```
#'
#' `cross` writes a row for each pair, the best first: `parent1`, `parent2`, any `heterosis` and the
#' `value`; or with `--progeny`, the `mean`, `variance` and `usefulness`.
#'
#' `mate` relates the candidates by `--genotypes`, `--pedigree`, both or `--grm`. With genotypes it
#' takes the allele frequencies of all, and makes the relationships pairwise if missing calls would
#' shrink the candidates' (see [grm()]). A sex is from `--details`, `--candidates`, the pedigree or
#' the `.fam`, in that order. With carriers it writes `OUT.carriers.csv`, and with `--lists`
#' `OUT.list.csv`, or `OUT.list.HERD.csv` for each herd.
#'
#' `--candidates` can be a fit's `OUT.breeding_values.csv`, with `--index` if it has several traits.
#' `--among` then says who may breed, as `--base` chooses its individuals: see below.
#'
#' @section Mixed models:
#' `fit --model BLUP` takes `--pedigree`, `--genotypes`, both or neither, and any formula of
#' [fit_blup()]. Several formulas have semicolons between them.
#'
#' ```sh
#' cubreed fit --model BLUP --pedigree herd.csv --phenotypes 2023.csv --correlated --out first \
#'   --formula 'milk ~ herd + (1 | id); weight ~ sex'
#' cubreed fit --model BLUP --pedigree herd.csv --phenotypes 2024.csv --correlated --out next \
#'   --formula 'milk ~ herd + (1 | id); weight ~ sex' --variances first.covariances.csv
#' ```
#'
#' | Also writes | From | When |
#' |---|---|---|
#' | `OUT.covariances.csv`, `OUT.correlations.csv` | [covariances()], [correlations()] | Always |
#' | `OUT.heritabilities.csv` | [heritabilities()] | Always |
#' | `OUT.wald_tests.csv` | [anova()][anova.cubreed_fit] | With reliabilities, by an exact solver |
#' | `OUT.dropped_links.csv` | [dropped()] of the pedigree | `--pedigree` |
#' | `OUT.predictions.csv` | [predict()][predict.cubreed_fit] of a table | `--newdata` |
#' | `OUT.gwas.csv` | [gwas()] | `--gwas` |
#' | `OUT.validation.csv` and so on | [cross_validate()] | `--folds` |
#'
#' `--newdata` and `--folds` serve Bayesian models too. Tests, predictions and validation are each
#' written after the fit's own files, which therefore stay if one of those fails. The first column
#' of the records stands in for the IDs only where the genetic term is implied.
#'
#' `OUT.covariances.csv` has a line for each cell of one triangle, with its `term`, `row`, `column`,
#' `estimate` and standard error `sd`. An autocorrelation has no row or column, and is left out
#' where each trait has its own. `--variances` takes the estimates in such a file as known, and
#' REML finds any that are deleted or `NA`. It also takes a saved fit, or text such as
#' `'genetic(id)=4,residual=6'`, with spaces between the variances of several traits.
#'
#' `--related K=FILE` reads the matrix of `related(line, K)` with [read_grm()]. If the file has its
#' inverse, write `related(line, K, inverse = TRUE)`.
#'
#' @section Bayesian mixed models:
#' A Bayesian `--model` takes the same formulas, but for `cs()`, `fa()` and `ar1()`, and also
#' `--pedigree`, `--related`, `--correlated`, `--residual-by`, `--variances`, `--polygenic` and
#' `--no-align`. With a pedigree and no genotypes it is the Bayesian animal model.
#'
#' ```sh
#' cubreed fit --model BayesR --genotypes pigs.bed --pedigree pigs.csv --phenotypes records.csv \
#'   --formula 'cbind(purebred, crossbred) ~ sex' --correlated --marker-sets genes.csv --out pigs
#' ```
#'
#' `--marker-sets` is a table with the columns `marker` and `set`. Markers that it lacks make the
#' set `other`, and those that the filters leave out are passed over. `--pleiotropy` is that of
#' [bayes_c()].
#'
#' Such a fit writes the covariances, correlations and heritabilities too. The first two have
#' posterior means, with the 95% interval as `lower` and `upper`. Its `OUT.status.csv` has each
#' trait's counts, `chains` and `iterations`, its worst `rhat` and `ess`, and `converged`.
#'
#' @section A routine evaluation:
#' `vignette("routine-evaluation")` runs two months.
#'
#' ```sh
#' cubreed fit --model BLUP --pedigree herd.csv --phenotypes records.csv --correlated --out june \
#'   --formula 'cbind(milk, fat) ~ group' --genotypes 'batches/*.bed' --regenotyped densest \
#'   --variances may.covariances.csv --start may.fit.rds --checkpoint june.saved \
#'   --base born=2015,sex=F --focal born=2021,sex=M --leave-out year=2022: --by-trait
#' cubreed predict --fit june.fit.rds --genotypes calves.bed --pedigree herd.csv --out calves.csv
#' ```
#'
#' **Batches.** In every command, `--genotypes` takes several files of any formats, with commas
#' between them or with wildcards in quotes. They are joined by [rbind()][rbind.cubreed_genotypes],
#' and then filtered. `--join shared` keeps the markers that all have, and `--join all` keeps every
#' marker, as `predict` and an imputing `qc` do by default. Call rates are then those within each
#' batch, and what fails them is left out as the batch is read. An ID in two batches is an error,
#' unless `--regenotyped` says to keep the `first`, the `last`, or the `densest`, which is the last
#' of those with most markers, or to `merge` them. `--format`, `--map`, `--markers-in`, `--coding`,
#' `--field` and `--header` take one value for all, or one for each file with any left blank, as in
#' `--map ,,chip.map`.
#'
#' **Choosing individuals.** `--base` and `--focal` take a file or conditions. The file has an ID on
#' each line, alone or in a table's column `id`, and each must be in the pedigree or the genotypes.
#' Conditions have commas between them, and must all hold. Each gives a column one value or a range
#' of numbers, such as `2010:2014` or `2020:`, and a column of dates counts by its years. The column
#' is the pedigree's if that has it, and otherwise the records'. A missing value meets no condition.
#'
#' **The base.** With `--base`, the breeding values that are written are those of
#' `breeding_values(fit, base)`. The saved fit keeps those IDs as `fit$base`, and `predict` puts new
#' individuals on the same base, unless it has `--mates`. In R, give that base yourself.
#'
#' **Validation.** `--focal` runs [forward_validate()] on that base. `--leave-out` takes conditions
#' on the records, for any later ones that the partial fit should lack too.
#'
#' | Writes | With | When |
#' |---|---|---|
#' | `OUT.status.csv` | Each trait's counts, solver, convergence and kind of reliability | BLUP |
#' | `OUT.breeding_values.TRAIT.csv` | Columns `records` and `genotyped` too | `--by-trait` |
#' | `OUT.base.csv` | The base's IDs, which `--base` can take next month | `--base` |
#' | `OUT.batches.csv` | Each file's individuals and markers, read and used | `--genotypes` |
#' | `OUT.dropped_genotypes.csv` | The individuals and markers left out, and why | `--genotypes` |
#' | `OUT.dropped_records.csv` | The records left out, and why | Always |
#' | `OUT.added.csv` | Parents and genotyped individuals added as founders | `--pedigree` |
#' | `OUT.forward_validation.csv`, `OUT.forward_values.csv` | The figures and values | `--focal` |
#'
#' `--by-trait` writes its tables in place of `OUT.breeding_values.csv`. A run that has not
#' converged warns and still exits with 0, so a script should read `converged` in `OUT.status.csv`.
#'
#' @param arguments The words of the command line.
#' @returns The exit status, invisibly: 0 for success, 1 for a failure, and 2 for wrong usage.
#' @export
#' @examples
#' run_command(c("predict", "--help"))
run_command <- function(arguments = commandArgs(TRUE)) {
  if (!is.character(arguments) || anyNA(arguments)) {
    abort_argument(arguments, "text", "arguments", environment())
  }
  local_utf8_text()
  # What predict() calls `newdata` is --genotypes, unless it is a table of records.
  newdata <- if (any(startsWith(arguments, "--newdata"))) "`newdata`" else "`genotypes`"
  reworded <- function(condition) {
    in_shell_terms(gsub("`newdata`", newdata, conditionMessage(condition), fixed = TRUE))
  }
  tell <- function(label, condition) message(label, ": ", reworded(condition))
  fail <- function(status) {
    function(error) {
      tell("Error", error)
      status
    }
  }
  status <- tryCatch(
    withCallingHandlers(
      dispatch_command(arguments),
      cubreed_message = function(note) {
        message(reworded(note))
        tryInvokeRestart("muffleMessage")
      },
      warning = function(warning) {
        tell("Warning", warning)
        tryInvokeRestart("muffleWarning")
      }
    ),
    cubreed_error_usage = fail(2L), error = fail(1L)
  )
  invisible(status)
}

# The C locale, as under cron or in a container, has no letters beyond ASCII. Its command lines and
# files are UTF-8 in practice, so this switches to a UTF-8 locale until the caller returns.
local_utf8_text <- function(frame = caller_env()) {
  old <- Sys.getlocale("LC_CTYPE")
  if (old %in% c("C", "POSIX")) {
    rlang::local_options(cli.unicode = FALSE, .frame = frame)
    restore <- call("on.exit", call("Sys.setlocale", "LC_CTYPE", old), add = TRUE)
    rlang::eval_bare(restore, frame)
    is_mac <- Sys.info()[["sysname"]] == "Darwin"
    suppressWarnings(Sys.setlocale("LC_CTYPE", if (is_mac) "en_US.UTF-8" else "C.UTF-8"))
  }
}

# Rewrites the R arguments that a message names, such as `delta_f`, as options, such as `--delta-f`.
in_shell_terms <- function(text) {
  options <- do.call(c, unname(lapply(command_table(), `[[`, "options")))
  text <- gsub("`(align|reliability)\\s+=\\s+FALSE`", "`--no-\\1`", text)
  for (name in gsub("-", "_", unique(names(options)))) {
    option <- paste0("--", gsub("_", "-", name))
    if (options[[gsub("_", "-", name)]][[1]] == "") {
      text <- gsub(sprintf("`%s\\s+=\\s+TRUE`", name), sprintf("`%s`", option), text)
    }
    text <- gsub(sprintf("`%s\\s+=\\s+\"?([^`\"]*)\"?`", name), sprintf("`%s=\\1`", option), text)
    text <- gsub(sprintf("`%s`", name), sprintf("`%s`", option), text, fixed = TRUE)
  }
  text
}

dispatch_command <- function(arguments) {
  commands <- command_table()
  name <- c(arguments, "")[[1]]
  if (name %in% c("--help", "-h", "help")) {
    writeLines(c(
      "Usage: cubreed COMMAND [options]", "",
      paste("", format(names(commands)), "", vapply(commands, `[[`, "", "about")), "",
      "cubreed COMMAND --help lists a command's options."
    ))
  } else if (name == "--version") {
    writeLines(paste("cubreed", utils::packageVersion("cubreed")))
  } else if (name %in% names(commands)) {
    options <- parse_command(name, commands[[name]], arguments[-1])
    if (!is.null(options)) commands[[name]]$run(options)
  } else {
    abort_usage("The first word must be {.or {names(commands)}}, not {.val {name}}.")
  }
  0L
}

abort_usage <- function(problem, envir = parent.frame()) {
  abort_cubreed(
    "usage", c(problem, i = "{.code --help} lists the choices."), call = NULL, envir = envir
  )
}

# Returns the options that were given, under the names of R's arguments. If help was asked for, it
# prints that and returns NULL.
parse_command <- function(name, command, arguments) {
  as_option <- function(name, spec) {
    flag <- paste0("--", name)
    if (spec[[1]] == "") {
      return(optparse::make_option(flag, action = "store_true", help = spec[[2]]))
    }
    help <- paste0(spec[[2]], if (name %in% command$needs) " Required.")
    optparse::make_option(flag, type = "character", metavar = spec[[1]], help = help)
  }
  parser <- optparse::OptionParser(
    usage = paste("cubreed", name, command$operand, "[options]"), description = command$about,
    option_list = unname(Map(as_option, names(command$options), command$options))
  )
  if (any(arguments %in% c("--help", "-h"))) {
    optparse::print_help(parser)
    return(NULL)
  }
  arguments <- join_values(arguments, command$options)
  check_flags(arguments, names(command$options))
  parsed <- tryCatch(
    optparse::parse_args(
      parser, arguments, print_help_and_exit = FALSE, positional_arguments = TRUE
    ),
    error = function(error) {
      abort_usage("{sub('^Error in .*?: *\n? *', '', conditionMessage(error))}")
    }
  )
  options <- parsed$options[names(parsed$options) != "help"]
  lacking <- setdiff(command$needs, names(options))
  if (length(lacking) > 0) abort_usage("{name} needs {.code {paste0('--', lacking)}}.")
  if (length(parsed$args) != length(command$operand)) {
    abort_usage("{name} takes {counted(length(command$operand), 'word')} beside its options,
                 and has {length(parsed$args)}{if (length(parsed$args) > 0) ': '}{.val
                 {parsed$args}}. Put quotes round a formula, or a name that has a wildcard.")
  }
  is_number <- vapply(command$options[names(options)], `[[`, "", 1) == "N"
  options[is_number] <- Map(option_number, options[is_number], names(options)[is_number])
  c(rlang::set_names(options, gsub("-", "_", names(options))), list(operand = parsed$args))
}

# Joins an option to a value that starts with a dash, as in --na=-1. Otherwise optparse would take
# the value for another option.
join_values <- function(arguments, options) {
  valued <- paste0("--", names(options)[vapply(options, `[[`, "", 1) != ""])
  is_value <- grepl("^-(?!-[a-z])", arguments, perl = TRUE) &
    c(FALSE, utils::head(arguments, -1) %in% valued)
  flags <- which(is_value) - 1
  arguments[flags] <- paste0(arguments[flags], "=", arguments[is_value])
  arguments[!is_value]
}

# Rejects unknown and repeated options. optparse would accept an abbreviation, and would silently
# use the last of a repeated option.
check_flags <- function(arguments, known) {
  flags <- sub("=.*", "", sub("^--", "", grep("^--", arguments, value = TRUE)))
  unknown <- setdiff(flags, known)
  if (length(unknown) > 0) abort_usage("There is no option {.code {paste0('--', unknown)}}.")
  repeated <- unique(flags[duplicated(flags)])
  if (length(repeated) > 0) abort_usage("{.code {paste0('--', repeated)}} can be given only once.")
}

option_number <- function(text, name) {
  number <- suppressWarnings(as.numeric(text))
  if (is.na(number)) abort_usage("{.code --{name}} must be a number, not {.val {text}}.")
  number
}
