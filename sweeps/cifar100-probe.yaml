# The paper's Table 3 for a laptop: the heads of cifar10-probe on frozen features of 4,000 CIFAR-100 images.
# Downloads the data and the network's weights.
name: cifar100-probe
grid:
  - &linear
    dataset: {name: cifar100, train_size: 3000, test_size: 1000}
    features: {name: vishash, calibrate: true}
    noise: [class, feature]
    epsilon: [0.2, 0.4, 0.6, 0.8]
    spread: [1, 2, 5]
    method: [ce, mixup, {name: sce, alpha: 6, beta: 1}, coteaching, {name: cl_conf_joint, folds: 4}]
    model: {name: probe, features: &frozen {name: timm, model: resnet18, size: 96}}
    seed: [0, 1, 2]
    train: {epochs: 10, lr: 0.001, schedule: cosine}

  - &hidden
    <<: *linear
    model: {name: probe, features: *frozen, hidden: 32, activation: relu}
    train: {epochs: 20, lr: 0.003, schedule: cosine}

  - {<<: *linear, noise: uniform, epsilon: 0, method: ce}
  - {<<: *hidden, noise: uniform, epsilon: 0, method: ce}
