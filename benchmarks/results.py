"""The results as Markdown tables, in the form that docs/performance.md has them."""

RACES = "Case", "Peer", "Peer, s", "Ours, s", "Ratio", "Target", "Runs", "Passes", "Check"
ALONE = "Case", "Ours, s", "Target", "Runs", "Passes", "Result"


def seconds(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cells(name, row):
    """What misses its target, or fails its check, is in bold."""
    ratio = row.peer_seconds / row.seconds if row.peer_seconds else None
    shown = {
        "Case": f"`{name}`",
        "Peer": row.peer,
        "Peer, s": seconds(row.peer_seconds),
        "Ours, s": seconds(row.seconds),
        "Ratio": ratio and f"{ratio:.{1 if ratio >= 3 else 2}f}x",
        "Target": row.target,
        "Runs": row.runs,
        "Passes": row.passes,
        "Check": row.quality,
        "Result": row.quality,
    }
    if row.met is False:
        missed = next(column for column in ("Ratio", "Result", "Ours, s") if shown[column])
        shown[missed] = f"**{shown[missed]}**"
    return shown


def table(columns, rows):
    filled = [column for column in columns if any(row[column] for row in rows)]
    body = [[str(row[column] or "").replace("|", "/") for column in filled] for row in rows]
    lines = [f"| {' | '.join(line)} |" for line in (filled, *body)]
    return "\n".join([lines[0], "|---" * len(filled) + "|", *lines[1:]])


def section(title, rows):
    """Cases with a peer, and then those without."""
    races = [cells(name, row) for name, row in rows.items() if row.peer]
    alone = [cells(name, row) for name, row in rows.items() if not row.peer]
    tables = [table(columns, part) for columns, part in ((RACES, races), (ALONE, alone)) if part]
    return "\n\n".join([f"## {title}", *tables])
