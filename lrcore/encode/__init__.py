"""From columns to the terms of a model, and to the matrices that the learners multiply."""
