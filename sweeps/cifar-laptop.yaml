# CIFAR-10 on a CPU: linear probes on frozen ResNet-50 features of 7,000 images. Downloads the data and the weights.
name: cifar-laptop
grid:
  dataset: {name: cifar10, train_size: 5000, test_size: 2000}
  features: [vishash, &resnet {name: resnet50, size: 64}]
  noise: [uniform, class, feature]
  spread: [1, 5]
  epsilon: [0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
  model: {name: probe, features: *resnet}
  seed: [0, 1, 2]
train: {epochs: 5, schedule: cosine, weight_decay: 0.1}
