# What write_report() puts on the page of each kind of result.

# For each class: its page's title, and the function that makes its parts.
report_kinds <- function() {
  quality <- "Quality of the genotypes"
  list(
    cubreed_genotypes = list(quality, genotypes_page),
    cubreed_genotypes_summary = list(quality, quality_page),
    cubreed_fit = list("Genetic evaluation", fit_page),
    cubreed_validation = list("Cross-validation", validation_page),
    cubreed_forward_validation = list("Forward validation", forward_page),
    cubreed_gwas = list("Tests of markers", gwas_page),
    cubreed_plan = list("Breeding plan", plan_page),
    data.frame = list("List", html_table)
  )
}

report_kind <- function(x) {
  kinds <- report_kinds()
  known <- intersect(class(x), names(kinds))
  if (length(known) > 0) rlang::set_names(kinds[[known[[1]]]], c("title", "page"))
}

# A table in a list takes its name there as its heading.
report_parts <- function(results, digits) {
  unname(Map(function(x, name) {
    parts <- report_kind(x)$page(x, digits)
    if (nzchar(name)) html_section(name, parts %||% htmltools::tags$p("None.")) else parts
  }, results, rlang::names2(results)))
}

genotypes_page <- function(x, digits) {
  list(quality_page(summary(x), digits), dropped_section(dropped(x), digits))
}

quality_page <- function(x, digits) {
  lowest <- function(table) {
    table[utils::head(order(table$call_rate), min(20, sum(table$call_rate < 1))), ]
  }
  quartiles <- quality_quartiles(x)
  list(
    html_lines(describe_quality(x)),
    html_section("Markers and individuals",
      html_table(data.frame(figure = rownames(quartiles), quartiles, check.names = FALSE), digits),
      html_plot(plot(x), "How each figure is spread"),
      note = "A call rate is the share of the calls that were made. Heterozygosity is the share of
              those with both alleles."
    ),
    html_section("Samples that stand out",
      if (has_heterozygosity(x)) html_plot(plot(x, "individuals"), "Heterozygosity by call rate"),
      note = "A sample with few calls has failed, or is on a sparser chip. One far above the rest
              may be a mixture of two."
    ),
    html_section("Individuals with the fewest calls", html_table(lowest(x$individuals), digits)),
    html_section("Markers with the fewest calls", html_table(lowest(x$markers), digits))
  )
}

dropped_section <- function(dropped, digits) {
  if (NROW(dropped) > 0) {
    counts <- data.table::as.data.table(dropped[intersect(c("trait", "reason"), names(dropped))])
    table <- unique(counts)
    table$number <- tabulate(match(do.call(paste, counts), do.call(paste, table)))
    html_section("What was left out", html_table(table, digits))
  }
}

fit_page <- function(x, digits) {
  about <- summary(x, top = 30)
  x <- current_fit(x)
  table <- function(table) html_table(table, digits)
  rows <- ceiling(sqrt(max(1, length(unique(value_sets(x$tables$breeding_values))))))
  panels <- length(unique(value_sets(about$top_markers)))
  list(
    html_lines(c(sub("^<(.*?)>", "\\1:", about$description$heading), about$description$verdict)),
    html_section("Variances", table(in_own_digits(about$variance_components, digits)),
      note = "h2 is the heritability. sd is the uncertainty of each estimate, and lower to upper its
              95% interval."
    ),
    html_section("Heritabilities", if (adds_to_h2(about)) table(about$heritabilities)),
    html_section("Correlations", table(about$correlations)),
    html_section("The best individuals",
      if (has_rankings(x)) html_plot(plot(x, "rankings", top = 20), "Rankings", 1 + 3.5 * rows),
      table(about$top_individuals),
      note = "gebv is the estimated breeding value, and each bar its 95% interval. Reliability runs
              from 0, for no information, to 1."
    ),
    html_section("Markers",
      if (panels > 0) {
        html_plot(plot(x, "effects"), "Effects along the genome", 1 + 2 * min(5, panels))
      },
      table(about$top_markers[data.table::rowid(value_sets(about$top_markers)) <= 10, ])
    ),
    html_section("Fixed effects", table(utils::head(about$fixed_effects, 200)),
      note = if (nrow(about$fixed_effects) > 200) "These are the first 200."
    ),
    dropped_section(dropped(x), digits)
  )
}

# Variances and h2 share their columns, so each row is rounded by itself.
in_own_digits <- function(components, digits) {
  columns <- intersect(c("estimate", "sd", "lower", "upper", "mcse"), names(components))
  size <- pmax(abs(components$estimate), components$sd, na.rm = TRUE)
  decimals <- ifelse(size > 0, pmin(15, pmax(0, digits - 1 - floor(log10(size)))), 0)
  components[columns] <- lapply(components[columns], function(x) {
    as_figures(ifelse(is.na(x), NA, sprintf("%.*f", as.integer(decimals), x)))
  })
  components
}

# Whether a fit's summary has heritabilities that its variance components lack.
adds_to_h2 <- function(about) {
  h2 <- about$variance_components$estimate[about$variance_components$term == "h2"]
  !all(signif(c(about$heritabilities$estimate, h2), 6) %in% signif(h2, 6))
}

gwas_page <- function(x, digits) {
  panels <- length(unique(value_sets(x)))
  tests <- as.data.frame(x)[utils::head(order(x$p, na.last = NA), 30), ]
  tests <- with_p_values(tests, c("p", "p_joint"), digits)
  list(
    html_section("All the markers",
      html_table(with_p_values(summary(x), "threshold", digits), digits),
      html_plot(plot(x), "Manhattan plot", 1 + 2 * min(5, panels)),
      html_plot(plot(x, "qq"), "QQ plot"),
      note = "An inflation well above 1 means that the p-values are too small."
    ),
    html_section("The 30 smallest p-values", html_table(tests, digits))
  )
}

with_p_values <- function(table, columns, digits) {
  columns <- intersect(columns, names(table))
  table[columns] <- lapply(table[columns], function(p) {
    as_figures(ifelse(is.na(p), NA, sprintf("%.*g", as.integer(digits), p)))
  })
  table
}

validation_page <- function(x, digits) {
  list(
    html_lines(describe_folds(x)),
    html_section("How well records were predicted",
      html_table(x$summary, digits), html_plot(plot(x), "Records against their predictions", 5),
      note = "Each record was predicted from the other folds. Predictive ability is the correlation
              of the two, and se its standard error. A slope under 1 means that the predictions are
              spread too widely."
    ),
    html_section("By group", html_table(x[["groups"]], digits)),
    html_section("By fold", html_table(x$folds, digits))
  )
}

forward_page <- function(x, digits) {
  html_section("Breeding values before and after the later records",
    html_table(x, digits),
    if (!is.null(attr(x, "values"))) html_plot(plot(x), "Later values against earlier ones", 5),
    note = "A sound evaluation has a bias of 0 and a dispersion of 1, within about two standard
            errors (se). Accuracy is that of the earlier values."
  )
}

plan_page <- function(x, digits) {
  height <- function(rows) 1.8 + 0.17 * min(rows, most_named)
  list(
    html_lines(describe_plan(x, digits)),
    html_section("Carriers of defects", html_table(x[["carriers"]], digits),
      note = "The carriers' share of the candidates, and of the parents' genes. No two carriers of
              one defect are mated."
    ),
    html_section("Parents",
      html_plot(plot(x, "contributions"), "The most used parents", height(nrow(x$contributions))),
      html_table(x$contributions, digits),
      note = "A contribution is a parent's share of the next generation's genes. Coancestry is how
              related the parents are, on average, and becomes the inbreeding of later generations."
    ),
    if (!is.null(x$matings)) {
      html_section(if (has_sexes(x)) "Matings" else "Crosses",
        html_plot(plot(x), "The matings of each parent", height(length(unique(x$matings$sire)))),
        html_table(farm_list(x), digits),
        note = "Merit and inbreeding are those expected of the progeny."
      )
    }
  )
}
