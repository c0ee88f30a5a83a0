# rstanarm with its own default priors.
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
