"""How each column of a file was read, which a fit keeps for the files that come later."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

CODE = "^[A-Z]{2,5}$"
LABEL_KINDS = ("label", "text")
STYLES = {"number": (".", ","), "date": ("dmy", "mdy", "ymd")}
_KINDS = ("", "number", "date", "duration", "truth", *LABEL_KINDS)
# How a design spells a level that was a truth value, a number, a date or a duration.
_PARSED = re.compile(
    r"True|False|-?(0|[1-9]\d*)(\.\d*[1-9])?(e[-+]\d+)?|(\d{4}-\d\d-\d\d|-?\d+ days)( [-+\d:.]+)?"
)
_ATTRIBUTE = "bayeslin.rules"


@dataclass(frozen=True)
class Rule:
    """Its field names are part of the format of a saved fit."""

    kind: str = ""  # "text" is a label kept as written; "" leaves the kind to each file
    styles: tuple[str, ...] = ()  # the decimal marks or date orders that files have shown
    unit: str = ""  # beside each number; "UTC" for times with a zone
    marks: tuple[str, ...] = ()  # the user's own marks for a missing value
    first_year: int | None = None  # of the century in which two-digit years fall
    codes: bool = False  # whether the labels are like EU and APAC, so that NA may be one
    levels: tuple[str, ...] = ()  # a fit's own, which are labels whatever they look like

    def showing(self, *styles: str) -> "Rule":
        return replace(self, styles=tuple(dict.fromkeys((*self.styles, *styles))))


Rules = Mapping[str, Rule]


def later_rule(rule: Rule, kind: str, levels: Sequence[str], is_category: bool) -> Rule:
    """Return the rule for a later file, given the kind and levels that the fit's column had."""
    if not all(map(_PARSED.fullmatch, levels)) and rule.kind not in LABEL_KINDS:
        rule = replace(rule, kind="label", codes=all(re.match(CODE, each) for each in levels))
    elif rule.kind in LABEL_KINDS and kind != "category":  # the user converted the column
        return Rule(marks=rule.marks)
    elif is_category and rule.kind not in LABEL_KINDS:  # a new level need not be a number
        return replace(rule, kind="")
    return replace(rule, levels=tuple(filter(None, levels)))


def rules_to_json(rules: Rules) -> str:
    fields = ((n, vars(rule) | {"levels": ()}) for n, rule in rules.items())
    return json.dumps({name: {k: v for k, v in each.items() if v} for name, each in fields})


def rules_from_json(text: str) -> dict[str, Rule]:
    def field(value: Any) -> Any:
        return tuple(map(str, value)) if type(value) is list else value

    try:
        rules = {
            name: Rule(**{key: field(value) for key, value in fields.items()})
            for name, fields in json.loads(text).items()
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
