# Simulates a breeding programme: discrete generations, with truncation selection on individuals'
# own records within each breed and sex. The engine follows the QTL alone until the pedigree is
# complete, and then repeats the same meioses at every marker for those who are genotyped.

breeding_scheme <- function(n, breeds, crossbreds, generations, genotyped, selection, sires, dams,
                            call = caller_env()) {
  check_count(generations, call = call)
  check_number(genotyped, "a share from 0 to 1", function(x) x >= 0 && x <= 1, call = call)
  check_choice(selection, c("records", "random"), call = call)
  check_number(sires, "a share above 0, and at most 1", function(x) x > 0 && x <= 1, call = call)
  check_number(dams, "a share above 0, and at most 1", function(x) x > 0 && x <= 1, call = call)
  least <- 2 * breeds * generations
  if (generations > 1 && n - crossbreds < least) {
    abort_cubreed("argument", c(
      "Each breed needs a male and a female in each of the {big_number(generations)}
       {.arg generations}.",
      x = "That takes {big_number(least)} purebreds, and {.arg n} has {big_number(n - crossbreds)}."
    ), call = call)
  }
  list(
    n = n, breeds = breeds, crossbreds = crossbreds, generations = generations,
    genotyped = round(genotyped * n), selection = selection, sires = sires, dams = dams
  )
}

simulate_programme <- function(scheme, settings, roots, threads, call = caller_env()) {
  traits <- ncol(roots$genetic)
  check_programme(scheme, settings, traits, call)
  rlang::local_options(matprod = "internal") # The BLAS may round by its number of threads.
  founders <- cohorts_of(1, scheme)
  breeds <- rbind(founders$of_sire, founders$of_dam)
  settings <- with_genome(settings, breeds[, rep(seq_len(ncol(breeds)), founders$size)])
  qtl <- draw_qtl(settings, traits)
  bred <- breed_generations(scheme, settings, qtl, roots, threads, call)

  id <- numbered("ind", scheme$n)
  map <- simulated_map(settings)
  rows <- choose_genotyped(bred, scheme, settings$seed)
  genotypes <- if (length(rows) > 0) {
    parents <- rbind(bred$sire, bred$dam)[, bred$generation > 1] - 1L
    codes <- with_engine_errors(cpp_drop_markers(settings, parents, rows - 1L, threads), call)
    new_genotypes(codes, id[rows], map)
  }
  about <- c(
    list(sex = c("F", "M")[bred$is_male + 1]), bred[c("generation", if (scheme$breeds > 1) "breed")]
  )
  records <- c(numbered_columns(bred$y, "y"), numbered_columns(bred$value, "true_value"))
  effects <- numbered_columns(crossprod(qtl$effect, bred$mixing), "effect")
  pedigree <- frame_of(c(list(id = id, sire = id[bred$sire], dam = id[bred$dam]), about))
  list(
    genotypes = genotypes, phenotypes = frame_of(c(list(id = id), about, records)),
    qtl = frame_of(c(list(marker = map$marker[qtl$marker + 1]), effects)),
    pedigree = structure(pedigree, class = c("cubreed_pedigree", "data.frame"))
  )
}

check_programme <- function(scheme, settings, traits, call) {
  if (settings$dominance != 0 || settings$dominance_sd != 0) {
    abort_cubreed("argument", c(
      "Dominance cannot be simulated with {.arg generations}, {.arg genotyped} or {.arg traits}.",
      i = "Leave out those three, or {.arg dominance} and {.arg dominance_sd}."
    ), call = call)
  }
  # The engine holds up to 2,048 markers of each individual, and the QTL of two generations.
  window <- min(settings$markers, 2048) / 4 + 16
  at_qtl <- 2 * (settings$qtl / 4 + 16) / max(1, scheme$generations - 1)
  bytes <- packed_bytes(scheme$genotyped, settings$markers) +
    (300 + 60 * traits + window + at_qtl) * scheme$n +
    (200 + 8 * scheme$breeds) * settings$markers + 32 * traits * settings$qtl
  remedy <- "Simulate fewer individuals or markers, or lower {.arg genotyped}."
  check_host_memory(bytes, remedy, call)
}

# A generation's cohorts: the breed `of_sire` and `of_dam` of each, and its `size`. Purebreds come
# first. Crossbreds are founders only if there is no other generation.
cohorts_of <- function(generation, scheme) {
  equal_share <- function(total, parts, part) total %/% parts + (part <= total %% parts)
  cohorts <- function(kinds, total, first) {
    count <- ncol(kinds)
    part <- (generation - first) * count + seq_len(count)
    size <- equal_share(total, (scheme$generations - first + 1) * count, part)
    rbind(kinds, as.integer(size))[, size > 0, drop = FALSE]
  }
  first_crossed <- min(2, scheme$generations)
  all <- cbind(
    cohorts(matrix(rep(seq_len(scheme$breeds), each = 2), 2), scheme$n - scheme$crossbreds, 1),
    if (scheme$crossbreds > 0 && generation >= first_crossed) {
      cohorts(utils::combn(scheme$breeds, 2), scheme$crossbreds, first_crossed)
    }
  )
  list(of_sire = all[1, ], of_dam = all[2, ], size = all[3, ])
}

# Returns everyone's `generation`, `breed`, `is_male`, the rows of its `sire` and `dam`, and its row
# of `y` and of `value`; and the `mixing` that turns the raw effects into those of the traits.
breed_generations <- function(scheme, settings, qtl, roots, threads, call) {
  bred <- vector("list", scheme$generations)
  matings <- NULL
  born <- 0L
  for (generation in seq_along(bred)) {
    cohorts <- cohorts_of(generation, scheme)
    size <- sum(cohorts$size)
    parents <- matrix(NA_integer_, 2, size)
    if (generation > 1) {
      before <- bred[[generation - 1]]
      places <- mate_generation(before, cohorts, scheme, settings$seed)
      matings <- list(first = born, parents = places - 1L, haplotypes = drawn$haplotypes)
      parents <- places + (born - length(before$breed))
    }
    drawn <- with_engine_errors(cpp_breed_generation(settings, qtl, matings, threads), call = call)
    breed <- rep(breed_labels(cohorts$of_sire, cohorts$of_dam), cohorts$size)
    if (generation == 1) scale <- founder_scale(drawn$values, breed, roots$genetic, call)
    value <- (drawn$values - rep(scale$centre, each = size)) %*% scale$mixing
    noise <- simulated_normals(size, ncol(value), settings$seed, paste("residuals", generation))
    bred[[generation]] <- list(
      generation = rep(generation, size), breed = breed, is_male = sequence(cohorts$size) %% 2 == 0,
      sire = parents[1, ], dam = parents[2, ], y = value + noise %*% roots$residual, value = value
    )
    born <- born + size
  }
  join <- function(...) if (is.matrix(..1)) rbind(...) else c(...)
  c(do.call(Map, c(list(join), bred)), scale["mixing"])
}

# A column for each offspring of `cohorts`, with its sire's and its dam's place in `before`.
mate_generation <- function(before, cohorts, scheme, seed) {
  draw <- function(count, ...) cpp_uniforms(count, seed, paste(before$generation[[1]], ...))
  shuffle <- function(x, ...) x[order(draw(length(x), ...))]
  merit <- switch(scheme$selection,
    records = rowSums(before$y),
    random = draw(length(before$breed), "parents")
  )
  ranked <- order(merit, decreasing = TRUE)
  best <- function(is_male, share) {
    of_sex <- ranked[before$is_male[ranked] == is_male]
    by_breed <- split(of_sex, factor(before$breed[of_sex], LETTERS[seq_len(scheme$breeds)]))
    lapply(by_breed, function(x) x[seq_len(max(1, round(share * length(x))))])
  }
  sires <- best(TRUE, scheme$sires)
  dams <- best(FALSE, scheme$dams)
  do.call(cbind, lapply(seq_along(cohorts$size), function(k) {
    dam <- shuffle(dams[[cohorts$of_dam[[k]]]], "dams", k)
    sire <- rep_len(shuffle(sires[[cohorts$of_sire[[k]]]], "sires", k), length(dam))
    family <- shuffle(rep_len(seq_along(dam), cohorts$size[[k]]), "families", k)
    rbind(sire[family], dam[family])
  }))
}

# A weighted sample without replacement: those with the least exponential variables over their
# weights (Efraimidis and Spirakis 2006). Logarithms keep the oldest weights from underflowing.
choose_genotyped <- function(bred, scheme, seed) {
  weight <- rep(1, scheme$n)
  weight[bred$generation == scheme$generations] <- 4
  has_parents <- bred$generation > 1
  weight[bred$dam[has_parents]] <- 4
  weight[bred$sire[has_parents]] <- 64
  wait <- log2(-log(cpp_uniforms(scheme$n, seed, "genotyped")) / weight) - bred$generation
  sort(order(wait)[seq_len(scheme$genotyped)])
}
