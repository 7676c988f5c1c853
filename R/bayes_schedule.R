# Which passes over the loci a model's chains make: the SweepSchedule of src/core/bayes/schedule.h.
# It follows from the size of the data and from the priors, and never from how a chain goes.

# Where more of the loci are expected in the model than this, sparse sweeps would save little.
densest_sparse <- 0.25

# `sets` are those of the marker term, with their priors, and `individuals` is the number that have
# records. `sweep` is fit_bayes()'s, or NULL for chains of version 0.0.0.9000.
sweep_schedule <- function(sets, individuals, sweep) {
  loci <- sum(lengths(lapply(sets, `[[`, "mean")))
  prob_zero <- vapply(sets, function(set) set$prior$mixture_weights[1], 0)
  is_estimated <- anyNA(prob_zero)
  # An estimated model seldom has more than a few thousand loci, but it may pass through dense ones.
  guess <- min(max(2000 / loci, 1 / 16), densest_sparse)
  included <- mean(ifelse(is.na(prob_zero), guess, 1 - prob_zero))
  if (!identical(sweep, "sparse") || all(1 - prob_zero > densest_sparse & !is.na(prob_zero))) {
    return(list(joint_interval = 3 * is_estimated, swap_interval = 0, sparsity = 1))
  }
  # The greatest that is not above x, but for rounding.
  power_of_two <- function(x, least, most) min(max(2^floor(log2(x) + 1e-9), least), most)
  list(
    # A joint move takes a full sweep, which a larger panel can afford less often.
    joint_interval = is_estimated * min(max(round(loci / 5000), 2), 16),
    # The more records there are, the harder an effect sticks to one of several linked markers.
    swap_interval = power_of_two(2^17 / individuals, 2, 8),
    sparsity = power_of_two(1 / included, 1, 1024)
  )
}

is_mixed_model <- function(model) {
  !is.null(model[["is_mixed"]])
}

# Each sweep of a model's chains, with its `schedule`, its `columns`, its distinct `grams`, and in
# single-step what each column's `coupled` counts are made from.
sweeps_of <- function(model) {
  if (!is_mixed_model(model)) {
    return(list(list(schedule = model$terms$loci$schedule, columns = 1, grams = 1)))
  }
  parts <- Filter(length, lapply(unname(model$terms), `[[`, "markers"))
  lapply(parts, function(part) {
    columns <- ncol(part$weight)
    distinct <- unique(asplit(rbind(part$weight, matrix(part$centre, ncol = columns)), 2))
    list(
      schedule = part$schedule, columns = columns, grams = length(distinct),
      coupled = if (!is.null(part[["imputation"]])) distinct
    )
  })
}

# Chains must go on as they began, and a checkpoint of version 0.0.0.9000 has full sweeps.
training_to_resume <- function(training, checkpoint) {
  training$priors <- priors_to_resume(training$priors, checkpoint)
  saved <- checkpoint$subject
  if (!is.null(saved) && is.null(saved[["sweep"]])) training$sweep <- NULL
  training
}
