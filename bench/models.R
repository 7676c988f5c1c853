# Times every model beside BayesC, and beside BGLR where that has it. It needs 20 GB for BGLR.
#   Rscript bench/models.R [individuals] [markers]

source("bench/sampler_tools.R")

rows <- do.call(rbind, lapply(names(models), function(name) {
  rbind(
    if (has_gpu) in_fresh_process(time_cubreed, name, 300, "cuda", cores),
    in_fresh_process(time_cubreed, name, 60, "cpu", 2),
    if (!is.null(models[[name]]$bglr)) in_fresh_process(time_bglr, name, 10, burn_in = 10)
  )
}))
plain <- rows[rows$model == "BayesC", ]
rows$over_bayes_c <- rows$ms / plain$ms[match(rows$sampler, plain$sampler)]

cat(sprintf("%.0f individuals by %.0f markers\n", size[[1]], size[[2]]))
report(rows[names(rows) != "accuracy"])
