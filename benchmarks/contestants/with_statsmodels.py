"""statsmodels' least squares, from the same formula."""

from statsmodels.formula.api import ols

from benchmarks.contestants import Job
from benchmarks.problems import Problem, new_rows


def exact(problem: Problem) -> Job:
    def work(seed):
        fit = ols(problem.formula, problem.table).fit()
        fit.summary()
        return fit

    return Job(work, lambda fit: fit.params)


def predict(problem: Problem, rows: int) -> Job:
    fit, new = ols(problem.formula, problem.table).fit(), new_rows(problem, rows)
    return Job(
        lambda seed: fit.get_prediction(new).summary_frame(),
        lambda found: found.filter(like="_ci_").head(100),
    )
