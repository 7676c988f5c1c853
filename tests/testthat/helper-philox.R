# The package's random streams (src/core/base/random.h), written again in R. Words are doubles.

xor_words <- function(x, y) {
  bitwXor(x %/% 2^16, y %/% 2^16) * 2^16 + bitwXor(x %% 2^16, y %% 2^16)
}

multiply_words <- function(x, y) {
  upper <- x * (y %/% 2^16)
  lower <- x * (y %% 2^16) + upper %% 2^16 * 2^16
  list(high = upper %/% 2^16 + lower %/% 2^32, low = lower %% 2^32)
}

# `x` is a list of four counter words, any of which may be a vector.
philox <- function(x, key) {
  for (round in 1:10) {
    first <- multiply_words(0xD2511F53, x[[1]])
    second <- multiply_words(0xCD9E8D57, x[[3]])
    x <- list(
      xor_words(xor_words(second$high, x[[2]]), key[[1]]), second$low,
      xor_words(xor_words(first$high, x[[4]]), key[[2]]), first$low
    )
    key <- (key + c(0x9E3779B9, 0xBB67AE85)) %% 2^32
  }
  x
}

random_key <- function(seed, label) {
  step <- function(hash, byte) multiply_words(xor_words(hash, byte), 16777619)$low
  c(seed %% 2^32, Reduce(step, as.integer(charToRaw(label)), 2166136261))
}

purposes <- c(
  start = 0, coefficient = 1, level = 2, shift = 3, inclusion = 4, effect = 5, parameter = 6,
  locus_variance = 7, locus_total = 18, liability = 19, proposal = 20, acceptance = 21,
  direction = 24, joint_move = 25, rescaling = 26, visit = 28, swap = 29, pattern = 30, column = 31,
  gap = 32, padding = 33, split = 34, covariance = 36
)

# `chain`, `iteration` and `index` count from zero.
random_stream <- function(key, chain, iteration, purpose, index) {
  calls <- -1
  words <- function() {
    calls <<- calls + 1
    philox(list(calls, index, iteration, chain * 256 + purposes[[purpose]]), key)
  }
  next_pair <- function() {
    x <- words()
    lapply(c(1, 3), function(k) (x[[k]] * 2^20 + x[[k + 1]] %/% 2^12 + 0.5) / 2^52)
  }
  uniform <- function() next_pair()[[1]]
  normal <- function() {
    u <- next_pair()
    sqrt(-2 * log(u[[1]])) * cos(2 * pi * u[[2]])
  }
  chi_square <- function(df) {
    d <- df / 2 - 1 / 3
    repeat {
      z <- normal()
      u <- uniform()
      v <- (1 + z / sqrt(9 * d))^3
      if (v > 0 && log(u) < z^2 / 2 + d - d * v + d * log(v)) {
        return(2 * d * v)
      }
    }
  }
  list(words = words, uniform = uniform, normal = normal, chi_square = chi_square)
}
