#' Read genotypes from a file
#'
#' Reads the common formats of SNP data straight into [packed genotypes][genotypes], and records the
#' allele that each marker counts. Text files may be gzipped, and have any line ending.
#'
#' @section Formats:
#' The format is told from a signature in the file's first lines, unless `format` names it.
#'
#' | `format` | Files | The counted allele |
#' |---|---|---|
#' | `"bed"` | PLINK .bed, .bim and .fam | the first in the .bim |
#' | `"pgen"` | PLINK 2 .pgen, .pvar and .psam | ALT |
#' | `"ped"` | PLINK .ped and .map | the last in the alphabet |
#' | `"raw"` | PLINK .raw | the one in the column's name |
#' | `"vcf"` | VCF, of any ploidy | ALT |
#' | `"hapmap"` | HapMap, with one letter a call or several | the second in `alleles` |
#' | `"illumina"` | FinalReport, long or matrix | B, or the last in the alphabet |
#' | `"dart"` | DArT SNPs, in one row or two | the SNP allele |
#' | | SilicoDArT | presence |
#' | | DArTag doses | REF |
#' | `"axiom"` | Axiom exports: AB codes, numbers or bases | B, or the last in the alphabet |
#' | `"kasp"` | KASP from LGC or Intertek, long or grid | the last in the alphabet |
#' | `"flapjack"` | Flapjack genotypes | the last in the alphabet |
#' | `"tassel"` | TASSEL's numeric genotypes, from 0 to 1 | not named: the one at 1 |
#' | `"rqtl"` | R/qtl's csv, csvs, csvr and csvsr | the second parent's |
#' | `"rqtl2"` | R/qtl2's control file, in YAML or JSON | the second parent's |
#' | `"qmsim"` | QMSim's markers, as alleles or digits | 2 |
#' | `"blupf90"` | an ID and a string of digits, with 5 missing | not named |
#' | `"alphagenes"` | an ID and counts, with 9 missing | not named |
#' | `"gensel"` | a header, and -10, 0 and 10 | not named: the one at 10 |
#' | `"table"` | any other table of numbers or letters | see below |
#'
#' An option that does not apply to the format is an error.
#'
#' In a VCF, a marker with no ID is named as in `1:2500`, an allele `N` is unknown, FILTER is not
#' applied, and a haploid call among diploids counts as a homozygote, as in PLINK. Where a HapMap
#' file's `alleles` disagree with its calls, the calls are followed, with a message; if its calls
#' are numbers, they count no named allele. A message says which of DArT's reports was read.
#' DArTag's clone names are taken from the row above the header. SilicoDArT is read as haploid.
#' Files with no marker names take those of `map`, in its order, or else are named by their places
#' or as `marker_1` and so on; such markers match only those of a file that has as many.
#'
#' @section Axiom, KASP and crosses:
#' In an Axiom export, `Chr_id` and `Start` give the map. `NoCall`, `OTV`, `ZeroCN` and their
#' numbers are missing, and a haploid's call is a homozygote. Samples keep their whole column names.
#'
#' In KASP results, `-` is a deletion, and `?`, `Uncallable` and the like are missing. Wells with no
#' template (`NTC`) are passed over. In a long file, repeats of a sample are merged, and a call is
#' missing where they disagree or have no line.
#'
#' A cross may have any two letters for its parents, with `H` or both letters for a heterozygote.
#' The parent that is later in the alphabet is counted. Partial calls (`C`, `D`, `not AA`) are
#' missing. R/qtl's numbers 1, 2 and 3 become 0, 1 and 2. With no 3, give `coding = "0/1"` for
#' inbred lines or `"0/1/2"` for a backcross. R/qtl's IDs are its phenotype `id`; other phenotypes
#' are passed over. R/qtl2's control file needs the yaml package, and gives the codes and both maps;
#' its tables also read alone.
#'
#' @section PLINK and VCF:
#' Families, parents and sexes are kept as `$pedigree`, and a third column of the .bim or .map as
#' `$map$cm`, in centimorgans, unless it is all zeros. A line that starts with `#` is a comment, and
#' a negative position excludes its marker. In a .ped, `0` and `.` are missing, and a line may have
#' only an ID before its calls, as from Axiom. `map` is matched by name to its own .map, and names
#' its columns in order if it has none. A .pvar.zst must be unpacked first, and a .tped converted to
#' a .bed.
#'
#' Rows of a VCF or .pvar that share a name and a place get their alleles added, as in
#' `1:2500:A:G`. Where a sample has no dosage, its call is used. A haploid's dosage is scaled as its
#' call is, unless any is over 1, which shows that the file's are scaled already. A dosage that
#' rounding has put up to 1% out of range is moved to the edge.
#'
#' @section Maps:
#' A table of places has a column each of markers and chromosomes, and one of positions in base
#' pairs, kb or Mb, one in cM, or both. The names give the units, as in `Position (Mb)` or `cM`, and
#' a message lists any column that is not used. A Flapjack map has no header; its positions are
#' taken as centimorgans unless one is above 10,000.
#'
#' @section Tables:
#' A table has names in its header and first columns, and may have a title above them. What the file
#' does not settle is an error, and a guess is a warning; both name the argument that settles it.
#'
#' **Direction.** Columns such as `chrom` and `pos`, the first cell (`marker`, `animal`), names such
#' as `rs123`, `map` and the alleles show whether the markers are in rows. Signs that conflict are
#' an error. One weak sign alone, such as a first cell `id`, is a guess; two give a message.
#'
#' **Annotation.** Columns before the calls are annotation if their names (`maf`, `sex`) or their
#' values show it, and those after the calls if their names do. A message lists them. Give
#' `annotation` where a column with another name has values that could be calls. A row such as
#' `Total` is passed over, with a message, only if its values are not calls or are the others' sums
#' or means.
#'
#' | `coding` | Calls | The counted allele |
#' |---|---|---|
#' | `"0/1/2"` | counts or dosages, from 0 to `ploidy` | `ALT`, if there is such a column |
#' | `"-1/0/1"`, `"-10/0/10"` | the same, centred | the same |
#' | `"0/1"` | inbred lines, where 1 is a homozygote | the same |
#' | `"GT"` | `0/0`, `0/1` and `1/1`, as in a VCF | the same |
#' | `"letters"` | `AG`, `A/G`, `AAAG`, `12` or IUPAC's `R` | `ALT`, B or the last in the alphabet |
#' | `"alleles"` | two columns for each call, such as `snp_1` and `snp_2` | the same |
#'
#' One letter is a homozygote, and `H` the heterozygote of the marker's own alleles, as in T3's GBS
#' calls. Letters may be in either case, unless the case tells the alleles apart, as in `Aa`. `NA`,
#' `.`, `-`, `NN`, `XX`, `NoCall` and an empty cell are missing, and so is `0` among letters.
#'
#' @section What is left out:
#' A marker with more than two alleles, or in a VCF without the `field`, is left out. A call that is
#' half missing, partial or of another ploidy is missing. A message counts these, and [dropped()]
#' lists them.
#'
#' @section Limits:
#' A line may be up to 256 MB long, and a file may have up to 100 million individuals and as many
#' markers. Reading takes up to twice the memory of the result, and stops if there is too little.
#'
#' Four individuals share each byte of a .bed, so a .fam that is a few lines short or long can still
#' fit its size. The spare bits of each marker usually show this, and it is an error. Most text
#' formats cannot show that whole lines are lost from their end. A file that was cut within its last
#' call is refused if what is left is spelled unlike the calls above it, or in a file of under 100
#' calls gives a warning. One that could be whole, such as `0.7` from `0.75` among dosages of varied
#' length, is not noticed.
#'
#' @param path The path of the file. A .bed or .pgen may be given without its extension.
#' @param format One of those in the table below.
#' @param individuals,markers,chromosomes Names of those to keep. The file must have them all.
#' @param map The markers' places: a data frame as for [as_genotypes()], or the path of a PLINK
#'   .map, .bim or .pvar, a Flapjack map, or a table with columns such as `marker`, `chrom`, `pos`,
#'   `ref` and `alt`. Its alleles are used where the file does not say which is counted.
#' @param ids The IDs of all the file's individuals, in its order, if it has none or repeats them.
#' @param markers_in `"rows"` or `"columns"`.
#' @param coding How the calls of a table or a HapMap file are written: see Tables, below.
#' @param ploidy By default that of the calls in the first lines, or 2 for a table of numbers.
#' @param na Further codes for a missing call in a text file, such as 9 or -1.
#' @param field `"GT"` for calls or `"DS"` for dosages. By default a VCF's calls, if its first
#'   lines have them, and a .pgen's dosages, if it has any.
#' @param strand Which alleles of a long FinalReport to read: `"AB"`, `"Top"`, `"Forward"`, `"Plus"`
#'   or `"Design"`. By default the first of those that it has.
#' @param header Whether a table has a header.
#' @param annotation The numbers of all the columns of a table that hold no calls, with that of the
#'   names; 0 if there is none.
#' @param sep,skip As in [read_phenotypes()].
#' @param dec The decimal mark of positions, as in [read_phenotypes()].
#' @param family_sep If given, each ID is the family ID, this text and the individual ID. By default
#'   it is the individual ID alone, which must then be unique.
#' @param trust_fam Whether to accept the .fam although the spare bits of the .bed speak against it.
#' @param encoding The encoding of the text, as named by [iconvlist()].
#' @param phase Whether to keep the phase of the diploid calls of a VCF or .pgen, which doubles
#'   their size. [as.matrix()][genotypes] then gives either haplotype.
#' @inheritParams fit_bayes
#' @returns [Packed genotypes][genotypes], in the order of the file.
#' @export
#' @examples
#' bed <- system.file("extdata", "herd.bed", package = "cubreed")
#' read_genotypes(bed, chromosomes = 1:2)
#'
#' path <- tempfile(fileext = ".csv")
#' writeLines(c("marker,chrom,pos,007,008", "snp1,1,500,AG,GG", "snp2,1,900,CC,--"), path)
#' read_genotypes(path)$map
#' unlink(path)
read_genotypes <- function(path, format = NULL, ..., individuals = NULL, markers = NULL,
                           chromosomes = NULL, map = NULL, ids = NULL, markers_in = NULL,
                           coding = NULL, ploidy = NULL, na = NULL, field = NULL, strand = NULL,
                           header = NULL, annotation = NULL, sep = NULL, dec = NULL, skip = NULL,
                           family_sep = NULL, trust_fam = FALSE, encoding = "UTF-8",
                           threads = NULL, progress = TRUE, phase = FALSE) {
  check_no_dots(...)
  check_string(path)
  if (!is.null(format)) check_choice(format, names(format_options))
  if (!is.null(dec)) check_choice(dec, c(".", ","))
  check_flag(trust_fam)
  check_phase(phase, field)
  check_flag(progress)
  options <- list(
    ids = ids, markers_in = markers_in, coding = coding, ploidy = ploidy, na = na, field = field,
    strand = strand, header = header, annotation = annotation, sep = sep, skip = skip,
    family_sep = family_sep, trust_fam = if (trust_fam) TRUE, phase = if (phase) TRUE
  )
  check_reader_options(options)
  call <- environment()
  wanted <- list(individuals = individuals, markers = markers, chromosomes = chromosomes)
  wanted <- Map(function(x, arg) if (!is.null(x)) as_ids(x, arg, call), wanted, names(wanted))
  report <- progress_bar(if (progress) "Reading")
  file <- c(options, wanted, list(
    path = path, call = call, dec = dec, encoding = encoding, progress = report,
    map = read_map(map, dec, encoding, call), threads = resolve_threads(threads)
  ))
  format <- format %||% if (names_bed(path)) "bed" else if (names_pgen(path)) "pgen"
  if (!isTRUE(format %in% c("bed", "pgen"))) file <- open_genotypes(file, call)
  format <- format %||% detect_format(file)
  check_options_apply(options, format, file)
  genotypes <- get(paste0("read_", format), mode = "function")(file)
  report_dropped(genotypes$dropped, cli::format_inline("{.file {path}}"))
  genotypes
}

table_options <- c(
  "markers_in", "coding", "ploidy", "ids", "header", "annotation", "sep", "skip", "na"
)

# Each format has a reader, such as read_vcf(), and takes these options.
format_options <- list(
  bed = c("family_sep", "trust_fam"), ped = c("family_sep", "na"), raw = c("family_sep", "na"),
  pgen = c("family_sep", "field", "phase"), vcf = c("field", "ploidy", "ids", "na", "phase"),
  hapmap = c("coding", "ploidy", "ids", "na"),
  illumina = c("strand", "ids", "na"), dart = c("ploidy", "ids", "na"), blupf90 = "na",
  alphagenes = "na", gensel = "na",
  kasp = setdiff(table_options, "coding"), axiom = table_options, tassel = table_options,
  flapjack = table_options,
  rqtl = setdiff(table_options, "annotation"), qmsim = c("markers_in", "ids", "na"),
  rqtl2 = c("ids", "na"), table = table_options
)

check_reader_options <- function(options, call = caller_env()) {
  choices <- list(
    markers_in = c("rows", "columns"), field = c("GT", "DS"), strand = illumina_strands,
    coding = table_codings
  )
  given <- Filter(Negate(is.null), options)
  for (name in intersect(names(given), names(choices))) {
    check_choice(given[[name]], choices[[name]], name, call)
  }
  if (!is.null(options$ploidy)) check_count(options$ploidy, max = 32, arg = "ploidy", call = call)
  if (!is.null(options$family_sep)) check_string(options$family_sep, "family_sep", call)
  if (!is.null(options$header)) check_flag(options$header, "header", call)
  for (column in options$annotation) check_count(column, min = 0, arg = "annotation", call = call)
  if (!is.null(options$ids)) as_ids(options$ids, "`ids`", call)
  check_table_options(NULL, options$sep, NULL, options$na, NULL, options$skip, NULL, call)
}

check_options_apply <- function(options, format, file, used = format_options[[format]]) {
  unused <- setdiff(names(Filter(Negate(is.null), options)), used)
  if (length(unused) > 0) {
    abort_cubreed("argument", c(
      "{.arg {unused}} {?does/do} not apply to {.file {file$path}}, whose format is {.val
       {format}}.",
      i = "Leave {cli::qty(unused)}{?it/them} out, or give another {.arg format}."
    ), call = file$call)
  }
}

check_markers_in <- function(in_rows, file) {
  way <- if (in_rows) "rows" else "columns"
  if (any(file$markers_in != way)) {
    abort_cubreed("argument", c(
      "By its format, {.file {file$path}} has its markers in {way}.",
      i = "Leave out {.arg markers_in}, or give {.code format = \"table\"}."
    ), call = file$call)
  }
}
