# GenSel's result files. `run` is the list that run_gensel() makes.

gensel_extensions <- c("out", "mrkRes", "ghatREL", "cgrRes", "winQTL", "posteriors")

write_gensel_results <- function(run, stem, encoding, call) {
  tables <- list(
    mrkRes = gensel_marker_table(run), ghatREL = gensel_animal_table(run),
    cgrRes = gensel_fixed_table(run$fit),
    winQTL = if (!is.null(run$windows)) gensel_window_table(run$windows)
  )
  texts <- c(list(out = gensel_summary(run)), lapply(Filter(Negate(is.null), tables), spaced_lines))
  writers <- lapply(texts, lines_writer, encoding)
  if (run$job$plotPosteriors) {
    writers$posteriors <- function(path) {
      ggplot2::ggsave(path, plot(run$fit, "traces"), "pdf", width = 9, height = 6)
    }
  }
  paths_of <- function(number) {
    paths <- paste0(
      stem, ".", gensel_extensions, number, ifelse(gensel_extensions == "posteriors", ".pdf", "")
    )
    rlang::set_names(paths, gensel_extensions)
  }
  # A folder can be made only once, so it holds the number against a job that ends at the same time.
  number <- 0
  repeat {
    lock <- paste0(stem, ".writing", number <- number + 1)
    check_writable(paste0(stem, ".writing"), 0, call, "folder")
    if (!dir.create(lock, showWarnings = FALSE) && file.exists(lock)) next
    if (!any(file.exists(paths_of(number)))) break
    unlink(lock, recursive = TRUE, expand = FALSE)
  }
  on.exit(unlink(lock, recursive = TRUE, expand = FALSE))
  write_together(
    paths_of(number)[names(writers)], sum(nchar(unlist(texts), "bytes")), writers, call
  )
}

spaced_lines <- function(table) {
  as_text <- function(x) {
    if (!is.double(x)) {
      return(x)
    }
    sprintf(ifelse((x == round(x)) %in% TRUE, "%.15g", "%.8g"), replace(x, is.nan(x), NA))
  }
  c(paste(names(table), collapse = " "), do.call(paste, unname(lapply(table, as_text))))
}

place_text <- function(chromosome, position) {
  ifelse(is.na(chromosome) | is.na(position), NA, sprintf("%s_%.15g", chromosome, position))
}

gensel_marker_table <- function(run) {
  markers <- marker_effects(run$fit)
  draws <- length(run$fit$traits[[1]]$traces$genetic)
  included <- markers$inclusion * draws
  mean <- markers$effect / markers$inclusion
  squares <- (draws - 1) * markers$sd^2 + draws * markers$effect^2 - included * mean^2
  sd <- ifelse(included > 1.5, sqrt(pmax(0, squares) / pmax(included - 1, 1)), NA)
  window <- rep(NA, nrow(markers))
  if (!is.null(run$windows)) {
    ordered <- suppressMessages(markers_in_windows(run$fit$map, !run$job$windowBV))
    window[ordered] <- rep(run$windows$window, run$windows$markers)
  }
  list(
    marker = markers$marker, Effect = markers$effect, EffectVar = NA, ModelFreq = markers$inclusion,
    WindowFreq = NA, GeneFreq = markers$frequency,
    GenVar = 2 * markers$frequency * (1 - markers$frequency) * markers$effect^2,
    EffectDelta1 = mean,
    SDDelta1 = sd, "t-like" = abs(mean) / sd, shrink = NA,
    "map-posn" = place_text(markers$chromosome, markers$position), Window = window
  )
}

gensel_animal_table <- function(run) {
  cells <- run$train$cells[sort(run$fit$training$records[[1]]$row), ]
  if (!is.null(run$test)) {
    test <- run$test$cells[run$test$cells[[1]] %in% breeding_values(run$fit)$id, ]
    names(test)[1:2] <- names(cells)[1:2]
    cells <- data.table::rbindlist(list(cells, test), fill = TRUE)
  }
  values <- breeding_values(run$fit)
  values <- values[match(cells[[1]], values$id), ]
  c(list(Animal = cells[[1]], gHat = values$gebv), as.list(cells)[-1], list(
    "meanBias#" = NA, "PEV=Var(g/y)#" = values$pev,
    "R^2#" = 1 - values$pev / glance(run$fit)$genetic
  ))
}

gensel_fixed_table <- function(fit) {
  effects <- fixed_effects(fit)
  list(
    Effect = chartr(" ", "_", gsub("`", "", effects$term)), Mean = effects$estimate, SD = effects$sd
  )
}

gensel_window_table <- function(windows) {
  windows <- windows[order(-windows$share), ]
  list(
    Window = windows$window, start = windows$first_marker, end = windows$last_marker,
    "#SNPs" = windows$markers, "%Var" = 100 * windows$share,
    "Cum%Var" = 100 * cumsum(windows$share),
    "p>0" = windows$inclusion, "p>Average" = windows$above_average,
    map_pos0 = place_text(windows$chromosome, windows$start),
    map_posn = place_text(windows$chromosome, windows$end),
    chr_Mb = place_text(windows$chromosome, windows$start %/% 1e6), "var(ghat)" = NA, corr = NA,
    regr = NA
  )
}

gensel_summary <- function(run) {
  shown <- function(x) {
    if (is.logical(x)) x <- c("no", "yes")[[x + 1]]
    if (is.character(x)) x else format(x, scientific = FALSE)
  }
  c(
    sprintf("A GenSel job, run by cubreed %s in %.1f s", run$fit$settings$version, run$seconds), "",
    "Options", paste("", format(names(run$job)), vapply(run$job, shown, "")),
    if (length(run$idle) > 0) {
      c("", "Keywords with no effect", paste0(" ", names(run$idle), ": ", run$idle))
    },
    "", utils::capture.output(print(run$fit)),
    if (!is.null(run$test)) c("", gensel_test_lines(run)), "",
    "These columns are NA, as their definition in GenSel is not known:",
    " EffectVar, WindowFreq, shrink, meanBias#, var(ghat), corr and regr."
  )
}

gensel_test_lines <- function(run) {
  values <- breeding_values(run$fit)
  test <- run$test$data
  pairs <- stats::na.omit(data.frame(
    id = test[[1]], gebv = values$gebv[match(test[[1]], values$id)], observed = test[[2]]
  ))
  figures <- weighted_score(pairs$gebv, pairs$observed, rep(1, nrow(pairs)), pairs$id)
  c(
    sprintf(
      "Test records: %d, of which %d have genotypes and a trait", nrow(test), nrow(pairs)
    ),
    sprintf(
      "Their trait against gHat, with no fixed effects: correlation %.4f, slope %.4f",
      figures$correlation, figures$slope
    )
  )
}
