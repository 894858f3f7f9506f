"""The results as Markdown tables, in the form that docs/performance.md has them."""

from statistics import geometric_mean

MODELS = {"lines": "Lines", "sklearn": "scikit-learn", "lightgbm": "LightGBM", "ebm": "EBM"}
SMALL_ROWS = 1000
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


def _beside(found, recorded, form):
    shown = [
        template.format(format(value, form))
        for template, value in (("{}", found), ("({})", recorded))
        if value
    ]
    return " ".join(shown)


def _ratios(tables, model, source):
    """Our loss over the model's, from `losses` or `reference`, for each table that has one."""
    return {
        name: own["losses"]["ours"] / own[source][model]
        for name, own in tables.items()
        if model in own[source]
    }


def _mean_ratio(tables, model):
    ratios = (_ratios(tables, model, source).values() for source in ("losses", "reference"))
    return _beside(*(own and geometric_mean(own) for own in ratios), ".3f")


def _worst(tables, source):
    name, ratio = max(_ratios(tables, "lines", source).items(), key=lambda pair: pair[1])
    return f"{name}, {ratio - 1:+.1%}"


def _losses(name, own):
    peers = {
        title: _beside(own["losses"].get(key), own["reference"].get(key), ".5g")
        for key, title in MODELS.items()
    }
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
            notes.append(
                f"Worst table {title} against lines: {_worst(part, 'losses')} ({_worst(part, 'reference')})."
            )
    legend = "Test log loss, or RMSE. Figures in brackets use the losses recorded in `reference.csv`."
    return "\n\n".join(["## Real tables", legend, table(list(means), body), "\n".join(notes)])
