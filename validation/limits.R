# Runs each function at the limit of size that its help states, and checks the result. Each case has
# a process of its own. The largest need a GPU with 70 GB, and 40 GB on the host. `gblup_repeated`
# needs 70 GB on the host, and about half an hour of 16 cores.
#   Rscript validation/limits.R [pattern of the cases' names]
library(cubreed)

device <- if (cuda_info()$available) "cuda" else "cpu"
most_rows <- 46000

herd <- function(n, markers = 2000, ...) simulate_population(n, markers, seed = 1, ...)

relate <- function(population) grm(population$genotypes, device = device, progress = FALSE)

accuracy <- function(fit, population) {
  stats::cor(breeding_values(fit)$gebv, population$phenotypes$true_value)
}

quick_fit <- function(formula, population, iterations = 20, ...) {
  suppressWarnings(fit_bayes(formula, population$phenotypes, population$genotypes,
    iterations = iterations, seed = 1, device = device, progress = FALSE, ...
  ))
}

with_file <- function(write, read) {
  path <- tempfile(fileext = ".csv")
  on.exit(unlink(path))
  write(path)
  read(path)
}

# The eigenvalues of ZZ' are those of Z'Z, which is small enough for eigen().
check_components <- function(size, n, on, markers = 2000) {
  population <- herd(size, markers)
  relationship <- relate(population)
  seconds <- system.time(found <- principal_components(relationship, n, device = on))[["elapsed"]]
  message(sprintf("principal_components() took %.1f s", seconds))
  values <- eigen(covariance(population$genotypes, progress = FALSE), TRUE, TRUE)$values
  stopifnot(all.equal(found$variance$share, c(values / sum(values), numeric(n))[1:n]))
}

# They join the intercept, and the first has an effect of 1.
check_covariates <- function(records, columns) {
  population <- herd(1000, 200)
  table <- population$phenotypes[rep_len(1:1000, records), c("id", "true_value")]
  table$x <- matrix(stats::rnorm(records * columns), records)
  table$y <- table$true_value + table$x[, 1] + stats::rnorm(records)
  fit <- quick_fit(y ~ x, list(phenotypes = table, genotypes = population$genotypes), chains = 1)
  stopifnot(abs(fixed_effects(fit)$estimate[[2]] - 1) < 0.15)
}

# The factors have these numbers of levels, and are crossed at random.
check_crossed_factors <- function(records, levels) {
  population <- herd(1000, 200)
  table <- population$phenotypes[rep_len(1:1000, records), c("id", "true_value")]
  factors <- lapply(levels, function(count) factor(sample(rep_len(seq_len(count), records))))
  effects <- lapply(factors, function(level) stats::rnorm(nlevels(level), sd = 10)[level])
  table <- data.frame(table, factors)
  table$y <- table$true_value + Reduce(`+`, effects) + stats::rnorm(records)
  formula <- stats::reformulate(names(levels), "y")
  fit <- quick_fit(formula, list(phenotypes = table, genotypes = population$genotypes), chains = 1)
  stopifnot(!anyNA(fixed_effects(fit)$estimate), stats::var(residuals(fit)) < 1.1)
}

# The limit is on the individuals with records, and not on the others or on `repeated` records.
check_gblup <- function(repeated) {
  population <- herd(most_rows + 100)
  records <- population$phenotypes[c(seq_len(most_rows), seq_len(repeated)), ]
  records$y <- records$true_value + stats::rnorm(nrow(records), sd = sqrt(0.5))
  fit <- fit_gblup(y ~ sex, records, population$genotypes, device = device, progress = FALSE)
  young <- most_rows + 1:100
  again <- predict(fit, population$genotypes[young, ], device = device)
  stopifnot(
    fit$models[[1]]$solver != "iterative", accuracy(fit, population) > 0.95,
    all.equal(again$pev, breeding_values(fit)$pev[young])
  )
}

matrix_cases <- list(
  components_33000 = function() check_components(33000, 10, device),
  components_46000 = function() check_components(most_rows, 10, device),
  components_46000_cpu = function() check_components(most_rows, 10, "cpu"),
  components_most_partial = function() check_components(most_rows, most_rows / 20, device, 3000),
  components_decomposed = function() check_components(40000, 2001, device),
  gblup_individuals = function() check_gblup(0),
  gblup_repeated = function() check_gblup(1000),
  gblup_relationship = function() {
    population <- herd(most_rows)
    fit <- fit_gblup(y ~ sex, population$phenotypes,
      relationship = relate(population), device = device, progress = FALSE
    )
    stopifnot(accuracy(fit, population) > 0.95, !anyNA(breeding_values(fit)$pev))
  },
  indefinite = function() {
    population <- herd(33000)
    relationship <- relate(population)
    diag(relationship) <- diag(relationship) - 1e-3
    plan <- select_parents(population$phenotypes, relationship, 50,
      merit = "true_value", delta_f = 0.02, seconds = 1, seed = 1, device = device, progress = FALSE
    )
    stopifnot(plan$coancestry <= plan$max_coancestry + 1e-12, plan$merit > 0.98 * plan$bound)
  },
  training = function() {
    chosen <- select_training(relate(herd(20000)), 20, device = device, progress = FALSE)
    stopifnot(length(chosen$chosen) == 20, chosen$reliability > 0)
  },
  plans = function() {
    population <- herd(most_rows)
    relationship <- relate(population)
    stopifnot(nrow(likely_duplicates(relationship)) == 0, nrow(inbreeding(relationship)) == 46000)
    candidates <- transform(population$phenotypes, max_matings = ifelse(sex == "M", 50, 1))
    for (choose in list(select_parents, plan_matings)) {
      plan <- choose(candidates, relationship, 500,
        merit = "true_value", delta_f = 0.005, seconds = 3, seed = 1, device = device,
        progress = FALSE
      )
      stopifnot(plan$coancestry <= plan$max_coancestry + 1e-12, plan$merit > 0.98 * plan$bound)
    }
  }
)

model_cases <- list(
  chains = function() {
    population <- herd(300, 500)
    fit <- quick_fit(y ~ sex, population, chains = 4096)
    stopifnot(accuracy(fit, population) > 0.5, !anyNA(predict(fit, population$genotypes)$pev))
  },
  fixed_columns = function() check_covariates(7000, 4999),
  fixed_cells = function() check_covariates(2^22, 63),
  fixed_factors = function() check_crossed_factors(5e5, c(herd = 50000, sire = 5000, day = 300)),
  fixed_factor_cells = function() check_crossed_factors(1e6, c(herd = 20000, sire = 16000)),
  classes = function() {
    population <- herd(2000, 300)
    population$phenotypes$score <- ordered(ceiling(rank(population$phenotypes$y) / 100))
    fit <- quick_fit(score ~ 1, population, 300, prior = bayes_r(c(0, 10^(-7:-1))))
    stopifnot(nlevels(population$phenotypes$score) == 20, accuracy(fit, population) > 0.8)
  },
  ploidy = function() {
    counts <- matrix(stats::rbinom(500 * 100, 32, 0.4), 500, dimnames = list(1:500, 1:100))
    value <- c(scale(counts %*% stats::rnorm(100)))
    population <- list(
      genotypes = as_genotypes(counts, ploidy = 32),
      phenotypes = data.frame(id = 1:500, true_value = value, y = value + stats::rnorm(500))
    )
    stopifnot(
      all(as.matrix(population$genotypes) == counts),
      abs(mean(inbreeding(relate(population))$inbreeding)) < 0.01,
      accuracy(quick_fit(y ~ 1, population, 200), population) > 0.8
    )
  },
  breeds = function() stopifnot(length(unique(herd(260, breeds = 26)$phenotypes$breed)) == 26),
  repeats = function() {
    population <- herd(60, 100, h2 = 0.9)
    fit <- fit_gblup(y ~ 1, population$phenotypes, population$genotypes, device = "cpu")
    found <- cross_validate(fit, 2, repeats = 1000, seed = 1, device = "cpu", threads = 1)
    stopifnot(nrow(found$predictions) == 60000)
  },
  threads = function() {
    population <- herd(300, 500)
    fits <- lapply(c(1, 1024), function(threads) quick_fit(y ~ 1, population, threads = threads))
    stopifnot(identical(breeding_values(fits[[1]]), breeding_values(fits[[2]])))
  },
  tile = function() {
    population <- herd(17000, 200)
    usual <- relate(population)
    options(cubreed.tile = 16384)
    stopifnot(max(abs(relate(population) - usual)) < 1e-12)
  }
)

search_cases <- list(
  matings = function() {
    population <- herd(200)
    candidates <- transform(population$phenotypes, max_matings = 1e6)
    plan <- plan_matings(candidates, relate(population), 1e6,
      merit = "true_value", delta_f = 0.02, repeats = TRUE, seconds = 3, seed = 1, progress = FALSE
    )
    stopifnot(nrow(plan$matings) == 1e6, plan$coancestry <= plan$max_coancestry + 1e-12)
  },
  population = function() {
    found <- evolve(quadratic_problem(diag(c(1, -1, 1, -1))), 1e7,
      generations = 1, islands = 1e5, tournament_size = 1000, local_search = FALSE, seed = 1,
      device = device, progress = FALSE
    )
    stopifnot(found$fitness == 2, nrow(found$population) == 1e7)
  },
  duplicates = function() {
    clones <- matrix(1, 1414, 1414, dimnames = list(1:1414, 1:1414))
    stopifnot(nrow(likely_duplicates(clones)) == choose(1414, 2))
  }
)

file_cases <- list(
  phenotype_file = function() {
    rows <- 1.9e7
    table <- data.frame(id = seq_len(rows), y = stats::runif(rows), x = stats::runif(rows), z = 1e5)
    read <- with_file(function(path) data.table::fwrite(table, path), function(path) {
      stopifnot(file.size(path) > 0.9e9)
      read_phenotypes(path)
    })
    stopifnot(all.equal(read$y, table$y))
  },
  genotype_line = function() {
    markers <- 2e7
    write <- function(path) {
      names <- paste0("m", 1e10 + seq_len(markers))
      calls <- vapply(c(",0,1", ",2,1"), strrep, "", markers / 2)
      writeLines(c(paste(c("id", names), collapse = ","), paste0(c("a", "b"), calls)), path)
    }
    read <- with_file(write, function(path) read_genotypes(path, markers_in = "columns"))
    stopifnot(dim(read) == c(2, markers), as.matrix(read[, markers - 1:0]) == c(0, 2, 1, 1))
  },
  genotype_rows = function() {
    rows <- 1e8
    write <- function(path) {
      table <- list(id = seq_len(rows), m1 = rep_len(0:2, rows), m2 = rep(1L, rows))
      data.table::fwrite(table, path)
    }
    read <- with_file(write, function(path) read_genotypes(path, markers_in = "columns"))
    stopifnot(dim(read) == c(rows, 2), as.matrix(read[rows - 2:0, 1]) == c(1, 2, 0))
  }
)

cases <- c(matrix_cases, model_cases, search_cases, file_cases)
arguments <- commandArgs(TRUE)
if (identical(arguments[1], "--alone")) {
  set.seed(1)
  options(cli.progress_show_after = Inf)
  invisible(cases[[arguments[[2]]]]())
} else {
  passed <- vapply(grep(c(arguments, "")[[1]], names(cases), value = TRUE), function(name) {
    seconds <- system.time(status <- system2("Rscript", c("validation/limits.R --alone", name)))
    verdict <- if (status == 0) "passed" else "FAILED"
    cat(sprintf("%-24s %s in %.0f s\n", name, verdict, seconds[["elapsed"]]))
    status == 0
  }, TRUE)
  quit(status = !all(passed))
}
