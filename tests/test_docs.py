"""Runs the Python blocks of each page in order, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCKS = {
    page.name: "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.manual
@pytest.mark.parametrize("page", [page for page, code in BLOCKS.items() if code])
def test_the_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(BLOCKS[page], "utf-8")
    command = [sys.executable, "-W", "error::RuntimeWarning", "page.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    # The penguins have gaps, and the pages that leave them in say so.
    assert not re.findall(
        r"(?:Data|Extrapolation|Convergence)Warning: (?!Dropped ).*", result.stderr
    )
