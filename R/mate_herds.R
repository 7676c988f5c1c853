# The limit on the sires that each herd's dams may mate.

# Gives the candidates' `table` each dam's `herd`, as a number, and the `herd_sires` that it may
# use.
with_herds <- function(table, candidates, herd, max_herd_sires, call = caller_env()) {
  if (is.null(max_herd_sires)) {
    if (!identical(herd, "herd")) {
      abort_cubreed("argument", "{.arg herd} needs {.arg max_herd_sires}.", call = call)
    }
    return(table)
  }
  if (is.null(table$sex)) {
    abort_cubreed("candidates", "{.arg max_herd_sires} needs candidates with a {.field sex}.",
      call = call
    )
  }
  column <- find_column(herd, candidates, "candidates", call = call)
  label <- blank_as_missing(as_ids(candidates[[column]], "the herds", call))
  label[table$sex == "M"] <- NA
  homeless <- table$id[table$sex == "F" & is.na(label)]
  if (length(homeless) > 0) {
    abort_cubreed("candidates", "Every female needs a {.field {column}}, and
                                 {.val {some(homeless)}} {?has/have} none.", call = call)
  }
  table$herd <- match(label, sort(unique(label), method = "radix"))
  table$herd_sires <- sires_by_herd(max_herd_sires, label, call)
  table
}

sires_by_herd <- function(most, label, call) {
  is_valid <- is.numeric(most) && !anyNA(most) && all(most >= 1, most == round(most)) &&
    (if (is.null(names(most))) length(most) == 1 else rlang::is_dictionaryish(most))
  if (!is_valid) {
    abort_argument(
      most, "a whole number from 1, or such numbers named by herd", "max_herd_sires", call
    )
  }
  if (is.null(names(most))) {
    return(rep(min(most, length(label)), length(label)))
  }
  unknown <- setdiff(names(most), label)
  if (length(unknown) > 0) {
    abort_cubreed("ids", "{.arg max_herd_sires} has {.val {some(unknown)}}, not the herd of any
                          female.", call = call)
  }
  pmin(unname(most[label]), length(label), na.rm = TRUE)
}

has_herds <- function(pool) {
  !is.null(pool[["herd_sires"]])
}

# The fields that a space of matings has for the herds of its `parents`.
herd_fields <- function(parents) {
  if (has_herds(parents)) {
    herds <- unique(parents$herd[!is.na(parents$herd)])
    list(
      herd = match(parents$herd, herds, nomatch = 1L) - 1L,
      herd_sires = parents$herd_sires[match(herds, parents$herd)]
    )
  }
}

# The most sires that all the herds together can use.
sires_of_all_herds <- function(pool) {
  if (has_herds(pool)) sum(herd_fields(pool)$herd_sires) else Inf
}

# `mates` has a sire and a dam in each row, as rows of `pool`.
keeps_herd_limits <- function(mates, pool) {
  if (!has_herds(pool)) {
    return(TRUE)
  }
  dams <- mates[!duplicated(cbind(mates[, 1], pool$herd[mates[, 2]])), 2]
  all(tabulate(pool$herd[dams])[pool$herd[dams]] <= pool$herd_sires[dams])
}

# Whether each of the `sires` is among those of each of the `dams`' herds in `mates`.
serves_herd <- function(sires, dams, mates, pool) {
  serves <- matrix(FALSE, nrow(pool), max(pool$herd, na.rm = TRUE))
  serves[cbind(mates[, 1], pool$herd[mates[, 2]])] <- TRUE
  serves[sires, pool$herd[dams], drop = FALSE]
}
