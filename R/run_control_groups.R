# The limits that Linux's control groups put on this process, as Slurm, Docker and systemd set them.
# Groups nest, and each one's limit holds for all the processes below it together. Version 1 has a
# tree of groups for each controller, and version 2 has one tree for all. The files are described in
# the kernel's admin-guide/cgroup-v2.rst and cgroup-v1/memory.rst. Elsewhere there are no limits.

proc_folder <- "/proc/self"

# The bytes that can be taken before a group reaches its limit.
group_free_memory <- function() {
  min(Inf, vapply(group_folders("memory"), memory_below_limit, 0))
}

memory_below_limit <- function(folder) {
  # Past memory.high a process is all but stopped, and past the others it is killed.
  limit <- read_group_numbers(folder, c("memory.max", "memory.high", "memory.limit_in_bytes"))
  lines <- read_kernel_file(file.path(folder, "memory.stat"))
  counts <- rlang::set_names(as.numeric(sub(".* ", "", lines)), sub(" .*", "", lines))
  # Version 1 also tells of a limit that is set above what a container can see.
  limit <- min(Inf, limit, counts["hierarchical_memory_limit"], na.rm = TRUE)
  used <- max(0, read_group_numbers(folder, c("memory.current", "memory.usage_in_bytes")))
  # The kernel drops cached files to make room. Its counts "file" and "cache" would not do here,
  # since they include files in tmpfs, which it cannot drop.
  cached <- c("active_file", "inactive_file", "slab_reclaimable")
  if ("total_active_file" %in% names(counts)) cached <- paste0("total_", cached)
  max(0, limit - max(0, used - sum(counts[cached], na.rm = TRUE)))
}

# How many cores' worth of time the groups allow, which can be a fraction.
group_cores <- function() {
  min(Inf, vapply(group_folders("cpu"), function(folder) {
    times <- read_group_numbers(folder, c("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    if (length(times) == 2 && times[[1]] > 0) times[[1]] / times[[2]] else Inf
  }, 0))
}

# The folders of this process's group for a `controller`, and of the groups above it that it sees.
group_folders <- function(controller) {
  names_it <- function(lists) grepl(paste0("(^|,)", controller, "(,|$)"), lists)
  groups <- read_kernel_fields("cgroup", "^[0-9]+:([^:]*):(/.*)$", c("controllers", "path"))
  mounts <- read_kernel_fields(
    "mountinfo", "^\\S+ \\S+ \\S+ (\\S+) (\\S+) .* - (cgroup2?) \\S* (\\S+)$",
    c("root", "folder", "type", "options")
  )
  is_version_1 <- any(names_it(groups$controllers))
  path <- groups$path[if (is_version_1) names_it(groups$controllers) else groups$controllers == ""]
  own <- if (is_version_1) names_it(mounts$options) else mounts$type == "cgroup2"
  if (length(path) == 1) {
    unique(unlist(Map(mounted_groups, path, mounts$root[own], mounts$folder[own])))
  }
}

# The folders from a mount's own down to the group at `path`. A container mounts only the part of
# the tree below some `root`.
mounted_groups <- function(path, root, folder) {
  split_path <- function(path) strsplit(path, "/", fixed = TRUE)[[1]][-1]
  path <- split_path(path)
  root <- split_path(unescape_mount(root))
  below <- path[seq_along(path) > length(root)]
  if (identical(c(root, below), path) && !".." %in% below) {
    Reduce(file.path, below, unescape_mount(folder), accumulate = TRUE)
  }
}

unescape_mount <- function(path) {
  gsub("\\134", "\\", gsub("\\040", " ", path, fixed = TRUE), fixed = TRUE)
}

# A column for each bracket of `pattern`, from the lines that match it.
read_kernel_fields <- function(file, pattern, names) {
  lines <- read_kernel_file(file.path(proc_folder, file))
  lines <- lines[grepl(pattern, lines, perl = TRUE, useBytes = TRUE) & validEnc(lines)]
  lapply(rlang::set_names(seq_along(names), names), function(k) {
    sub(pattern, paste0("\\", k), lines, perl = TRUE)
  })
}

# The numbers in those of the `files` that the group has.
read_group_numbers <- function(folder, files) {
  words <- unlist(strsplit(read_kernel_file(file.path(folder, files)), " ", fixed = TRUE))
  as.numeric(sub("max", "Inf", words, fixed = TRUE))
}

read_kernel_file <- function(paths) {
  as.character(unlist(lapply(paths[file.access(paths, 4) == 0], readLines, warn = FALSE)))
}
