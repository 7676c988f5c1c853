# Builds the website in _site/. Run it from the root, with cubreed installed:
#   Rscript tools/make-site.R
options(cli.progress_show_after = Inf)
site <- pkgdown::as_pkgdown(".")
pkgdown::build_site(site, preview = FALSE, install = FALSE, new_process = FALSE)

# pkgdown leaves out docs/, which the README links to.
dir.create(file.path(site$dst_path, "docs"), showWarnings = FALSE)
for (page in Sys.glob("docs/*.md")) {
  lines <- readLines(page, encoding = "UTF-8")
  body <- tempfile()
  writeLines(lines[-1], body, useBytes = TRUE)
  rmarkdown::pandoc_convert(body, "html", "gfm", output = body)
  html <- paste(readLines(body, encoding = "UTF-8"), collapse = "\n")
  pkgdown::render_page(site, "title-body",
    data = list(pagetitle = sub("^# ", "", lines[[1]]), body = html),
    path = sub("\\.md$", ".html", page)
  )
}

# Links between the sources become links between their pages.
for (page in Sys.glob(file.path(site$dst_path, c("*.html", "docs/*.html")))) {
  html <- readLines(page, encoding = "UTF-8")
  html <- gsub('(href="[./]*)vignettes/([^"]*)\\.Rmd', "\\1articles/\\2.html", html)
  html <- gsub('(href="[^":]*)\\.md(["#])', "\\1.html\\2", html)
  writeLines(html, page, useBytes = TRUE)
}
