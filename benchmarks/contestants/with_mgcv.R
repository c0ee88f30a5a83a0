# mgcv's estimate of the smoothness: by gam with REML, or by bam on discretised predictors.
work <- function(seed) {
  formula <- as.formula(task$formula)
  if (isTRUE(task$discrete)) {
    bam(formula, data = table, discrete = TRUE, nthreads = task$threads)
  } else {
    gam(formula, data = table, method = "REML")
  }
}

read <- function(fit) predict(fit, table[seq(1, min(nrow(table), 1000), task$curve_step), ])
