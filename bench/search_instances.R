# The published instances that bench/search.R solves, from the folder `search` in CUBREED_DATA. Each
# has its matrix `q`, its `size` and the `best` value known.

read_instance <- function(name, best) {
  folder <- file.path(Sys.getenv("CUBREED_DATA"), "search")
  lines <- readLines(list.files(folder, paste0("^", name, "[._]"), full.names = TRUE))
  is_free <- startsWith(name, "bqp")
  header <- if (is_free) grep("^[cp]", lines) else 1
  cells <- as.matrix(read.table(text = lines[-header]))
  n <- max(cells[, 1:2]) + 1
  q <- matrix(0, n, n)
  q[cells[, 1:2] + 1] <- cells[, 3]
  size <- if (!is_free) scan(text = lines[[1]], quiet = TRUE)[[2]]
  list(name = name, q = (q + t(q)) / 2, size = size, best = best)
}

instances <- Map(
  read_instance,
  c("bqp50_1", "bqp250_1", "bqp500_1", "bqp1000_1", "SOM-b_2", "SOM-b_6", "MDG-a_1"),
  c(2098, 45607, 116586, 371438, 1195, 4450, 7833.83)
)
