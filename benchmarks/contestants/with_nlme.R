# nlme's estimate of a regression with autoregressive noise, by REML.
work <- function(seed) {
  gls(as.formula(task$formula), table, correlation = corARMA(form = ~time, p = task$p))
}

read <- function(fit) predict(fit, table[seq(1, nrow(table), task$curve_step), ])
