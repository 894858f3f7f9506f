"""From raw Arrow columns to numbers, levels, words and labels."""
