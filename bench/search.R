# Times the genetic algorithm to known answers, beside the GA package and plain swap search.
#   CUBREED_DATA=<folder> Rscript bench/search.R cpu     (or cuda)
# docs/performance.md describes the method.
library(cubreed)
source("bench/tools.R")
source("bench/search_instances.R")
peers <- new.env()
source("bench/search_peers.R", local = peers)
device <- match.arg(commandArgs(TRUE), c("cpu", "cuda"))
options(cubreed.threads = if (device == "cpu") 2 else cores, cli.progress_show_after = Inf)
invisible(evolve(quadratic_problem(diag(2)), generations = 1, device = device))

timed <- function(code) {
  seconds <- system.time(value <- code)[["elapsed"]]
  list(value = value, seconds = seconds)
}

# Each peer has as long as cubreed's slowest run took, and at least a second.
case_row <- function(case, goal, runs, space = NULL) {
  values <- vapply(runs, `[[`, 0, "value")
  seconds <- vapply(runs, `[[`, 0, "seconds")
  peer <- function(search) if (is.null(space)) NA else search(space, max(1, seconds))
  data.frame(
    case = case, goal = format(goal, digits = 7), worst = format(min(values), digits = 7),
    reached = paste(sum(values >= goal - 1e-6), "of", length(runs)), median_s = median(seconds),
    slowest_s = max(seconds), swaps = format(peer(peers$swap_search), digits = 7),
    ga_package = format(peer(peers$ga_search), digits = 7)
  )
}

instance_rows <- lapply(instances, function(x) {
  runs <- lapply(1:10, function(seed) {
    timed(evolve(quadratic_problem(x$q, x$size),
      target = x$best - 1e-6, seconds = 30, seed = seed, device = device
    )$fitness)
  })
  case_row(x$name, x$best, runs, peers$instance_space(x))
})

mice <- function(name) file.path(Sys.getenv("CUBREED_DATA"), "mice", name)
related <- grm(read_genotypes(mice("mice.bed")))
herd <- merge(read_phenotypes(mice("bglr_weight.csv")), read_phenotypes(mice("phenotypes.csv")))
herd$max_matings <- ifelse(herd$sex == "M", 10, 1)
plan_mice <- function(seed, ...) {
  timed(plan_matings(herd, related, 100,
    max_coancestry = 0.01, seed = seed, device = device, ...
  )$merit)
}
mice_rows <- rbind(
  case_row("mice", 2.2024, lapply(1:10, plan_mice), peers$mating_space(herd, related, 100, 0.01)),
  case_row("mice, random start", 2.20, lapply(1:3, plan_mice, start = "random"))
)

large <- simulate_population(20000, 5000, qtl = 500, seed = 1)
related <- grm(large$genotypes, device = device)
herd <- transform(large$phenotypes, gebv = true_value, max_matings = ifelse(sex == "M", 50, 1))
invisible(gc())
before <- memory_gb("VmRSS")
run <- timed(plan_matings(herd, related, 2000, delta_f = 0.005, seed = 1, device = device))
plan <- run$value
run$value <- plan$merit

report(rbind(
  do.call(rbind, instance_rows), mice_rows,
  case_row("20,000 candidates", 0.995 * plan$bound, list(run))
))
cat(sprintf(
  "20,000 candidates: %.4f%% below the bound; peak %.2f GB beyond the matrix's 3.2 GB\n",
  100 * (1 - plan$merit / plan$bound), memory_gb("VmHWM") - before
))
