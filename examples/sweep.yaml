# Components from a file of your own, beside built-in ones.
name: own-components
grid:
  dataset: digits
  noise: [uniform, ./components.py:LeastLikely]
  epsilon: [0, 0.2, 0.4, 0.6]
  method:
    - ce
    - {name: ./components.py:focal, gamma: {grid: [1, 2]}}
    - ./components.py:TrustTheEasy
  model: {name: mlp, hidden: [64]}
  seed: [0, 1, 2]
train: {epochs: 60, lr: 0.01}
