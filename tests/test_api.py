"""Public names and signatures are promises. `api.txt` may gain lines, and never loses one.

Add to it with ``python -m tests.test_api``.
"""

import dataclasses
import inspect
import pkgutil
from pathlib import Path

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
        made_by_users = value is not bl.Fit and not issubclass(value, Warning)
        yield name + (signature(value) if made_by_users else "")
        yield from members(name, value)
    else:
        yield name + signature(value)
        result = inspect.signature(value, eval_str=False).return_annotation
        if inspect.isclass(result) and "bayeslin" in result.__module__ and result is not bl.Fit:
            yield from members(f"{name}()", result)


def public_api():
    return [*describe("bl", bl), *describe("bl.sklearn", bayeslin.sklearn)]


def test_names_and_signatures():
    assert public_api() == PINNED.read_text("utf-8").splitlines()


def test_no_module_is_public_by_accident():
    found = {module.name for module in pkgutil.iter_modules(bl.__path__) if module.name[0] != "_"}
    assert found == {"basics", "cli", "datasets", "models", "plot", "sklearn"}


def test_every_function_has_an_example():
    for module in (bl, bl.basics, bl.datasets, bl.models, bl.plot):
        for name in module.__all__:
            value = getattr(module, name)
            assert not inspect.isfunction(value) or ">>>" in value.__doc__, name


if __name__ == "__main__":
    PINNED.write_text("\n".join(public_api()) + "\n", "utf-8")
