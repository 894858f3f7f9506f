"""The files that spark-submit needs: a script for each job, and the code as one zip."""

from typing import Any

from lrcore.errors import UsageError
from lrspark.documents import Destination
from lrspark.engines.spark.shipping import PACKAGES, archive
from lrspark.output.kinds import DocumentKind

ZIP = "lrspark.zip"
_FOR_FORMULAIC = ("interface_meta", "narwhals", "typing_extensions", "wrapt")
# Pure Python, and needed only on the driver, whose image in cluster mode may be no more than an executor's.
_DRIVER_LIBRARIES = ("sqlglot", "threadpoolctl", "formulaic", *_FOR_FORMULAIC)
_ARGUMENTS = {
    "train": "KIND DATA... --target COL --model PATH",
    "score": "MODEL DATA... --output PATH",
    "evaluate": "MODEL DATA...",
    "compare": "OLD NEW DATA...",
}
_SCRIPT = '''"""spark-submit [Spark's options] jobs/{job}.py {arguments}"""

import sys

from lrspark.cli.main import job

if __name__ == "__main__":
    sys.exit(job("{job}"))
'''
_FIRST_NAME_AT = 30  # in a zip, past its first entry's header


def _opens_our_zip(opening: bytes) -> bool:
    return opening.startswith(b"PK") and opening.startswith(f"{PACKAGES[0]}/".encode(), _FIRST_NAME_AT)


def write_bundle(folder: str, overwrite: bool, spark: Any = None) -> list[str]:
    """Returns the paths. Nothing is written if one is someone's own file, or a script that they changed."""
    if not folder:
        raise UsageError("DIR is empty. Give the path of a folder.")
    files = {ZIP: (DocumentKind("lrspark's code", _opens_our_zip), archive(_DRIVER_LIBRARIES))}
    for job, arguments in _ARGUMENTS.items():
        script = _SCRIPT.format(job=job, arguments=arguments).encode()
        files[f"{job}.py"] = DocumentKind("the script that lrspark writes", script.__eq__), script
    contents = {
        Destination(kind, f"{folder.rstrip('/')}/{name}", overwrite, spark): content
        for name, (kind, content) in files.items()
    }
    for destination in contents:
        destination.check()
    for destination, content in contents.items():
        destination.write(content)
    return [str(destination.path) for destination in contents]
