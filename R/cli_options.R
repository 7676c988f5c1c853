# Defines the shell's commands. Each option is a pair of strings: the placeholder for its value,
# which is N for a number and empty for a switch, and its help.
command_table <- function() {
  list(
    qc = list(
      about = "Check genotypes, parents and sexes, and impute.", run = command_qc,
      needs = c("genotypes", "out"),
      options = c(
        qc_options, genotype_options, filter_options, linking_options(), device_options[-1]
      )
    ),
    fit = list(
      about = "Estimate breeding values, marker effects and variances.", run = command_fit,
      needs = c("phenotypes", "formula", "out"),
      options = c(
        fit_options, mixed_options, row_options, blup_options, record_options, pedigree_options,
        genotype_options, filter_options, device_options
      )
    ),
    predict = list(
      about = "Predict other individuals from their genotypes, or new rows of records.",
      run = command_predict, needs = c("fit", "out"),
      options = c(
        predict_options, row_options, record_options[c("text", "missing")], genotype_options,
        pedigree_options, device_options
      )
    ),
    grm = list(
      about = "Write genomic relationships in GCTA's format.", run = command_grm,
      needs = c("genotypes", "out"),
      options = c(grm_options, genotype_options, filter_options, device_options)
    ),
    cross = list(
      about = "Predict the value or the usefulness of crosses.", run = command_cross,
      needs = c("fit", "genotypes", "out"),
      options = c(cross_options, genotype_options, linking_options(), device_options)
    ),
    mate = list(
      about = "Plan matings under a limit on coancestry.", run = command_mate,
      needs = c("candidates", "matings", "out"),
      options = c(mate_options, genotype_options, filter_options, linking_options(), device_options)
    ),
    gensel = list(
      about = "Run a GenSel job.", run = command_gensel, operand = "JOB.inp",
      options = c(device_options, list(
        folder = c("PATH", "Where to write. By default, the job's folder."),
        chains = c("N", "The number of chains. By default 1."), encoding = genotype_options$encoding
      ))
    )
  )
}

device_options <- list(
  device = c("NAME", "auto (the default), cpu, cuda, or a GPU by number as in cuda:2."),
  threads = c("N", "CPU threads. By default, all that are allowed."),
  quiet = c("", "Show only warnings and errors.")
)

genotype_options <- list(
  genotypes = c(
    "FILES", "In any format of read_genotypes(). Several batches are as in a.bed,b.vcf or '*.bed'."
  ),
  join = c("MARKERS", "Of several batches: shared, or all. To predict or impute, all by default."),
  regenotyped = c("BATCH", "For an individual in several: first, last, densest or merge."),
  strand = c("NAME", "For A/T and C/G markers from two sources: auto, same or unknown."),
  format = c("NAME", "Their format, if it is not told from the file."),
  map = c("FILE", "The markers' places and alleles."),
  "markers-in" = c("WHERE", "For a table: rows or columns."),
  coding = c("CODING", "For a table: 0/1/2, -1/0/1, 0/1, -10/0/10, letters, GT or alleles."),
  header = c("WHETHER", "For a table: TRUE if it has a header, or else FALSE."),
  annotation = c("COLUMNS", "For a table: the columns that hold no calls, as in 1:3,7."),
  dec = c("MARK", "The decimal mark of text files, if they do not show it."),
  ploidy = c("N", "The ploidy, if the file does not show it."),
  field = c("NAME", "For a VCF: GT or DS."),
  phase = c("", "For a VCF or a .pgen: keep the phase."),
  na = c("CODES", "Further codes for a missing call, with commas between."),
  "family-sep" = c("TEXT", "Join PLINK's family and individual IDs with this."),
  encoding = c("NAME", "The encoding of text files. By default UTF-8.")
)

filter_options <- list(
  "min-maf" = c("N", "Leave out markers with a rarer minor allele."),
  "min-call-rate" = c("N", "Leave out markers with a lower call rate."),
  "min-individual-call-rate" = c("N", "Leave out individuals with a lower call rate."),
  "min-hwe-p" = c("N", "Leave out markers with a lower Hardy-Weinberg p-value."),
  "max-heterozygosity" = c("N", "Leave out markers that are more often heterozygous."),
  "min-individual-heterozygosity" = c("N", "Leave out individuals that are less so."),
  "max-individual-heterozygosity" = c("N", "Leave out individuals that are more so."),
  autosomes = c("", "Leave out markers on X, Y, Z, W and the mitochondrion.")
)

record_options <- list(
  phenotypes = c("FILE", "Records, as delimited text or an Excel workbook."),
  id = c("NAME", "Their column of IDs. By default id, or else the first if one is needed."),
  text = c("COLUMNS", "Further columns to keep as text, with commas between."),
  sheet = c("NAME", "The workbook's sheet."),
  missing = c("CODES", "Further codes for a missing record, as in -9,-999."),
  weights = c("NAME", "The column of weights.")
)

fit_options <- list(
  formula = c("TEXT", "As in 'weight ~ sex + (1 | cage)'. Several have semicolons between."),
  out = c("PREFIX", "The start of the outputs' paths."),
  model = c("NAME", "BayesC (the default), BayesA, BayesB, BayesR, ridge, GBLUP or BLUP."),
  "prob-zero" = c(
    "N", "In BayesB and BayesC, the chance of no effect. By default it is estimated."
  ),
  pleiotropy = c(
    "N", "In BayesC and BayesR, the chance that a QTL affects each correlated trait."
  ),
  "marker-sets" = c("FILE", "Sets that each have their own prior, in columns marker and set."),
  "genetic-variance" = c("N", "The prior mean of the genetic variance."),
  "residual-variance" = c("N", "The prior mean of the residual variance."),
  family = c("NAME", "gaussian, or threshold for classes."),
  dominance = c("", "Fit dominance effects too."),
  iterations = c("N", "Each chain's length, or the most rounds of REML. By default, to converge."),
  "burn-in" = c("N", "The iterations to discard."),
  thin = c("N", "Use every N-th iteration."),
  chains = c("N", "The number of chains. By default 4."),
  sweep = c("NAME", "sparse, or full to visit every marker in every iteration."),
  checkpoint = c("FOLDER", "Save the chains or the solver here, and resume from here."),
  "checkpoint-seconds" = c("N", "The time between saves. By default 600."),
  base = c("WHO", "Those whose mean value is zero: a file of IDs, or as in year=2015,sex=F."),
  "by-trait" = c("", "Write the breeding values of each trait to a file of its own."),
  folds = c("FOLDS", "Cross-validate, in this many folds or by this column of the records."),
  split = c("WHAT", "What the folds divide: individuals (the default) or records."),
  report = c("", "Write a web page of the fit."),
  seed = c("N", "The seed.")
)

mixed_options <- list(
  correlated = c("", "Fit the traits together."),
  variances = c(
    "VALUES", "Known ones: a .covariances.csv, a .fit.rds, or as in 'genetic(id)=4,residual=6'."
  ),
  "residual-by" = c("NAME", "The column whose levels each have a residual variance."),
  related = c("FILES", "The matrices for related(), as in K=kinship.txt,D=other.grm.bin."),
  polygenic = c("N", "In single-step, the share that markers do not explain. By default 0.05."),
  "no-align" = c("", "In single-step, leave out the covariate (J).")
)

blup_options <- list(
  solver = c(
    "NAME", "auto (the default), exact or iterative. This and the options down to --gwas need BLUP."
  ),
  start = c("VALUES", "Where REML starts, as for --variances. A .fit.rds starts the solver too."),
  tolerance = c("N", "The relative residual at which the iterative solver stops."),
  focal = c("WHO", "Validate forward on these individuals, chosen as for --base."),
  "leave-out" = c("RECORDS", "Further records that this validation leaves out, as in year=2021:."),
  "marker-weights" = c("FILE", "The markers' relative variances, in columns marker and weight."),
  "no-reliability" = c("", "Do not work out the errors of the effects, or the Wald tests."),
  gwas = c("", "Test each marker.")
)

row_options <- list(
  newdata = c("FILE", "A table of rows to predict, with the columns of the formula."),
  without = c("TERMS", "Terms to leave out of those predictions, with commas between.")
)

pedigree_options <- list(
  pedigree = c("FILE", "A pedigree, as read_pedigree() takes it."),
  groups = c("LABELS", "Its groups of unknown parents, with commas between."),
  metafounders = c(
    "GAMMA", "In BLUP, make those metafounders: 'estimate', or an earlier .gamma.csv or .fit.rds."
  ),
  unknown = c("CODES", "Its codes for an unknown parent, in place of 0."),
  cut = c("", "Cut the links that cannot be true, rather than stop."),
  "pedigree-layout" = c(
    "PAIRS", "Its id, sire, dam, sex, born, header, sheet or skip, as in id=calf,dam=3,sex=FALSE."
  )
)

# Those for a pedigree that only links individuals.
linking_options <- function() {
  pedigree_options[names(pedigree_options) != "metafounders"]
}

qc_options <- list(
  out = c("PREFIX", "The start of the outputs' paths."),
  "error-rate" = c(
    "N", "For parentage, the chance that a call is wrong. By default it is estimated."
  ),
  search = c("WHOSE", "The parents to look for: wrong (the default), all or none."),
  selfed = c("", "The offspring are inbred lines."),
  "sex-chromosome" = c("NAME", "The name of X in the map, if it is a number."),
  write = c("", "Write the genotypes that pass the filters."),
  impute = c("", "Impute those with Beagle, and write them."),
  reference = c("FILE", "Impute them up to the markers of these genotypes."),
  beagle = c("FILE", "The program, or its .jar."),
  "cm-per-mb" = c("N", "The centimorgans in a megabase, in place of a genetic map."),
  seed = c("N", "The seed.")
)

cross_options <- list(
  fit = c("FILE", "The .fit.rds that cubreed fit wrote."),
  out = c("FILE", "The CSV file to write."),
  parents = c("FILE", "The IDs to cross. By default, all the genotyped."),
  mates = c("FILE", "The IDs to cross them with. By default, each other."),
  progeny = c("KIND", "For the variance and the usefulness: dh, ril, f2 or outbred."),
  selected = c("N", "The share of each cross that will be kept. By default 0.05."),
  "cm-per-mb" = qc_options[["cm-per-mb"]],
  index = c("WEIGHTS", "Weights of traits or their components, as in weight:dam=2,fat=-1."),
  component = c("NAME", "The environment or other component, or weights, as in envA=1,envB=1."),
  top = c("N", "Write only so many of the best.")
)

predict_options <- list(
  fit = c("FILE", "The .fit.rds that cubreed fit wrote."),
  out = c("FILE", "The CSV file to write."),
  mates = c("FILE", "Genotypes of the breed that they will be crossed with."),
  "no-reliability" = c("", "Do not work out the errors of the breeding values.")
)

grm_options <- list(
  out = c("PREFIX", "The start of the outputs' paths."),
  method = c("NAME", "vanraden (the default), standardised or dominance."),
  pairwise = c("", "Relate each pair over the markers that both have, as for mixed chips.")
)

mate_options <- list(
  candidates = c("FILE", "A table of id, merit and any sex, min_matings and max_matings."),
  matings = c("N", "The number of matings."),
  out = c("PREFIX", "The start of the outputs' paths."),
  grm = c("PREFIX", "Relationships in GCTA's format, in place of --genotypes."),
  pairwise = c("", "Relationships are, or are to be, over the markers that each pair has."),
  among = c("WHO", "Those who may breed, as a file of IDs or conditions such as born=2025."),
  details = c("FILE", "A table of the candidates' sex or limits, by id. A .fam's sexes need none."),
  plants = c("", "The candidates have no sex, and can be either parent."),
  merit = c("NAME", "The column of merit. By default gebv, or in --crosses usefulness or value."),
  index = cross_options$index,
  crosses = c("FILE", "The pairs that may mate and their merit, from cubreed cross or predict."),
  pools = c("NAME", "For hybrids, the column that puts each candidate in one of two pools."),
  "delta-f" = c("N", "The limit on the rate of inbreeding, as in 0.01 for 1%."),
  "n-progeny" = c("N", "How many of the progeny will be candidates in their turn."),
  overlapping = c("", "Limit the coancestry of the whole population of --pedigree."),
  year = c("N", "Its last year of births that is complete."),
  per = c("TIME", "With that, what the rate is for: a generation (the default) or a year."),
  "max-coancestry" = c("N", "The limit on coancestry."),
  "max-sires" = c("N", "The most males to use."),
  "max-herd-sires" = c("N", "The most males for the females of one herd."),
  herd = c("NAME", "The column of herds. By default herd."),
  carriers = c("FILE", "Carriers, who never mate each other, in columns id and defect."),
  defects = c("MARKERS", "Or markers and their defects' alleles, as in snp12=A,snp40=T."),
  "max-carriers" = c("N", "The greatest contribution of each defect's carriers, as in 0.1."),
  "max-relationship" = c("N", "The most that mates may be related."),
  banned = c("FILE", "Pairs that must not mate, in two columns, with or without a header."),
  lists = c("", "Write a rounded list of the matings, or one for each herd."),
  report = c("", "Write a web page of the plan."),
  seconds = c("N", "A time limit for each search."),
  nodes = c("N", "The most nodes of branch and bound. By default 2e7."),
  seed = c("N", "The seed.")
)
