destination: _site

template:
  bootstrap: 5

navbar:
  structure:
    left: [intro, reference, articles]
    right: [search]

articles:
  - title: Breeding
    navbar: ~
    contents:
      [cubreed, batches, mixed-models, routine-evaluation, crossbreds, plants, trials, mapping]
  - title: Using cubreed
    navbar: Using cubreed
    contents: [asreml-blupf90, gensel-bglr, clusters, engines]

reference:
  - title: Overview
    contents: [cubreed-package, cuda_info]
  - title: Genotypes and records
    contents:
      - read_genotypes
      - as_genotypes
      - genotypes
      - filter_genotypes
      - rbind.cubreed_genotypes
      - check_parentage
      - check_sex
      - impute_genotypes
      - read_phenotypes
      - read_pedigree
      - as_pedigree
      - dropped
      - simulate_population
  - title: Fit a model
    contents: [fit_bayes, bayes_c, fit_blup, fit_gblup, legendre, extend_fit]
  - title: Read a fit
    contents:
      - breeding_values
      - covariances
      - metafounders
      - summary.cubreed_fit
      - fit_methods
      - gwas
      - marker_variances
      - anova.cubreed_fit
      - logLik.cubreed_fit
      - vcov.cubreed_fit
      - emmeans_support
      - window_variances
      - cross_validate
      - forward_validate
      - strip_fit
  - title: Predict
    contents: [predict.cubreed_fit, predict_crosses, selection_index]
  - title: Relationships and covariance
    contents:
      - grm
      - relationship_matrix
      - estimate_gamma
      - inbreeding
      - principal_components
      - covariance
  - title: Choose parents and matings
    contents:
      - plan_matings
      - select_parents
      - mating_frontier
      - age_classes
      - find_carriers
      - select_training
  - title: The genetic algorithm
    contents: [evolve, quadratic_problem]
  - title: Plots
    contents:
      - plot.cubreed_fit
      - plot.cubreed_gwas
      - plot.cubreed_plan
      - plot.cubreed_components
      - plot.cubreed_genotypes_summary
  - title: Write files
    contents: [write_report, write_plink, write_grm]
  - title: GenSel and the shell
    contents: [run_gensel, run_command]
