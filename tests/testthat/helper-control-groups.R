# Puts this process in mock control groups until the calling test ends. `groups` are the lines of
# /proc/self/cgroup. Each of `mounts` is named by its folder, and has the root of the tree that it
# shows, its type and its options. `files` has the lines of each file, by its path.
local_control_groups <- function(groups, mounts, files, envir = parent.frame()) {
  testthat::skip_on_os("windows")
  top <- withr::local_tempdir(.local_envir = envir)
  escape <- function(path) gsub(" ", "\\040", gsub("\\", "\\134", path, fixed = TRUE), fixed = TRUE)
  files$cgroup <- groups
  files$mountinfo <- c(
    "21 1 8:1 / /mnt/g\xe9notypes rw,relatime shared:1 - ext4 /dev/sda1 rw",
    unlist(Map(function(folder, mount) {
      place <- escape(c(mount[[1]], file.path(top, folder)))
      paste("30 21 0:26", place[[1]], place[[2]], "rw shared:9 -", mount[[2]], "cgroup", mount[[3]])
    }, names(mounts), mounts))
  )
  for (name in names(files)) {
    dir.create(dirname(file.path(top, name)), showWarnings = FALSE, recursive = TRUE)
    lines <- files[[name]]
    if (is.numeric(lines)) lines <- trimws(paste(names(lines), sprintf("%.0f", lines)))
    writeLines(lines, file.path(top, name), useBytes = TRUE)
  }
  local_replacement("proc_folder", top, envir)
}

# A container that has so many bytes free, whatever is then allocated.
local_free_memory <- function(bytes, envir = parent.frame()) {
  local_control_groups("0::/", list(sys = c("/", "cgroup2", "rw")), envir = envir, list(
    `sys/memory.max` = bytes + 1e8, `sys/memory.current` = 1e8
  ))
}
