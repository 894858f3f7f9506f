"""A scorer that knows only docs/model-file.md. Text is ASCII, and times are milliseconds."""

import json
import math

DAY = 86_400_000
PAIRS = [("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("1", "0")]
TRUTHS = {word: word == pair[0] for pair in PAIRS for word in pair}


def held(value, low, high):
    return value if math.isnan(value) else min(max(value, low), high)


def known_or(value, otherwise):
    return value if math.isfinite(value) else otherwise


def number(column, row, position=0):
    if "between" in column:
        return (number(column["between"][1], row) - number(column["between"][0], row)) / DAY
    if "product" in column:
        return math.prod(map(known_or, (number(each, row) for each in column["product"]), column["fills"]))
    if "step" in column:
        value, step = number(column["of"], row), column["step"]
        try:
            return getattr(math, step)(value) if step in ("log", "sqrt") else math.pow(value, step)
        except ValueError:
            return math.nan
    cell = row[column["name"]]
    if isinstance(cell, list):
        cell = cell[position]
    return math.nan if cell is None else float(TRUTHS[cell.lower()] if isinstance(cell, str) else cell)


def level(cell):
    text = "" if cell is None else str(cell).strip()
    whole, point, decimals = text.partition(".")
    if point and whole.removeprefix("-").isdigit() and set(decimals) == {"0"}:
        return whole
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text


def respelt(given, known):
    named = {own.lower(): own for own in known if own.lower() in TRUTHS}
    pair = next((pair for pair in PAIRS if set(pair) == set(named)), None)
    if pair and given.lower() in (TRUTHS if pair in PAIRS[:2] else PAIRS[0]):
        return named[pair[not TRUTHS[given.lower()]]]
    bands = (
        own for own in known if own[:1] in ("(", "[") and own.replace(".0", "") == given.replace(".0", "")
    )
    return next(bands, given)


def categorical(term, row):
    given, levels = level(row[term["column"]["name"]]), term["levels"]
    known = [*levels, *[term.get("reference")] * (term.get("reference") is not None)]
    if given not in known and term.get("matches_spellings", term["kind"] == "levels"):
        given = respelt(given, known)
    if given in levels:
        return [(levels.index(given), 1)]
    return [(len(levels), 1)] if term.get("pooled") and given not in known else []


def line(term, row):
    values = [number(term["column"], row, position) for position in range(len(term["fill"]))]
    if "low" in term:
        values = map(held, values, term["low"], term["high"])
    return list(enumerate(map(known_or, values, term["fill"])))


def missing(term, row):
    value = number(term["column"], row)
    return [(0, 1)] if math.isnan(value) or (math.isinf(value) and not term["is_clipped"]) else []


def knots(axis, row):
    points, value = axis["knots"], number(axis["column"], row)
    if not math.isfinite(value):
        return []
    value = held(value, points[0], points[-1])
    left = next(place for place in range(len(points)) if value <= points[place + 1])
    share = (value - points[left]) / (points[left + 1] - points[left])
    return [(left, 1 - share), (left + 1, share)]


def cycle(axis, row):
    period, start = {"hour": (1, 0), "weekday": (7, 3), "season": (365.2425, 0)}[axis["part"]]
    steps = (number(axis["column"], row) + start * DAY) / (period * DAY / axis["steps"])
    return [(math.floor(steps) % axis["steps"], 1)] if math.isfinite(steps) else []


def days(axis, row):
    value, length, last = number(axis["column"], row), axis["length"], axis["steps"] - 1
    if not math.isfinite(value):
        return []
    step = math.floor((value - axis["first"] * DAY) / (length * DAY))
    return [(held(step, 0, last), 1)] if 0 <= step <= last or length in (91, 364) else []


def product(term, row):
    entries = [(0, 1)]
    for side in term.get("axes") or term["factors"]:
        size = side.get("steps") or len(side.get("knots") or side.get("fill") or side["levels"])
        size += side.get("pooled", 0)
        own = ENTRIES[side["kind"]](side, row)
        entries = [(first * size + second, one * other) for first, one in entries for second, other in own]
    return entries


def tokens(cell, also=""):
    return "".join(letter if letter.isalnum() or letter in also else " " for letter in cell or "").split()


def text(term, row):
    words = {word.lower() for word in tokens(row[term["column"]["name"]])}
    found = [(place, term["idf"][place]) for place, word in enumerate(term["words"]) if word in words]
    return [(place, 3 * idf / math.hypot(*(idf for _, idf in found))) for place, idf in found]


def sparse(term, row):
    cell = row[term["column"]["name"]]
    given = zip(cell["indices"], cell["values"], strict=True)
    return [(place, value) for place, value in given if place < term["size"] and math.isfinite(value)]


def murmur(token, seed, bits):
    data, factor, whole = token.encode(), 0xC6A4A7935BD1E995, 2**64
    state = (seed ^ len(data) * factor) % whole
    for start in range(0, len(data), 8):
        part = int.from_bytes(data[start : start + 8], "little")
        if start + 8 <= len(data):
            part = part * factor % whole
            part = (part ^ part >> 47) * factor % whole
        state = (state ^ part) * factor % whole
    state = (state ^ state >> 47) * factor % whole
    return ((state ^ state >> 47) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def hashed(term, row):
    cell = row[name := term["column"]["name"]] or ""
    found = tokens(cell, "_") if term["kind"] == "mahout text" else [cell]
    slots = [
        (murmur(token, murmur(name, probe, 32), 64) % term["size"], math.log2(1 + found.count(token)))
        for token in set(found)
        for probe in (100, 101)
    ]
    return [(term["slots"].index(slot), weight) for slot, weight in slots if slot in term["slots"]]


ENTRIES = {each.__name__: each for each in (line, missing, categorical, knots, cycle, days, text, sparse)}
ENTRIES |= {"levels": categorical, "smooth": product, "interaction": product}
ENTRIES |= {"mahout word": hashed, "mahout text": hashed}


def column_name(column):
    if "between" in column:
        return "days({} to {})".format(*map(column_name, column["between"]))
    if "product" in column:
        return ":".join(map(column_name, column["product"]))
    if "step" in column:
        step, inner = column["step"], column_name(column["of"])
        return f"{step}({inner})" if isinstance(step, str) else f"I({inner}^{step:g})"
    return column["name"]


def coefficient_names(term, label=None):
    if term["kind"] == "interaction":
        names = [[]]
        for own in map(coefficient_names, term["factors"], term["labels"]):
            names = [[*before, name] for before in names for name in own]
        return list(map(":".join, names))
    name = label or column_name(term["column"])
    if term["column"].get("kind") in ("vector", "sparse"):
        return [f"{name}[{position}]" for position in range(len(term["coefficients"][0]))]
    if term["kind"] in ("line", "missing"):
        return [name + "=(missing)" * (term["kind"] == "missing")]
    levels = [own or "(missing)" for own in term.get("levels") or term["words"]]
    return [f"{name}={own}" for own in levels + ["(other)"] * term.get("pooled", False)]


def of_group(model, group):
    terms, fills = [], iter(group.get("fill", ()))
    for term in model["terms"]:
        own = {"coefficients": [[group["coefficients"].get(name, 0) for name in coefficient_names(term)]]}
        if term["kind"] == "line" and "fill" in group:
            own["fill"] = [next(fills) for _ in term["fill"]]
        terms.append(term | own)
    simple = {"details": group, "if_missing": group.get("if_missing")}
    return model | simple | {"terms": terms, "intercept": [group["intercept"]]}


def lacks_attribute(model, row):
    return any(
        name == model["details"]["attribute"] and not math.isfinite(number(term["column"], row, position))
        for term in model["terms"]
        for position, name in enumerate(coefficient_names(term))
    )


def margins(model, row):
    key = [level(row[name]) for name in model["by"]]
    model = next((of_group(model, group) for group in model["groups"] if group["key"] == key), model)
    totals = list(model["intercept"])
    for term in model["terms"]:
        for place, value in ENTRIES[term["kind"]](term, row):
            for output, coefficients in enumerate(term["coefficients"]):
                totals[output] += value * coefficients[place]
    if model["kind"] == "simple" and lacks_attribute(model, row):
        totals = [model["if_missing"]]
    offset = known_or(number({"name": model["offset"]}, row), 0) if model["offset"] else 0
    if model.get("exposure"):
        exposure = known_or(number({"name": model["exposure"]}, row), 1)
        offset += math.log(exposure) if exposure > 0 else -10_000
    return [total + offset for total in totals]


def scores(file_text, rows):
    """For each row, the prediction and then any probabilities."""
    model = json.loads(file_text)
    family, classes = model["family"], model["classes"]
    for row in rows:
        own = margins(model, row)
        if family == "multinomial":
            odds = [math.exp(margin - max(own)) for margin in own]
            yield [classes[odds.index(max(odds))], *(each / sum(odds) for each in odds)]
        elif family == "binomial":
            chance = 1 / (1 + math.exp(min(-own[0], 700)))
            yield [classes[chance > model["threshold"]], chance]
        elif family == "log gaussian":
            yield [math.exp(held(own[0], -80, 80))]
        else:
            yield own if family == "gaussian" else [math.exp(min(own[0], 240))]
