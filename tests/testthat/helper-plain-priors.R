# The marker priors for the plain sampler (helper-plain-sampler.R), from their densities.
#
# A `set` of effects has its `prior`, its centred columns `x`, their `sum_of_variances`, and the
# positions of its `first_locus` and `first_parameter` in the random streams. Its state `own` has
# the effects `a`, the `scale` and the `shares`.

plain_ratios <- function(set) {
  set$prior$classes / max(set$prior$classes)
}

# The prior mean of the scale, given the shares.
plain_scale_mean <- function(set, shares) {
  set$prior$genetic_variance / set$sum_of_variances / sum(shares * plain_ratios(set))
}

plain_scale_is_fixed <- function(set) {
  set$prior$df == Inf || (set$prior$own_variances && !set$prior$estimate_scale)
}

# The log prior density of the scale's logarithm, given the shares.
plain_log_scale_density <- function(own, set) {
  mean <- plain_scale_mean(set, own$shares)
  df <- set$prior$df
  if (set$prior$own_variances) {
    stats::dgamma(own$scale, 1.1, 1.1 / mean, log = TRUE) + log(own$scale)
  } else if (set$prior$estimate_scale) {
    # Its root is half t.
    stats::dt(sqrt(own$scale * df / (mean * (df - 2))), df, log = TRUE) + log(own$scale) / 2
  } else {
    stats::dgamma(1 / own$scale, df / 2, mean * (df - 2) / 2, log = TRUE) - log(own$scale)
  }
}

plain_near <- function(mean, is_fixed, random) {
  mean * if (is_fixed) 1 else 4^(random$uniform() - 0.5)
}

plain_set_start <- function(set, stream, is_sparse) {
  prior <- set$prior
  shares <- prior$shares
  if (is.null(shares)) {
    most <- min(0.5, if (is_sparse) 5000 / sum(colSums(set$x^2) > 0))
    included <- most * 0.1^stream("start", set$first_parameter + 1)$uniform()
    shares <- c(1 - included, included * prop.table(1 / prior$classes[-1]))
  }
  random <- stream("start", set$first_parameter)
  scale <- plain_near(plain_scale_mean(set, shares), plain_scale_is_fixed(set), random)
  none <- numeric(ncol(set$x))
  list(a = none, scale = scale, shares = shares, visit_weight = none)
}

plain_variance <- function(prior, effects, random) {
  if (!is.finite(prior$df)) {
    return(prior$variance)
  }
  (sum(effects^2) + prior$variance * (prior$df - 2)) / random$chi_square(prior$df + length(effects))
}

# Draws the variance of each of the `loci` given its effect; one that is out gets a prior draw.
plain_locus_variances <- function(own, set, loci, stream, purpose) {
  variances <- own$scale * plain_ratios(set)[-1]
  if (!set$prior$own_variances && length(variances) == 1) {
    return(rep(variances, length(loci)))
  }
  vapply(loci, function(j) {
    random <- stream(purpose, set$first_locus + j - 1)
    effect <- own$a[j][own$a[j] != 0]
    if (set$prior$own_variances) {
      return(plain_variance(list(variance = own$scale, df = set$prior$df), effect, random))
    }
    logs <- vapply(variances, function(v) sum(stats::dnorm(effect, 0, sqrt(v), log = TRUE)), 0)
    likelihood <- exp(logs - max(logs))
    variances[[which.max(cumsum(prop.table(own$shares[-1] * likelihood)) > random$uniform())]]
  }, 0)
}

# Where the loci share one variance, its estimated prior mean is gamma given that variance.
plain_with_drawn_mean <- function(own, set, random) {
  prior <- set$prior
  if (prior$estimate_scale && !prior$own_variances) {
    rate <- 0.5 + (prior$df - 2) / 2 * plain_scale_mean(set, own$shares) / own$scale
    factor <- random$chi_square(2 * (0.5 + prior$df / 2)) / 2 / rate
    set$prior$genetic_variance <- prior$genetic_variance * factor
  }
  set
}

plain_set_parameters <- function(own, set, stream) {
  prior <- set$prior
  set <- plain_with_drawn_mean(own, set, stream("parameter", set$first_parameter + 1))
  a <- own$a[own$a != 0]
  variance <- plain_locus_variances(own, set, which(own$a != 0), stream, "locus_total")
  class <- if (prior$own_variances) {
    rep(2, length(a))
  } else {
    match(variance, own$scale * plain_ratios(set))
  }
  counts <- tabulate(class, length(own$shares))
  counts[[1]] <- sum(colSums(set$x^2) > 0) - length(a)
  standard <- a / sqrt(plain_ratios(set)[class])
  log_density <- function(shares) {
    mean <- plain_scale_mean(set, shares)
    stats::dmultinom(counts, prob = shares, log = TRUE) + if (prior$own_variances) {
      plain_own_density(variance, mean, prior)
    } else {
      plain_shared_density(standard, mean, prior$df)
    }
  }
  for (k in seq_along(counts)[-1][is.null(prior$shares)]) {
    random <- stream("parameter", set$first_parameter + k)
    own$shares <- plain_slice(own$shares, k, log_density, random)
  }
  mean <- plain_scale_mean(set, own$shares)
  random <- stream("parameter", set$first_parameter)
  own$scale <- if (!prior$own_variances) {
    plain_variance(list(variance = mean, df = prior$df), standard, random)
  } else if (prior$estimate_scale) {
    rate <- 1.1 / mean + sum((prior$df - 2) / 2 / variance)
    random$chi_square(2 * (1.1 + length(a) * prior$df / 2)) / 2 / rate
  } else {
    mean
  }
  own
}

# With their variance integrated out, the effects are multivariate t.
plain_shared_density <- function(effects, mean, df) {
  if (df == Inf) {
    return(sum(stats::dnorm(effects, 0, sqrt(mean), log = TRUE)))
  }
  spread <- mean * (df - 2)
  df / 2 * log(spread) - (df + length(effects)) / 2 * log(spread + sum(effects^2))
}

# The precisions are gamma, and so is an estimated scale, which is integrated out.
plain_own_density <- function(variances, mean, prior) {
  df <- prior$df
  if (!prior$estimate_scale) {
    return(sum(stats::dgamma(1 / variances, df / 2, mean * (df - 2) / 2, log = TRUE)))
  }
  rate <- 1.1 / mean
  1.1 * log(rate) - (1.1 + length(variances) * df / 2) * log(rate + sum((df - 2) / 2 / variances))
}

# Draws share `k`, while the others keep their proportions.
plain_slice <- function(shares, k, log_density, random) {
  at <- function(x) replace(prop.table(replace(shares, k, 0)) * (1 - x), k, x)
  density <- function(x) log_density(at(x)) + (length(shares) - 2) * log(1 - x)
  level <- density(shares[[k]]) + log(random$uniform())
  bracket <- c(0, 1)
  repeat {
    x <- bracket[[1]] + diff(bracket) * random$uniform()
    if (density(x) > level) {
      return(at(x))
    }
    bracket[[if (x < shares[[k]]) 1 else 2]] <- x
  }
}
