#' Estimate breeding values with GBLUP
#'
#' Fits a linear mixed model with genomic relationships, and estimates its variances by restricted
#' maximum likelihood (REML), on the GPU or the CPU.
#'
#' @section The model:
#' The model is that of [fit_bayes()] for a continuous trait, with breeding values
#' whose covariance is `grm_scale` times a
#' relationship matrix. From `genotypes`, that is VanRaden's, at the allele frequencies of the
#' individuals with records. It is the same as giving every marker a normal effect, so the marker
#' effects are solved back, and [predict()][predict.cubreed_fit] works. The matrix is never
#' inverted: clones, or more individuals than markers, need no special care.
#'
#' @inheritSection fit_bayes Formula
#' @inheritSection fit_bayes Records
#'
#' @section Results:
#' The accessors, such as [breeding_values()], give the same tables as for [fit_bayes()]:
#' * `pev`, and the `sd` of any effect, are those of best linear unbiased prediction at the
#'   estimated variances. They allow for the fixed effects being estimated. `inclusion` is 1.
#' * `grm_scale` is the multiplier that other programs report. `genetic` is the variance that it
#'   implies among the individuals with records: `grm_scale` times the mean of their diagonal less
#'   the mean of all their relationships. For inbred lines it is about twice `grm_scale`.
#' * The `sd` of a variance is its standard error, from the average information. Its interval is
#'   1.96 of those each way, cut off where the possible values end. `rhat` and `ess` are `NA`.
#' * A variance whose best estimate is zero is exactly 0, with a message and no standard error. One
#'   that the data cannot tell from another, such as that of `(1 | id)` with single records, gives a
#'   warning, and has none either.
#'
#' With a few dozen individuals or fewer, the likelihood can have more than one peak. REML climbs
#' the one that it reaches from equal variances.
#'
#' @section Size:
#' Time grows with the cube of the number of records, and memory with its square: about 16 bytes
#' times that. The limit is 46,000 records. Individuals without records cost little.
#'
#' @inheritParams fit_bayes
#' @param genotypes [Packed genotypes][genotypes], unless `relationship` is given.
#' @param relationship A symmetric matrix named by ID, to use in place of `genotypes`. Everyone in
#'   it gets a breeding value, and there are no marker effects. It may be singular. Negative
#'   eigenvalues, as PLINK's matrices have when calls are missing, are taken as zero, with a
#'   message. They are an error if one is below -5% of the diagonal's mean and together they pass
#'   0.2% of its sum.
#' @returns A fit, which is plain R data. For each of `fit$traits`, `reml` has the number of
#'   `iterations` and whether they `converged`.
#' @references Gilmour, Thompson and Cullis (1995). Average information REML: an efficient algorithm
#'   for variance parameter estimation in linear mixed models. *Biometrics* 51, 1440-1450.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, seed = 1)
#' fit <- fit_gblup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2)
#' fit
#' cor(breeding_values(fit)$gebv, herd$phenotypes$true_value)
fit_gblup <- function(formula, data, genotypes = NULL, id = "id", ..., weights = NULL,
                      relationship = NULL, device = "auto", threads = NULL, progress = TRUE) {
  check_no_dots(...)
  context <- new_context(device, threads, progress, distributes = TRUE)
  started <- proc.time()[["elapsed"]]
  population <- gblup_population(genotypes, relationship, context$threads)
  records <- match_records(parse_formula(formula), data, id, rlang::enquo(weights), population$ids)
  models <- lapply(records, gblup_model, population, context$call)
  context <- settle_device(context, lapply(records, function(one) {
    workload("gblup", records = length(one$row), markers = ncol(population$genotypes))
  }))
  report_records(records, population$ids)
  tasks <- new_tasks(names(records), model = models)
  label <- if (context$has_workers) "Traits"
  done <- run_tasks(tasks, fit_gblup_assignment, population, context, label)
  traits <- rlang::set_names(lapply(done, `[[`, "fitted"), names(records))
  backend <- common_backend(vapply(done, `[[`, "", "backend"))
  population$relationship <- done[[1]]$corrected %||% population$relationship
  training <- c(Filter(length, population[c("genotypes", "relationship")]), list(
    call = match.call(), records = records, systems = lapply(traits, `[[`, "system")
  ))
  traits <- lapply(traits, function(trait) trait[names(trait) != "system"])
  timing <- proc.time()[["elapsed"]] - started
  settings <- list(threads = context$threads, backend = backend)
  fit <- new_fit("cubreed_gblup", formula, traits, settings, training, timing)
  for (name in names(traits)) report_reml(traits[[name]]$reml, if (length(traits) > 1) name)
  warn_fit_call_rates(fit)
  fit
}

# Each trait is a task (R/run_tasks.R), whose result has the `fitted` trait and its `backend`. That
# of the first trait also has the relationships, if they had to be `corrected`.
fit_gblup_assignment <- function(tasks, population, context) {
  models <- lapply(tasks, `[[`, "model")
  largest <- models[[which.max(lengths(lapply(models, `[[`, "response")))]]
  context <- choose_gblup_backend(context, largest, max(vapply(models, `[[`, 0L, "population")))
  given <- population$relationship
  if (is.null(population$genotypes)) {
    tell_once <- if (tasks[[1]]$number == 1) identity else suppressMessages
    job <- engine_job(context, "Relating")
    population$relationship <- tell_once(without_negative_part(given, job, context$call))
  }
  lapply(tasks, function(task) {
    is_corrected <- task$number == 1 && !identical(given, population$relationship)
    list(
      fitted = fit_gblup_trait(task$model, population, context), backend = context$backend,
      corrected = if (is_corrected) population$relationship
    )
  })
}

# A record_model() of the individuals that REML relates: all those of a relationship matrix, or
# with genotypes, the base alone. The others' values then follow from the markers.
gblup_model <- function(records, population, call) {
  check_factorisable(length(records$row), "record", "{.fn fit_bayes} has no such limit.", call)
  model <- record_model(records, call = call)
  related <- if (is.null(population$genotypes)) seq_along(population$ids) else model$base
  with_individuals(model, records, related)
}

# One trait of a fit (R/fit_object.R). The context is from choose_gblup_backend().
fit_gblup_trait <- function(model, population, context) {
  frame <- rlang::current_env()
  stage <- function(label, ...) engine_job(context, label, ..., envir = frame)
  call <- context$call
  markers <- NULL
  relationship <- population$relationship
  if (!is.null(population$genotypes)) {
    markers <- base_markers(population, model$base, context)
    relationship <- relate_markers(markers, stage("Relating"), call)
  }
  model <- with_terms(model, list(related_term(relationship, model, call)))
  reml <- with_engine_errors(cpp_reml(model, stage("REML", NA)), call)
  request <- c(markers, list(variances = reml$variances, fitted = TRUE))
  blup <- with_engine_errors(cpp_blup(model, request, stage("Solving")), call)
  gblup_result(model, population, markers, reml, blup, context$threads)
}

gblup_population <- function(genotypes, relationship, threads, call = caller_env()) {
  if (is.null(relationship)) {
    expected <- "packed genotypes, unless a matrix is given by name as {.arg relationship}"
    check_class(genotypes, "cubreed_genotypes", expected, call = call)
    check_genotypes(genotypes, call = call)
    return(new_population(genotypes))
  }
  if (!is.null(genotypes)) {
    inform_cubreed("argument", "{.arg relationship} is given, so {.arg genotypes} is not used.")
  }
  relationship <- as_relationship(relationship, threads, call = call)
  check_factorisable(nrow(relationship), "individual", "Give {.arg genotypes} instead.", call)
  warn_if_shrunken(rownames(relationship), recorded_coverage(relationship),
    "Their {.field pev} will be too low, and their {.field reliability} too high. A fit to
     {.arg genotypes} allows for that."
  )
  new_population(relationship = relationship)
}

# `model` is from gblup_model(), and `...` are further sizes of the workload.
choose_gblup_backend <- function(context, model, individuals = model$population, ...) {
  size <- workload("gblup",
    records = length(model$response), individuals = individuals,
    fixed_effects = ncol(model$terms$fixed$to_effects), ...
  )
  remedy <- "Use fewer records, or {.fn fit_bayes}, whose memory grows only in step with them."
  choose_backend(context, size, remedy)
}

# As cpp_blup() takes them: the base's `genotypes`, the `recipe` of their relationships, and the
# genotypes of all `others`.
base_markers <- function(population, base, context) {
  genotypes <- population$genotypes
  rows <- population$genotype_row[base]
  own <- if (length(rows) == nrow(genotypes)) genotypes else genotypes[rows, ]
  recipe <- relationship_recipe(own, "vanraden", NULL, NULL, context$threads, context$call)
  list(genotypes = own, recipe = recipe, others = genotypes[-rows, ])
}

relate_markers <- function(markers, job, call) {
  own <- markers$genotypes
  with_engine_errors(cpp_grm(own, own, markers$recipe, list(), job), call)
}
