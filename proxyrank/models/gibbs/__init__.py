"""A Gibbs sampler for the hierarchical model, in NumPy: nothing to compile, and no JAX to load.

`chains.py` has the order of the steps. Every array has a leading axis of chains.
"""
