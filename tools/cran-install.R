# Installs from CRAN, into the first library, whatever cubreed or its tests need that is absent or
# too old.
fields <- read.dcf("DESCRIPTION", c("Imports", "LinkingTo", "Suggests"))
entries <- trimws(unlist(strsplit(fields, ",")))
least <- ifelse(grepl(">=", entries), sub(".*>= *([^)]*)\\)", "\\1", entries), "0.0")
names(least) <- sub("\\s*\\(.*", "", entries)
not_essential <- c("emmeans", "knitr", "lme4", "openxlsx", "rmarkdown")
least <- least[!names(least) %in% not_essential]

lacking <- function() {
  has <- function(name, version) {
    nzchar(system.file(package = name)) && packageVersion(name) >= version
  }
  unique(names(least)[!mapply(has, names(least), least)])
}

if (length(lacking()) > 0) {
  repos <- getOption("repos")
  repos[repos == "@CRAN@"] <- "https://cloud.r-project.org"
  install.packages(lacking(), repos = repos, Ncpus = parallel::detectCores())
}
if (length(lacking()) > 0) {
  stop("Could not install from CRAN: ", toString(lacking()), call. = FALSE)
}
