# R/qtl2's control file, in YAML or JSON, names the tables of a cross and says how they are coded.

read_rqtl2 <- function(file) {
  control <- read_control(file)
  file$map <- file$map %||% control_map(control, file)
  file[c("sep", "header")] <- list(control$sep %||% ",", TRUE)
  parts <- lapply(control_paths(control$geno, file), function(path) {
    part <- replace(file, c("path", "markers", "chromosomes"), list(path, NULL, NULL))
    part <- from_header(open_genotypes(part, environment()), "^\"?+[^#]", "names")
    layout <- table_layout(table_shape(part), 1, isTRUE(control$geno_transposed), part,
      missing = c("", unlist(control$na.strings %||% c("-", "NA"))), has_comments = TRUE
    )
    read_table_calls(part, c(control_coding(control), layout))
  })
  genotypes <- join_markers(parts, file)
  wanted <- wanted_markers(genotypes$map, file)
  if (all(wanted)) genotypes else with_dropped(genotypes[, wanted], genotypes$dropped)
}

read_control <- function(file) {
  if (!requireNamespace("yaml", quietly = TRUE)) {
    abort_cubreed("file", "R/qtl2's control files need the {.pkg yaml} package.", call = file$call)
  }
  # YAML would take the alleles N and Y for logical values.
  as_flag <- function(x) if (nchar(x) == 1) x else tolower(x) %in% c("true", "yes", "on")
  flags <- list("bool#yes" = as_flag, "bool#no" = as_flag)
  text <- gsub("\t", " ", read_text(file$path, file$encoding, file$call), fixed = TRUE)
  control <- tryCatch(yaml::yaml.load(text, handlers = flags, eval.expr = FALSE),
    error = function(error) NULL, warning = function(warning) NULL
  )
  check_control(if (is.list(control)) control, file)
  control
}

check_control <- function(control, file) {
  codes <- unlist(control[["genotypes"]]) %||% c("1" = 1)
  paths <- c(control[["geno"]] %0% NA, control$gmap, control$pmap)
  if (!all(is.numeric(codes), rlang::is_named(codes), is.character(paths), !anyNA(paths))) {
    abort_cubreed("file", c(
      "{.file {file$path}} is not a control file of R/qtl2.",
      i = "That is YAML or JSON, with the files as {.field geno} and their codes as
           {.field genotypes}."
    ), call = file$call)
  }
  if (!all(codes %in% 1:5) || any(control$crosstype %in% "4way")) {
    abort_cubreed("file", "{.file {file$path}} has calls of over two alleles.", call = file$call)
  }
  check_table_options(NULL, control$sep, NULL, NULL, NULL, NULL, NULL, file$call)
}

control_paths <- function(names, file) {
  file.path(dirname(file$path), names)
}

# Inbred lines of two parents have no code for a heterozygote, so their second is a homozygote.
control_coding <- function(control) {
  numbers <- unlist(control[["genotypes"]]) %||% rlang::set_names(1:5)
  if (any(control$crosstype %in% c("riself", "risib", "dh", "haploid"))) {
    numbers <- replace(numbers, TRUE, c(1, 3, 4, 4, 4)[numbers])
  }
  alleles <- as.character(unlist(control$alleles))
  numbered_cross_coding(names(numbers), numbers, if (length(alleles) == 2) alleles else c("A", "B"))
}

# Each map has a marker, a chromosome and a position: in cM in the gmap, and in Mb in the pmap.
control_map <- function(control, file) {
  maps <- lapply(list(cm = control$gmap, mb = control$pmap), function(names) {
    do.call(rbind, lapply(control_paths(names, file), function(path) {
      table <- c(file["call"], path = path)
      text <- gsub("(?m)^#.*", "", read_text(path, file$encoding, file$call), perl = TRUE)
      rows <- split_cells(text, control$sep %||% ",", table)
      rows <- take_rows(rows, which(rows$width > 1)[-1])
      if (length(rows$columns) < 3) abort_line(table, 1, "does not start a map of three columns.")
      place <- as_positions(rows$columns[[3]], ".", c(table, rows[c("line", "sep")]))
      new_map(rows$columns[[1]], rows$columns[[2]], round(1e6 * place), cm = place)
    }))
  })
  map <- maps$cm %||% maps$mb
  at <- function(other, name) other[[name]][match(map$marker, other$marker)] %||% NA
  if (!is.null(map)) {
    new_map(map$marker, map$chromosome, at(maps$mb, "position"), cm = at(maps$cm, "cm"))
  }
}

# A cross may have a file for each chromosome. Hard calls are stored a marker at a time.
join_markers <- function(parts, file) {
  ids <- parts[[1]]$ids
  if (!all(vapply(parts, function(part) setequal(part$ids, ids), TRUE))) {
    abort_cubreed("ids", "The tables of {.file {file$path}} do not have the same individuals.",
      call = file$call
    )
  }
  gather <- function(join, field) do.call(join, lapply(parts, field))
  codes <- gather(c, function(part) part[ids, ]$codes)
  map <- gather(rbind, function(part) part$map)
  with_dropped(new_genotypes(codes, ids, map), gather(rbind, dropped))
}
