# The paper's CIFAR-10 grid for a laptop: small heads on frozen features of 7,000 images, in place of its ResNet-32.
# Downloads the data and two networks' weights. The lengths and rates were chosen on clean training labels alone.
name: cifar10-probe
grid:
  - &linear
    dataset: {name: cifar10, train_size: 5000, test_size: 2000}
    features: [vishash, {name: resnet50, size: 64}]
    noise: [class, feature]
    epsilon: [0.2, 0.4, 0.6, 0.8]
    spread: [1, 2, 5]
    method:
      - ce
      - mixup
      - sce
      - {name: coteaching, forget_rate: true_rate}
      - {name: {grid: [cl_conf_joint, cl_argmax, cl_pbc, cl_pbnr, cl_both]}, folds: 4}
    # Another network than the one that aims the noise, as in the paper.
    model: {name: probe, features: &frozen {name: timm, model: resnet18, size: 96}}
    seed: [0, 1, 2]
    train: {epochs: 10, lr: 0.001, schedule: cosine}

  # This head fits nearly all its training labels, as a deep network does.
  - &hidden
    <<: *linear
    model: {name: probe, features: *frozen, hidden: 32, activation: relu}
    train: {epochs: 20, lr: 0.003, schedule: cosine}

  - {<<: *linear, noise: uniform, epsilon: 0, method: ce}
  - {<<: *hidden, noise: uniform, epsilon: 0, method: ce}
