"""Each candidate on its own: (x_k, y_k) ~ N(μ, Σ + Ω_k). The Bayesian twin of `re_rho`."""
