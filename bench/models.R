# Times every model beside BayesC, and beside BGLR where that has it. BGLR needs 22 GB, and twice
# that with dominance.
#   Rscript bench/models.R [pattern of the cases to run]

source("bench/sampler_tools.R")

cases <- list()
for (model in names(models)) {
  cases[[paste(model, "on the GPU")]] <- sampler_case("cuda", 1000, model = model)
  cases[[paste(model, "on the CPU")]] <- sampler_case("cpu", 100, model = model, threads = 2)
  if (!is.null(models[[model]]$bglr)) {
    cases[[paste(model, "in BGLR")]] <- sampler_case("bglr", 10, model = model, warm_up = 10)
  }
}
rows <- time_cases(cases)
plain <- rows[startsWith(rows$case, "BayesC"), ]
rows$over_bayes_c <- rows$ms / plain$ms[match(rows$sampler, plain$sampler)]
report(rows)
