# The paper's CIFAR-100 grid for a laptop: the heads of cifar10-probe on frozen features of 4,000 CIFAR-100 images.
# Downloads the data and two networks' weights.
name: cifar100-probe
grid:
  - &linear
    dataset: {name: cifar100, train_size: 3000, test_size: 1000}
    features: [vishash, {name: resnet50, size: 64}]
    noise: [class, feature]
    epsilon: [0.2, 0.4, 0.6, 0.8]
    spread: [1, 2, 5]
    method:
      - ce
      - mixup
      - {name: sce, alpha: 6, beta: 1}
      - {name: coteaching, forget_rate: true_rate}
      - {name: cl_conf_joint, folds: 4}
    model: {name: probe, features: &frozen {name: timm, model: resnet18, size: 96}}
    seed: [0, 1, 2]
    train: {epochs: 10, lr: 0.001, schedule: cosine}

  - &hidden
    <<: *linear
    model: {name: probe, features: *frozen, hidden: 32, activation: relu}
    train: {epochs: 20, lr: 0.003, schedule: cosine}

  - {<<: *linear, noise: uniform, epsilon: 0, method: ce}
  - {<<: *hidden, noise: uniform, epsilon: 0, method: ce}
