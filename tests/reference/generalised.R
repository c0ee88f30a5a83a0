# Writes generalised.json, for test_maximum_likelihood.py: Rscript generalised.R
# Each entry has R's estimates, in the order and on the scales of bayeslin's summary.
suppressMessages({library(MASS); library(mgcv); library(pscl); library(survival)})
tight <- glm.control(epsilon = 1e-14, maxit = 200)

of_glm <- function(...) {
  m <- glm(..., control = tight)
  # The deviance settles before the coefficients do, so Fisher scoring is restarted.
  for (again in 1:5) m <- glm(..., control = tight, start = coef(m))
  list(estimate = coef(m), se = sqrt(diag(vcov(m))))
}
of_polr <- function(method) {
  m <- polr(Sat ~ Infl + Type + Cont, housing, Freq, method = method,
            control = list(reltol = 1e-15, maxit = 1000))
  list(estimate = c(coef(m), m$zeta))
}
of_survreg <- function(formula, data, dist) {
  m <- survreg(formula, data, dist = dist, control = survreg.control(rel.tolerance = 1e-13))
  list(estimate = c(coef(m), if (dist == "weibull") 1 / m$scale else m$scale))
}
of_zeroinfl <- function(formula, data, dist) {
  m <- zeroinfl(formula, data, dist = dist, control = zeroinfl.control(reltol = 1e-16))
  list(estimate = c(m$coefficients$count, m$theta, plogis(m$coefficients$zero)))
}
of_gam <- function(formula, data, family, new) {
  found <- predict(gam(formula, family, data, method = "REML"), new, se.fit = TRUE)
  list(estimate = found$fit, se = found$se.fit)
}

low <- low ~ age + lwt + smoke + factor(race)
negative_binomial <- glm.nb(Days ~ Eth + Sex + Age + Lrn, quine, control = tight)
gamma <- glm(Volume ~ log(Girth) + Height, Gamma("log"), trees, control = tight)
found <- list(
  logit = of_glm(low, binomial, birthwt),
  probit = of_glm(low, binomial("probit"), birthwt)["estimate"],
  cloglog = of_glm(low, binomial("cloglog"), birthwt)["estimate"],
  trials = of_glm(cbind(incidence, size - incidence) ~ period, binomial, lme4::cbpp),
  poisson = of_glm(Claims ~ District + offset(log(Holders)), poisson, Insurance),
  negative_binomial = list(estimate = c(coef(negative_binomial), negative_binomial$theta)),
  gamma = list(estimate = c(coef(gamma), gamma.shape(gamma, 100, 1e-10)$alpha)),
  ordinal = of_polr("logistic"),
  ordinal_probit = of_polr("probit"),
  weibull = of_survreg(Surv(time, status) ~ age + sex, lung, "weibull"),
  lognormal = of_survreg(Surv(time, status) ~ age + sex, lung, "lognormal"),
  tobit = of_survreg(Surv(durable, durable > 0, type = "left") ~ age + quant, tobin, "gaussian"),
  zero_inflated_poisson = of_zeroinfl(art ~ kid5 + phd + ment | 1, bioChemists, "poisson"),
  zero_inflated_negative_binomial = of_zeroinfl(Days ~ Eth + Sex + Age | 1, quine, "negbin"),
  binomial_smooth = of_gam(type ~ s(age, k = 20) + glu, Pima.te, binomial,
                           data.frame(age = seq(22, 62, 5), glu = 120)),
  poisson_smooth = of_gam(value ~ s(time, k = 20),
                          data.frame(time = 1860:1959, value = c(discoveries)),
                          poisson, data.frame(time = seq(1865, 1955, 10)))
)

numbers <- function(x) paste0("[", paste(sprintf("%.10g", x), collapse = ", "), "]")
object <- function(x, each, sep) paste0('"', names(x), '": ', sapply(x, each), collapse = sep)
entry <- function(x) paste0("{", object(x, numbers, ", "), "}")
writeLines(c("{", object(found, entry, ",\n"), "}"), "generalised.json")
