"""The page's parts. Every string is escaped unless it is `Html`, which only these functions make."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

_LONGEST_CELL = 120
_ALIGNMENTS = {">": "number", "^": "centre", "<": "wide"}

STYLE = """
body{margin:0;background:#f3f5f8;color:#1c2733;font:15px/1.5 system-ui,"Segoe UI",Roboto,Arial,sans-serif}
main{max-width:1040px;margin:0 auto;padding:28px 20px}
h1{font-size:28px;line-height:1.2;margin:4px 0 12px}
h2{font-size:19px;margin:0 0 6px}
h1,p,li,td,figcaption{overflow-wrap:anywhere}p{margin:6px 0}
header,section{background:#fff;border:1px solid #dfe4ea;border-radius:10px}
header,section{padding:22px 26px;margin-bottom:16px}
header{border-top:4px solid #1f66b0}.lead{font-size:17px}
.note,figcaption,small{color:#566473;font-size:13px}
.kind{color:#1f66b0;font-weight:600;font-size:13px}
.tiles,.plots{display:grid;gap:14px 22px;margin-top:16px}
.tiles{grid-template-columns:repeat(auto-fit,minmax(145px,1fr));gap:12px}
.plots{grid-template-columns:repeat(auto-fit,minmax(min(360px,100%),1fr))}
.plots.small{grid-template-columns:repeat(auto-fill,minmax(min(290px,100%),1fr))}
.tile{background:#f3f6fa;border-radius:8px;padding:12px 16px}.tile>*{display:block}.tile b{font-size:27px}
figure{margin:0;max-width:560px;break-inside:avoid}figure b{display:block;color:#1c2733;font-size:15px}
svg{width:100%;height:auto}svg text{font-family:inherit!important}
.scroll{overflow-x:auto;margin-top:10px}
table{border-collapse:collapse;width:100%;font-size:14px;font-variant-numeric:tabular-nums}
th{color:#566473;font-size:12.5px;font-weight:600}
th,td{padding:5px 10px;border-bottom:1px solid #e8ecf1;text-align:left}td{min-width:4em}
.terms table{font-size:13px}.terms td,.terms th{padding:5px 6px}.terms .track{min-width:90px}
.terms td:first-child{min-width:11em}.terms td:not(:first-child){overflow-wrap:normal}
.facts th{width:9em;vertical-align:top;padding-top:7px}.warning{color:#9c2115;font-weight:600}
.number{text-align:right;white-space:nowrap}.centre{text-align:center}.wide{min-width:15em}
.track{display:block;position:relative;min-width:150px;height:12px}
.track i{position:absolute;top:0;height:12px;border-radius:2px;background:#6ea3d8}
.track .down{background:#eba46e}.track .range{top:5px;height:2px;background:#1c2733}
.track .zero{top:-9px;height:30px;width:1px;background:#b6c0cb}
.badge{border-radius:9px;padding:1px 9px;font-size:12.5px;white-space:nowrap}
.good{background:#dff1e4;color:#17602f}.fair{background:#fdf0cf;color:#7a5200}.poor{background:#fbdfdc;color:#9c2115}
@media print{body{background:#fff}*{print-color-adjust:exact}tr{break-inside:avoid}}
"""


class Html(str):
    """Markup that is safe to write as it is."""


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(part) for part in parts))


def tag(name: str, *parts: str, kind: str = "") -> Html:
    return Html(f"<{name}{f' class={kind!r}' if kind else ''}>{joined(parts)}</{name}>")


def shortened(text: str, longest: int = _LONGEST_CELL) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def number(value: float | None) -> str:
    if value is None:
        return "–"
    is_whole = isinstance(value, int) or 1e3 <= abs(value) < 1e12
    return f"{value:,.0f}" if is_whole else f"{value + 0.0:.4g}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def note(text: str) -> Html:
    return tag("p", text, kind="note")


def section(title: str, *parts: str) -> Html:
    return tag("section", tag("h2", title), *parts)


def tile(label: str, value: str, *beside: str) -> Html:
    return tag(
        "div", tag("span", label), tag("b", value), *(tag("small", text) for text in beside), kind="tile"
    )


def figure(title: str, caption: str, drawing: Html) -> Html:
    return tag("figure", tag("figcaption", tag("b", title), caption), drawing)


def plots(*figures: Html, are_small: bool = False) -> Html:
    return tag("div", *figures, kind="plots" + " small" * are_small) if figures else Html()


def badge(text: str, tone: str) -> Html:
    return tag("span", text, kind=f"badge {tone}")


def _mark(kind: str, start: float, end: float) -> Html:
    return Html(f'<i class="{kind}" style="left:{min(start, end):.1%};width:{abs(end - start):.1%}"></i>')


def bar(share: float | None) -> Html:
    return tag("span", _mark("", 0, min(max(share or 0, 0), 1)), kind="track")


def signed_bar(share: float, interval: Sequence[float] = ()) -> Html:
    """From the middle, on a scale of -1 to 1."""
    end, *ends = ((min(max(value, -1), 1) + 1) / 2 for value in (share, *interval))
    marks = [Html('<i class="zero" style="left:50%"></i>'), _mark("down" if share < 0 else "", 0.5, end)]
    return tag("span", *marks, _mark("range", *ends) if ends else "", kind="track")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], total: int = 0) -> Html:
    """A heading's leading > sets its column right, ^ centres it and < widens it. `total` counts all rows."""
    kinds = [_ALIGNMENTS.get(title[:1], "") for title in header]

    def line(name: str, cells: Iterable[Any]) -> Html:
        texts = (
            cell if isinstance(cell, Html) else shortened(cell) if isinstance(cell, str) else number(cell)
            for cell in cells
        )
        return tag("tr", *(tag(name, text, kind=kind) for text, kind in zip(texts, kinds, strict=True)))

    lines = [line("td", row) for row in rows]
    laid_out = tag("table", line("th", (title.lstrip(">^<") for title in header)), *lines)
    rest = note(f"The first {len(lines):,} of {total:,} are shown.") if total > len(lines) else ""
    return joined([tag("div", laid_out, kind="scroll"), rest])
