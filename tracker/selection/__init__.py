"""Algorithm selection: the portfolio, the per-instance selector, clustering and learners."""
