# How the synthetic study's verdicts depend on what the paper leaves open. Each block changes one of our choices.
name: synthetic-choices
grid:
  # The curves, on 2 dimensions and 10 classes.
  - &curves
    dataset:
      - gaussian
      - {name: gaussian, extent: {grid: [5, 20, 40]}}
      - {name: gaussian, seed: {grid: [1, 2]}}
      - {name: gaussian, train_per_class: 1000}
    noise: [uniform, class, uniform_x, gap_max]
    epsilon: [{start: 0, stop: 1, step: 0.1}, 0.85, 0.95]
    seed: [0, 1, 2, 3, 4]
    train: {steps: 5000}
  - {<<: *curves, dataset: gaussian, train: &lengths {steps: {grid: [2000, 15000]}}}

  # The mitigations.
  - &mitigations
    <<: *curves
    epsilon: [0.1, 0.3]
    method: [cl_conf_joint, {name: coteaching, forget_rate: true_rate, ramp: {grid: [0.05, 0.5]}}]
  - {<<: *mitigations, dataset: gaussian, train: *lengths}

  # With fewer samples the network overfits, which leaves a mitigation something to repair.
  - {<<: *curves, dataset: &few {name: gaussian, train_per_class: 20}}
  - {<<: *mitigations, dataset: *few}
