# MACG on any encoder: python train.py --config small.yaml --config macg.yaml --data.root DIR
model:
  matcher: {class_path: grouprw.MACGMatcher}
  loss: {class_path: grouprw.MACGLoss}
  optimiser: {matcher_lr: 1.0e-5}
