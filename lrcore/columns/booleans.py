"""The ways to write true and false. Readers such as DuckDB's turn any of them into a boolean."""

from collections.abc import Collection

# In lower case, the true one first.
PAIRS = (("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("1", "0"))
TRUTHS = {word: word == pair[0] for pair in PAIRS for word in pair}
_WRITTEN_BY_PROGRAMS = {"true", "false", "t", "f", "1", "0"}


def are_booleans(texts: Collection[str]) -> bool:
    """A lone F may be a sex or a grade, and 0 and 1 alone are numbers."""
    words = {text.lower() for text in texts}
    return words <= _WRITTEN_BY_PROGRAMS and bool(words & {"true", "false"} or words >= {"t", "f"})


def synonyms(levels: Collection[str]) -> dict[str, str]:
    """For levels that have one name for true and one for false, the other spellings, each with its level."""
    named = [level for level in levels if len(level) <= 5 and level.lower() in TRUTHS]
    words = {level.lower() for level in named}
    if len(named) != 2 or not any(words == set(pair) for pair in PAIRS):
        return {}
    level_of = {TRUTHS[level.lower()]: level for level in named}
    others = TRUTHS if words <= _WRITTEN_BY_PROGRAMS - {"1", "0"} else PAIRS[0]
    return {
        spelling: level_of[TRUTHS[word]]
        for word in others
        for spelling in ([word] if word in PAIRS[0] else [word, word.title(), word.upper()])
        if spelling not in named
    }
