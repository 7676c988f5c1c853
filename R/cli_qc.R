# The shell's `qc` command. `options` is from parse_command().

command_qc <- function(options) {
  check_output(options$out, ".html")
  check_qc_options(options)
  pedigree <- if (!is.null(options[["pedigree"]])) {
    # A parent of the wrong sex is for the checks to find, and must not stop them.
    if (!grepl("\\bsex=", options[["pedigree_layout"]] %||% "")) {
      options$pedigree_layout <- paste(c(options[["pedigree_layout"]], "sex=FALSE"), collapse = ",")
    }
    pedigree_from(options, options$pedigree)
  }
  if (imputes(options)) options$join <- options[["join"]] %||% "all"
  # The figures are from before the filters of the joined batches, to show why anything failed.
  read <- unfiltered_batches(options)
  if (isTRUE(options[["write"]]) && !is_diploid_calls(read$genotypes)) {
    abort_usage("{.code --write} makes a .bed, which holds only hard calls of diploids. For these
                 genotypes, give the same filters to the commands that use them.")
  }
  quality <- with_options(summary, options, "threads", read$genotypes)
  show_result(quality, options)
  genotypes <- filtered_by(options, read$genotypes)
  checks <- c(
    parentage_outputs(genotypes, pedigree, options), sex_outputs(genotypes, pedigree, options)
  )
  faults <- failed_checks(checks)
  if (length(faults) > 0) unless_quiet(options, message(paste(names(faults), collapse = "\n")))
  tables <- c(quality, checks, list(dropped_genotypes = dropped(genotypes), batches = read$batches))
  page <- page_writer("Quality of the genotypes", function() {
    list(
      report_parts(c(list(quality), faults), 3),
      dropped_section(dropped(genotypes), 3)
    )
  })
  write_outputs(options$out, tables, list(html = page))
  if (imputes(options)) {
    genotypes <- imputed_by(options, genotypes)
    write_outputs(options$out, list(imputation = genotypes$imputation))
    options$write <- TRUE
  }
  if (isTRUE(options[["write"]])) write_plink(genotypes, paste0(options$out, ".clean"))
}

imputes <- function(options) {
  isTRUE(options[["impute"]]) || !is.null(options[["reference"]])
}

check_qc_options <- function(options) {
  check_option_choice(options, "search", c("wrong", "all", "none"))
  if (is.null(options[["pedigree"]])) {
    refuse_options(options, names(pedigree_options), "A check without --pedigree")
  }
  if (!imputes(options)) {
    refuse_options(options, c("beagle", "cm-per-mb", "seed"), "A check without --impute")
  }
}

# The rows of each of the `checks` that need attention, under a heading that counts them.
failed_checks <- function(checks) {
  faults <- lapply(checks, function(table) {
    table[table$compatible %in% FALSE | !is.na(table[["suggested"]] %||% NA), ]
  })
  headings <- c(parentage = "Wrong or newly found parents", sexes = "Wrong sexes")[names(checks)]
  rows <- function(tables) big_number(vapply(tables, nrow, 0L))
  rlang::set_names(faults, sprintf("%s: %s of %s", headings, rows(faults), rows(checks)))
}

# Without --pedigree, any parents that came with the genotypes are checked.
parentage_outputs <- function(genotypes, pedigree, options) {
  own <- pedigree_of(genotypes)
  has_links <- is_diploid_calls(genotypes) && any(c(own$sire, own$dam) %in% own$id)
  if (is.null(pedigree) && !has_links && is.null(options[["search"]])) {
    return(NULL)
  }
  pedigree <- pedigree %||% unless_quiet(options, as_pedigree(own, sex = FALSE, cut = TRUE))
  given <- c("error_rate", "search", "selfed", "threads")
  list(parentage = with_options(check_parentage, options, given, genotypes, pedigree))
}

sex_outputs <- function(genotypes, pedigree, options) {
  chromosome <- options[["sex_chromosome"]]
  has_one <- is_diploid_calls(genotypes) &&
    any(chromosome_kinds(genotypes$map$chromosome) %in% c("X", "Z"))
  if (is.null(chromosome) && !has_one) {
    return(NULL)
  }
  sexes <- if (!is.null(pedigree) && !is.null(pedigree_column(pedigree, "sex"))) {
    data.frame(id = pedigree$id, sex = pedigree_column(pedigree, "sex"))
  }
  list(
    sexes = with_options(check_sex, options, "threads", genotypes, sexes, chromosome = chromosome)
  )
}

imputed_by <- function(options, genotypes) {
  reference <- if (!is.null(options[["reference"]])) {
    with_options(read_genotypes, options, "threads", options$reference,
      phase = grepl("\\.(vcf(\\.b?gz)?|pgen)$", options$reference)
    )
  }
  given <- c("beagle", "cm_per_mb", "strand", "seed", "threads")
  with_options(impute_genotypes, options, given, genotypes, reference)
}
