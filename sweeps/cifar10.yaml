# The paper's CIFAR-10 study on whole A100s: its 384 trials, and the cross-entropy baseline that its tables lack.
#
# Each method has the recipe of its own repository, as in the paper, so their lengths and optimisers differ.
# Schedules are given with their length ("of"), and shrink with it under --set train.epochs=...
name: cifar10
grid:
  dataset: cifar10
  features: [vishash, resnet50]
  noise: [class, feature]
  epsilon: [0.2, 0.4, 0.6, 0.8]
  spread: [1, 2, 5]
  model: resnet32
  method:
    - name: ce
      train: &mixup
        optimizer: sgd
        lr: 0.1
        momentum: 0.9
        weight_decay: 1.0e-4
        batch_size: 128
        epochs: 200
        schedule: {name: step, milestones: [100, 150], of: 200}
        augment: crop
    - {name: mixup, alpha: 1, train: *mixup}
    - name: sce
      alpha: 0.1
      beta: 1
      train:
        optimizer: sgd
        lr: 0.01
        momentum: 0.9
        nesterov: true
        weight_decay: 5.0e-4
        clip_norm: 5
        batch_size: 128
        epochs: 120
        schedule: {name: step, milestones: [40, 80], of: 120}
        augment: crop
    - name: coteaching
      forget_rate: true_rate
      ramp: 0.05
      train:
        optimizer: adam
        lr: 0.001
        weight_decay: 0
        batch_size: 128
        epochs: 200
        schedule: {name: linear, start: 80, of: 200, beta1: 0.1}
        augment: none
    - name: cl_conf_joint
      folds: 4
      train: &cleanlab
        optimizer: sgd
        lr: 0.1
        momentum: 0.9
        weight_decay: 1.0e-4
        batch_size: 64
        epochs: 350
        schedule: {name: step, milestones: [150, 250], of: 350}
        augment: crop
    - {name: cl_argmax, folds: 4, train: *cleanlab}
    - {name: cl_pbc, folds: 4, train: *cleanlab}
    - {name: cl_pbnr, folds: 4, train: *cleanlab}
    - {name: cl_both, folds: 4, train: *cleanlab}
  seed: 0
train: {precision: bf16}
resources: {gpu: 1, accelerator: A100}
