# The priors of a mixed model. ?bayes_c states them.

# As gather_priors(), but that each trait's `markers` may be a list by set, and `random` has only
# the terms that were named.
gather_mixed_priors <- function(given, training, call) {
  traits <- names(training$records)
  labels <- setdiff(names(term_columns(training$records)), "residual")
  check_random_priors(given$random, labels, call)
  sets <- levels(training$marker_sets)
  by_trait <- function(x, default, class, arg, sets = NULL) {
    own <- mixed_prior_by_trait(x, traits, sets, default, class, arg, call)
    if (training$correlated && length(unique(own)) > 1) {
      abort_cubreed("argument", c(
        "Correlated traits share one prior, and {.arg {arg}} has one for each.",
        i = "Give its variance as a vector or a matrix that is named by trait."
      ), call = call)
    }
    own
  }
  markers <- by_trait(given$markers, bayes_c(), "cubreed_marker_prior", "prior", sets)
  residual <- by_trait(given$residual, variance_prior(), "cubreed_variance_prior", "residual")
  random <- Map(function(x, label) {
    by_trait(x, NULL, "cubreed_prior", paste0("random$", label), sets)
  }, as.list(given$random), names(given$random))
  lapply(rlang::set_names(traits), function(trait) {
    list(
      markers = markers[[trait]], residual = residual[[trait]],
      random = Filter(Negate(is.null), lapply(random, `[[`, trait)), default_rule = default_rule
    )
  })
}

# `x` is a prior, a list of them by set, or a list of either by trait.
mixed_prior_by_trait <- function(x, traits, sets, default, class, arg, call) {
  is_named <- function(x) rlang::is_bare_list(x) && length(x) > 0 && rlang::is_dictionaryish(x)
  checked <- function(own, where) {
    if (!is_named(own) || !all(names(own) %in% sets)) {
      example <- if (class == "cubreed_marker_prior") "bayes_c" else "variance_prior"
      expected <- paste0("a prior, such as {.fn ", example, "}")
      if (!is.null(own)) check_class(own, class, expected, where, call)
      return(own)
    }
    Map(checked, own, paste0(where, "$", names(own)))
  }
  if (!is_named(x) || all(names(x) %in% sets)) {
    return(rlang::rep_named(traits, list(checked(x, arg) %||% default)))
  }
  check_trait_names(setdiff(names(x), sets), traits, arg, call)
  if (!all(names(x) %in% traits)) {
    abort_cubreed("argument", c(
      "{.arg {arg}} names both traits and sets of markers: {.val {some(names(x))}}.",
      i = "Name it by trait or by set, or give each trait a list that is named by set."
    ), call = call)
  }
  lapply(rlang::set_names(traits), function(trait) {
    checked(x[[trait]], paste0(arg, "$", trait)) %||% default
  })
}

# By term, and for the `residual`, the default mean of what it adds to a record's variance, over the
# square of the trait's scale.
default_shares <- function(model, records) {
  labels <- names(records$random)
  if (!is.null(records$class)) {
    return(rlang::rep_named(c(labels, "residual"), 1))
  }
  split <- split_record_variance(model, records)
  is_valued <- labels %in% value_terms(records)
  each <- split$within / (1 + any(is_valued)) / (1 + sum(!is_valued))
  shares <- rlang::set_names(c(ifelse(is_valued, split$within / 2 / sum(is_valued), each), each),
    nm = c(labels, "residual")
  )
  replace(shares, names(records$groups), pmax(shares[names(records$groups)], split$between))
}

# The prior of one source of a block (R/bayes_mixed_terms.R): that of its `markers` if it has any,
# the covariance matrix's for the `engine`, and the two as they are `shown`.
term_prior <- function(design, source, is_valued, setting) {
  term <- design$term
  call <- setting$context$call
  priors <- setting$training$priors[[term$columns$trait[[1]]]]
  of_set <- function(x) if (rlang::is_bare_list(x)) x[[source$set %||% ""]] else x
  if (rlang::is_bare_list(priors$random[[term$label]]) && !has_marker_part(design)) {
    abort_cubreed("argument", "{.arg random} gives {.field {term$label}} a prior for each set of
                               markers, and it has no marker effects.", call = call)
  }
  own <- of_set(priors$random[[term$label]])
  has_markers <- has_marker_part(design) && !isTRUE(source$is_normal)
  markers <- of_set(priors$markers) %||% bayes_c()
  if (inherits(own, "cubreed_marker_prior")) markers <- own
  check_marker_prior(own, markers, has_marker_part(design), design, call)
  is_by_set <- rlang::is_bare_list(priors$random[[term$label]] %||% priors$markers)
  engine <- engine_covariance_prior(own %||% if (is_valued) markers else variance_prior(), term,
    given = list(
      columns = match(design$columns$name, term$columns$name), spread = source$spread,
      default = default_variances(design) * source$fraction, has_markers = has_markers,
      fraction = if (!has_markers) source$spread else if (is_by_set) 1 else source$fraction
    ), call
  )
  shown <- shown_prior(if (has_markers) markers else variance_prior(), engine, design$columns$unit)
  list(markers = markers, engine = engine, shown = shown)
}

# The columns that are in the same records, such as an intercept and a slope, share the term's part.
default_variances <- function(design) {
  trait <- design$columns$trait
  rows <- split(design$cells$row, trait[design$cells$column])[trait]
  shares <- vapply(design$traits, function(own) own$means[[design$term$label]], 0)
  unname(shares * lengths(lapply(rows, unique)) / lengths(rows))
}

check_marker_prior <- function(own, markers, has_markers, design, call) {
  if (!has_markers && inherits(own, "cubreed_marker_prior")) {
    abort_cubreed("argument", c(
      "{.arg random} gives {.field {design$term$label}} a prior for markers, and it has no marker
       effects.",
      i = "Its effects are normal: give it a {.fn variance_prior}."
    ), call = call)
  }
  if (has_markers && markers$own_variances && nrow(design$columns) > 1) {
    abort_cubreed("argument", c(
      "{markers$name} cannot be the prior of {.field {design$term$label}}, whose columns covary.",
      i = "Use {.fn bayes_c}, {.fn bayes_r} or {.fn bayes_ridge}."
    ), call = call)
  }
}

# A threshold trait's residual variance is 1.
residual_prior <- function(term, own, described, setting) {
  traits <- described$traits[term$columns$trait[own]]
  prior <- setting$training$priors[[term$columns$trait[[own[[1]]]]]]$residual
  given <- list(
    columns = own, spread = 1, fraction = 1, has_markers = FALSE,
    default = vapply(traits, function(x) x$means[["residual"]], 0, USE.NAMES = FALSE),
    units = which(vapply(traits, `[[`, TRUE, "is_threshold", USE.NAMES = FALSE))
  )
  engine_covariance_prior(prior, term, given, setting$context$call)
}

# The CovarianceSpec of src/core/bayes/mixed/covariance.h. `given` has the block's `columns` in the
# term, their `default` variances, any `units`, the source's `spread`, and the `fraction` of the
# prior's variance that it is to have.
engine_covariance_prior <- function(prior, term, given, call) {
  own <- given$columns
  known <- term$given[own, own, drop = FALSE] * given$spread
  known[is.na(known) & !term$is_informed[own, own]] <- 0
  is_known <- !all(is.na(term$given[own, own]))
  mean <- if (is_known) known else prior_matrix(prior, term, given, call)
  check_prior_matrix(mean, is_known, term$label, given$units, call)
  settings <- covariance_settings(prior, length(own), given$has_markers)
  is_unit <- length(own) == 1 && length(given$units) == 1
  if (is_known || is_unit) settings <- list(df = Inf, shape = Inf)
  spread <- if (is.finite(settings$df)) prior$df - 2 else 1
  c(settings, list(
    size = length(own), mean = pack_triangle(mean), scale = pack_triangle(mean) * spread,
    units = given$units - 1L
  ))
}

# A matrix whose scale is estimated has two degrees of freedom fewer, so that by default each
# correlation is uniform. In BayesA and BayesB, `df` is that of each marker's own variance.
covariance_settings <- function(prior, size, has_markers) {
  has_default <- is.null(prior[["variance"]]) && is.finite(prior$df)
  is_estimated <- prior[["estimate_scale"]] %||% has_default
  if (isTRUE(prior[["own_variances"]]) && has_markers) {
    return(list(df = Inf, shape = scale_shape(prior)))
  }
  list(df = prior$df - 2 * (is_estimated && size > 1), shape = if (is_estimated) 0.5 else Inf)
}

# The prior's mean for a block, in the engine's units. What it leaves out has its default.
prior_matrix <- function(prior, term, given, call) {
  mean <- diag(given$default, length(given$default))
  stated <- prior[["genetic_variance"]] %||% prior[["variance"]]
  if (is.null(stated)) {
    return(mean)
  }
  names <- term$columns$name
  if (length(stated) == 1 && is.null(names(stated))) stated <- rep(c(stated), length(names))
  where <- paste("the prior of", term$label)
  stated <- as_covariance(stated, names, where, call)
  check_covariance(stated, where, call)
  stated <- unname(stated) / tcrossprod(term$columns$unit) * given$fraction
  stated <- stated[given$columns, given$columns, drop = FALSE]
  if (length(given$units) > 0) diag(stated)[given$units] <- NA
  ifelse(is.na(stated), mean, stated)
}

check_prior_matrix <- function(mean, is_known, label, units, call) {
  problem <- if (anyNA(mean)) {
    "is given only in part"
  } else if (any(diagonal(mean) <= 0) || least_eigenvalue(stats::cov2cor(mean)) < 1e-6) {
    "has a variance of 0, or columns that follow from one another"
  } else if (any(abs(diagonal(mean)[units] - 1) > 1e-8)) {
    "is not 1 for a trait with a threshold model"
  }
  if (!is.null(problem)) {
    what <- if (is_known) "given covariance matrix" else "prior's mean"
    abort_cubreed("argument", c(
      paste("The", what, "of {.field {label}} {problem}."),
      i = "The sampler needs a whole matrix that has an inverse. {.fn fit_blup} takes any other."
    ), call = call)
  }
}

# The prior with the variances that it has in the traits' units.
shown_prior <- function(prior, engine, unit) {
  variance <- diagonal(unpack_triangle(engine$mean)) * unit^2
  if (inherits(prior, "cubreed_marker_prior")) {
    prior$genetic_variance <- variance
    prior$estimate_scale <- is.finite(engine$shape)
    if (!prior$own_variances) prior$df <- engine$df
    return(prior)
  }
  structure(class = class(prior), list(
    variance = variance, df = engine$df, estimate_scale = is.finite(engine$shape)
  ))
}

# The lower triangle by rows, as src/core/base/triangle.h has it.
pack_triangle <- function(x) {
  x[upper.tri(x, diag = TRUE)]
}

# For each cell of a symmetric matrix of `size`, its place in the packed triangle.
triangle_places <- function(size) {
  high <- pmax(row(diag(size)), col(diag(size)))
  high * (high - 1) / 2 + pmin(row(high), col(high))
}

unpack_triangle <- function(cells) {
  size <- round((sqrt(8 * length(cells) + 1) - 1) / 2)
  matrix(cells[triangle_places(size)], size)
}
