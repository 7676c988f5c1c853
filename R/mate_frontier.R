#' Merit against coancestry
#'
#' Plans matings at a range of limits on coancestry, to show what each costs in merit.
#'
#' @param limits The limits on coancestry. By default there are `points` of them, from the lowest
#'   that can be reached to that of the plan with no limit, closer together at the low end.
#' @param points See `limits`.
#' @param ... Further options of [plan_matings()].
#' @inheritParams plan_matings
#' @returns A data frame with a [plot][plot.cubreed_frontier] method, and a row for each limit:
#'   `max_coancestry`, and the plan's `coancestry`, `merit`, `bound`, `inbreeding` and number of
#'   `parents`. Those are `NA` for a limit that cannot be met. The attribute `plans` has the plans.
#' @export
#' @examples
#' herd <- simulate_population(100, 1000, seed = 1)
#' frontier <- mating_frontier(herd$phenotypes, grm(herd$genotypes, threads = 2), 20,
#'   points = 6, merit = "true_value", seed = 1, threads = 2
#' )
#' frontier
#' plot(frontier)
mating_frontier <- function(candidates, relationship, n_matings, ..., limits = NULL, points = 10,
                            seed = NULL) {
  plain_arguments("limits", "points", "seed")
  check_count(points, min = 2)
  if (any(c("max_coancestry", "delta_f") %in% ...names())) {
    abort_cubreed("argument", "Give the limits on coancestry as {.arg limits}.")
  }
  if (!is.null(limits) && (!is.numeric(limits) || length(limits) == 0 || anyNA(limits))) {
    abort_argument(limits, "numbers", "limits", rlang::current_env())
  }
  seed <- resolve_seed(seed)
  once <- say_once()
  # Returns the plan or, if the limit cannot be met, the lowest coancestry that was reached.
  attempt <- function(limit) {
    tryCatch(
      withCallingHandlers(
        plan_matings(candidates, relationship, n_matings, ..., max_coancestry = limit, seed = seed),
        cubreed_warning = once, cubreed_message = once
      ),
      cubreed_error_infeasible = function(error) error$lowest_coancestry %||% stop(error)
    )
  }
  limits <- limits %||% spread_limits(attempt, points)
  plans <- lapply(limits, function(limit) Find(is.list, list(attempt(limit))))
  figure <- function(get) vapply(plans, function(x) if (is.null(x)) NA_real_ else get(x), 0)
  names <- rlang::set_names(c("coancestry", "merit", "bound", "inbreeding"))
  frontier <- data.frame(
    max_coancestry = limits, lapply(names, function(name) figure(function(plan) plan[[name]])),
    parents = figure(function(plan) nrow(plan$contributions))
  )
  structure(frontier, plans = plans, class = c("cubreed_frontier", "data.frame"))
}

# Returns a handler that muffles any warning or message which it has seen before.
say_once <- function() {
  said <- character()
  function(condition) {
    if (conditionMessage(condition) %in% said) rlang::cnd_muffle(condition)
    said <<- c(said, conditionMessage(condition))
  }
}

spread_limits <- function(attempt, points) {
  highest <- attempt(Inf)$coancestry
  lowest <- attempt(-1e-6)
  if (is.list(lowest)) lowest <- lowest$coancestry
  # Another search may not reach the lowest coancestry again, so the first limit is a little higher.
  # Under rules on herds or pairs it may fall short even of that, and the limits are then raised.
  for (round in 1:5) {
    limits <- lowest + (highest - lowest) * seq(0.05, 1, length.out = points)^2
    first <- attempt(limits[[1]])
    if (is.list(first)) break
    lowest <- min(first, highest)
  }
  limits
}
