# The `pedigree` of genotypes: what a .fam, .psam, .ped or .raw says of each individual. It is a
# data frame in the order of the IDs, with NA for what is not known, or NULL if nothing is.

pedigree_details <- c("sire", "dam", "sex", "family")

new_genotype_pedigree <- function(id, sire, dam, sex, family) {
  details <- lapply(list(sire = sire, dam = dam, sex = sex, family = family), as.character)
  if (!all(is.na(unlist(details, use.names = FALSE)))) list2DF(c(list(id = id), details))
}

# With a row for each individual, even if nothing is known.
pedigree_of <- function(genotypes) {
  unknown <- rlang::rep_named(pedigree_details, list(rep(NA_character_, length(genotypes$ids))))
  list2DF(c(list(id = genotypes$ids), (genotypes$pedigree %||% unknown)[pedigree_details]))
}

# The attribute `families` of a relationship matrix: each family by its individual's ID, or NULL.
named_families <- function(genotypes) {
  family <- genotypes$pedigree$family
  if (!all(is.na(family))) stats::setNames(family, genotypes$ids)
}

pedigree_rows <- function(pedigree, rows) {
  do.call(new_genotype_pedigree, lapply(pedigree, `[`, rows))
}

stack_pedigrees <- function(batches) {
  pedigree_rows(do.call(rbind, lapply(unname(batches), pedigree_of)), TRUE)
}

# Parents that are among the individuals take their new IDs too.
renamed_pedigree <- function(genotypes, ids) {
  rename <- function(parent) {
    at <- match(parent, genotypes$ids)
    ifelse(is.na(at), parent, ids[at])
  }
  old <- pedigree_of(genotypes)
  new_genotype_pedigree(ids, rename(old$sire), rename(old$dam), old$sex, old$family)
}

# From PLINK's `columns`, of which only IID must be there. A parent's ID is one within its
# offspring's family, so `family_sep` joins the family to it too. The result is never NULL.
plink_pedigree <- function(columns, family_sep) {
  column <- function(name) columns[[name]] %||% rep("0", length(columns$IID))
  in_family <- function(x) if (is.null(family_sep)) x else paste0(column("FID"), family_sep, x)
  unknown <- c("0", setdiff(c("NA", ".", "-9"), columns$IID))
  parent <- function(name) replace(in_family(column(name)), column(name) %in% unknown, NA)
  data.frame(
    id = in_family(columns$IID), sire = parent("PAT"), dam = parent("MAT"),
    sex = unname(sex_codes[tolower(column("SEX"))]),
    family = replace(column("FID"), column("FID") == "0", NA)
  )
}
