# Times BayesC beside BGLR, and measures each one's peak memory. It needs Linux, BGLR and 22 GB.
#   Rscript bench/sampler.R [pattern of the cases to run]

source("bench/sampler_tools.R")

rows <- time_cases(list(
  "1 chain" = sampler_case("cuda", 4000),
  "4 chains" = sampler_case("cuda", 4000, chains = 4),
  "32 chains" = sampler_case("cuda", 1000, chains = 32),
  "32 traits" = sampler_case("cuda", 1000, traits = 32),
  "32 folds" = sampler_case("cuda", 1000, folds = 32),
  "100,000 individuals" = sampler_case("cuda", 2000, individuals = 1e5),
  "1,000,000 individuals" = sampler_case("cuda", 200, individuals = 1e6, warm_up = 100),
  "500,000 markers" = sampler_case("cuda", 300, markers = 5e5),
  "CPU, 16 threads" = sampler_case("cpu", 500, threads = 16),
  "CPU, 2 threads" = sampler_case("cpu", 300, threads = 2),
  "CPU, 2 threads, 4 chains" = sampler_case("cpu", 100, threads = 2, chains = 4, warm_up = 100),
  "CPU, 2 threads, 100,000 individuals" =
    sampler_case("cpu", 50, threads = 2, individuals = 1e5, warm_up = 50),
  "CPU, 2 threads, 500,000 markers" =
    sampler_case("cpu", 50, threads = 2, markers = 5e5, warm_up = 50),
  "BGLR" = sampler_case("bglr", 50, warm_up = 20)
))
rows$times_bglr <- rows$ms[match("BGLR", rows$case)] / rows$ms
report(rows)
