# Converts columns whose class changes the meaning of their stored numbers.

# Returns the plain numbers or text that `x` stands for. A bit64 integer is stored in the bits of a
# double, and a labelled column from SPSS or Stata keeps its codes for missing among its values.
plain_values <- function(x, call = caller_env()) {
  if (inherits(x, "integer64")) {
    load_class_methods("bit64", "integer64", call)
    return(structure(as.double(x), dim = dim(x), dimnames = dimnames(x), names = names(x)))
  }
  if (inherits(x, "haven_labelled")) {
    load_class_methods("haven", "haven_labelled", call)
    return(haven::zap_labels(x))
  }
  if (is.object(x) && is.numeric(x) && is.null(dim(x))) {
    coded <- is.na(x) & !is.na(unclass(x))
    if (any(coded)) x <- replace(as.vector(unclass(x)), coded, NA)
  }
  x
}

# Applies plain_values() to the columns of `table` that are in `names`.
with_plain_columns <- function(table, names, call = caller_env()) {
  for (k in which(names(table) %in% names & vapply(table, is.object, TRUE))) {
    table[[k]] <- plain_values(table[[k]], call)
  }
  table
}

# After readRDS(), a column has its class whether or not the package with its methods is loaded.
load_class_methods <- function(package, class, call) {
  if (!requireNamespace(package, quietly = TRUE)) {
    abort_cubreed("data", c(
      "A column of class {.cls {class}} cannot be read without the {.pkg {package}} package.",
      i = "Install it, or convert the column where it was made."
    ), call = call)
  }
}
