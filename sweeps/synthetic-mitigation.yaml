# The paper's mitigation study on Gaussian data with 10 classes: CleanLab and Co-teaching against the baseline.
name: synthetic-mitigation
grid:
  dataset: {name: gaussian, dims: {grid: [2, 5]}, classes: 10}
  noise: [uniform, class, uniform_x, resampling, inverse_resampling, gap_min, gap_max]
  epsilon: {start: 0, stop: 1, step: 0.1}
  method: [ce, cl_conf_joint, {name: coteaching, forget_rate: true_rate, ramp: {grid: [0.05, 0.5]}}]
  seed: [0, 1, 2, 3, 4]
train: {steps: 5000}
