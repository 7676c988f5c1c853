# The search of select_training(). Given the records that exist, let V be the covariance of the
# records that could be taken, and C theirs with the candidates' breeding values, each in its own
# standard deviations. With M = C C' over the number of candidates, the records of a set S add
#
#   trace(inverse(V_SS) M_SS)
#
# to the mean reliability. A record joins or leaves S by changes of rank one.

# Returns the `covariance` V and the `worth` M.
training_problem <- function(genetic, noise, rows) {
  # The search takes the intercept to be random with so large a variance.
  vague <- 1e4 * mean(diagonal(genetic) + noise) / (1 + length(rows$recorded))
  among <- function(a, b) genetic[a, b, drop = FALSE]
  of_records <- function(a) among(a, a) + vague + diag(noise[a], length(a))
  covariance <- of_records(rows$from)
  links <- among(rows$from, rows$candidates)
  if (length(rows$recorded) > 0) {
    root <- chol(of_records(rows$recorded))
    known <- backsolve(root, among(rows$recorded, rows$from) + vague, transpose = TRUE)
    covariance <- covariance - crossprod(known)
    links <- links -
      crossprod(known, backsolve(root, among(rows$recorded, rows$candidates), transpose = TRUE))
  }
  own <- pmax(diagonal(genetic)[rows$candidates], 1e-12 * mean(diagonal(genetic)))
  links <- links * rep(1 / sqrt(own * length(own)), each = nrow(links))
  list(covariance = covariance, worth = tcrossprod(links))
}

# Returns the rows of the `n` records that are chosen.
search_training <- function(problem, n, context) {
  rlang::local_options(matprod = "blas") # Skips R's scan for NaN, which outlasts each product.
  set <- new_training_set(problem, n)
  progress <- progress_bar(if (context$progress) "Choosing", NA)
  for (place in seq_len(n)) {
    set$add(place, set$best())
    progress(NULL)
  }
  place <- unchanged <- 0
  while (unchanged < n && n < nrow(problem$worth)) {
    place <- place %% n + 1
    unchanged <- if (set$exchange(place)) 1 else unchanged + 1
    progress(NULL)
  }
  set$members()
}

# A set with `n` places. Each record that is outside has a residual from its regression on those
# inside. That has a `variance` and a `worth`, whose ratio is what the record would add.
new_training_set <- function(problem, n) {
  members <- integer(n)
  covariances <- worths <- matrix(0, nrow(problem$worth), n)
  inverse <- matrix(0, n, n)
  residuals <- list(variance = diagonal(problem$covariance), worth = diagonal(problem$worth))
  # The residuals once a combination of the members' records, which has this `variance` and is
  # independent of the rest, joins the regressors (`sign` 1) or leaves them (-1).
  shifted <- function(combination, variance, sign) {
    worth <- c(worths %*% combination)
    inside <- c(0, worth)[members + 1]
    both <- covariances %*% cbind(combination, inverse %*% inside)
    slope <- sign * both[, 1] / variance
    own <- sum(combination * inside)
    list(
      variance = residuals$variance - slope * both[, 1], own = own,
      worth = residuals$worth - 2 * slope * (worth - both[, 2]) + slope^2 * own
    )
  }
  gains <- function(residuals) replace(residuals$worth / residuals$variance, members, -Inf)
  add <- function(place, row) {
    combination <- replace(-c(inverse %*% covariances[row, ]), place, 1)
    variance <- residuals$variance[[row]]
    members[[place]] <<- row
    covariances[, place] <<- problem$covariance[, row]
    worths[, place] <<- problem$worth[, row]
    residuals <<- shifted(combination, variance, 1)
    inverse <<- inverse + tcrossprod(combination) / variance
  }
  exchange <- function(place) {
    variance <- 1 / inverse[place, place]
    combination <- inverse[, place] * variance
    without <- shifted(combination, variance, -1)
    best <- which.max(gains(without))
    if (gains(without)[[best]] <= without$own / variance * (1 + 1e-5) + 1e-12) {
      return(FALSE)
    }
    without$variance[[members[[place]]]] <- variance
    without$worth[[members[[place]]]] <- without$own
    residuals <<- without
    inverse <<- inverse - tcrossprod(combination) / variance
    inverse[place, ] <<- inverse[, place] <<- 0
    add(place, best)
    TRUE
  }
  list(
    add = add, exchange = exchange, best = function() which.max(gains(residuals)),
    members = function() members
  )
}
