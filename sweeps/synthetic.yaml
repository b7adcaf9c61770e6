# The paper's synthetic study: 16 Gaussian datasets under every shape of noise, with controls and the Bayes oracle.
#
# The lengths were chosen on clean labels alone. Up to 10 classes, accuracy stops rising by 5,000 steps; with more,
# 10,000 steps come within 0.01 of what 15,000 reach.
name: synthetic
grid:
  # The paper's grid, with extra points around the break-even rate s/(s+1), for the shapes that have one.
  - &few
    dataset: &few_classes
      - {name: gaussian, dims: 2, classes: {grid: [2, 4, 6, 8, 9, 10]}}
      - {name: gaussian, dims: 5, classes: {grid: [5, 10]}}
    noise: &shapes [uniform, class, feature, uniform_x, resampling, inverse_resampling, gap_min, gap_max]
    epsilon: {start: 0, stop: 1, step: 0.1}
    seed: [0, 1, 2, 3, 4]
    train: {steps: 5000}
  - {<<: *few, noise: class, spread: [2, 5]}
  - {<<: *few, noise: uniform, epsilon: [0.45, 0.55, 0.75, 0.85, 0.95]}
  - {<<: *few, noise: class, spread: 1, epsilon: [0.45, 0.55]}
  - {<<: *few, noise: class, spread: 2, epsilon: [0.55, 0.65]}
  - {<<: *few, noise: class, spread: 5, epsilon: [0.75, 0.85]}

  - &many
    <<: *few
    dataset: {name: gaussian, dims: 5, classes: {grid: [15, 20, 25, 30, 35, 40, 45, 50]}}
    train: {steps: 10000}
  - {<<: *many, noise: class, spread: [2, 5]}
  - {<<: *many, noise: uniform, epsilon: [0.85, 0.95]}
  - {<<: *many, noise: class, spread: 1, epsilon: [0.45, 0.55]}
  - {<<: *many, noise: class, spread: 2, epsilon: 0.65}
  - {<<: *many, noise: class, spread: 5, epsilon: [0.75, 0.85]}

  # Controls: is the harm in which samples flip, or in which classes do?
  - <<: *few
    noise:
      - {name: gap_max, balance: class}
      - {name: gap_max, shuffle: true}
      - {name: uniform_x, shuffle: true}

  # The oracle is not trained, and its clean accuracy does not depend on the seed.
  - dataset: *few_classes
    noise: *shapes
    spread: [1, 2, 5]
    epsilon: {start: 0, stop: 1, step: 0.05}
    method: bayes
