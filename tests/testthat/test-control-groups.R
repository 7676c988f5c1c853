version_2 <- list(sys = c("/", "cgroup2", "rw,nsdelegate"))
unlimited_1 <- "9223372036854771712"
in_group <- function(folder, ...) {
  files <- list(...)
  rlang::set_names(files, file.path(folder, names(files)))
}

test_that("a Slurm job's limit holds for its tasks, less what all of them use", {
  job <- "sys/system.slice/slurmstepd.scope/job_7"
  task <- file.path(job, "step_batch/user/task_0")
  local_control_groups(sub("^sys", "0::", task), version_2, c(
    in_group("sys", memory.stat = c(anon = 9e10, active_file = 0)),
    in_group(job, memory.max = 8e9, memory.high = "max", memory.current = 3e9),
    in_group(task, memory.max = "max", memory.high = "max", memory.current = 1e9)
  ))
  expect_identical(group_free_memory(), 5e9)
  expect_identical(group_cores(), Inf)
})

test_that("the group with the least room counts, even if its limit is the higher", {
  local_control_groups("0::/user/job", version_2, c(
    in_group("sys/user", memory.max = "max", memory.high = 16e9, memory.current = 15e9),
    in_group("sys/user/job", memory.max = 4e9, memory.current = 1e9)
  ))
  expect_identical(group_free_memory(), 1e9)
})

test_that("cached files leave room, and files in tmpfs do not", {
  local_control_groups("0::/", version_2, in_group("sys",
    memory.max = 8e9, memory.current = 8e9, memory.stat = c(
      anon = 1e9, file = 6.5e9, shmem = 2e9, active_file = 3e9, inactive_file = 1.5e9,
      slab_reclaimable = 5e8
    )
  ))
  expect_identical(group_free_memory(), 5e9)
})

test_that("version 1 is read beside an empty tree of version 2", {
  job <- "memory/slurm/uid_1000/job_7"
  local_control_groups(
    c("5:cpuset:/other", "4:memory:/slurm/uid_1000/job_7/step_0", "2:cpu,cpuacct:/a/b", "0::/"),
    list(
      unified = c("/", "cgroup2", "rw"), cpuset = c("/", "cgroup", "rw,cpuset"),
      memory = c("/", "cgroup", "rw,memory"), cpu = c("/", "cgroup", "rw,cpu,cpuacct")
    ),
    c(
      in_group("memory", memory.limit_in_bytes = unlimited_1, memory.usage_in_bytes = 9e10),
      in_group(job, memory.limit_in_bytes = 8e9, memory.usage_in_bytes = 7e9, memory.stat = c(
        active_file = 0, inactive_file = 0, total_cache = 5e9, total_active_file = 1e9,
        total_inactive_file = 3e9
      )),
      in_group(file.path(job, "step_0"), memory.limit_in_bytes = unlimited_1),
      in_group("cpu/a", cpu.cfs_quota_us = 250000, cpu.cfs_period_us = 100000),
      in_group("cpu/a/b", cpu.cfs_quota_us = -1, cpu.cfs_period_us = 100000)
    )
  )
  expect_identical(group_free_memory(), 5e9)
  expect_identical(group_cores(), 2.5)
})

test_that("a container that mounts only its own group finds it, and any limit above it", {
  root <- "/machine.slice/pod\\x2done:a.scope"
  mounts <- list(`my groups` = c(root, "cgroup", "rw,memory"))
  files <- in_group("my groups",
    memory.limit_in_bytes = unlimited_1, memory.usage_in_bytes = 5e8,
    memory.stat = c(hierarchical_memory_limit = 2e9)
  )
  local_control_groups(paste0("4:memory:", root), mounts, files)
  expect_identical(group_free_memory(), 1.5e9)
  local_control_groups(paste0("4:memory:", root, "2"), mounts, files)
  expect_identical(group_free_memory(), Inf)
})

test_that("without a group in sight there is no limit, and past a limit there is no room", {
  files <- in_group("sys", memory.high = 1e9, memory.current = 2e9)
  local_control_groups("0::/", version_2, files)
  expect_identical(group_free_memory(), 0)
  local_control_groups("0::/../elsewhere", version_2, files)
  expect_identical(group_free_memory(), Inf)
  local_control_groups("0::/", list(), files)
  expect_identical(group_free_memory(), Inf)
  local_replacement("proc_folder", withr::local_tempfile())
  expect_identical(c(group_free_memory(), group_cores()), c(Inf, Inf))
})

test_that("the default threads keep to the quota of a group further up", {
  withr::local_options(cubreed.threads = NULL)
  for (quota in c("20000 100000", "140000 100000")) {
    local_control_groups("0::/user/session", version_2, list(
      `sys/user/cpu.max` = quota, `sys/user/session/cpu.max` = "max 100000"
    ))
    expect_identical(resolve_threads(), 1L)
  }
  expect_identical(resolve_threads(3), 3L)
})

test_that("work that the machine has room for, but not the job, is refused", {
  herd <- small_herd()
  local_free_memory(1e8)
  expect_identical(rownames(grm(herd$genotypes, device = "cpu")), rownames(herd$genotypes))
  local_free_memory(1e4)
  expect_cubreed_error(grm(herd$genotypes, device = "cpu"), "memory", "10 kB is free.*--mem")
  expect_cubreed_error(short_fit(y ~ 1, herd$phenotypes, herd$genotypes), "memory", "memory limit")
})

test_that("folds are sampled in batches that fit the job's limit, with the same result", {
  herd <- small_herd()
  fit <- short_fit(y ~ 1, herd$phenotypes, herd$genotypes, iterations = 20)
  validate <- function() unconverged(cross_validate(fit, 6, seed = 1, device = "cpu"))
  checks <- arguments_of("check_host_memory", {
    expect_length(arguments_of("run_batch", together <- validate()), 1)
  })
  local_free_memory(ceiling(max(vapply(checks, `[[`, 0, 1))))
  expect_length(arguments_of("run_batch", apart <- validate()), 6)
  expect_identical(apart, together)
})
