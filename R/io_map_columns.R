# The names that tables give to the columns of a map.

column_roles <- c(
  marker = "(marker|snp|rs|locus|variant|probeset)s?(id|name)?",
  chromosome = "chr|chrom|chromosome|lg|linkagegroup",
  position = "(chrom|physical)?pos(ition)?(bp)?|bp|mapinfo",
  allele = "counted|alt|allele", other_allele = "ref|otherallele",
  unused = "cm|strand|alleles|index"
)

plain_name <- function(x) {
  gsub("[^a-z0-9]", "", tolower(x))
}

# Each name's role, or NA. Beside a column of counted alleles, as in PLINK's .traw, ALT is the
# other.
roles_of <- function(names) {
  plain <- plain_name(names)
  role <- rep(NA_character_, length(names))
  for (name in names(column_roles)) role[grepl(
    sprintf("^(%s)$", column_roles[[name]]), plain
  )] <- name
  if ("counted" %in% plain) role[plain == "alt"] <- "other_allele"
  role
}

# Words in the longer names of a map's columns, such as UMD_chr and Position (Mb), surest first.
# BTA, SSC and the like are the chromosomes of cattle, pigs and other livestock.
map_words <- c(
  cm = "cm|centimorgans?|genetic|gen[ ._]?(pos|dist)",
  position = "[mk]bp?|bp|pos|position|location|coordinate",
  chromosome = "chr|chrom|chromosome|lg|bta|ssc|oar|gga|eca|chi"
)

# As roles_of(). A longer name takes a role only if no column has that role's plain name.
map_roles <- function(names) {
  role <- roles_of(names)
  role[plain_name(names) == "cm"] <- "cm"
  free <- is.na(role)
  for (name in names(map_words)) {
    found <- free & has_part(names, map_words[[name]])
    if (!name %in% role) role[found] <- name
    free <- free & !found
  }
  role
}

# Whether any word of each name is one of `words`. A capital can start a word, as in PosMb.
has_part <- function(names, words) {
  spaced <- gsub("(?<=[a-z]{2})(?=[A-Z][a-z]|cM)", " ", names, perl = TRUE)
  grepl(sprintf("(?i)(?<![a-z])(pos|position)?(%s)(?![a-z])", words), spaced, perl = TRUE)
}

# The columns that may name the markers, best first. Illumina's maps have a Name, and a column SNP
# of alleles.
marker_columns <- function(names, roles) {
  c(
    which(has_word(names, "name")), which(roles %in% "marker"), which(has_word(names, "id")),
    which(seq_along(names) == 1 & is.na(roles))
  )
}
