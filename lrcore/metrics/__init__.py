"""How well a model predicts: totals that are built per block, merged, and presented once."""
