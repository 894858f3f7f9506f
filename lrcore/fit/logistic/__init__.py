"""The logistic ensemble: SGD members in parallel, polished, judged on held-out rows, and the best kept.

The objective is  weighted mean log loss  +  (l2 / 2) * sum(b^2)  +  l1 * sum(|b|).
A member's coefficients are (terms, outputs), on scaled terms, with the intercept as term 0. There is one
output for two classes, and otherwise one for each class.
"""
