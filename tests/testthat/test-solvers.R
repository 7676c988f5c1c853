for (device in c("cpu", "cuda")) {
  for (shape in names(solver_shapes)) {
    test_that(paste("each solver matches plain algebra on", device, "for", shape), {
      local_device(device)
      withr::local_seed(match(shape, names(solver_shapes)))
      case <- solver_shapes[[shape]]()
      solvers <- local_solvers(case, device)
      skip_if(length(solvers) == 0)
      # One solver takes these in turn, so nothing may be left over from the values before.
      rounds <- list(
        toy_values(case), with_new_roots(toy_values(case, lost_rank = 1), case),
        toy_values(case, lost_rank = Inf), toy_values(case)
      )
      for (values in rounds) {
        plain <- plain_solver(case, values)
        for (name in names(solvers)) expect_plain_solver(solvers[[name]], case, values, plain, name)
      }
    })
  }

  test_that(paste("a solver on", device, "goes on after values that are not valid"), {
    local_device(device)
    withr::local_seed(1)
    case <- solver_shapes[["one record of each genotyped individual"]]()
    solvers <- local_solvers(case, device)
    skip_if(length(solvers) == 0)
    values <- toy_values(case)
    negative <- list(values[[1]], list(covariance = matrix(-100)))
    for (name in names(solvers)) {
      expect_identical(cpp_solver_evaluate(solvers[[name]], negative), NA_real_)
      expect_plain_solver(solvers[[name]], case, values, plain_solver(case, values), name)
    }
  })
}
