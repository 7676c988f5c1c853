#' Covariances, correlations and column means
#'
#' These stand in for [stats::cov()], [stats::cor()] (Pearson's) and [colMeans()], on the GPU or the
#' CPU. They give the same names, and treat missing values and constant columns in the same way.
#'
#' A covariance is the sum of the products of two centred columns, over the number of rows less one.
#' Columns are centred before they are multiplied, in double precision, so a large mean costs no
#' accuracy: the error is within 1e-10 of the product of the two standard deviations. The work goes
#' in tiles, so neither the input nor the result has to fit on the GPU. Pairwise results cost more,
#' if there are missing values.
#'
#' @param x,y A numeric or logical matrix, a data frame of such columns, or [packed
#'   genotypes][genotypes], whose markers are the columns and whose missing calls are `NA`. With
#'   `y`, either may be a vector. Rows are paired by position, but two sets of packed genotypes must
#'   have the same IDs.
#' @param use What to do about missing values: `"everything"` makes a column's results missing if it
#'   has any, `"all.obs"` makes that an error, `"complete.obs"` uses the rows that have none, and
#'   `"pairwise.complete.obs"` uses the rows that each pair of columns has. It may be shortened.
#' @param na.rm Whether to leave missing values out of a mean.
#' @param device `"auto"`, `"cpu"` or `"cuda"`: see [cubreed]. For `column_means()`, `"auto"` is the
#'   CPU, since reading the data is all the work.
#' @inheritParams fit_bayes
#' @returns A matrix with a row for each column of `x`, and a column for each of `y` or else of `x`;
#'   a single number for two vectors. `column_means()` gives a vector.
#' @export
#' @examples
#' covariance(mtcars[1:3], threads = 2)
#' correlation(airquality[1:3], use = "pairwise", threads = 2)
#' column_means(airquality, na.rm = TRUE, threads = 2)
covariance <- function(x, y = NULL, use = "everything", ..., device = "auto", threads = NULL,
                       progress = TRUE) {
  check_no_dots(...)
  cross_columns(x, y, use, FALSE, device, threads, progress)
}

#' @rdname covariance
#' @export
correlation <- function(x, y = NULL, use = "everything", ..., device = "auto", threads = NULL,
                        progress = TRUE) {
  check_no_dots(...)
  cross_columns(x, y, use, TRUE, device, threads, progress)
}

#' @rdname covariance
#' @export
column_means <- function(x, na.rm = FALSE, ..., # nolint: object_name_linter. As in colMeans().
                         device = "auto", threads = NULL) {
  check_no_dots(...)
  check_flag(na.rm)
  context <- new_context(device, threads)
  table <- as_table(x, vector = FALSE)
  means <- rep(NaN, table$columns)
  if (table$rows > 0 && table$columns > 0) {
    size <- workload("column_sums", cells = prod(table$rows, table$columns))
    job <- engine_job(choose_backend(context, size, "Free some memory."))
    found <- with_engine_errors(cpp_column_means(table, job))
    means <- replace(found$mean, !na.rm & found$count < table$rows, NA)
  }
  stats::setNames(means, table$names)
}

cross_columns <- function(x, y, use, correlation, device, threads, progress, call = caller_env()) {
  uses <- c("everything", "all.obs", "complete.obs", "pairwise.complete.obs")
  if (rlang::is_string(use)) use <- c(uses, use)[[pmatch(use, uses, nomatch = 5)]]
  check_choice(use, uses, call = call)
  context <- new_context(device, threads, progress, call = call)
  left <- as_table(x, vector = !is.null(y), call = call)
  other <- if (!is.null(y)) as_table(y, vector = TRUE, call = call)
  right <- other %||% left
  check_equal_rows(left, right, call)
  labels <- list(left$names, right$names)
  request <- list(
    correlation = correlation, pairwise = use == "pairwise.complete.obs",
    rows = rows_to_use(left, other, use, context$threads, call),
    attributes = if (left$is_vector && right$is_vector) {
      list(dim = NULL)
    } else {
      list(dimnames = if (any(lengths(labels) > 0)) labels)
    },
    on_constant = function() warn_cubreed("data", "The standard deviation is zero in some columns.")
  )
  if (left$columns == 0 || right$columns == 0) {
    return(matrix(0, left$columns, right$columns, dimnames = request$attributes$dimnames))
  }
  remedy <- "Take the columns in groups, as {.arg x} and {.arg y}. For relationships between
             individuals, {.fn write_grm} writes a matrix of any size to disk."
  size <- product_workload(left$columns, right$columns, left$rows,
    symmetric = is.null(other), input_bytes = 8 * left$rows * sum(left$columns, other$columns)
  )
  job <- engine_job(choose_backend(context, size, remedy), "Multiplying")
  with_engine_errors(cpp_covariance(left, other, request, job), call)
}

# Describes `x` as to_table() in src/bind_matrices.cpp reads it. The `cells` are converted only if
# the engine cannot read them in place.
as_table <- function(x, vector, arg = caller_arg(x), call = caller_env()) {
  force(arg)
  is_vector <- vector && is.atomic(x) && length(dim(x)) < 2
  if (is_packed(x)) {
    check_genotypes(x, arg, call)
    cells <- x
  } else if (is.data.frame(x)) {
    check_numeric_columns(x, arg, call)
    if (!all(vapply(x, function(column) is.null(dim(column)), TRUE))) x <- as.matrix(x)
    cells <- if (is.matrix(x)) x else lapply(x, plain_numbers)
  } else if (is_numbers(x) && (is.matrix(x) || is_vector)) {
    cells <- plain_numbers(x)
  } else {
    abort_cubreed("data", c(
      "{.arg {arg}} must be a numeric matrix, a data frame or packed genotypes, not
       {.obj_type_friendly {x}}.",
      i = if (is_numbers(x)) "Make a vector a column with {.fn cbind}."
    ), call = call)
  }
  list(
    cells = cells, rows = NROW(x), columns = as.numeric(NCOL(x)), is_vector = is_vector,
    names = if (!is_vector) colnames(x)
  )
}

is_numbers <- function(x) {
  is.numeric(x) || is.logical(x)
}

# A class such as integer64 does not store its values as ordinary doubles, so it is converted.
plain_numbers <- function(x) {
  if (is.object(x) && !is.matrix(x)) as.double(x) else x
}

check_numeric_columns <- function(x, arg, call) {
  other <- (names(x) %||% as.character(seq_along(x)))[!vapply(x, is_numbers, TRUE)]
  if (length(other) > 0) {
    abort_cubreed("data", c(
      "In {.arg {arg}}, {cli::qty(other)}column{?s} {.field {some(other)}} {?is/are} not numeric.",
      i = "Leave out IDs, labels and dates, or convert them to numbers."
    ), call = call)
  }
}

check_equal_rows <- function(left, right, call) {
  if (left$rows != right$rows) {
    abort_cubreed("data", "{.arg x} has {counted(left$rows, 'row')}, and {.arg y} has
                           {big_number(right$rows)}: they must have the same.", call = call)
  }
  if (is_packed(left$cells) && is_packed(right$cells) && any(left$cells$ids != right$cells$ids)) {
    abort_cubreed("ids", c(
      "{.arg x} and {.arg y} do not have the same individuals in the same order.",
      i = "Put them in order with {.code y[rownames(x), ]}."
    ), call = call)
  }
}

# Returns the zero-based rows that `use` selects, or an empty vector if it selects all of them.
rows_to_use <- function(left, other, use, threads, call) {
  count <- left$rows
  rows <- integer()
  if (use %in% c("all.obs", "complete.obs") && count > 0) {
    complete <- cpp_complete_rows(left, threads) == 1
    if (!is.null(other)) complete <- complete & cpp_complete_rows(other, threads) == 1
    if (use == "all.obs" && !all(complete)) {
      abort_cubreed("data", c(
        "Row {which.min(complete)} has a missing value, and {.code use = \"all.obs\"} allows none.",
        i = "Use {.val complete.obs} or {.val pairwise.complete.obs} to leave such values out."
      ), call = call)
    }
    count <- sum(complete)
    if (count < left$rows) rows <- which(complete) - 1L
  }
  if (count < 2) {
    abort_cubreed("data", c(
      "At least two rows are needed, and there {?is/are} {count}.",
      i = if (count < left$rows) "The others have missing values: try {.val pairwise.complete.obs}."
    ), call = call)
  }
  rows
}
