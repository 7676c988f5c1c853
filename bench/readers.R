# Times read_genotypes() beside plink2, and measures its peak memory, at two sizes ten times apart.
#   Rscript bench/readers.R [individuals] [markers] [formats, such as bed vcf]
# It needs Linux, plink2, and 5 bytes of temporary disk for each genotype.

source("bench/tools.R")
arguments <- commandArgs(TRUE)
size <- as.numeric(c(arguments, NA, NA)[1:2])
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
formats <- formats[if (length(arguments) > 2) arguments[-(1:2)] else names(formats)]

rows <- NULL
for (individuals in size[[1]] / c(10, 1)) {
  herd <- cubreed::simulate_population(individuals, size[[2]], seed = 1, missing_rate = 0.01)
  cubreed::write_plink(herd$genotypes, at("herd"))
  # in_fresh_process() would copy it to the process that is measured.
  rm(herd)
  for (name in names(formats)) {
    format <- formats[[name]]
    path <- at(format$file)
    if (!is.null(format$write)) {
      plink2("--bfile", at("herd"), "--export", format$write, "--out", at("herd"))
    }
    peer <- if (is.null(format$read)) NA else plink2(format$read, "--make-pgen --out", at("copy"))
    rows <- rbind(rows, data.frame(
      individuals, format = name, file_gb = file.size(path) / 1e9,
      in_fresh_process(time_reading, path), plink2_s = peer
    ))
    if (!is.null(format$write)) unlink(path)
  }
}
cat(sprintf("%.0f markers\n", size[[2]]))
report(rows)
