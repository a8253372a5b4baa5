trial: train.py:DigitGan
steps: 5000
optimizer: {name: adam, lr: 1e-3, betas: [0.5, 0.999]}
schedule: linear
params: {show_every: 500}
