# Boosted trees, logistic regression and the MLP under three shapes of noise, on handwritten digits.
name: models
grid:
  dataset: digits
  noise: [uniform, class, gap_max]
  epsilon: [0, 0.2, 0.4, 0.6]
  model:
    - name: sklearn
      title: Boosted trees
      estimator: "sklearn.ensemble:HistGradientBoostingClassifier"
      params: {max_iter: 30, max_depth: 3, learning_rate: 0.2}
    - name: sklearn
      title: Logistic regression
      estimator: "sklearn.linear_model:LogisticRegression"
      params: {max_iter: 300}
    - {name: mlp, title: MLP}
  seed: [0, 1, 2]
