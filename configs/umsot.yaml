# UMSOT on any encoder: python train.py --config small.yaml --config umsot.yaml --data.root DIR
model:
  matcher: {class_path: grouprw.UMSOTMatcher}
  loss: {class_path: grouprw.UMSOTLoss}
  optimiser: {matcher_lr: 2.0e-5}
