#' Legendre polynomials for random regression
#'
#' Gives the polynomials of degree 1 to `degree`, for a formula such as
#' `milk ~ legendre(day, 3) + (legendre(day, 2) | genetic(id))`. The formula's intercept is the
#' polynomial of degree 0.
#'
#' `range` is mapped to -1 and 1, and the polynomial of degree \eqn{k} is multiplied by
#' \eqn{\sqrt{(2k + 1) / 2}}{sqrt((2k + 1) / 2)}, as is usual in animal breeding. Programs that also
#' multiply the intercept, by 0.7071, report twice the variance for it.
#'
#' @param x Numbers, such as days in milk.
#' @param degree The highest degree, up to 20.
#' @param range The two ends of the trajectory. A fit keeps them for its predictions.
#' @returns A matrix with a row for each of `x` and a column for each degree.
#' @export
#' @examples
#' legendre(c(5, 155, 305), 2)
legendre <- function(x, degree, range = base::range(x, finite = TRUE)) {
  if (!is.numeric(x) || !is.null(dim(x))) abort_argument(x, "numbers", "x", environment())
  check_count(degree, max = 20)
  if (!is.numeric(range) || !isTRUE(is.finite(diff(range)) & diff(range) > 0)) {
    abort_argument(range, "two finite numbers, the smaller first", "range", environment())
  }
  time <- 2 * (x - range[[1]]) / diff(range) - 1
  values <- cbind(1, time, matrix(0, length(x), degree - 1))
  # Bonnet's recursion. Column k + 1 has degree k.
  for (k in seq_len(degree - 1)) {
    values[, k + 2] <- ((2 * k + 1) * time * values[, k + 1] - k * values[, k]) / (k + 1)
  }
  values <- values[, -1, drop = FALSE] * rep(sqrt(seq_len(degree) + 0.5), each = length(x))
  structure(values,
    dimnames = list(NULL, seq_len(degree)), range = range, class = c("cubreed_legendre", "matrix")
  )
}

#' @importFrom stats makepredictcall
#' @export
makepredictcall.cubreed_legendre <- function(var, call) {
  if (!rlang::is_call(call, "legendre")) {
    return(call)
  }
  call <- match.call(legendre, call)
  call[c("degree", "range")] <- list(ncol(var), attr(var, "range"))
  call[[1]] <- quote(cubreed::legendre)
  call
}
