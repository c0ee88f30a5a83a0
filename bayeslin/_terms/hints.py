"""What to write here for a function or an argument that other packages have."""

import difflib
from collections.abc import Collection

_FUNCTIONS = {
    "ln": "Did you mean `log`?",
    "ns rcs nsk pspline": "For a natural spline write cr(x, df=4, constraints='center'), or s(x).",
    "cc cyclic": "For a periodic curve write s(x, period=12), with the length of your cycle.",
    "gp hsgp lo loess": "For a curve whose smoothness is estimated write s(x).",
    "ti t2": "For a surface write te(a, b), which holds the effect of each column alone too.",
    "as.factor as.character Categorical": "For a category write C(g).",
    "ordered as.ordered": "For categories in order write C(g, levels=['low', 'mid', 'high']).",
    "relevel fct_relevel": "For another baseline write C(g, contr.treatment('b')).",
    "interaction": "For the combinations of two categories write g:h.",
    "as.numeric as.integer float int": "Convert the column first, with pandas.to_numeric.",
    "ifelse if_else where": "Write a condition as arithmetic, as in I((x > 0) * z).",
    "cut qcut": "Make the bins a column first, with pandas.cut.",
    "polym pol": "For a polynomial write poly(x, 3) or poly(a, b, degree=2).",
    "standardize zscore": "Write scale(x).",
    "logit qlogis": "Write log(p / (1 - p)).",
    "expit plogis inv_logit": "Write I(1 / (1 + exp(-x))).",
    "mean std sd var min max median sum rank cumsum": (
        "It would change with the rows predicted: center(x) and scale(x) do not."
    ),
    "lag lead shift diff L d": (
        "A formula sees one row at a time, so make the column first, as in "
        "data['x_lag'] = data['x'].shift(1)."
    ),
    "ar ar1 corAR1 corCAR1": "Autocorrelation goes in its own formula: noise='~ ar(t, p=1, by=g)'.",
    "ma arma cosy car sar": "Of correlated noise, only noise='~ ar(t)' is supported.",
    "cens": "For censoring write Surv(time, event), where 1 is an event, or censored(y, low=0).",
    "trunc": "Truncated responses are not supported.",
    "trials": "Write cbind(successes, failures) ~ x, and pass likelihood='binomial'.",
    "mvbind": "A formula has one response.",
    "se": "Pass known standard errors as an argument: sigma='column'.",
    "weights": "Pass weights='column' for precisions, or counts='column' for repeated rows.",
    "me mi": "Predictors measured with error, and imputation, are not supported.",
    "mo": "Monotonic effects are not supported. For steps between levels write C(g, contr.diff).",
    "gr mm re Error strata cluster": "For an effect of each group write (1 | g).",
}
_SMOOTH_OPTIONS = {
    "bs": (
        "There is no `bs` to choose: a smooth is a cubic spline. For 'cc' give its `period`, for "
        "'re' write (1 | g), and for 'fs' write s(x, by=g)."
    ),
    "df knots": "The number of knots is `k`, and the smoothness is estimated.",
    "fx sp": "For a fixed smoothness write cr(x, df=4, constraints='center').",
}
_ARGUMENTS = {
    "family": "Pass `likelihood`, such as 'binomial' or 'poisson'.",
    "priors prior_coef": "Pass prior=bl.Normal(0, 1), or a dict of priors by term.",
    "prior_intercept": "Pass `intercept_prior`.",
    "prior_aux prior_sigma sigma_prior": "Pass the noise's prior as `sigma`.",
    "iter n_iter samples n_samples num_samples iter_sampling": "Pass `draws`, for each chain.",
    "tune burn burnin num_warmup iter_warmup": "Pass `warmup`.",
    "num_chains n_chains": "Pass `chains`.",
    "cores n_jobs threads": "Leave it out: chains run in parallel by default.",
    "thin": "Thinning is not supported. Lower `draws`.",
    "control adapt_delta": "For NUTS's acceptance rate pass `target_accept`.",
    "random_seed random_state rng": "Pass `seed`.",
    "algorithm backend inference_method sampler": "Pass method='exact', 'map' or 'nuts'.",
    "REML reml": "Leave it out: the fixed effects are integrated out, as in REML.",
    "verbose silent refresh progressbar progress_bar": "Pass `progress`.",
    "subset": "Select the rows first, as in data[data['x'] > 0].",
    "offset exposure": "Write it in the formula, as in y ~ x + offset(o).",
    "groups random re_formula vc_formula": "Write groups in the formula, as in y ~ x + (1 | g).",
    "contrasts categorical": "Write it in the formula, as in C(g) or C(g, contr.sum).",
    "na_action na.action dropna": "Pass missing='drop' or 'raise'.",
    "sample_weight var_weights": "Pass `weights`.",
    "freq_weights": "Pass `counts`.",
    "fit_intercept hasconst": "Pass `intercept` with X and y, or write `0 +` in a formula.",
    "cov_type robust": "For noise with outliers pass likelihood=bl.StudentT().",
    "correlation autocor": _FUNCTIONS["ar ar1 corAR1 corCAR1"],
    "alpha prob level": "An interval's probability is chosen later, as in fit.summary(prob=0.9).",
    "endog exog x df": "Call it as fit('y ~ x', data) or as fit(X, y).",
}


def unknown_function(name: str, known: Collection[str]) -> ValueError:
    hint = _advice(_FUNCTIONS, name) or _advice(_FUNCTIONS, name.rpartition(".")[2])
    hint = hint or (
        f"{_respelling(name, known)} Pass one of your own as functions={{'name': callable}}. If it "
        "is part of a column's name, use backticks."
    )
    return ValueError(f"`{name:.200}` is not a function that formulas allow. {hint.lstrip()}")


def unknown_argument(name: str, known: Collection[str]) -> TypeError:
    hint = _advice(_ARGUMENTS, name) or _respelling(name, known) or f"It takes {', '.join(known)}."
    return TypeError(f"fit() got an unexpected keyword argument {name!r}. {hint}")


def unknown_smooth_option(name: str) -> str:
    return _advice(_SMOOTH_OPTIONS, name) or f"It has no option `{name}`."


def _advice(table: dict[str, str], name: str) -> str:
    return next((advice for names, advice in table.items() if name in names.split()), "")


def _respelling(name: str, known: Collection[str]) -> str:
    """Suggest only what a typo explains: one letter of three is another word."""
    swapped = [word for word in known if sorted(word.lower()) == sorted(name.lower())]
    close = swapped or difflib.get_close_matches(name.lower(), known, 1, cutoff=0.82)
    return f"Did you mean `{close[0]}`?" if close else ""
