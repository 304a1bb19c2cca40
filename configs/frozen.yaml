# What `grouprw match` uses without a checkpoint: python test.py --config frozen.yaml --data.root DIR
model:
  depth: {source: geometry}
  encoder: {class_path: grouprw.FrozenEncoder, size: [168, 70]}
  matcher: {class_path: grouprw.CohortMatcher}
