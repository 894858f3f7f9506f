"""Writing scores, models and reports so that a reader sees the whole of them or nothing."""
