command: python train.py --lr {lr}
# SummaryWriter's default folder.
best: val/loss
search: {method: grid, space: {params.lr: [0.0001, 0.03]}}
