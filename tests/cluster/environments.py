"""Python environments other than the tests' own, made once and kept in `.venv-cluster`. None has lrspark."""

import subprocess
import sys
import tomllib
from importlib.metadata import version

from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OLDEST_PYTHON = PROJECT["requires-python"].removeprefix(">=")


def _python_with(name, requirements, base):
    folder = ROOT / ".venv-cluster" / name
    python, stamp = folder / "bin/python", folder / "requirements.txt"
    wanted = "".join(f"{requirement}\n" for requirement in requirements)
    if not python.exists():
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
    if not stamp.exists() or stamp.read_text() != wanted:
        install = [python, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*install, *requirements], check=True)
        stamp.write_text(wanted)
    return python


def _oldest_python():
    if sys.version.startswith(f"{OLDEST_PYTHON}."):
        return sys.executable
    from cluster.programs import installed

    return installed(f"python={OLDEST_PYTHON}") / "python"


def oldest():
    """Python and each library at the least version that pyproject.toml allows."""
    extras = PROJECT["optional-dependencies"]
    declared = [*PROJECT["dependencies"], *extras["spark"], *extras.get("delta", ())]
    floors = [requirement.partition(",")[0].replace(">=", "==") for requirement in declared]
    return _python_with("oldest", floors, _oldest_python())


def image():
    """What a cluster's image must hold, and no more, at the newest versions for the oldest Python."""
    return _python_with("image", ["numpy>=2", "scipy", "pyarrow", "pandas"], _oldest_python())


def thin_client():
    """Apache's Connect client, which has no py4j and no jars."""
    requirements = [f"pyspark-client=={version('pyspark')}", *PROJECT["dependencies"]]
    return _python_with("client", requirements, sys.executable)
