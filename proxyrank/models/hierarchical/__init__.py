"""`joint`, `pooled` and `bayes`: all the candidates together, fitted in two stages.

The modules read best in the order in which `two_stage` calls them: `preparation`,
`sampling_errors`, `candidates`, `regression`, then `model` (NumPyro) or `approximation` (closed
form), and `first_stage_error`. Only `model` and `inference` load JAX.
"""
