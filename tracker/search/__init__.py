"""Algorithm configuration: which configuration to run next, on which instance, under which cap.

The default search is Bayesian optimisation, with the parts that SMAC has. In reading order:

- `model_based`: one optimizer for each instance cluster, and the scheduling among them
- `bayesian_optimizer`: the `ask` step of one optimizer
- `initial_design`: the configurations to try first
- `state`: the runs of a cluster, the surrogate fitted to them, and the incumbent
- `proposals` and `acquisition`: candidates, and their selection by expected improvement
- `intensification`: the instance and the adaptive cap of each run
- `screening` and `component_profile`: losses of short runs, and the prior from solver statistics
- `options`: the numeric parameters of all these

`racing` has the model-free searches. These algorithms use no database and no process.

A `driver` connects one solver's search to a campaign, and tells it the results through
`run_history`. `probing` makes the first runs of each baseline. `scheduler` then gives the workers
to the drivers, in the shares that `solver_allocation` computes.
"""
