# Methods and noise from after the paper, on CIFAR-10 and whole A100s. Each method has its authors' recipe.
#
# That of ce is the image study's. ELR has one cosine in place of restarts every 10 epochs. SOP's is that of
# github.com/KlemenVovk/noisy-labels, with the authors' lr_u of 1. JoCoR is told the true rate.
name: cifar10-later
grid:
  - &uniform
    dataset: cifar10
    noise: uniform
    epsilon: [0.4, 0.6]
    model: resnet32
    method:
      - &ce
        name: ce
        train: {lr: 0.1, weight_decay: 1.0e-4, epochs: 200, schedule: {name: step, milestones: [100, 150], of: 200}}
      - &elr
        name: elr
        beta: 0.7
        lam: 3
        train: {lr: 0.02, weight_decay: 1.0e-3, epochs: 150, schedule: cosine}
      - &sop
        name: sop
        deviation: 1.0e-8
        lr_u: 1
        lr_v: 10
        train: {lr: 0.02, weight_decay: 5.0e-4, epochs: 120, schedule: {name: step, milestones: [40, 80], of: 120}}
      - &anl
        name: anl_ce
        alpha: 5
        beta: 5
        delta: 5.0e-5
        train: {lr: 0.01, weight_decay: 0, clip_norm: 5, epochs: 120, schedule: cosine}
      - &jocor
        name: jocor
        forget_rate: true_rate
        lam: 0.9
        ramp: 0.05
        train:
          optimizer: adam
          lr: 0.001
          weight_decay: 0
          epochs: 200
          schedule: {name: linear, start: 80, of: 200, beta1: 0.1}
          augment: none
      - &dividemix
        name: dividemix  # warms up for 10 epochs, and reaches lam_u over the next 16
        warm_up: 0.0333
        alpha: 4
        lam_u: 25
        train:
          lr: 0.02
          weight_decay: 5.0e-4
          batch_size: 64
          epochs: 300
          schedule: {name: step, milestones: [150], of: 300}
    seed: 0

  # The authors vary some options by the noise.
  - &light
    <<: *uniform
    epsilon: 0.2
    method: [*ce, *elr, *sop, *anl, *jocor, &labelled_only {<<: *dividemix, lam_u: 0}]
  - &heavy
    <<: *uniform
    epsilon: 0.8
    method: [*ce, *elr, *sop, *anl, {<<: *jocor, lam: 0.65}, *dividemix]
  - <<: *uniform
    features: &trained {name: trained, model: resnet32, train: {precision: bf16, epochs: 25}}
    noise: &aimed [bad_label, {name: pmd, type: {grid: [1, 2, 3]}}]
  - {<<: *light, features: *trained, noise: *aimed}
  - {<<: *heavy, features: *trained, noise: *aimed}
  # Each class flips to its nearest, which is asymmetric noise.
  - <<: *uniform
    features: resnet50
    noise: class
    epsilon: [0.2, 0.4]
    method:
      - *ce
      - {name: elr, beta: 0.9, lam: 1, train: {lr: 0.02, weight_decay: 1.0e-3, epochs: 120, schedule: cosine}}
      - *sop
      - *anl
      - *jocor
      - {<<: *labelled_only, penalises_confidence: true}
# What a method's own train does not replace.
train: {optimizer: sgd, momentum: 0.9, batch_size: 128, augment: crop, precision: bf16}
resources: {gpu: 1, accelerator: A100}
