# Records with several large factors: crossed, nested and disconnected.
fixed_data <- function(n = 900) {
  withr::local_seed(1)
  draw <- function(prefix, levels) sprintf("%s%03d", prefix, sample(levels, n, TRUE))
  data <- data.frame(
    id = sprintf("i%04d", seq_len(n)), y = rnorm(n), w = runif(n, 0.5, 2), age = rnorm(n, 200, 30),
    herd = draw("h", 130), sire = draw("s", 110), env = draw("e", 12), block = draw("b", 14),
    sex = draw("x", 2), parity = ordered(sample(3, n, TRUE))
  )
  number <- function(x) as.integer(factor(x))
  data$region <- sprintf("r%02d", number(data$herd) %/% 5)
  data$altitude <- sqrt(number(data$herd))
  data$merit <- log(number(data$sire))
  # Each of three islands has its own herds and its own bulls.
  data$island <- as.character(number(data$herd) %% 3)
  data$bull <- paste0(data$island, draw("u", 40))
  data
}

fixed_records <- function(formula, data, ids = data$id) {
  records <- match_records(parse_formula(formula), data, "id", rlang::quo(NULL), ids)[[1]]
  records$weight <- data$w[records$row] / mean(data$w)
  records
}
