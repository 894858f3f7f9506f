"""Mahout 0.9's logistic regression: its hashing, sequential learner, model file and printed output."""
