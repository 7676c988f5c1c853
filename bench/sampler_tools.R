# Times whole iterations of one model, in cubreed or in BGLR. docs/performance.md has the method.

source("bench/tools.R")

# `bglr` is that program's name for the prior. All but the dense ones have a twentieth of loci in.
models <- list(
  "BayesC" = list(prior = cubreed::bayes_c(0.95), bglr = "BayesC"),
  "BayesB" = list(prior = cubreed::bayes_b(0.95), bglr = "BayesB"),
  "BayesR" = list(prior = cubreed::bayes_r(shares = c(0.95, 0.03, 0.015, 0.005))),
  "threshold" = list(prior = cubreed::bayes_c(0.95), bglr = "BayesC", cuts = c(-1, 0, 1)),
  "dominance" = list(prior = cubreed::bayes_c(0.95), bglr = "BayesC", dominance = TRUE),
  "BayesA" = list(prior = cubreed::bayes_a(), bglr = "BayesA"),
  "ridge" = list(prior = cubreed::bayes_ridge(), bglr = "BRR")
)

# `device` may be "bglr". The `timed` iterations follow those that `warm_up`.
sampler_case <- function(device, timed, ...) {
  utils::modifyList(list(
    device = device, timed = timed, warm_up = 200, model = "BayesC", individuals = 10000,
    markers = 50000, threads = if (device == "bglr") 1 else cores, chains = 1, traits = 1,
    folds = 0, sweep = "full"
  ), list(...))
}

# Each contender simulates the same data for itself.
simulate <- function(case) {
  herd <- cubreed::simulate_population(case$individuals, case$markers,
    qtl = 1000, h2 = 0.5, seed = 1, missing_rate = 0.01
  )
  cuts <- models[[case$model]]$cuts
  if (!is.null(cuts)) herd$phenotypes$y <- ordered(findInterval(herd$phenotypes$y, cuts))
  herd
}

# Each further trait lacks its own tenth of the records, so that it needs an X'WX of its own.
with_traits <- function(data, traits) {
  set.seed(1)
  for (trait in traits[-1]) {
    y <- data$true_value + stats::rnorm(nrow(data), sd = sqrt(0.5))
    data[[trait]] <- replace(y, sample(nrow(data), nrow(data) / 10), NA)
  }
  data
}

# The `result` of a fit or a cross-validation, with the seconds of its `whole` and of its stages.
with_timing <- function(code) {
  stages <- 0
  add <- function() stages <<- stages + returnValue()$timing
  package <- asNamespace("cubreed")
  suppressMessages(trace("run_batch", exit = as.call(list(add)), where = package, print = FALSE))
  on.exit(suppressMessages(untrace("run_batch", where = package)))
  whole <- system.time(result <- suppressWarnings(suppressMessages(code)))[["elapsed"]]
  c(list(result = result, whole = whole), stages)
}

time_cubreed <- function(case) {
  model <- models[[case$model]]
  herd <- simulate(case)
  traits <- make.unique(rep("y", case$traits))
  data <- with_traits(herd$phenotypes, traits)
  run <- function(f, ..., timed = case$timed, warm_up = case$warm_up) {
    with_timing(f(...,
      iterations = warm_up + timed, burn_in = warm_up, chains = case$chains, seed = 1,
      device = case$device, threads = case$threads, progress = FALSE
    ))
  }
  fit_for <- function(...) {
    run(cubreed::fit_bayes, stats::reformulate("1", sprintf("cbind(%s)", toString(traits))), data,
      herd$genotypes,
      prior = model$prior, dominance = if (isTRUE(model$dominance)) model$prior,
      sweep = case$sweep, ...
    )
  }
  timed <- if (case$folds == 0) fit_for() else fit_for(timed = 100, warm_up = 100)
  fit <- timed$result
  if (case$folds > 0) timed <- run(cubreed::cross_validate, fit, case$folds)
  list(
    sampler = fit$settings$backend, ms = 1000 * timed$sampling / case$timed,
    rest_s = timed$whole - timed$burn_in - timed$sampling,
    loci_in = sum(cubreed::marker_effects(fit)$inclusion) / case$traits,
    accuracy = cor(cubreed::breeding_values(fit)$gebv[seq_len(nrow(data))], data$true_value)
  )
}

# The centred `code` of each call, with a missing one at the mean.
dense_matrix <- function(genotypes, code = identity) {
  x <- matrix(0, nrow(genotypes), ncol(genotypes))
  for (columns in split(seq_len(ncol(x)), seq_len(ncol(x)) %/% 1000)) {
    centred <- scale(code(as.matrix(genotypes[, columns])), scale = FALSE)
    x[, columns] <- replace(centred, is.na(centred), 0)
  }
  x
}

# BGLR's `fit`, with the seconds of its `whole` and those that it reports for `each` iteration.
run_bglr <- function(y, ..., warm_up, timed) {
  log <- tempfile()
  whole <- system.time(capture.output(file = log, type = "message", fit <- BGLR::BGLR(
    y, ..., nIter = warm_up + timed, burnIn = warm_up, thin = 1
  )))
  each <- as.numeric(sub(".*Time/Iter= *", "", grep("Time/Iter", readLines(log), value = TRUE)))
  stopifnot(length(each) == warm_up + timed)
  list(fit = fit, whole = whole[["elapsed"]], each = each)
}

time_bglr <- function(case) {
  model <- models[[case$model]]
  herd <- simulate(case)
  codes <- c(identity, if (isTRUE(model$dominance)) function(x) 1 * (x == 1))
  # A huge `counts` fixes probIn.
  terms <- lapply(codes, function(code) {
    list(X = dense_matrix(herd$genotypes, code), model = model$bglr, probIn = 0.05, counts = 1e8)
  })
  run <- run_bglr(as.numeric(herd$phenotypes$y), if (is.null(model$cuts)) "gaussian" else "ordinal",
    ETA = terms, saveAt = tempfile(), warm_up = case$warm_up, timed = case$timed
  )
  included <- run$fit$ETA[[1]][["d"]]
  list(
    sampler = paste("BGLR", packageVersion("BGLR")), ms = 1000 * mean(tail(run$each, case$timed)),
    rest_s = run$whole - sum(run$each),
    loci_in = if (is.null(included)) case$markers else sum(included),
    accuracy = cor(run$fit$yHat, herd$phenotypes$true_value)
  )
}

# The row that `code` gives, with the most memory that was in use on the GPU meanwhile.
with_gpu_peak <- function(code) {
  log <- tempfile()
  query <- "nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits -i 0 -lms 200"
  watcher <- system(paste(query, ">", log, "& echo $!"), intern = TRUE)
  row <- tryCatch(code, finally = tools::pskill(as.integer(watcher)))
  data.frame(row, gpu_gb = max(scan(log, quiet = TRUE)) * 2^20 / 1e9)
}

# Whether the command's argument matches.
is_wanted <- function(names) {
  grepl(c(commandArgs(TRUE), "")[[1]], names)
}

# A row for each of the named `cases` that is wanted, and that can run here.
time_cases <- function(cases, measure = list(bglr = time_bglr, cubreed = time_cubreed)) {
  device <- vapply(cases, `[[`, "", "device")
  threads <- vapply(cases, `[[`, 0, "threads")
  wanted <- is_wanted(names(cases)) & threads <= cores
  time_all <- function(kind) {
    rows <- lapply(names(cases)[wanted & device == kind], function(name) {
      one <- function() in_fresh_process(measure[[1 + (kind != "bglr")]], cases[[name]])
      row <- if (kind == "cuda") with_gpu_peak(one()) else data.frame(one(), gpu_gb = NA)
      message(name, ": ", paste(format(row[1, ], digits = 3), collapse = " "))
      data.frame(case = name, row)
    })
    data.table::rbindlist(rows, fill = TRUE)
  }
  data.table::rbindlist(lapply(c(if (has_gpu) "cuda", "cpu", "bglr"), time_all), fill = TRUE)
}
