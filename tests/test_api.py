"""Public names and signatures are promises. Every call in `api.txt` must still mean the same.

``python -m tests.test_api`` pins new names and keywords, and leaves a broken promise as it is.
"""

import ast
import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import bayeslin as bl
import bayeslin.sklearn

PINNED = Path(__file__).with_name("api.txt")


def signature(function):
    found = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return str(found.replace(parameters=parameters, return_annotation=found.empty))


def members(name, kind):
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = [key for base in kind.__mro__ if "bayeslin" in base.__module__ for key in vars(base)]
    for key in sorted({*fields, *own}):
        value = getattr(kind, key, None)
        if not key.startswith(("_", "set_")):
            yield f"{name}.{key}" + (signature(value) if inspect.isfunction(value) else "")


def describe(name, value):
    if inspect.ismodule(value):
        for key in value.__all__:
            yield from describe(f"{name}.{key}", getattr(value, key))
    elif inspect.isclass(value):
        made_by_users = value not in (bl.Fit, bl.models.Model) and not issubclass(value, Warning)
        yield name + (signature(value) if made_by_users else "")
        yield from members(name, value)
    else:
        yield name + signature(value)
        result = inspect.signature(value, eval_str=False).return_annotation
        if (
            inspect.isclass(result)
            and "bayeslin" in result.__module__
            and result not in (bl.Fit, bl.models.Model)
        ):
            yield from members(f"{name}()", result)


def public_api():
    return [*describe("bl", bl), *describe("bl.sklearn", bayeslin.sklearn)]


def by_name(lines):
    """Split `bl.local().predict(self, new)` into the name and the signature, if it has one."""
    found = (re.fullmatch(r"([\w.]+(?:\(\)\.\w+)?)(\(.*\))?", line) for line in lines)
    return {match[1]: match[2] for match in found}


def parameters(text):
    """Return the names that go by position, and each name's default as text, or None."""
    found = ast.parse(f"def f{text}: ...").body[0].args
    assert not found.posonlyargs
    defaults = [None] * (len(found.args) - len(found.defaults)) + found.defaults + found.kw_defaults
    named = zip(found.args + found.kwonlyargs, defaults, strict=True)
    rest = {stars: "" for stars, each in (("*", found.vararg), ("**", found.kwarg)) if each}
    return [a.arg for a in found.args], {a.arg: d and ast.unparse(d) for a, d in named} | rest


def still_binds(released, now):
    if released is None or now is None:
        return released == now
    (old_order, old), (new_order, new) = parameters(released), parameters(now)
    return (
        new_order[: len(old_order)] == old_order
        and all(name in new and old[name] in (None, new[name]) for name in old)
        and all(new[name] is not None for name in new.keys() - old.keys())
    )


def pinned():
    return PINNED.read_text("utf-8").splitlines()


def test_every_released_call_still_binds():
    now = by_name(public_api())
    for line in pinned():
        [(name, released)] = by_name([line]).items()
        assert name in now
        assert still_binds(released, now[name]), f"{line} is now {now[name]}"


def test_every_public_name_is_pinned():
    assert not by_name(public_api()).keys() - by_name(pinned()).keys()


@pytest.mark.parametrize(
    ("now", "binds"),
    [
        ("(a, b=1, d=3, *, c=2, e=4)", True),
        ("(a=0, b=1, c=2)", True),
        ("(a, d=3, b=1, *, c=2)", False),
        ("(a, *, b=1, c=2)", False),
        ("(z, b=1, *, c=2)", False),
        ("(a, b=0, *, c=2)", False),
        ("(a, b, *, c=2)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=2, e)", False),
        (None, False),
    ],
)
def test_what_counts_as_a_break(now, binds):
    assert still_binds("(a, b=1, *, c=2)", now) == binds


def test_no_module_is_public_by_accident():
    found = {module.name for module in pkgutil.iter_modules(bl.__path__) if module.name[0] != "_"}
    assert found == {"basics", "cli", "datasets", "models", "plot", "sklearn"}


def test_no_front_end_opens_a_fits_private_field():
    root = Path(bl.__file__).parent
    sources = [*root.glob("cli/*.py"), *root.glob("plot/*.py"), root / "sklearn.py"]
    assert [path.name for path in sources if "._fitted" in path.read_text("utf-8")] == []


def test_every_function_has_an_example():
    for module in (bl, bl.basics, bl.datasets, bl.models, bl.plot):
        for name in module.__all__:
            value = getattr(module, name)
            assert not inspect.isfunction(value) or ">>>" in value.__doc__, name


if __name__ == "__main__":
    lines = by_name(public_api())
    for name, released in by_name(pinned()).items():
        if name not in lines or not still_binds(released, lines[name]):
            lines[name] = released
    PINNED.write_text("".join(f"{name}{call or ''}\n" for name, call in lines.items()), "utf-8")
