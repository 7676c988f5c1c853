# Times read_genotypes() beside PLINK, and measures its peak memory, at two sizes ten times apart.
# Then it times read_phenotypes() beside data.table's fread() and R's read.csv().
#   Rscript bench/readers.R [individuals] [markers] [formats, such as bed vcf phenotypes]
# It needs Linux, plink2, plink1.9, and 5 bytes of temporary disk for each genotype.

source("bench/tools.R")
arguments <- commandArgs(TRUE)
size <- as.numeric(c(arguments, NA, NA)[1:2])
size[is.na(size)] <- c(10000, 50000)[is.na(size)]
folder <- tempfile()
dir.create(folder)
at <- function(name) file.path(folder, name)

plink <- function(..., program = "plink2") {
  arguments <- c(..., "--threads 2 --memory 2000")
  system.time(stopifnot(system2(program, arguments, stdout = FALSE) == 0))[["elapsed"]]
}

time_reading <- function(path) {
  loadNamespace("cubreed")
  time <- system.time(genotypes <- cubreed::read_genotypes(path, threads = 2, progress = FALSE))
  list(seconds = time[["elapsed"]], packed_gb = length(genotypes$codes) / 1e9)
}

# For each format: how plink2 writes it, and how PLINK converts it, if it does.
formats <- list(
  bed = list(file = "herd.bed", read = c("--bfile", at("herd"))),
  pgen = list(file = "herd.pgen", make = "--make-pgen", read = c("--pfile", at("herd"))),
  vcf = list(file = "herd.vcf", write = "vcf id-paste=iid", read = c("--vcf", at("herd.vcf"))),
  "vcf.gz" = list(
    file = "herd.vcf.gz", write = "vcf bgz id-paste=iid", read = c("--vcf", at("herd.vcf.gz"))
  ),
  raw = list(file = "herd.raw", write = "A"),
  ped = list(file = "herd.ped", write = "ped", read = c("--file", at("herd")), program = "plink1.9")
)
chosen <- if (length(arguments) > 2) arguments[-(1:2)] else c(names(formats), "phenotypes")
formats <- formats[setdiff(chosen, "phenotypes")]

rows <- NULL
for (individuals in if (length(formats) > 0) size[[1]] / c(10, 1)) {
  herd <- cubreed::simulate_population(individuals, size[[2]], seed = 1, missing_rate = 0.01)
  cubreed::write_plink(herd$genotypes, at("herd"))
  # in_fresh_process() would copy it to the process that is measured.
  rm(herd)
  for (name in names(formats)) {
    format <- formats[[name]]
    path <- at(format$file)
    make <- if (is.null(format$write)) format$make else c("--export", format$write)
    if (!is.null(make)) plink("--bfile", at("herd"), make, "--out", at("herd"))
    peer <- if (is.null(format$read)) {
      NA
    } else if (is.null(format$program)) {
      plink(format$read, "--make-pgen --out", at("copy"))
    } else {
      plink(format$read, "--make-bed --out", at("copy"), program = format$program)
    }
    rows <- rbind(rows, data.frame(
      individuals, format = name, file_gb = file.size(path) / 1e9,
      in_fresh_process(time_reading, path), plink_s = peer
    ))
    if (!is.null(make)) unlink(path)
  }
}
if (!is.null(rows)) {
  cat(sprintf("%.0f markers\n", size[[2]]))
  report(rows)
}

# A million records of eight columns. A stray word makes its column be read as text.
write_records <- function(path, has_word, n = 1e6) {
  set.seed(1)
  data.table::fwrite(file = path, data.frame(
    id = sprintf("A%07d", sample(n)), herd = sample(5000, n, TRUE), sex = c("M", "F"),
    date = as.Date("2020-01-01") + sample(999, n, TRUE), milk = round(rnorm(n, 9000, 900), 1),
    fat = round(rnorm(n, 4, 0.3), 2), y = round(rnorm(n), 6),
    weight = replace(round(runif(n), 3), sample(n, n / 10), NA)
  ))
  if (has_word) cat("Z,1,M,2020-01-01,dry,4,0,1\n", file = path, append = TRUE)
}

time_table <- function(package, reader, path) {
  read <- getExportedValue(package, reader)
  list(reader = reader, seconds = system.time(suppressWarnings(read(path)))[["elapsed"]])
}

if ("phenotypes" %in% chosen) {
  readers <- c(cubreed = "read_phenotypes", data.table = "fread", utils = "read.csv")
  report(do.call(rbind, lapply(c(FALSE, TRUE), function(has_word) {
    write_records(at("records.csv"), has_word)
    times <- Map(in_fresh_process, list(time_table), names(readers), readers, at("records.csv"))
    data.frame(has_word, do.call(rbind, times))
  })))
}
