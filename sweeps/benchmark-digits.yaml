# The benchmark's first half, which needs no download: every method against every shape of noise, on digits.
name: benchmark-digits
grid:
  - &digits
    dataset: {name: digits, validation_size: 0.2}
    features: raw
    noise:
      [uniform, class, feature, uniform_x, resampling, inverse_resampling, gap_min, gap_max, part_dependent]
    epsilon: [0.2, 0.4]
    model: {name: mlp, hidden: 32, activation: relu}
    method:
      - {name: ce, train: {eval_every: 1}}  # so that it can also be stopped at its best epoch
      - mixup
      - sce
      - gce
      - nce_rce
      - anl_ce
      - elr
      - {name: sop, lr_u: 50, lr_v: 50}  # higher than usual, since it has few epochs in which to learn u and v
      - {name: dividemix, warm_up: 0.1}
      - jocor
      - coteaching
      - {name: coteaching, forget_rate: true_rate}
      - forward
      - {name: forward, matrix: realized}
      - {name: {grid: [cl_conf_joint, cl_argmax, cl_pbc, cl_pbnr, cl_both]}, folds: 4}
    seed: [0, 1, 2, 3, 4, 5]
    train: {epochs: 50, lr: 0.01, eval_every: 50}
  - {<<: *digits, features: trained, noise: [pmd, bad_label]}
  - {<<: *digits, noise: uniform, epsilon: 0}
