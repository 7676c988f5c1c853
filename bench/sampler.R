# Times BayesC beside BGLR, and measures each one's peak memory. It needs Linux, cubreed and BGLR.
#   Rscript bench/sampler.R [individuals] [markers]

source("bench/sampler_tools.R")

rows <- rbind(
  if (has_gpu) in_fresh_process(time_cubreed, "BayesC", 2000, "cuda", cores),
  if (has_gpu) in_fresh_process(time_cubreed, "BayesC", 2000, "cuda", cores, chains = 4),
  if (cores > 2) in_fresh_process(time_cubreed, "BayesC", 300, "cpu", cores),
  in_fresh_process(time_cubreed, "BayesC", 300, "cpu", 2),
  in_fresh_process(time_bglr, "BayesC", 50)
)
rows$times_bglr <- rows$chains * rows$ms[[nrow(rows)]] / rows$ms

cat(sprintf("%.0f individuals by %.0f markers\n", size[[1]], size[[2]]))
report(rows)
