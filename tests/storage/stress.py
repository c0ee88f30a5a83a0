"""Damage saved fits and load them: ``python -m tests.storage.stress SEED CASES``.

It prints how many were loaded and refused, and fails on any other outcome. It is a process of its
own so that it can be capped, and so that a crash in HDF5 is a failed test.
"""

import collections
import faulthandler
import json
import random
import resource
import shutil
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import bayeslin as bl
from tests.storage.editing import VERSION1, put_record, record_of
from tests.storage.models import FUNCTIONS, MODELS, answers

SECONDS_A_CASE, MEMORY = 60, 3 << 30
ODD = [
    *(None, True, False, 0, 1, -1, 2, 0.5, 10**9, 10**30, 10**400, 1e300, -1e300, 1e-300),
    *(float("nan"), float("inf"), "", "x", "g", "../x", "nuts", "category", "date", "é\0"),
    *([], [[]], [0], [1, 1], [[1, 2], [3]], ["a"], [10**5, 10**5], {}, {"family": "Flat"}),
    *("y ~ __import__('os').getpid()", "y ~ poly(x, 10**9)", "y ~ x + z", "y ~ 1"),
]


def damage_bytes(path, rng):
    data = bytearray(path.read_bytes())
    at, length = rng.randrange(len(data)), rng.choice([1, 4, 8, 64, 512])
    match rng.randrange(6):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + length]
        case 2:
            data[at : at + length] = rng.choice([b"\0", b"\xff"]) * length
        case 3:
            data[at : at + length] = rng.randbytes(length)
        case _:
            data[at] ^= 1 << rng.randrange(8)
    path.write_bytes(data)
    return f"bytes at {at}"


def places(node, trail=()):
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key, (*trail, key)
        if isinstance(node[key], dict | list):
            yield from places(node[key], (*trail, key))


def damage_record(path, rng):
    record = record_of(path)
    spots = [spot for spot in places(record) if spot[2][0] != "draws" or len(spot[2]) < 3]
    node, key, trail = rng.choice(spots)
    kind, old = rng.randrange(6), node[key]
    if kind == 0:
        del node[key]
    elif kind == 1:
        other, its_key, _ = rng.choice(spots)
        node[key] = json.loads(json.dumps(other[its_key]))
    elif kind == 2 and isinstance(old, list):
        node[key] = rng.choice([old * 2, old[::-1], old[:1], old[1:]])
    elif kind < 4 and type(old) in (int, float):
        node[key] = rng.choice([-old, old + 1, old * 0, old * 10**12, old / 1e200, old * 1e200])
    else:
        node[key] = rng.choice(ODD)
    put_record(path, record)
    return f"{trail}: {'deleted' if kind == 0 else repr(node[key])[:80]}"


def outcome(path, damage, intact):
    try:
        fit = bl.load(path, FUNCTIONS)
    except ValueError as error:
        if str(path) not in str(error):
            raise
        return "refused"
    if damage is damage_bytes:
        assert answers(fit) == intact, "a wrong number"
        return "loaded"
    # A record that was edited with care may describe another fit, but must still behave as one.
    try:
        answers(fit), fit.summary(), fit.priors, repr(fit)
    except (ValueError, TypeError) as error:
        if not traceback.extract_tb(error.__traceback__)[-1].line.startswith("raise "):
            raise
    return "loaded"


def main(seed, cases, names):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    warnings.simplefilter("ignore")
    intact = {name: answers(bl.load(VERSION1 / f"{name}.nc", FUNCTIONS)) for name in names}
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in range(cases):
            rng = random.Random(f"{seed} {case}")
            name, damage = rng.choice(names), rng.choice([damage_bytes, damage_record])
            path = Path(shutil.copyfile(VERSION1 / f"{name}.nc", f"{folder}/fit.nc"))
            print(case, name, damage(path, rng), file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(SECONDS_A_CASE, exit=True)
            counts[f"{damage.__name__} {outcome(path, damage, intact[name])}"] += 1
    print(json.dumps(counts))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or list(MODELS))
