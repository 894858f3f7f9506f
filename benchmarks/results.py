"""The results as Markdown tables, in the form that docs/performance.md has them."""

from statistics import geometric_mean

MODELS = {"lines": "Lines", "sklearn": "scikit-learn", "lightgbm": "LightGBM", "ebm": "EBM"}
SMALL_ROWS = 1000
RACES = "Case", "Peer", "Peer, s", "Ours, s", "Ratio", "Runs", "Passes", "Check"
ALONE = "Case", "Ours, s", "Runs", "Passes", "Result"


def seconds(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cells(name, row):
    """A loss to the peer is in bold."""
    ratio = row.peer_seconds / row.seconds if row.peer_seconds else None
    shown = {
        "Case": f"`{name}`",
        "Peer": row.peer,
        "Peer, s": seconds(row.peer_seconds),
        "Ours, s": seconds(row.seconds),
        "Ratio": ratio and f"{ratio:.{1 if ratio >= 3 else 2}f}x",
        "Runs": row.runs,
        "Passes": row.passes,
        "Check": row.quality,
        "Result": row.quality,
    }
    if ratio and ratio < 1:
        shown["Ratio"] = f"**{shown['Ratio']}**"
    return shown


def miss(name, row):
    own = cells(name, row)
    found = (own["Ratio"] or "").strip("*") or (own["Ours, s"] and f"{own['Ours, s']} s")
    return f"Missed {row.target or 'its check'}: {name} {found} {row.quality}"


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


def _loss(own, model):
    """As measured or, where the peer was not run, as recorded with the tables."""
    return own["losses"].get(model) or own["reference"].get(model)


def _ratios(tables, model):
    """Our loss over the model's, for each table that has one."""
    return {name: own["losses"]["ours"] / loss for name, own in tables.items() if (loss := _loss(own, model))}


def _mean_ratio(tables, model):
    ratios = _ratios(tables, model).values()
    return f"{geometric_mean(ratios):.3f}" if ratios else ""


def _worst(tables):
    name, ratio = max(_ratios(tables, "lines").items(), key=lambda pair: pair[1])
    return f"{name}, {ratio - 1:+.1%}"


def _losses(name, own):
    peers = {title: f"{loss:.5g}" if (loss := _loss(own, key)) else "" for key, title in MODELS.items()}
    return {"Table": name, "Rows": f"{own['rows']:,}", "Ours": f"{own['losses']['ours']:.5g}", **peers}


def quality_section(rows):
    """Tables that test on later rows come last, and count towards neither the means nor the worst."""
    tables = {name.partition("/")[2]: row.details for name, row in rows.items() if row.details}
    usual = {name: own for name, own in tables.items() if not name.endswith("_later")}
    means = {"Table": "Ours over theirs, geometric mean", "Rows": "", "Ours": ""}
    means |= {title: _mean_ratio(usual, key) for key, title in MODELS.items()}
    body = [*map(_losses, usual, usual.values()), means]
    body += [_losses(name, own) for name, own in tables.items() if name not in usual]
    notes = [f"`{name}` {row.quality}" for name, row in rows.items() if not row.details]
    for title, is_small in (f"of {SMALL_ROWS:,} rows or more", False), (f"under {SMALL_ROWS:,} rows", True):
        if part := {name: own for name, own in usual.items() if (own["rows"] < SMALL_ROWS) == is_small}:
            notes.append(f"Worst table {title} against lines: {_worst(part)}.")
    legend = "Test log loss, or RMSE."
    return "\n\n".join(["## Real tables", legend, table(list(means), body), "\n".join(notes)])
