"""`lrspark bundle`, and the zip that it and every Spark session make."""

import subprocess
import sys
import zipfile

import pytest

from lrspark.cli.main import main
from support import ROOT


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle") / "new"
    assert main(["bundle", str(folder)]) == 0
    return folder


def with_only(zipped, program):
    """In a Python that sees no installed package."""
    command = [sys.executable, "-S", "-c", program]
    done = subprocess.run(command, cwd=zipped.parent, env={"PYTHONPATH": zipped}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def copy_of(bundle, target, change):
    with zipfile.ZipFile(bundle / "lrspark.zip") as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def test_the_scripts_in_jobs_are_the_bundles(bundle):
    scripts = {path.name: path.read_bytes() for path in (ROOT / "jobs").glob("*.py")}
    assert {path.name for path in bundle.iterdir()} == {*scripts, "lrspark.zip"}
    assert {name: (bundle / name).read_bytes() for name in scripts} == scripts


def test_an_earlier_bundle_is_replaced(bundle):
    assert main(["bundle", str(bundle)]) == 0


@pytest.mark.parametrize("name", ["score.py", "lrspark.zip"])
def test_nothing_is_written_over_someones_file_unasked(bundle, tmp_path, capsys, name):
    own = (bundle / "score.py").read_bytes() + b"print('done')\n"
    (tmp_path / name).write_bytes(own)
    assert main(["bundle", str(tmp_path)]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: own}
    assert main(["bundle", str(tmp_path), "--overwrite"]) == 0
    assert (tmp_path / name).read_bytes() != own


def test_the_zip_has_the_drivers_pure_libraries(bundle):
    assert b"lrspark.zip" in with_only(bundle / "lrspark.zip", "import threadpoolctl as t; print(t.__file__)")


def test_a_formula_is_parsed_by_the_zips_own_libraries(bundle):
    program = (
        "import sys; from lrcore.formula import parse_formula; parse_formula('a * b'); "
        "print(*(sys.modules[name].__file__ for name in ('formulaic', 'narwhals', 'wrapt')))"
    )
    environment = {"PYTHONPATH": bundle / "lrspark.zip"}
    found = subprocess.check_output([sys.executable, "-c", program], cwd=bundle, env=environment)
    assert found.count(b"lrspark.zip") == 3


def test_a_driver_ships_the_zip_that_it_runs_from(bundle, tmp_path):
    program = "import sys, lrspark.engines.spark.shipping as s; sys.stdout.buffer.write(s.archive())"
    (tmp_path / "again.zip").write_bytes(with_only(bundle / "lrspark.zip", program))
    with zipfile.ZipFile(bundle / "lrspark.zip") as first, zipfile.ZipFile(tmp_path / "again.zip") as again:
        ours = [name for name in first.namelist() if name.startswith(("lrcore/", "lrspark/"))]
        assert again.namelist() == ours
        assert all(again.read(name) == first.read(name) for name in ours)


def test_bytecode_serves_only_its_own_source_and_python(bundle, tmp_path):
    def edited(name, content):
        return content + b"\n" * name.endswith(".py")

    def of_another_python(name, content):
        return b"\0" + content[1:] if name.endswith(".pyc") else content

    program = "import lrcore.errors; print(lrcore.errors.__file__, end='')"
    assert with_only(bundle / "lrspark.zip", program).endswith(b"errors.pyc")
    for change in edited, of_another_python:
        assert with_only(copy_of(bundle, tmp_path / "other.zip", change), program).endswith(b"errors.py")
