# Describes what users' programs can rely on, as a named list of character vectors. The first word
# of a name says what the vector lists. tools/pin-interface.R runs this file on a release, so it
# calls only exported functions.

# Each exported function and S3 method, with its arguments and their defaults.
interface_of_functions <- function() {
  namespace <- asNamespace("cubreed")
  methods <- getNamespaceInfo(namespace, "S3methods")
  is_private <- vapply(methods[, 1], exists, TRUE, envir = namespace, inherits = FALSE) &
    !methods[, 1] %in% getNamespaceExports(namespace)
  names <- c(getNamespaceExports(namespace), unlist(methods[!is_private, 3]))
  names <- sort(unname(names), method = "radix")
  arguments <- lapply(names, function(name) {
    defaults <- vapply(formals(get(name, namespace)), deparse1, "")
    paste0(names(defaults), ifelse(defaults == "", "", " = "), defaults)
  })
  stats::setNames(arguments, paste("arguments", names))
}

# The class of `x`, and its columns or fields with theirs. Plain lists are followed to `depth`.
interface_of_value <- function(x, name, depth = 2) {
  type <- function(value) if (is.numeric(value) && is.vector(value)) "number" else class(value)[[1]]
  extra <- setdiff(names(attributes(x)), c("names", "row.names", "class", "dim", "dimnames"))
  found <- list(class = if (is.object(x)) class(x) else type(x), attributes = extra)
  inner <- list()
  if (is.data.frame(x)) {
    found$columns <- sprintf("%s <%s>", names(x), vapply(x, type, ""))
  } else if (inherits(x, "ggplot")) {
    found <- list(class = "ggplot")
  } else if (is.list(x) && !is.null(names(x))) {
    fields <- Filter(Negate(is.null), unclass(x)[documented_fields(x)])
    found$fields <- sprintf("%s <%s>", names(fields), vapply(fields, type, ""))
    lists <- if (depth > 0) Filter(is.list, fields)
    inner <- Map(interface_of_value, lists, sprintf("%s$%s", name, names(lists)), depth - 1)
  }
  # Another entry implies the class of a field, a plain list or a plain data frame.
  is_implied <- depth < 2 || found$class[[1]] %in% c("list", "data.frame")
  if (is_implied) found$class <- NULL
  found <- Filter(length, found)
  c(stats::setNames(found, sprintf("%s %s", names(found), name)), do.call(c, unname(inner)))
}

# The other fields of these classes are the business of their stored formats.
documented_fields <- function(x) {
  documented <- list(
    cubreed_genotypes = NULL, cubreed_prior = NULL, cubreed_problem = NULL,
    cubreed_fit = c("settings", "timing"),
    cubreed_fit_summary = c(
      "variance_components", "fixed_effects", "top_individuals", "top_markers"
    )
  )
  class <- intersect(class(x), names(documented))
  if (length(class) == 0) names(x) else intersect(names(x), documented[[class]])
}

# Evaluates each of `calls` in turn, and assigns its result to its name if it has one.
interface_of_calls <- function(calls, envir) {
  described <- Map(calls, rlang::names2(calls), f = function(call, name) {
    value <- suppressMessages(suppressWarnings(eval(call, envir), "cubreed_warning"))
    if (name != "") assign(name, value, envir)
    interface_of_value(value, if (name == "") deparse1(call) else name)
  })
  do.call(c, unname(described))
}

interface_of_results <- function() {
  withr::local_dir(withr::local_tempdir())
  withr::local_options(cubreed.threads = 1)
  envir <- new.env(parent = globalenv())
  calls <- c(
    genotype_calls, fit_calls, result_calls, mating_calls, pedigree_calls, mixed_calls,
    mixed_result_calls
  )
  entries <- c(interface_of_calls(calls, envir), interface_of_mistakes(envir))
  entries[!names(entries) %in% c("columns records", "columns candidates")] # These are inputs.
}

genotype_calls <- alist(
  herd = simulate_population(60, 40, 6, seed = 1, chromosomes = 2, missing_rate = 0.02),
  pigs = simulate_population(60, 40, seed = 1, breeds = 2, crossbreds = 30, dominance = 0.5),
  genotypes = herd$genotypes, genotypes$map, as.matrix(genotypes), summary(genotypes),
  genotypes[1:2, 1:2],
  as_genotypes(as.matrix(genotypes) / 2), rbind(genotypes[1:2, ], genotypes[3:4, ]),
  dropped(filter_genotypes(genotypes, 0.2)),
  write_plink(genotypes, "herd"), read_genotypes("herd.bed")$map,
  write_report(herd$phenotypes, "records.csv"), read_phenotypes("records.csv"),
  related = grm(genotypes), grm(genotypes, "standardised"), grm(genotypes, "dominance"),
  write_grm(genotypes, "herd"), read_grm("herd"), inbreeding(related),
  likely_duplicates(related, 0.1), components = principal_components(related, 2), plot(components),
  covariance(mtcars), correlation(airquality, use = "pairwise"), column_means(mtcars),
  cuda_info()
)

fit_calls <- alist(
  bayes_a(), bayes_b(), bayes_c(), bayes_r(), bayes_ridge(), variance_prior(),
  records = transform(herd$phenotypes,
    pen = letters[seq_along(y) %% 5 + 1], score = ordered(findInterval(y, c(-0.5, 0.5))),
    y = replace(y, 1, NA)
  ),
  bayes = fit_bayes(y ~ sex + (1 | pen), records, genotypes,
    iterations = 20, chains = 2, seed = 1, device = "cpu"
  ),
  gblup = fit_gblup(y ~ sex + (1 | pen), records, genotypes, device = "cpu"),
  traits = fit_bayes(cbind(y, score) ~ sex, records, genotypes,
    prior = bayes_r(), dominance = bayes_c(0.9), iterations = 20, chains = 2, seed = 1,
    device = "cpu"
  ),
  extend_fit(bayes, 22), update(gblup, . ~ 1), strip_fit(bayes),
  trait = bayes$traits$y[c("priors", "traces", "diagnostics")],
  gblup$traits$y$reml[c("iterations", "converged")], posterior::as_draws(bayes),
  as.data.frame(posterior::as_draws_df(posterior::as_draws(bayes))),
  windows = window_variances(bayes, markers = 10), plot(windows), plot(bayes, "inclusion"),
  tidy(bayes, conf.int = TRUE), predict_crosses(traits, genotypes[1:3, ], index = c(y = 1)),
  predict(traits, genotypes[1:3, ], mates = genotypes),
  selection_index(breeding_values(traits), c(y = 1, score = 1))
)

# Each of the `calls` with each of the `fits` in place of its dot.
for_each_fit <- function(fits, calls) {
  unlist(lapply(fits, function(fit) {
    lapply(calls, function(call) do.call(substitute, list(call, list(. = fit))))
  }))
}

result_calls <- for_each_fit(alist(bayes, gblup, traits), alist(
  breeding_values(.), marker_effects(.), variance_components(.), fixed_effects(.),
  random_effects(.), dropped(.), summary(.), glance(.), tidy(.), augment(.), coef(.), fitted(.),
  residuals(.), nobs(.), predict(., genotypes[1:3, ]), cross_validate(., 2, seed = 1)
))

mating_calls <- alist(
  candidates = merge(breeding_values(gblup), records[c("id", "sex")]),
  plan = plan_matings(candidates, related, 6, delta_f = 0.1, generations = 3, seed = 1), plot(plan),
  parents = select_parents(candidates, related, 6, delta_f = 0.1, generations = 3, seed = 1),
  frontier = mating_frontier(candidates, related, 6, points = 2, generations = 3, seed = 1),
  problem = quadratic_problem(related, 5), evolve(problem, 10, 3, seed = 1),
  custom_problem(sum, type = "binary", n = 4)
)

pedigree_calls <- alist(
  family = simulate_population(90, 60,
    seed = 1, chromosomes = 2, generations = 3, genotyped = 0.7, traits = 2
  ),
  pedigree = as_pedigree(transform(family$pedigree, born = 2020 + generation)),
  write_report(pedigree, "pedigree.csv"), read_pedigree("pedigree.csv"), inbreeding(pedigree),
  relationship_matrix(pedigree), relationship_matrix(pedigree, family$genotypes),
  age_classes(pedigree, years = 2), check_parentage(family$genotypes, pedigree),
  check_sex(genotypes, herd$phenotypes, chromosome = "2"), find_carriers(genotypes, "snp07", "A"),
  select_training(related, 5), legendre(1:5, 2),
  grouped = as_pedigree(replace(pedigree, is.na(pedigree), "base"), groups = "base"),
  estimate_gamma(grouped, family$genotypes)
)

mixed_calls <- alist(
  blup = fit_blup(cbind(y1, y2) ~ sex, family$phenotypes, family$genotypes, pedigree,
    correlated = TRUE, device = "cpu"
  ),
  sampled = fit_bayes(cbind(y1, y2) ~ sex, family$phenotypes, family$genotypes,
    pedigree = pedigree, correlated = TRUE, iterations = 20, chains = 2, seed = 1, device = "cpu"
  ),
  metafounders(
    fit_blup(y1 ~ 1, family$phenotypes, family$genotypes, grouped, metafounders = TRUE)
  ),
  forward_validate(blup, utils::tail(pedigree$id, 30)), tests = gwas(blup), summary(tests),
  stats::anova(blup), stats::logLik(gblup), stats::vcov(gblup), marker_variances(bayes),
  selection_index(blup, c(y1 = 1, y2 = 1))
)

mixed_result_calls <- for_each_fit(alist(blup, sampled), alist(
  breeding_values(.), marker_effects(.), variance_components(.), covariances(.), correlations(.),
  heritabilities(.), predict(., family$phenotypes[1:3, ]), glance(.)
))

mistaken_calls <- alist(
  grm(genotypes, "none"), grm(genotypes, misspelt = 1), grm(genotypes, device = "cuda:99"),
  read_genotypes("absent.bed"), genotypes["nobody", ], genotypes[, "nothing"],
  as_genotypes(as.matrix(genotypes) + 5), covariance(iris), inbreeding(related[1:2, ]),
  fit_gblup(y ~ absent, records, genotypes), fit_gblup(I(0 * y) ~ 1, records[-1, ], genotypes),
  filter_genotypes(genotypes, 0.2), cross_validate(gblup, rep("a", 60)),
  fit_bayes(y ~ 1, records[-1, ], genotypes, iterations = 20, seed = 1, progress = FALSE),
  predict(replace(gblup, "format", 999L), genotypes),
  evolve(custom_problem(toString, type = "binary", n = 4), 4, 1, seed = 1),
  plan_matings(transform(candidates, sex = "?"), related, 6, delta_f = 0.1),
  plan_matings(candidates, related, 6, max_coancestry = 1e-9, generations = 3, seed = 1)
)

# The class of the first condition that each common mistake raises.
interface_of_mistakes <- function(envir) {
  classes <- lapply(mistaken_calls, function(call) {
    grep("^cubreed", class(rlang::catch_cnd(eval(call, envir))), value = TRUE)
  })
  stats::setNames(classes, paste("condition", vapply(mistaken_calls, deparse1, "")))
}

# Every kind of condition that the package's code names, which covers those that are hard to raise.
interface_of_conditions <- function() {
  functions <- Filter(is.function, as.list(asNamespace("cubreed")))
  code <- vapply(functions, deparse1, "")
  raisers <- c(
    error = "abort_cubreed|rethrow", warning = "warn_cubreed", message = "inform_cubreed"
  )
  kinds <- lapply(raisers, function(raiser) {
    pattern <- sprintf("(%s)\\(\\s*\"\\K\\w+", raiser)
    sort(unique(unlist(regmatches(code, gregexpr(pattern, code, perl = TRUE)))))
  })
  stats::setNames(kinds, paste("kinds", names(raisers)))
}

# Each command's flags, as its help gives them, and the files that it writes with their columns.
interface_of_shell <- function() {
  help <- function(...) utils::capture.output(cubreed::run_command(c(..., "--help")))
  commands <- sub("^ (\\w+) .*", "\\1", grep("^ \\w+ ", help(), value = TRUE))
  flags <- lapply(commands, function(command) {
    sub("=.*", "=", trimws(grep("^\t--", help(command), value = TRUE)))
  })
  c(stats::setNames(flags, paste("flags", commands)), interface_of_outputs())
}

interface_of_outputs <- function() {
  withr::local_dir(withr::local_tempdir())
  herd <- cubreed::simulate_population(60, 40, seed = 1)
  cubreed::write_plink(herd$genotypes, "herd")
  cubreed::write_report(cbind(herd$phenotypes, pen = letters[1:5]), "records.csv")
  inputs <- list.files()
  lines <- c(
    "fit --phenotypes=records.csv --formula=y~sex+(1|pen) --iterations=20 --seed=1 --out=fit",
    "predict --fit=fit.fit.rds --out=predict.csv", "grm --out=grm",
    "mate --candidates=predict.csv --details=records.csv --matings=4 --delta-f=0.2 --out=mate"
  )
  for (words in strsplit(paste(lines, "--genotypes=herd.bed --threads=1 --device=cpu"), " ")) {
    stopifnot(suppressMessages(cubreed::run_command(words)) == 0)
  }
  written <- sort(setdiff(list.files(), inputs), method = "radix")
  tables <- grep("csv$", written, value = TRUE)
  headers <- lapply(tables, function(path) names(utils::read.csv(path)))
  c(list("files written" = written), stats::setNames(headers, paste("columns", tables)))
}

# In the file, an entry is its name on one line, and its items on the indented lines that follow.
format_interface <- function(entries) {
  unlist(use.names = FALSE, Map(names(entries), entries, f = function(name, items) {
    lines <- strwrap(paste(gsub(" ", "~", items), collapse = "; "), 100, indent = 2, exdent = 2)
    c(name, if (length(items) > 0) gsub("~", " ", lines))
  }))
}

parse_interface <- function(lines) {
  lines <- lines[!grepl("^(#|$)", lines)]
  is_name <- !startsWith(lines, " ")
  entries <- lapply(split(trimws(lines), cumsum(is_name)), function(entry) {
    strsplit(paste(entry[-1], collapse = " "), "; ", fixed = TRUE)[[1]]
  })
  stats::setNames(entries, lines[is_name])
}

# A sentence for each entry of `released` that `current` does not keep.
interface_breaks <- function(released, current) {
  unlist(use.names = FALSE, Map(names(released), released, f = function(name, items) {
    problem <- if (name %in% names(current)) {
      entry_break(sub(" .*", "", name), items, current[[name]])
    } else {
      "is gone"
    }
    sprintf("%s: %s", name, problem)
  }))
}

# Columns, and arguments before the dots, can be reached by position, so they keep their places.
entry_break <- function(kind, released, current) {
  if (kind == "arguments") {
    # An argument that had no default may gain one.
    bare <- sub(" = .*", "", current)
    current <- ifelse(bare %in% released, bare, current)
  }
  at <- match(released, current)
  placed <- switch(kind,
    columns = seq_along(at), arguments = seq_len(match("...", c(released, "...")) - 1)
  )
  is_ordered <- kind %in% c("arguments", "class", "condition")
  if (anyNA(at)) {
    sprintf("lacks %s, and has %s", toString(released[is.na(at)]), toString(current))
  } else if (any(at[placed] != placed) || (is_ordered && is.unsorted(at))) {
    sprintf("was in the order %s, and is %s", toString(released), toString(current))
  }
}
