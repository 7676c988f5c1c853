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
  source <- gblup_source(genotypes, relationship, context$threads)
  records <- match_records(parse_formula(formula), data, id, rlang::enquo(weights), source$ids)
  models <- lapply(records, gblup_model, source, context$call)
  context <- settle_device(context, lapply(records, function(one) {
    workload("gblup", records = length(one$row), markers = ncol(source$genotypes))
  }))
  report_records(records, source$ids)
  tasks <- new_tasks(names(records), records = records, model = models)
  done <- run_tasks(tasks, fit_gblup_assignment, source, context, if (context$has_workers) "Traits")
  traits <- rlang::set_names(lapply(done, `[[`, "fitted"), names(records))
  backend <- common_backend(vapply(done, `[[`, "", "backend"))
  source$relationship <- done[[1]]$corrected %||% source$relationship
  training <- c(source[names(source) != "ids"], list(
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
fit_gblup_assignment <- function(tasks, source, context) {
  models <- lapply(tasks, `[[`, "model")
  largest <- models[[which.max(vapply(tasks, function(task) length(task$records$row), 0))]]
  related <- max(vapply(models, function(model) length(model$related), 0))
  context <- choose_gblup_backend(context, largest$engine, related)
  given <- source$relationship
  if (is.null(source$genotypes)) {
    tell_once <- if (tasks[[1]]$number == 1) identity else suppressMessages
    job <- engine_job(context, "Relating")
    source$relationship <- tell_once(without_negative_part(given, job, context$call))
  }
  lapply(tasks, function(task) {
    is_corrected <- task$number == 1 && !identical(given, source$relationship)
    list(
      fitted = gblup_part(task$records, task$model, source, context), backend = context$backend,
      corrected = if (is_corrected) source$relationship
    )
  })
}

# A record_model() whose engine knows each record's row among the `related` individuals.
gblup_model <- function(records, source, call) {
  check_factorisable(length(records$row), "record", "{.fn fit_bayes} has no such limit.", call)
  model <- record_model(records, call = call)
  model$recorded <- unique(records$individual)
  model$related <- if (is.null(source$genotypes)) seq_along(source$ids) else model$recorded
  model$engine$individual <- match(records$individual, model$related) - 1L
  model
}

# One trait's part of a fit (R/fit_object.R). The context is from choose_gblup_backend().
gblup_part <- function(records, model, source, context) {
  frame <- rlang::current_env()
  stage <- function(label = "Relating", ...) engine_job(context, label, ..., envir = frame)
  call <- context$call
  if (!is.null(source$genotypes)) source <- relate_recorded(source, model$recorded, stage(), call)
  relationship <- source$relationship
  spread <- relationship_spread(relationship, unique(model$engine$individual) + 1L, call)
  reml <- with_engine_errors(cpp_reml(model$engine, relationship, stage("REML", NA)), call)
  request <- c(source$markers, list(variances = reml$variances, fitted = TRUE))
  blup <- with_engine_errors(cpp_blup(model$engine, relationship, request, stage("Solving")), call)
  gblup_result(records, source, model, c(reml, spread = spread), blup, context$threads)
}

# The `ids`, and either the `genotypes` or the `relationship`.
gblup_source <- function(genotypes, relationship, threads, call = caller_env()) {
  if (is.null(relationship)) {
    expected <- "packed genotypes, unless a matrix is given by name as {.arg relationship}"
    check_class(genotypes, "cubreed_genotypes", expected, call = call)
    check_genotypes(genotypes, call = call)
    return(list(ids = genotypes$ids, genotypes = genotypes))
  }
  if (!is.null(genotypes)) {
    inform_cubreed("argument", "{.arg relationship} is given, so {.arg genotypes} is not used.")
  }
  relationship <- as_relationship(relationship, threads, call = call)
  check_factorisable(nrow(relationship), "individual", "Give {.arg genotypes} instead.", call)
  list(ids = rownames(relationship), relationship = relationship)
}

# `engine` is from gblup_model(), and `...` are further sizes of the workload.
choose_gblup_backend <- function(context, engine, individuals, ...) {
  fixed <- ncol(engine$basis) + if (engine$has_flat_term) engine$terms[[1]]$levels else 0
  size <- workload("gblup",
    records = length(engine$response), individuals = individuals, fixed_effects = fixed, ...
  )
  remedy <- "Use fewer records, or {.fn fit_bayes}, whose memory grows only in step with them."
  choose_backend(context, size, remedy)
}

# Adds the `relationship` of the `recorded` individuals, and the `markers` as cpp_blup() takes them.
relate_recorded <- function(source, recorded, job, call) {
  everyone <- length(recorded) == length(source$ids)
  own <- if (everyone) source$genotypes else source$genotypes[recorded, ]
  recipe <- relationship_recipe(own, "vanraden", NULL, NULL, job$threads, call)
  c(source, list(
    relationship = with_engine_errors(cpp_grm(own, own, recipe, list(), job), call),
    recorded = recorded,
    markers = list(genotypes = own, recipe = recipe, others = source$genotypes[-recorded, ])
  ))
}

# The variance among the individuals in `rows` that a `grm_scale` of 1 implies.
relationship_spread <- function(relationship, rows, call = caller_env()) {
  weight <- replace(numeric(nrow(relationship)), rows, 1 / length(rows))
  own <- sum(weight * diagonal(relationship))
  spread <- own - sum(weight * (relationship %*% weight))
  if (spread <= 1e-10 * abs(own)) {
    abort_cubreed("relationship", c(
      "The relationships do not tell the individuals with records apart.",
      i = "Check that there are records on several individuals, and that they are not all clones."
    ), call = call)
  }
  spread
}
