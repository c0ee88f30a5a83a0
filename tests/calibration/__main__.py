"""The calibration at length: ``python -m tests.calibration``."""

import click

from tests.calibration.families import FAMILIES
from tests.calibration.simulate import KEPT, LOG_LIKELIHOOD, calibrate, fitted_by
from tests.calibration.uniformity import FALSE_ALARM

_ROW = "{:<14} {:<9} {:>6} {:>8} {:>12} {:>10}  {}"


@click.command()
@click.option("--simulations", type=click.IntRange(min=20), default=1000, show_default=True)
@click.option("--family", type=click.Choice(list(FAMILIES)), multiple=True, help="Default: all.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def main(simulations, family, seed):
    """Check each family by each method, at the sampler's default settings.

    The exit status is 1 if any ranks are not uniform.
    """
    click.echo(
        f"{simulations} simulations a row, each ranked among {KEPT} thinned draws.\n"
        f"A row fails at a corrected p below {FALSE_ALARM}, which bounds its false-alarm rate.\n"
        "warned: fits with a ConvergenceWarning. diverged: those with a divergent draw.\n"
    )
    click.echo(
        _ROW.format("family", "method", "warned", "diverged", "p parameters", "p log-lik", "result")
    )
    failures = 0
    for name in family or FAMILIES:
        for method in FAMILIES[name].methods:
            found = calibrate(FAMILIES[name], fitted_by(method), simulations, seed)
            p, failed = found.p_values, found.failed
            least = f"{p.drop(LOG_LIKELIHOOD).min():.2g}", f"{p[LOG_LIKELIHOOD]:.2g}"
            result = "FAILED: " + ", ".join(failed) if failed else "ok"
            click.echo(_ROW.format(name, method, found.warned, found.diverged, *least, result))
            failures += bool(failed)
    raise SystemExit(1 if failures else 0)


if __name__ == "__main__":
    main()
