# Times read_genotypes() beside plink2, and measures its peak memory, at two sizes ten times apart.
#   Rscript bench/readers.R [individuals] [markers]
# It needs Linux, plink2, and 5 bytes of temporary disk for each genotype.

source("bench/tools.R")
size <- as.numeric(c(commandArgs(TRUE), NA, NA)[1:2])
size[is.na(size)] <- c(10000, 50000)[is.na(size)]
folder <- tempfile()
dir.create(folder)
at <- function(name) file.path(folder, name)

plink2 <- function(...) {
  arguments <- c(..., "--threads 2 --memory 2000")
  system.time(stopifnot(system2("plink2", arguments, stdout = FALSE) == 0))[["elapsed"]]
}

time_reading <- function(path) {
  loadNamespace("cubreed")
  time <- system.time(genotypes <- cubreed::read_genotypes(path, threads = 2, progress = FALSE))
  list(seconds = time[["elapsed"]], packed_gb = length(genotypes$codes) / 1e9)
}

# For each format: how plink2 writes it, and how it reads it, if it does.
formats <- list(
  bed = list(file = "herd.bed", read = c("--bfile", at("herd"))),
  vcf = list(file = "herd.vcf", write = "vcf id-paste=iid", read = c("--vcf", at("herd.vcf"))),
  "vcf.gz" = list(
    file = "herd.vcf.gz", write = "vcf bgz id-paste=iid", read = c("--vcf", at("herd.vcf.gz"))
  ),
  raw = list(file = "herd.raw", write = "A"),
  ped = list(file = "herd.ped", write = "ped")
)

measure <- function(individuals) {
  herd <- cubreed::simulate_population(individuals, size[[2]], seed = 1, missing_rate = 0.01)
  cubreed::write_plink(herd$genotypes, at("herd"))
  do.call(rbind, Map(function(name, format) {
    path <- at(format$file)
    if (!is.null(format$write)) {
      plink2("--bfile", at("herd"), "--export", format$write, "--out", at("herd"))
      on.exit(unlink(path))
    }
    peer <- if (is.null(format$read)) NA else plink2(format$read, "--make-pgen --out", at("copy"))
    row <- in_fresh_process(time_reading, path)
    data.frame(individuals, format = name, file_gb = file.size(path) / 1e9, row, plink2_s = peer)
  }, names(formats), formats))
}

cat(sprintf("%.0f markers\n", size[[2]]))
report(rbind(measure(size[[1]] / 10), measure(size[[1]])))
