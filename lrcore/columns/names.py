"""Finding a column by the name a user typed or a model stored."""

import difflib
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from lrcore.errors import DataError


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, quoted and cut short."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


class Names:
    """Matches a name exactly or, failing that, ignoring case and outer spaces."""

    def __init__(self, available: Sequence[str], where: str = "the data") -> None:
        self._available = available
        self._exact = set(available)
        self._where = where
        self._loose: dict[str, list[str]] = {}

    def get(self, wanted: str) -> str | None:
        if wanted in self._exact:
            return wanted
        if not self._loose:
            for name in self._available:
                self._loose.setdefault(folded(name), []).append(name)
        matches = self._loose.get(folded(wanted), [])
        if len(matches) > 1:
            raise DataError(
                f"Column {wanted!r} could be {listed(matches)} in {self._where}. Give the exact name."
            )
        return matches[0] if matches else None

    def __getitem__(self, wanted: str) -> str:
        found = self.get(wanted)
        if found is None:
            close = difflib.get_close_matches(wanted, self._available, n=1)
            hint = f"Did you mean {close[0]!r}? " if close else ""
            known = listed(self._available, 20)
            raise DataError(f"There is no column {wanted!r} in {self._where}. {hint}Its columns are {known}.")
        return found


class Binding:
    """Where a table keeps the columns that a model names."""

    def __init__(self, wanted: Sequence[str], available: Sequence[str], where: str = "the data") -> None:
        names = Names(available, where)
        self.found = {name: names[name] for name in wanted}
        self.columns = list(dict.fromkeys(self.found.values()))
        self._is_exact = all(name == found for name, found in self.found.items())

    def only_for(self, names: Collection[str]) -> set[str]:
        """The table's columns that stand for some of these names, and for no other."""
        return set(self.columns).difference(found for name, found in self.found.items() if name not in names)

    def __call__(self, table: pa.Table) -> pa.Table:
        """The table with those columns under the model's names."""
        if self._is_exact:
            return table
        schema = pa.schema([table.field(found).with_name(name) for name, found in self.found.items()])
        return pa.Table.from_arrays([table.column(found) for found in self.found.values()], schema=schema)
