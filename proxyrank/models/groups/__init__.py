"""The hierarchical model with a level for groups of experiments. Read `model.py` first."""
