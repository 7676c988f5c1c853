# Times whole calls on pedigrees of ten generations under random mating, each from a data frame of
# text IDs in random order. With many sires the families are small, and share the least work.
#   Rscript bench/pedigrees.R [animals]
library(cubreed)
source("bench/tools.R")

animals <- as.numeric(c(commandArgs(TRUE), 1e6)[[1]])

random_mating <- function(animals, generations, sires) {
  set.seed(1)
  size <- animals %/% generations
  earlier <- rep((seq_len(generations - 1) - 1) * size, each = size)
  draw <- function(count) earlier + sample.int(count, length(earlier), replace = TRUE)
  id <- sprintf("DE%09d", sample.int(size * generations))
  table <- data.frame(
    id = id, sire = id[c(rep(NA, size), draw(sires))],
    dam = id[c(rep(NA, size), size %/% 2 + draw(size %/% 2))]
  )
  list(table = data.frame(table[order(id), ], row.names = NULL), youngest = utils::tail(id, size))
}

measure <- function(work, animals, sires) {
  made <- random_mating(animals, 10, sires)
  path <- tempfile(fileext = ".csv")
  on.exit(unlink(path))
  if (work == "read_pedigree") data.table::fwrite(made$table, path)
  candidates <- utils::head(made$youngest, 2000)
  time <- system.time(switch(work,
    read_pedigree = cubreed::read_pedigree(path),
    inbreeding = cubreed::inbreeding(made$table),
    `A among 2,000` = cubreed::relationship_matrix(made$table, individuals = candidates),
    `inverse of A` = cubreed::relationship_matrix(made$table, inverse = TRUE)
  ))
  list(
    work = work, animals = animals, sires_a_generation = sires, seconds = time[["elapsed"]],
    cpu_seconds = time[["user.self"]] + time[["sys.self"]]
  )
}

sires <- pmax(1, animals %/% c(2e4, 1e3, 20))
cases <- data.frame(
  work = c(rep("inbreeding", 3), "A among 2,000", "inverse of A", "read_pedigree"),
  sires = sires[c(1, 2, 3, 2, 2, 2)]
)
rows <- Map(in_fresh_process, list(measure), cases$work, animals, cases$sires)
report(do.call(rbind, rows))
