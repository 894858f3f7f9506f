"""The richer shapes: which curves and pairs are worth a place in the contest, and how smooth each should be.

All of it happens on the driver's sample of rows, so it costs no pass over the data.
"""
