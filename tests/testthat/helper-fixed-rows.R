# What predict() makes of the fixed effects of the model frame `new`: its model matrix, transposed,
# as `contrasts`, and whether each of its rows is `estimable`.
fixed_rows <- function(equations, records, new) {
  frame <- with_levels_of(new, equations$coding$frame, NULL)
  fixed <- new_fixed_effects(equations, records, list(frame = frame), NULL, NULL)
  list(contrasts = new_contrasts(fixed, seq_len(nrow(new))), estimable = fixed$estimable)
}
