#' @rdname fit_methods
#' @export
update.cubreed_fit <- function(object, formula., ..., evaluate = TRUE) { # nolint: object_name.
  check_fit(object)
  check_has_training(object)
  check_flag(evaluate)
  call <- object$training$call
  changes <- as.list(match.call(expand.dots = FALSE)$...)
  if (length(changes) > 0 && !rlang::is_named(changes)) {
    abort_cubreed("argument", "Name each argument that {.fn update} should change.")
  }
  if (!missing(formula.)) changes$formula <- updated_formula(object, formula.)
  # A checkpoint belongs to the model that it was made for.
  call$checkpoint <- NULL
  call <- rlang::call_modify(call, !!!changes, .homonyms = "last")
  if (is.null(call[["relationship"]])) call <- call[rlang::names2(call) != "relationship"]
  call[[1]] <- rlang::call2("::", quote(cubreed), rlang::sym(fitting_function(object, call)))
  if (evaluate) eval(call, parent.frame()) else call
}

# A call of fit_gblup() becomes one of fit_blup() if it needs that function's arguments.
fitting_function <- function(fit, call) {
  if (inherits(fit, "cubreed_bayes")) {
    return("fit_bayes")
  }
  stays_short <- rlang::is_call(call, "fit_gblup") && !is.null(call[["genotypes"]]) &&
    all(names(call)[-1] %in% names(formals(fit_gblup)))
  if (stays_short || "relationship" %in% names(call)) "fit_gblup" else "fit_blup"
}

# The fit's formula or formulas with the `changes`. As a bare call, a formula takes the environment
# that the fit is evaluated in.
updated_formula <- function(fit, changes, call = caller_env()) {
  formulas <- c(fit$formula)
  is_valid <- all(vapply(c(changes), inherits, TRUE, "formula"))
  if (!is_valid || !length(c(changes)) %in% c(1, length(formulas))) {
    expected <- "a formula, such as {.code . ~ . + age}"
    if (length(formulas) > 1) expected <- paste0(expected, ", or a list of ", length(formulas))
    abort_argument(changes, expected, "formula.", call)
  }
  if (is.list(changes) && !is.null(names(changes)) && !identical(names(changes), names(formulas))) {
    abort_cubreed("argument", c(
      "A list of changes must have the names of the fit's formulas, in their order, or none.",
      i = "Use {.code . ~ .} for a formula that does not change."
    ), call = call)
  }
  traits <- vapply(formulas, function(x) length(split_traits(x[[2]], call)), 0)
  updated <- Map(function(formula, change, records) {
    new <- stats::update(without_dot(formula, records$frame), change)
    as.call(as.list(new))
  }, formulas, unname(c(changes)), fit$training$records[cumsum(traits)])
  if (is.list(fit$formula)) rlang::call2("list", !!!updated) else updated[[1]]
}

# The formula, with any dot written out from its model `frame`.
without_dot <- function(formula, frame) {
  columns <- all.vars(stats::delete.response(attr(frame, "terms")))
  stats::formula(stats::terms(formula, data = rlang::rep_named(columns, list(0))))
}
