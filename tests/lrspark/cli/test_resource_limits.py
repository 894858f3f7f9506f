"""The command under a resource limit, which counts memory that is reserved as well as what is used."""

import subprocess
import sys

import pytest

_PROGRAM = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from lrspark.cli.main import main
sys.argv = ["lrspark", "show", "absent.json"]
main()
import pyarrow
held = pyarrow.allocate_buffer(2**20)
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print((int(status["VmData"].split()[0]) - int(status["RssAnon"].split()[0])) // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_little_is_reserved_and_left_unused():
    done = subprocess.run([sys.executable, "-c", _PROGRAM], capture_output=True, text=True, check=True)
    assert int(done.stdout) < 150
