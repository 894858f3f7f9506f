import pickle

import pyarrow as pa
import pytest

from lrspark.sources import files, text
from lrspark.sources.options import ReadOptions


class Reader:
    """Writes files into a scratch folder and reads them as an engine would."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def open(self, *paths, **options):
        paths = [path if "://" in str(path) else str(self.folder / path) for path in paths]
        return files.open_files(paths, ReadOptions(**options))

    def blocks(self, opened, columns=None, levels=()):
        splits = pickle.loads(pickle.dumps(opened.splits))
        return [rows for split in splits for rows in split.read(columns or opened.schema.names, levels)]

    def table(self, *paths, **options):
        opened = self.open(*paths, **options)
        tables = [rows.table for rows in self.blocks(opened)]
        assert all(table.num_rows and table.schema == opened.schema for table in tables)
        return pa.concat_tables(tables) if tables else opened.schema.empty_table()

    def __call__(self, name, content, **options):
        return self.table(self.write(name, content), **options).to_pydict()

    def in_pieces(self, name, content, split, chunk, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(files, "LARGEST_SPLIT", split)
            patch.setattr(text, "CHUNK_BYTES", chunk)
            return self(name, content, **options)


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)
