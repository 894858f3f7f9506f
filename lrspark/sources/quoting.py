"""A CSV file as chunks of whole rows, from any byte range."""

from dataclasses import dataclass, field

from lrspark.sources.grammar import Grammar, grammar
from lrspark.sources.options import DOUBLE, UNQUOTED
from lrspark.sources.part import Piece, QuotesInDoubt
from lrspark.sources.text import LINE_END, BadRow, Text, last_line_end

LONGEST_ROW = 4 << 20
_LOOKS_BACK = 4  # in a cell of many lines, one pass forwards is cheaper than more of these


@dataclass(frozen=True)
class QuotedText(Text):
    separator: bytes = b","
    quoting: str = field(default=DOUBLE, kw_only=True)
    gap: int = field(default=0, kw_only=True)
    is_settled: bool = field(default=True, kw_only=True)  # False while `quoting` is only assumed

    @property
    def rules(self) -> Grammar:
        return grammar(self.separator, self.quoting, self.gap)

    def doubt(self) -> QuotesInDoubt:
        return QuotesInDoubt(f"{self.file.name} has quotes that can be read in several ways. Give --quoting.")

    def _last_break(self, data: bytes, stop: int) -> int:
        rules = self.rules
        end = last_line_end(data, stop)
        for _ in range(_LOOKS_BACK):
            if not (end and rules.in_quotes(data, end)):
                return end
            end = last_line_end(data, data.rfind(b'"', 0, end))  # no row ends after that quote
        return self._last_break_from_start(data[:stop])

    def _last_break_from_start(self, data: bytes) -> int:
        end = 0
        while following := self.rules.row_end(data, end, inside=False):
            end = following
        return end

    def _next_break(self, data: bytes, position: int) -> int:
        rules = self.rules
        found = LINE_END.search(data, position)
        return rules.row_end(data, found.start(), rules.in_quotes(data, found.start())) if found else 0

    def _check_length(self, length: int) -> None:
        if length > LONGEST_ROW:
            if not self.is_settled:
                raise self.doubt()
            raise BadRow(
                f"starts a row that passes the limit of {LONGEST_ROW >> 20} MB. "
                "Look for a quote that is never closed.",
                0,
            )

    def _row_after(self, offset: int) -> int:
        line = super()._row_after(offset)
        if line >= self.file.size or self.quoting == UNQUOTED:
            return line
        inside = self._state_at(line)
        if inside is None:  # no proof nearby: follow the rows from the top
            for start, chunk in self.chunks(Piece(self.start, offset, 0)):
                line = start + len(chunk)
        elif inside:
            with self.open(line) as stream:
                end = self.rules.row_end(stream.read(LONGEST_ROW), 0, inside=True)
            # Without an end the row is too long or never closed, which the piece that owns it reports.
            return line + end if end else self.file.size
        return line

    def _state_at(self, line: int) -> bool | None:
        rules = self.rules
        for window in (min(1 << 14, LONGEST_ROW), 2 * LONGEST_ROW):
            first = max(self.start, line - window)
            with self.open(first) as stream:
                data = stream.read(line - first)
            if first == self.start:
                return rules.in_quotes(data, len(data))
            start = super()._next_break(data, 0)
            quoted = data.find(b'"', start) >= 0
            if quoted and (state := rules.agreed_state(data, start, len(data))) is not None:
                return state
            if len(data) - start > LONGEST_ROW and not (quoted and rules.close.match(data, start)):
                # A cell that was open all this while would be refused by the piece that owns it.
                return rules.in_quotes(data[start:], len(data) - start) if quoted else False
        return None
