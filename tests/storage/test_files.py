"""Writing is all or nothing, and a file that is not right is refused by name."""

import errno
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import bayeslin as bl
from tests.storage.editing import VERSION1, put_record, record_of

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture(scope="module")
def fit():
    return bl.load(VERSION1 / "arrays.nc")


def assert_refused(path, reason):
    with pytest.raises(ValueError, match=rf"Cannot load .*my fit\.nc\. .*{reason}"):
        bl.load(path)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_changes_nothing(fit, step, error, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    (path := tmp_path / "fit.nc").write_bytes(old := (VERSION1 / "flat.nc").read_bytes())
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        fit.save(path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (old, ["fit.nc"])


@posix
def test_permissions_and_links_are_those_of_a_plain_write(fit, tmp_path):
    plain, path, link = (tmp_path / name for name in ("plain", "é" * 120, "link"))
    plain.touch()
    fit.save(path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.write_text("")
    path.chmod(0o640)
    link.symlink_to(path)
    fit.save(link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, bl.load(path).n) == (0o640, fit.n)


def test_only_a_fit_or_an_empty_file_is_replaced(fit, tmp_path):
    with h5py.File(path := tmp_path / "depths.nc", "w") as file:
        file["depth"] = np.arange(3.0)
    for content in (path.read_bytes(), b"\n", (VERSION1 / "flat.nc").read_bytes()[:999]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"depths\.nc\. It exists and is not a saved fit"):
            fit.save(path)
        assert path.read_bytes() == content
    for content in (b"", (VERSION1 / "flat.nc").read_bytes()):
        path.write_bytes(content)
        fit.save(path)
        assert bl.load(path).formula is None


@posix
@pytest.mark.parametrize("allowed", [True, False])
def test_a_replaced_file_gives_nobody_else_access(fit, allowed, tmp_path, monkeypatch):
    def deny(*_):
        raise PermissionError

    (path := tmp_path / "fit.nc").touch()
    path.chmod(0o664)
    others = set(os.getgroups()) - {os.getegid()}
    if os.geteuid() and not others:
        pytest.skip("needs root, or a second group")
    os.chown(path, *(ids := (os.geteuid() or 1234, min(others, default=2345))))
    if not allowed:
        monkeypatch.setattr(os, "chown", deny)
    fit.save(path)
    after = path.stat()
    assert after.st_mode & 0o777 == (0o664 if allowed else 0o644)
    assert ((after.st_uid, after.st_gid) == ids) == allowed


@pytest.mark.parametrize("loading", [False, True])
def test_an_interrupt_in_a_finaliser_is_not_lost(fit, loading, tmp_path, monkeypatch):
    class File(h5py.File):
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(h5py, "File", File)
    with pytest.raises(KeyboardInterrupt):
        bl.load(VERSION1 / "flat.nc") if loading else fit.save(tmp_path / "fit.nc")
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert not os.listdir(tmp_path)


def test_places_that_cannot_hold_a_fit(fit, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.fit\.nc"):
        fit.save(tmp_path / "absent" / "fit.nc")
    with pytest.raises(FileNotFoundError, match=r"absent\.nc"):
        bl.load(tmp_path / "absent.nc")
    for folder in (tmp_path, f"{tmp_path}/new/"):
        with pytest.raises(IsADirectoryError):
            fit.save(folder)
    for use in (fit.save, bl.load):
        with pytest.raises(TypeError, match="`path` must be"):
            use(3)
    assert not os.listdir(tmp_path)


@posix
def test_a_pipe_is_neither_replaced_nor_waited_for(fit, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    for use in (fit.save, bl.load):
        with pytest.raises(ValueError, match="not a regular file"):
            use(path)


def test_a_prior_of_ones_own_class_is_refused(tmp_path, five_rows):
    class Normal(bl.Normal):
        pass

    with pytest.raises(ValueError, match="a class of your own"):
        bl.fit("y ~ x", five_rows, prior=Normal()).save(tmp_path / "fit.nc")
    assert not os.listdir(tmp_path)


def test_foreign_files(tmp_path):
    path = tmp_path / "my fit.nc"
    path.touch()
    assert_refused(path, "empty")
    for content in (b"x,y\n1,2\n", pickle.dumps({"a": 1}), b"CDF\x01" + bytes(99)):
        path.write_bytes(content)
        assert_refused(path, "not a fit saved by bayeslin")
    with h5py.File(path, "w") as file:
        file["posterior/coef"] = np.zeros(3)
    assert_refused(path, "not a fit saved by bayeslin")


@pytest.mark.parametrize("kept", [8, 100, 5000, -1])
def test_truncated_files(kept, copy_of):
    path = copy_of("default")
    path.write_bytes(path.read_bytes()[:kept])
    assert_refused(path, "cut short")


@pytest.mark.parametrize(
    ("version", "reason"),
    [(99, "version 99, from a newer.*Upgrade"), (0, "damaged"), ("1", "damaged")],
)
def test_other_versions(version, reason, copy_of):
    with h5py.File(path := copy_of("default"), "r+") as file:
        file.attrs["bayeslin_format_version"] = version
    assert_refused(path, reason)


@pytest.mark.parametrize(
    "variable",
    ["bayeslin/record", "bayeslin/factor", "posterior/coef", "posterior/sigma", "sample_stats/lp"],
)
def test_one_changed_bit_is_an_error(variable, copy_of):
    with h5py.File(path := copy_of("nuts"), "r+") as file:
        values = file[variable][:]
        values.ravel().view("u1")[8] ^= 1
        file[variable][:] = values
    assert_refused(path, "does not match its checksum")


@pytest.mark.parametrize("how", ["link", "soft", "raw", "virtual"])
def test_no_other_file_is_read(how, copy_of, tmp_path):
    """The other file has the right numbers, so following it would succeed."""
    path, other, name = copy_of("default"), str(tmp_path / "other"), "bayeslin/factor"
    with h5py.File(path, "r+") as file:
        values = file.pop(name)[:]
        with h5py.File(other, "w") as second:
            second["r"] = values
        if how == "raw":
            values.tofile(other)
            file.create_dataset(name, values.shape, "f8", external=[(other, 0, values.nbytes)])
        elif how == "virtual":
            layout = h5py.VirtualLayout(values.shape, "f8")
            layout[:] = h5py.VirtualSource(other, "r", values.shape)
            file.create_virtual_dataset(name, layout)
        else:
            file["away"] = h5py.ExternalLink(other, "r")
            file[name] = h5py.SoftLink("/away") if how == "soft" else h5py.ExternalLink(other, "r")
    assert_refused(path, "(somewhere else|another file)")


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        ({"shape": (10**12,), "chunks": (10,)}, "more values than the file holds"),
        ({"data": [1.0], "compression": "lzf"}, "unknown compression"),
    ],
)
def test_an_array_is_checked_before_it_is_read(layout, reason, copy_of):
    record = record_of(path := copy_of("default"))
    with h5py.File(path, "r+") as file:
        shape = file.create_dataset("extra", dtype="f8", **layout).shape
    record["draws"].append({"variable": "extra", "shape": shape, "sha256": ""})
    put_record(path, record)
    assert_refused(path, reason)


def test_a_formula_is_not_run(copy_of, tmp_path):
    record, mark = record_of(path := copy_of("default")), tmp_path / "mark"
    record["design"]["formula"] = f"y ~ I(open({str(mark)!r}, 'w').write('x'))"
    put_record(path, record)
    assert_refused(path, "edited")
    assert not mark.exists()


@pytest.mark.parametrize(
    ("name", "trail", "value", "reason"),
    [
        ("default", "design formula", "y ~ x", "does not give the coefficients"),
        ("default", "factor n", 0, "no rows"),
        ("default", "factor shift", [0.0], "has shape"),
        ("default", "priors blocks 1 columns", [1, 1], "no prior, or two"),
        ("default", "priors sigma", {"family": "eval"}, "no known prior"),
        ("default", "method", "nuts", "not the method's"),
        ("nuts", "options draws", 10**12, "is misshapen"),
        ("groups", "priors blocks 2 prior", {"family": "Flat"}, "no estimated sd"),
        ("bases", "design state scale(w)", {"centre": 0.0}, "unit"),
        ("bases", "design state scale(w) unit", "1", "not as it should be"),
    ],
)
def test_inconsistent_records(name, trail, value, reason, copy_of):
    node = record = record_of(path := copy_of(name))
    *parents, last = (int(key) if key.isdigit() else key for key in trail.split())
    for key in parents:
        node = node[key]
    node[last] = value
    put_record(path, record)
    assert_refused(path, reason)


@pytest.mark.parametrize("text", [b"[" * 100_000, b"\xff", b"[]", b"{}"], ids=len)
def test_records_that_are_no_record(text, copy_of):
    put_record(path := copy_of("default"), text)
    assert_refused(path, "damaged")


@posix
@pytest.mark.slow
def test_seeded_damage_gives_a_fit_or_a_clear_error():
    command = [sys.executable, "-m", "tests.storage.stress", "0", "300"]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    assert len(json.loads(done.stdout)) == 4  # both kinds of damage, with both outcomes
