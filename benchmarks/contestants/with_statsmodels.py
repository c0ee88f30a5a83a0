"""statsmodels' least squares, from the same formula."""

from statsmodels.formula.api import ols

from benchmarks.contestants import Job
from benchmarks.problems import CURVE_STEP, Problem, new_rows


def exact(problem: Problem) -> Job:
    def work(seed):
        fit = ols(problem.formula, problem.table).fit()
        fit.summary()
        return fit

    return Job(work, lambda fit: fit.params)


def series(problem: Problem, p: int) -> Job:
    """Maximum likelihood with autoregressive noise."""
    from statsmodels.tsa.arima.model import ARIMA

    plain = ols(problem.formula, problem.table)

    def work(seed):
        fit = ARIMA(plain.endog, plain.exog[:, 1:], order=(p, 0, 0)).fit()
        fit.summary()
        return fit

    return Job(work, lambda fit: plain.exog[::CURVE_STEP] @ fit.params[: plain.exog.shape[1]])


def predict(problem: Problem, rows: int) -> Job:
    fit, new = ols(problem.formula, problem.table).fit(), new_rows(problem, rows)
    return Job(
        lambda seed: fit.get_prediction(new).summary_frame(),
        lambda found: found.filter(like="_ci_").head(100),
    )
