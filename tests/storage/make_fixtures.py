"""Write the files of the current format version: ``python -m tests.storage.make_fixtures``.

A released version's files are never written again, so those that exist are left alone.
"""

import json
import warnings
from pathlib import Path

import bayeslin as bl
from bayeslin._storage.migrations import VERSION
from tests.storage.models import MODELS_3, answers, table


def main():
    folder = Path(__file__).parent / f"version{VERSION}"
    folder.mkdir(exist_ok=True)
    warnings.simplefilter("ignore", bl.ConvergenceWarning)  # short chains keep the files small
    for name, model in MODELS_3.items():
        if not (path := folder / f"{name}.nc").exists():
            fit = model(table())
            fit.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(fit)) + "\n")


if __name__ == "__main__":
    main()
