trial: train.py:TextClassifier
epochs: 4
batch_size: 8
optimizer: {name: adamw, lr: 5e-5}
schedule: {name: linear, warmup: 10}
clip_grad_norm: 1
params:
  model: distilbert/distilbert-base-uncased
  # Forty made-up, model-labelled lines that only show the format. Put your own file here.
  csv: requests.csv
