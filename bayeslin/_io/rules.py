"""How each column of a file was read, which a fit keeps for the files that come later."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

LABEL_KINDS = ("label", "text")
STYLES = {"number": (".", ","), "date": ("dmy", "mdy", "ymd")}
_KINDS = ("", "number", "date", "duration", "truth", *LABEL_KINDS)
_ATTRIBUTE = "bayeslin.rules"


@dataclass(frozen=True)
class Rule:
    kind: str = ""  # "text" is a label kept as written; "" leaves the kind to each file
    styles: tuple[str, ...] = ()  # the decimal marks or date orders that files have shown
    unit: str = ""  # beside each number; "UTC" for times with a zone
    marks: tuple[str, ...] = ()  # the user's own marks for a missing value
    first_year: int | None = None  # of the century in which two-digit years fall
    codes: bool = False  # whether the labels are like EU and APAC, so that NA may be one
    levels: tuple[str, ...] = ()  # labels of a fit that would pass for missing values

    def showing(self, *styles: str) -> "Rule":
        return replace(self, styles=tuple(dict.fromkeys((*self.styles, *styles))))


Rules = Mapping[str, Rule]


def rules_to_json(rules: Rules) -> str:
    return json.dumps({n: {k: v for k, v in vars(r).items() if v} for n, r in rules.items()})


def rules_from_json(text: str) -> dict[str, Rule]:
    try:
        rules = {
            name: Rule(**{k: tuple(map(str, v)) if type(v) is list else v for k, v in r.items()})
            for name, r in json.loads(text).items()
        }
        if all(rule.kind in _KINDS for rule in rules.values()):
            return rules
    except (TypeError, AttributeError):
        pass
    raise ValueError("The rules for reading its columns are damaged.")


def with_rules(frame: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    """Attach the rules as text, which pandas copies cheaply, for a fit to this table to find."""
    frame.attrs[_ATTRIBUTE] = rules_to_json(rules)
    return frame


def rules_of(frame: pd.DataFrame) -> dict[str, Rule]:
    return rules_from_json(frame.attrs.get(_ATTRIBUTE, "{}"))
