"""The default model, `joint` or `pooled`. Read `model.py` first; `gibbs` samples it."""
