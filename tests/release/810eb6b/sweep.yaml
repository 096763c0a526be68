chapter: cocomplexity/invariance
preset: smoke
fixed: {architectures: [mlp], transforms: [rotation], device: cpu}
grid: {m: [20, 30]}
