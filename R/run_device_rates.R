# Estimates how long a job takes on each device, for `device = "auto"`.

# Seconds for one unit of each kind of work, on a GPU and on 2 cores, from docs/performance.md. More
# cores divide the time by their ratio to the power of `scaling`.
work_rates <- rbind(
  # A call's set-up, and a byte that is sent to the device or back.
  calls = c(cuda = 0.02, cpu = 0, scaling = 0),
  bytes = c(6e-11, 0, 0),
  # A multiplication and addition in a product of matrices.
  integer_products = c(5e-14, 4.8e-12, 1),
  double_products = c(7e-14, 2.4e-11, 1),
  # The cube of a matrix's side, in REML or an eigendecomposition.
  cubes = c(6e-13, 6e-11, 0.75),
  # An iteration of one chain, and each marker and genotype in it.
  iterations = c(3e-5, 0, 0),
  markers = c(1.2e-8, 5e-8, 0.5),
  genotypes = c(2e-13, 2.5e-11, 0.5),
  # The square of a search's items, for a generation of the default population.
  pairs = c(8e-10, 2.8e-9, 0)
)

# What a process pays once. cuSOLVER's includes cuBLAS's.
start_seconds <- c(cuda = 1, cublas = 0.2, cusolver = 1)

# On the GPU, each chain after the first adds this share of one chain's time.
further_chain_share <- 1 / 12

# The seconds on `cuda` and on the `cpu`, for amounts of work that are named as in `work_rates`.
work_seconds <- function(threads, ...) {
  work <- c(calls = 1, ...)
  rates <- work_rates[names(work), , drop = FALSE]
  c(
    cuda = sum(work * rates[, "cuda"]),
    cpu = sum(work * rates[, "cpu"] / (threads / 2)^rates[, "scaling"])
  )
}

# `library` is the one that the job needs, if any, and `started` what has been paid for already.
is_gpu_faster <- function(seconds, library, started) {
  seconds[["cuda"]] + sum(start_seconds[setdiff(c("cuda", library), started)]) < seconds[["cpu"]]
}

# `iterations` has an element for each task, and `shape` is the individuals and loci of a sweep.
sampler_seconds <- function(shape, iterations, chains, threads) {
  one <- work_seconds(threads,
    iterations = mean(iterations), markers = mean(iterations) * shape[[2]],
    genotypes = mean(iterations) * prod(shape)
  )
  chains <- chains * length(iterations)
  one * c(1 + (chains - 1) * further_chain_share, chains)
}

# For a product with so many `cells` that sum over `depth`, from inputs of so many `bytes`.
product_seconds <- function(cells, depth, bytes, threads, in_integers = FALSE) {
  products <- as.numeric(cells) * depth
  work_seconds(threads,
    bytes = bytes + 8 * cells, integer_products = products * in_integers,
    double_products = products * !in_integers
  )
}

# The cells that a product of these sides computes.
product_cells <- function(rows, columns, is_symmetric) {
  as.numeric(rows) * columns / (1 + is_symmetric)
}

relationship_seconds <- function(left, right, method, weights, threads) {
  cells <- product_cells(nrow(left), nrow(right), identical(left$ids, right$ids))
  in_integers <- identical(method, "vanraden") && is.null(weights) && left$codes_per_allele == 1
  product_seconds(cells, ncol(left), length(left$codes), threads, in_integers)
}

# `records` has the count of each fit. With `others`, a fit that is done only predicts so many.
gblup_seconds <- function(records, genotypes, threads, others = NULL) {
  squares <- as.numeric(records)^2
  markers <- if (is.null(genotypes)) 0 else ncol(genotypes)
  work_seconds(threads,
    calls = 3 * length(records),
    integer_products = markers * sum(squares / 2 + as.numeric(records) * (others %||% 0)),
    double_products = sum(squares * (records / 6 + (others %||% markers) / 2)),
    cubes = if (is.null(others)) sum(squares * records)
  )
}

# `rules` are from stop_rules(), and `members` is the population's size if the user has set it.
search_seconds <- function(items, rules, members, threads) {
  generations <- min(rules$generations, rules$stall, 1e9)
  seconds <- work_seconds(threads, pairs = items^2 * generations * (members %||% 32) / 32)
  # Under a time limit, what counts is how soon the GPU gets as far as the CPU would.
  seconds * min(1, rules$seconds / seconds[["cpu"]])
}
