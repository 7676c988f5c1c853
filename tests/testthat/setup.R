withr::local_options(cubreed.threads = 2, .local_envir = teardown_env())
