# Populations on which approximate errors are compared with exact ones, by
# test-approximate-errors.R and validation/reliabilities.R. Each case is a function of the number of
# animals. It returns the arguments of fit_blup(), with the variances given.

# Five generations. The last has no records, and a herd has about `herd_size` animals of one.
breeding_herd <- function(n, herd_size = 25, genotyped = 0, markers = 1000, traits = 1, ...) {
  herd <- simulate_population(n, markers,
    seed = 1, h2 = 0.3, generations = 5, genotyped = genotyped, traits = traits, ...
  )
  withr::local_seed(2)
  data <- cbind(herd$phenotypes, as.data.frame(herd$pedigree)[c("sire", "dam")])
  data$herd <- paste(data$generation, sample(ceiling(n / 5 / herd_size), n, replace = TRUE))
  list(
    data = data[data$generation < max(data$generation), ], pedigree = herd$pedigree,
    genotypes = herd$genotypes
  )
}

herd_case <- function(herd, formula = y ~ herd + sex, h2 = 0.3, variances = list(), ...) {
  variances <- utils::modifyList(list("genetic(id)" = h2, residual = 1 - h2), variances)
  c(list(formula = formula, variances = variances, ...), herd)
}

named_covariance <- function(variances, correlation, names) {
  cells <- correlation * sqrt(tcrossprod(variances))
  diag(cells) <- variances
  `dimnames<-`(cells, list(names, names))
}

with_data <- function(herd, change) {
  replace(herd, "data", list(withr::with_seed(3, change(herd$data))))
}

# Each animal has from one to five records, each in a test day of its herd.
with_repeats <- function(data) {
  data <- data[rep(seq_len(nrow(data)), sample(5, nrow(data), replace = TRUE)), ]
  test <- data.table::rowid(data$id)
  data$day <- 60 * test - stats::runif(nrow(data), 0, 55)
  data$herd <- paste(data$herd, test)
  data$y <- data$y + stats::rnorm(nrow(data))
  data
}

reliability_cases <- list(
  plain = function(n, ...) herd_case(breeding_herd(n, ...)),
  one_mean = function(n, ...) herd_case(breeding_herd(n, ...), y ~ 1),
  small_groups = function(n, ...) herd_case(breeding_herd(n, herd_size = 4, ...)),
  large_groups = function(n, ...) herd_case(breeding_herd(n, herd_size = n / 25, ...)),
  dairy = function(n, ...) {
    herd_case(with_data(breeding_herd(n, sires = 0.03, dams = 1, ...), function(data) {
      data <- data[data$sex == "F" & !is.na(data$sire), ]
      # Half of a sire's daughters are in one herd.
      is_moved <- stats::runif(nrow(data)) < 0.5
      data$herd[is_moved] <- data$herd[match(data$sire, data$sire)][is_moved]
      data
    }), y ~ herd)
  },
  litters = function(n, ...) {
    herd <- with_data(breeding_herd(n, dams = 0.2, ...), function(data) {
      data <- data[!is.na(data$dam), ]
      transform(data, litter = dam, herd = herd[match(dam, dam)])
    })
    herd_case(herd, y ~ herd + (1 | litter), variances = list(litter = 0.1))
  },
  weights = function(n, ...) {
    herd <- with_data(breeding_herd(n, ...), function(x) cbind(x, w = exp(stats::rnorm(nrow(x)))))
    herd_case(herd, y ~ (1 | herd), h2 = 0.1, variances = list(herd = 0.3), weights = quote(w))
  },
  repeated = function(n, ...) {
    herd <- with_data(breeding_herd(n, ...), with_repeats)
    herd_case(herd, y ~ herd + (1 | id) + (1 | genetic(id)), variances = list(id = 0.3))
  },
  maternal = function(n, ...) {
    herd <- with_data(breeding_herd(n, dams = 0.3, ...), function(data) data[!is.na(data$dam), ])
    genetic <- named_covariance(c(0.3, 0.15), -0.2, c("id", "dam"))
    herd_case(herd, y ~ herd + (1 | genetic(id, dam)) + (1 | dam),
      variances = list("genetic(id)" = NULL, "genetic(id, dam)" = genetic, dam = 0.1)
    )
  },
  regression = function(n, ...) {
    herd <- with_data(breeding_herd(n, ...), with_repeats)
    herd$data$t <- herd$data$day / 90 - 1.6
    both <- named_covariance(c(0.3, 0.1), 0.3, c("(Intercept)", "t"))
    herd_case(herd, y ~ herd + t + (t | genetic(id)) + (t | id),
      variances = list("genetic(id)" = both, id = both)
    )
  },
  three_traits = function(n, ...) {
    herd <- with_data(breeding_herd(n, traits = 3, ...), function(data) {
      data$y2[data$sex == "M"] <- NA
      data$y3[data$sex == "F" | stats::runif(nrow(data)) < 0.5] <- NA
      data
    })
    traits <- c("y1", "y2", "y3")
    herd_case(herd, cbind(y1, y2, y3) ~ herd, correlated = TRUE, variances = list(
      "genetic(id)" = named_covariance(c(0.3, 0.1, 0.5), 0.5, traits),
      residual = named_covariance(c(0.7, 0.9, 0.5), 0.2, traits)
    ))
  }
)

# The case with its genotypes and no pedigree.
genotypes_alone <- function(case) {
  case$pedigree <- NULL
  case
}

fit_reliability_case <- function(case, ...) {
  suppressMessages(do.call(fit_blup, c(case, list(progress = FALSE, ...))))
}

# `effort` is as in approximation_effort().
approximate_fit <- function(case, effort = list(), ...) {
  withr::local_options(cubreed.approximation = effort)
  fit_reliability_case(case, solver = "iterative", ...)
}

# The correlation of approximate with exact values, the slope of the exact on the approximate, and
# the mean and the largest of their differences.
agreement <- function(approximate, exact) {
  c(
    correlation = stats::cor(approximate, exact),
    slope = stats::cov(approximate, exact) / stats::var(approximate),
    bias = mean(approximate - exact), largest = max(abs(approximate - exact))
  )
}

# The agreement() of reliabilities among those in `ids`, with a row for each trait or component.
reliability_agreement <- function(approximate, exact, ids = NULL) {
  values <- breeding_values(exact)
  rows <- which(values$id %in% (ids %||% values$id))
  columns <- split(rows, paste(values$trait, values$component)[rows])
  t(vapply(columns, function(own) {
    agreement(breeding_values(approximate)$reliability[own], values$reliability[own])
  }, numeric(4)))
}
