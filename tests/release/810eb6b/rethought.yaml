# "Rethought Generalization": the bound against label noise, for two weight decays.
chapter: normbounds/noise
fixed: {random_labels: [0, 0.25, 0.5, 1], replicates: 1}
grid: {decay: [1e-4, 1e-3], seed: [0, 1, 2]}
slurm: {time: 30, max_parallel: 6}  # read only with --slurm
