# Reads a GenSel parameter file into a list by keyword, with the defaults filled in.

gensel_keywords <- list(
  markerFileName = "file", phenotypeFileName = "file", trainPhenotypeFileName = "file",
  testPhenotypeFileName = "file", mapOrderFileName = "file", includeFileName = "file",
  excludeFileName = "file", analysisType = "Bayes",
  bayesType = c("BayesA", "BayesB", "BayesC", "BayesCPi"), probFixed = "number",
  varGenotypic = "number", varResidual = "number", degreesFreedomEffectVar = "number",
  nuRes = "number", findScale = "flag", isCategorical = "flag", chainLength = "number",
  burnin = "number", seed = "number", plotPosteriors = "flag", linkageMap = "text",
  addMapInfoToMarkers = "flag", windowBV = "flag", windowWidth = "number",
  outputFreq = "number", numMHIter = "number", mcmcSamples = "flag", modelSequence = "flag",
  outputMarkerHeaderName = "text"
)

gensel_defaults <- list(
  degreesFreedomEffectVar = 4, nuRes = 10, findScale = FALSE, isCategorical = FALSE, seed = 1234,
  plotPosteriors = FALSE, windowBV = FALSE
)

read_gensel_job <- function(path, encoding, call) {
  file <- list(path = path, call = call)
  lines <- trim_blanks(sub("(^|\\s)(//|#).*", "", read_text_lines(path, encoding, call)))
  line <- which(nzchar(lines))
  given <- sub("\\s.*", "", lines[line])
  keyword <- names(gensel_keywords)[match(tolower(given), tolower(names(gensel_keywords)))]
  if (anyNA(keyword)) {
    abort_line(file, line[is.na(keyword)][[1]], "has a keyword that is not supported.", c(
      x = "{.field {some(given[is.na(keyword)], 10)}} could change the results.",
      i = "{.code ?run_gensel} lists those that are."
    ))
  }
  for (k in utils::head(which(duplicated(keyword)), 1)) {
    abort_line(file, line[[k]], "gives {.field {keyword[[k]]}} a second time.")
  }
  text <- sub("^\"(.*)\"$", "\\1", sub("^\\S+\\s*", "", lines[line]))
  job <- Map(gensel_value, keyword, text, line, MoreArgs = list(file = file))
  # Yes or no names no column.
  if (any(tolower(job$outputMarkerHeaderName) %in% c("yes", "no", "true", "false"))) {
    job$outputMarkerHeaderName <- NULL
  }
  check_gensel_job(job, file)
  job$markerFileName <- uncached_markers(job$markerFileName, call)
  c(job, gensel_defaults[setdiff(names(gensel_defaults), keyword)])
}

# GenSel keeps a binary copy of x.txt as x.txt.newbin, and later jobs name the copy.
uncached_markers <- function(path, call) {
  text <- sub("\\.newbin$", "", path, ignore.case = TRUE)
  if (text == path) {
    return(path)
  }
  if (!utils::file_test("-f", text)) {
    abort_cubreed("file", c(
      "{.file {path}} is GenSel's binary cache, which cannot be read.",
      i = "Put {.file {basename(text)}}, from which it was made, beside it."
    ), call = call)
  }
  inform_cubreed("file", "Reading {.file {text}} in place of GenSel's cache of it.")
  text
}

gensel_value <- function(keyword, text, line, file) {
  kind <- gensel_keywords[[keyword]]
  value <- switch(kind[[1]],
    file = if (grepl("^([/~\\\\]|[A-Za-z]:)", text)) text else file.path(dirname(file$path), text),
    number = Find(is.finite, suppressWarnings(as.numeric(text))),
    flag = unname(c(yes = TRUE, no = FALSE, true = TRUE, false = FALSE)[tolower(text)]),
    text = text,
    kind[match(tolower(text), tolower(kind))]
  )
  if (!nzchar(text) || is.null(value) || is.na(value)) {
    words <- c(file = "a path", number = "a number", flag = "yes or no", text = "a name")
    expected <- if (kind[[1]] %in% names(words)) words[[kind]] else paste(kind, collapse = " or ")
    abort_line(file, line, "gives {.field {keyword}} as {.val {text}}, which is not supported.", c(
      i = paste0("It must be ", expected, ".")
    ))
  }
  value
}

check_gensel_job <- function(job, file) {
  refuse <- function(problem) {
    abort_cubreed("file", paste("{.file {file$path}}", problem), call = file$call)
  }
  needed <- c("markerFileName", "bayesType", "chainLength", "burnin")
  if (isTRUE(job$bayesType %in% c("BayesB", "BayesC"))) needed <- c(needed, "probFixed")
  if (isTRUE(job$windowBV)) needed <- c(needed, "mapOrderFileName")
  lacking <- setdiff(needed, names(job))
  if (length(lacking) > 0) refuse("does not give {.field {lacking}}.")
  if (sum(c("phenotypeFileName", "trainPhenotypeFileName") %in% names(job)) != 1) {
    refuse("must give one of {.field phenotypeFileName} and {.field trainPhenotypeFileName}.")
  }
  count <- function(x) x >= 1 & x == round(x)
  rules <- list(
    "at least 0 and below 1" = list("probFixed", function(x) x >= 0 & x < 1),
    "positive" = list(c("varGenotypic", "varResidual"), function(x) x > 0),
    "above 2" = list(c("degreesFreedomEffectVar", "nuRes"), function(x) x > 2),
    "a positive whole number" = list(c("chainLength", "windowWidth"), count),
    "a whole number below chainLength" = list(
      "burnin", function(x) count(x + 1) & x < job$chainLength
    )
  )
  for (rule in names(rules)) {
    values <- unlist(job[rules[[rule]][[1]]])
    for (keyword in names(which(!rules[[rule]][[2]](values)))) {
      refuse("gives {.field {keyword}} as {values[[keyword]]}, and it must be {rule}.")
    }
  }
}

# Why each keyword of the job that has no effect has none.
idle_keywords <- function(job) {
  own_variances <- job$bayesType %in% c("BayesA", "BayesB")
  reasons <- c(
    outputFreq = "every iteration after the burn-in is used",
    numMHIter = "the sampler needs no Metropolis steps for markers",
    mcmcSamples = if (isTRUE(job$mcmcSamples)) "draws are not written, but the fit holds them",
    modelSequence = if (isTRUE(job$modelSequence)) "the sequence of models is not written",
    addMapInfoToMarkers = if (!identical(job$addMapInfoToMarkers, !is.null(job$mapOrderFileName))) {
      "markers have their places just when there is a map"
    },
    linkageMap = if (is.null(job$mapOrderFileName)) "there is no mapOrderFileName",
    windowWidth = if (job$windowBV) "windowBV makes windows of 1 Mb",
    findScale = if (job$findScale && !own_variances) {
      "this model estimates its variance in any case"
    },
    probFixed = switch(job$bayesType,
      BayesA = if (isTRUE(job$probFixed > 0)) "BayesA has every marker in the model",
      BayesCPi = "BayesCPi estimates it, from a start of its own"
    ),
    varResidual = if (job$isCategorical) "a threshold model's residual variance is 1"
  )
  reasons[names(reasons) %in% names(job)]
}
