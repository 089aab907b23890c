"""Counts of what the CUDA back end asks of a card, beside the least that the algorithm needs.

The real kernels run on the simulator of tests/, on scaled-down tables. Nothing here is a timing.
"""
