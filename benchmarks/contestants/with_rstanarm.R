# rstanarm with its own default priors. The counterpart of worker.py: same files, same repeats.
folder <- commandArgs(trailingOnly = TRUE)[1]
task <- jsonlite::read_json(file.path(folder, "task.json"))
table <- read.csv(file.path(folder, "table.csv"), stringsAsFactors = TRUE)
now <- function() as.numeric(Sys.time())

start <- now()
suppressPackageStartupMessages(library(rstanarm))
loading <- now() - start

work <- function(seed) {
  warmup <- min(500, task$draws)
  # Forking a process for each chain takes longer than a plain linear model's sampling.
  cores <- if (task$kind == "linear") 1 else task$cores
  common <- list(
    data = quote(table), chains = task$chains, cores = cores, seed = seed, refresh = 0,
    warmup = warmup, iter = warmup + task$draws
  )
  # mean_PPD would simulate every row at every draw. Without it a plain linear model's steps
  # cost nothing in the rows. The default adapt_delta, 0.95, is more caution than it needs.
  formula <- as.formula(task$formula)
  fit <- switch(task$kind,
    linear = do.call(stan_glm, c(formula, common, QR = TRUE, mean_PPD = FALSE, adapt_delta = 0.8)),
    groups = do.call(stan_lmer, c(formula, common, adapt_delta = 0.8)),
    smooth = do.call(stan_gamm4, c(accel ~ s(times, bs = "cr", k = task$knots), common))
  )
  summary(fit, probs = c(0.025, 0.975))
  fit
}

# A row a draw, chain after chain, and the columns in the order that problems.py states.
read <- function(fit) {
  draws <- as.matrix(fit)
  named <- function(pattern) draws[, grep(pattern, colnames(draws)), drop = FALSE]
  switch(task$kind,
    linear = draws,
    groups = cbind(
      draws[, 1:2], named("^b\\[\\(Intercept"), named("^b\\[Days"), draws[, "sigma"],
      sqrt(named("^Sigma"))
    ),
    smooth = cbind(
      posterior_linpred(fit)[, seq(1, nrow(table), task$curve_step)], draws[, "sigma"],
      named("^smooth_sd")[, 1]
    )
  )
}

spent <- 0
for (seed in 0:task$repeats) {
  start <- now()
  fit <- work(seed + task$seed)
  seconds <- now() - start
  writeBin(as.vector(t(read(fit))), file.path(folder, paste0(seed, ".bin")))
  line <- list(seconds = seconds + if (seed == 0) loading else 0)
  cat(jsonlite::toJSON(line, auto_unbox = TRUE, digits = NA), "\n",
    file = file.path(folder, "fits.jsonl"), append = TRUE
  )
  if (seed > 0) spent <- spent + seconds
  if (spent > task$enough) break
}
