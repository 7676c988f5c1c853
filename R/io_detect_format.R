# Tells the format of a text file of genotypes from its first lines: by a signature if it has one.

detect_format <- function(file) {
  has_extension <- function(pattern) grepl(pattern, file$path, ignore.case = TRUE)
  if (has_extension("\\.tped(\\.gz)?$") && is.null(file$annotation)) abort_tped(file)
  signs <- c(
    vcf = begins(file, "#CHROM\\s+POS\\s.*\\sFILTER\\s+INFO") ||
      is_transposed_vcf(file$head$text) || has_extension("\\.vcf(\\.b?gz)?$"),
    illumina = begins(file, "\\[(Header|Data)\\]|.*[,;\\t]\"?Allele1 - "),
    hapmap = begins(file, ".*\\Walleles\\W+chrom\\W+pos\\W.*\\W(assembly|QCcode)\\W"),
    dart = any(vapply(dart_signatures, begins, TRUE, file = file)),
    raw = begins(file, "#?(FID\\W+)?IID\\W+PAT\\W+MAT\\W"),
    ped = has_extension("\\.ped(\\.gz)?$"), rqtl2 = has_extension("\\.(ya?ml|json)$"),
    axiom = is_axiom(file), kasp = is_kasp(file), tassel = begins(file, "<(Numeric|Marker)>"),
    flapjack = begins(file, flapjack_header), qmsim = begins(file, qmsim_header)
  )
  if (any(signs)) {
    return(names(which.max(signs)))
  }
  is_rqtl <- is.null(file$annotation) && !is.null(rqtl_signature(file))
  if (is_rqtl) "rqtl" else detect_plain_format(file)
}

abort_tped <- function(file) {
  abort_cubreed("file", c(
    "{.file {file$path}} is PLINK's transposed text, with two columns for each individual.",
    i = "Convert it with {.code plink --tfile PREFIX --make-bed}, and read the .bed."
  ), call = file$call)
}

# Those that have no mark of their own are told by their values.
detect_plain_format <- function(file) {
  if (length(unlist(file[setdiff(format_options$table, "na")])) > 0) {
    return("table")
  }
  lines <- trim_blanks(file$head$text)
  words <- lapply(strsplit(lines, "[ \t]+"), utils::head, 500)
  first <- vapply(words, `[`, "", 1)
  values <- suppressWarnings(as.numeric(unlist(lapply(words[-1], `[`, -1))))
  signs <- c(
    blupf90 = grepl("^[^\\s,;]+\\s+([0-5]{4,}|(\\d\\.\\d+){2}[\\d.]*)$", lines[[1]], perl = TRUE),
    alphagenes = looks_like_alphagenes(first, words[[1]][-1]) && !may_be_alleles(values) &&
      !are_like(first, marker_pattern) && !any(first %in% file$map$marker),
    gensel = all(
      looks_like_gensel(values), genotype_separator(lines[[1]]) %in% c(" ", "\t"),
      !has_word(first[[1]], "markers?"), !are_like(first[-1], marker_pattern),
      !has_word(words[[1]][-1], individual_notes), !any(first[-1] %in% file$map$marker)
    )
  )
  signs[["gensel"]] <- signs[["gensel"]] && !has_markers_spread(cell_matrix(words[-1], 500)[, -1])
  c(names(which(signs)), "table")[[1]]
}

# `calls` are those of the first line, where 1 and 2 alone may be the names of markers.
looks_like_alphagenes <- function(ids, calls) {
  all(
    length(calls) > 1, calls %in% c(0:2, 9), !identical(calls, c("1", "2")),
    !is_name_cell(ids[[1]]), !all(ids %in% c(0:2, 9))
  )
}

# Calls of -10, 0 and 10, or dosages that run from one to the other.
looks_like_gensel <- function(values) {
  values <- values[!is.na(values)]
  is_calls <- mean(values %in% c(-10, 0, 10)) > 0.9
  is_spread <- min(mean(values < -2), mean(values > 2)) > 0.05
  any(abs(values) == 10) && all(abs(values) <= 10) && (is_calls || is_spread)
}
