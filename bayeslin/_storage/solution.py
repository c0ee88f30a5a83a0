"""Encode and decode the iteratively refined least-squares solution."""

from typing import Any

from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import take, take_number
from bayeslin._sufficient.iterative_refinement import Solution
from bayeslin._terms import Design


def encode(solution: Solution | None, pack: Packer) -> dict[str, Any]:
    if solution is None:
        return {}
    return {"solution": {"coef": pack(solution.coef), "middle": solution.middle}}


def decode(record: Any, unpack: Unpacker, design: Design) -> Solution | None:
    if "solution" not in record:
        return None
    saved, shape = take(record, "solution", dict), (len(design.coefficient_names),)
    return Solution(unpack(saved, "coef", shape), take_number(saved, "middle"))
