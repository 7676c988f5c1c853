#' The age classes of a population with overlapping generations
#'
#' Where parents breed for several years, one year's progeny are only part of the population. This
#' gives each individual's weight in the population now and next year, for the `population` of
#' [plan_matings()] and [select_parents()].
#'
#' A *class* is the individuals of one sex and year of birth. Its weight is the share of a newborn's
#' genes that come from parents of that sex at that age or older, over the generation interval. So
#' it is what the class has yet to pass on, and is divided equally among its members. Next year each
#' class takes the weight of the next age, and the newborn take one over the interval.
#'
#' The parents' ages are those of the last `years` of births. Ages beyond which a sex has under 1%
#' of its offspring count as that age. Birth years can be any whole numbers from 1 that rise by one
#' for each round of matings, such as seasons.
#'
#' @param pedigree A [pedigree][as_pedigree] with sexes, and births as years or dates.
#' @param year The last year of births that is complete. The planned progeny are born in the next.
#'   By default, the pedigree's last.
#' @param ... Must be empty: give the options by name.
#' @param individuals The IDs of those who belong to the population, as one breed's do. By default,
#'   everyone. Keep those who have since died: their classes still count.
#' @param years How many years of births the parents' ages are taken from.
#' @returns A data frame with the `id`, `sex` and `age` of everyone who has a weight. Age is that at
#'   the planned births. `weight` adds up to 1, and `next_weight` to 1 less the newborn's share.
#' @references Meuwissen and Sonesson (1998). Maximizing the response of selection with a predefined
#'   rate of inbreeding: overlapping generations. *Journal of Animal Science* 76, 2575-2583.
#' @export
#' @examples
#' herd <- data.frame(id = 1:200, sex = c("M", "F"), born = rep(2011:2020, each = 20))
#' herd$sire <- c(rep(NA, 80), 2 * (21:140 %/% 2) + 1)
#' herd$dam <- c(rep(NA, 80), 2 * (0:119 %/% 2) + c(2, 42))
#' population <- age_classes(herd)
#' aggregate(cbind(weight, next_weight) ~ age + sex, population, sum)
#'
#' candidates <- transform(subset(herd, born > 2017), gebv = sin(id))
#' ids <- union(population$id, candidates$id)
#' related <- relationship_matrix(herd, individuals = ids, threads = 2)
#' plan_matings(candidates, related, 20,
#'   population = population, delta_f = 0.01, per = "year", seed = 1, threads = 2
#' )
age_classes <- function(pedigree, year = NULL, ..., individuals = NULL, years = 10) {
  check_no_dots(...)
  plain_arguments("year", "years")
  check_count(years)
  members <- aged_individuals(checked_pedigree(pedigree), individuals)
  year <- year %||% max(members$born[members$belongs], na.rm = TRUE)
  check_count(year)
  members$age <- year + 1 - members$born
  recent <- members[which(members$belongs & members$age >= 1 & members$age <= years), ]
  weights <- class_weights(list(M = recent$sire_age, F = recent$dam_age), year)
  members <- members[which(members$belongs & members$age >= 1 & members$age <= nrow(weights)), ]
  report_unclassed(members)
  members <- members[members$sex %in% c("M", "F"), c("id", "sex", "age")]
  class <- cbind(members$age, match(members$sex, c("M", "F")))
  sizes <- unclass(table(factor(members$age, seq_len(nrow(weights))), factor(class[, 2], 1:2)))
  check_class_sizes(sizes, weights, year)
  each <- function(weights, total) {
    own <- weights[class] / sizes[class]
    own * total / max(sum(own), .Machine$double.xmin)
  }
  members$weight <- each(weights, 1)
  members$next_weight <- each(rbind(weights[-1, ], 0), 1 - sum(weights[1, ]))
  data.frame(members[members$weight > 0, ], row.names = NULL)
}

# Everyone's `id`, `sex` and year of birth, their parents' ages then, and whether each `belongs`.
aged_individuals <- function(pedigree, individuals, call = caller_env()) {
  born <- birth_years(pedigree_column(pedigree, "born") %||% NA)
  sex <- pedigree_sexes(pedigree_column(pedigree, "sex") %||% NA)
  if (all(is.na(born)) || any(born != round(born), na.rm = TRUE) || all(is.na(sex))) {
    abort_cubreed("pedigree", "{.arg pedigree} needs a column {.field sex}, and a column
                               {.field born} with years or dates.", call = call)
  }
  individuals <- as_ids(individuals %||% pedigree$id, "`individuals`", call)
  unknown <- individuals[is.na(match_ids(individuals, pedigree$id))]
  if (length(unknown) > 0) {
    abort_cubreed("ids", "{.arg individuals} has {.val {some(unknown)}}, not in the pedigree.",
      call = call
    )
  }
  parents <- parent_rows(pedigree)
  sex[parents$sire[!is.na(parents$sire)]] <- "M"
  sex[parents$dam[!is.na(parents$dam)]] <- "F"
  data.frame(
    id = pedigree$id, sex = sex, born = born, belongs = !is.na(match_ids(pedigree$id, individuals)),
    sire_age = born - born[parents$sire], dam_age = born - born[parents$dam]
  )
}

# A row for each age and a column for each sex. `ages` are those of each sex's parents at births.
class_weights <- function(ages, year, call = caller_env()) {
  # A parent can be born in the same year as its offspring, but not after it.
  ages <- lapply(ages, function(x) pmax(1, x[which(x >= 0)]))
  if (any(lengths(ages) == 0)) {
    abort_cubreed("pedigree", c(
      "The ages of the parents are not known for the births up to {year}.",
      i = "Check {.arg year}, and that sires and dams have their own births."
    ), call = call)
  }
  oldest <- vapply(ages, stats::quantile, 0, 0.99, type = 1)
  older <- vapply(names(ages), function(sex) {
    rev(cumsum(rev(tabulate(pmin(ages[[sex]], oldest[[sex]]), max(oldest))))) / length(ages[[sex]])
  }, numeric(max(oldest)))
  matrix(older / sum(older), ncol = 2)
}

report_unclassed <- function(members) {
  unsexed <- sum(!members$sex %in% c("M", "F"))
  if (unsexed > 0) {
    inform_cubreed("pedigree", "{counted(unsexed, 'individual')} of unknown sex
                                {cli::qty(unsexed)}{?is/are} in no class.")
  }
}

# A class of a few individuals has a high coancestry, which would loosen the limit.
check_class_sizes <- function(sizes, weights, year, call = caller_env()) {
  if (sum(weights[sizes == 0]) > 0.5) {
    abort_cubreed("pedigree", c(
      "Most of the classes up to {year} have no one in them.", i = "Check {.arg year}."
    ), call = call)
  }
  usual <- rep(apply(sizes, 2, stats::median), each = nrow(sizes))
  small <- unique(year + 1 - row(sizes)[sizes < usual / 5 & weights > 0.02])
  if (length(small) > 0) {
    warn_cubreed("pedigree", c(
      "Far fewer were born in {as.character(sort(small))} than in other years, so those few have a
       large weight.",
      i = "If the last births are not all recorded yet, give an earlier {.arg year}."
    ))
  }
}
