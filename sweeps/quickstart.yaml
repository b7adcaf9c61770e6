# Four shapes of noise on handwritten digits and on the paper's Gaussian data. About a minute on two cores.
name: quickstart
grid:
  - &block
    dataset: {name: gaussian, dims: 2, classes: 10}
    noise: [uniform, class, gap_min, gap_max]
    spread: [1, 2, 5]
    epsilon: [{start: 0, stop: 1, step: 0.1}, 0.55, 0.65, 0.85]
    seed: [0, 1, 2, 3, 4]
  - {<<: *block, dataset: digits}
