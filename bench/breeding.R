# Times the steps on either side of a fit: parentage beside PLINK's Mendel errors, the usefulness of
# crosses beside plain R, training sets and plans. The mice need CUBREED_DATA.
#   Rscript bench/breeding.R [pattern of the cases to run]
library(cubreed)
source("bench/tools.R")

seconds_of <- function(code) system.time(code)[["elapsed"]]

# Five generations of 20,000, saved once for the cases that need them.
large_herd <- function(folder) {
  prefix <- file.path(folder, "herd")
  if (!file.exists(paste0(prefix, ".bed"))) {
    herd <- simulate_population(
      1e5, 5e4, seed = 1, generations = 5, chromosomes = 20, missing_rate = 0.005
    )
    herd$genotypes$pedigree <- data.frame(
      herd$pedigree[c("id", "sire", "dam", "sex")], family = "herd"
    )
    write_plink(herd$genotypes, prefix)
    young <- utils::tail(herd$phenotypes, 100)
    write_report(data.frame(id = young$id, gebv = young$y), paste0(prefix, ".csv"))
  }
  prefix
}

parentage <- function(prefix) {
  genotypes <- cubreed::read_genotypes(paste0(prefix, ".bed"), progress = FALSE)
  pedigree <- genotypes$pedigree
  set.seed(1)
  wrong <- sample(which(!is.na(pedigree$sire)), 1000)
  truth <- pedigree$sire[wrong]
  sires <- unique(pedigree$sire[20001:40000])
  pedigree$sire[wrong] <- vapply(truth, function(own) sample(setdiff(sires, own), 1), "")
  seconds <- seconds_of(links <- cubreed::check_parentage(genotypes, pedigree))
  failed <- links[!links$compatible, ]
  found <- sum(failed$suggested == truth[match(failed$id, pedigree$id[wrong])], na.rm = TRUE)
  peer <- if (nzchar(Sys.which("plink1.9"))) {
    seconds_of(
      system2(
        "plink1.9", c("--bfile", prefix, "--mendel summaries-only --out", prefix), FALSE, FALSE
      )
    )
  }
  list(
    seconds = seconds, peer = c(peer, NA)[[1]],
    result = sprintf("%d failed, %d found", nrow(failed), found)
  )
}

# The peak is that of the shell's own process.
shell_plan <- function(prefix) {
  seconds <- seconds_of(status <- cubreed::run_command(c(
    "mate", "--candidates", paste0(prefix, ".csv"), "--genotypes", paste0(prefix, ".bed"),
    "--quiet",
    "--matings", "30", "--delta-f", "0.02", "--seed", "1", "--out", prefix
  )))
  start <- seconds_of(
    system2(file.path(R.home("bin"), "Rscript"), c("-e", shQuote("library(cubreed)")))
  )
  list(seconds = seconds + start, peer = NA, result = paste("status", status))
}

# The peer is the formula in plain R, a chromosome at a time, scaled from 2,000 of the pairs.
usefulness <- function(progeny) {
  herd <- cubreed::simulate_population(1000, 1e4, seed = 1)
  counts <- 2 * (as.matrix(herd$genotypes) > 0)
  lines <- cubreed::as_genotypes(counts, herd$genotypes$map)
  fit <- cubreed::fit_gblup(y ~ 1, herd$phenotypes, lines, progress = FALSE)
  effect <- stats::coef(fit, "markers")
  seconds <- seconds_of(
    cubreed::predict_crosses(fit, lines, what = "usefulness", progeny = progeny)
  )
  pairs <- cbind(rep(1:2, each = 1000), 1:1000)
  rho <- exp(-2 * abs(outer(lines$map$cm[1:1000], lines$map$cm[1:1000], `-`)) / 100)
  linkage <- if (progeny == "dh") rho else rho / (2 - rho)
  peer <- seconds_of(plain <- Reduce(`+`, lapply(split(1:1e4, lines$map$chromosome), function(own) {
    d <- (counts[pairs[, 1], own] - counts[pairs[, 2], own]) * rep(effect[own] / 2, each = 2000)
    rowSums(d %*% linkage * d)
  })))
  variance <- cubreed::predict_crosses(fit, lines, what = "variance", progeny = progeny)[pairs]
  list(
    seconds = seconds, peer = peer * choose(1000, 2) / 2000,
    result = sprintf("off by %.1g", max(abs(variance - plain)))
  )
}

simulated_candidates <- function(count) {
  herd <- cubreed::simulate_population(count, 5000, seed = 1)
  table <- data.frame(
    id = herd$phenotypes$id, gebv = herd$phenotypes$true_value, sex = herd$phenotypes$sex
  )
  list(table = table, related = cubreed::grm(herd$genotypes, progress = FALSE))
}

timed_plan <- function(...) {
  seconds <- seconds_of(plan <- cubreed::plan_matings(..., seed = 1, progress = FALSE))
  list(
    seconds = seconds, peer = NA, result = sprintf("merit %.5f, bound %.5f", plan$merit, plan$bound)
  )
}

plant_crosses <- function(most) {
  made <- simulated_candidates(3000)
  timed_plan(transform(made$table[1:2], max_matings = most), made$related, 1000, delta_f = 0.01)
}

herds <- function() {
  made <- simulated_candidates(3000)
  table <- transform(made$table, max_matings = ifelse(made$table$sex == "M", 30, 1), herd = 1:40)
  carriers <- table$id[order(-table$gebv)[seq(1, 1500, by = 4)]]
  timed_plan(
    table, made$related, 600, delta_f = 0.005, max_herd_sires = 3, carriers = carriers,
    max_carriers = 0.1
  )
}

mice_proof <- function() {
  path <- function(name) file.path(Sys.getenv("CUBREED_DATA"), "mice", name)
  related <- suppressMessages(cubreed::grm(cubreed::read_genotypes(path("mice.bed"))))
  table <- merge(
    cubreed::read_phenotypes(path("bglr_weight.csv")),
    cubreed::read_phenotypes(path("phenotypes.csv"))
  )
  table$max_matings <- ifelse(table$sex == "M", 10, 1)
  timed_plan(table, related, 100, max_coancestry = 0.01, nodes = Inf)
}

training <- function() {
  related <- simulated_candidates(5000)$related
  seconds <- seconds_of(found <- cubreed::select_training(related, 500, progress = FALSE))
  list(seconds = seconds, peer = NA, result = sprintf("reliability %.3f", found$reliability))
}

folder <- tempfile()
dir.create(folder)
cases <- list(
  "parentage of 100,000" = function() in_fresh_process(parentage, large_herd(folder)),
  "shell, 100 among 100,000" = function() in_fresh_process(shell_plan, large_herd(folder)),
  "usefulness, dh" = function() in_fresh_process(usefulness, "dh"),
  "usefulness, ril" = function() in_fresh_process(usefulness, "ril"),
  "1,000 crosses" = function() in_fresh_process(plant_crosses, Inf),
  "1,000 crosses, 5 each" = function() in_fresh_process(plant_crosses, 5),
  "herds and carriers" = function() in_fresh_process(herds),
  "proof of the mice" = function() in_fresh_process(mice_proof),
  "training set" = function() in_fresh_process(training)
)
cases <- cases[grepl(c(commandArgs(TRUE), "")[[1]], names(cases))]
report(data.frame(case = names(cases), do.call(rbind, lapply(cases, function(run) run()))))
