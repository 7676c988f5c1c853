# How far Monte Carlo REML (R/reml_sampled.R) may be from exact REML. An error e in the gradient
# moves the estimates by C e, where C is their sampling covariance: the inverse of the information.
# One sample's gradient has a covariance of at most the information, so the mean of s samples leaves
# an error of at most about 1 / sqrt(s) standard errors. The samples' own spread says how much.
#
# A *noise* is a matrix whose product with its transpose is the covariance of e.

# The noise of the mean of these columns, as an estimate of the mean of so many in `all`.
mean_noise <- function(scores, all = Inf) {
  count <- ncol(scores)
  (scores - rowMeans(scores)) * sqrt((1 / count - 1 / all) / (count - 1))
}

# The noise of a correction of the first samples which was found where all were last solved.
drift_noise <- function(system, point) {
  all <- system$sampling$forms
  first <- seq_len(few_samples)
  mean_noise(form_scores(system, point, point$forms[, 1 + first] - all[, first]), ncol(all))
}

# The latest forms of all the samples.
all_forms <- function(system, point) {
  if (is_corrected(system$sampling)) system$sampling$forms else point$forms[, -1, drop = FALSE]
}

# All the noise in the point's gradient.
gradient_noise <- function(system, point) {
  noise <- mean_noise(form_scores(system, point, all_forms(system, point)))
  if (is_corrected(system$sampling)) cbind(noise, drift_noise(system, point)) else noise
}

# A matrix that turns an error in the gradient into that of each covariance or autocorrelation, over
# that one's standard error.
error_gains <- function(system, climbed) {
  slopes <- derivatives(function(x) model_values(system, x), climbed$point$parameters)
  slopes <- do.call(cbind, slopes)
  errors <- parameter_errors(system, climbed)
  moves <- slopes %*% errors$covariance
  variance <- rowSums(moves * slopes)
  varies <- variance > 1e-14 * c(slopes^2 %*% errors$spread^2)
  moves[varies, , drop = FALSE] / sqrt(variance[varies])
}

# The largest of those errors.
error_size <- function(gains, noise) {
  sqrt(max(0, rowSums((gains %*% noise)^2)))
}

# Enough that only one fit in a thousand has any estimate a third of a standard error from that of
# exact REML.
samples_needed <- function(system, point, forms, gains) {
  aim <- 1 / 3 / stats::qnorm(0.001 / 2 / length(point$parameters), lower.tail = FALSE)
  error <- error_size(gains, mean_noise(form_scores(system, point, forms)))
  min(most_samples, ncol(forms) * (error / aim)^2)
}

# In standard errors, how far the estimates move if the records, or one sample, are solved thirty
# times more tightly.
solver_bias <- function(system, point, gains) {
  tight <- vector_forms(system, replace(point, "tolerance", point$tolerance / 30), 0:1)$forms
  max(0, abs(gains %*% form_scores(system, point, tight - point$forms[, 1:2])))
}
