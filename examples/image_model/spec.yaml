trial: train.py:DigitClassifier
epochs: 10
optimizer: {name: adamw, lr: 5e-3}
schedule: {name: cosine, warmup: 5}
best: {metric: val/accuracy}
params: {width: 16}
