"""A Gibbs sampler for the hierarchical model, compiled by Numba once for archives of every shape.

`sweep.py` has the order of the steps, `state.py` what they read and write, and `start.py` makes
that from an archive. The compiled code is written as loops, with experiments on the last axis. That
compiles fastest, and lets the processor work on several experiments at once.
"""
