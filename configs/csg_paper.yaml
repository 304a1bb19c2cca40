# The random-walk paper's own settings (arXiv 2410.05808, sections 3 and 4.1), with nothing added.
data: {format: csg, root: data/csg, protocol: halves, val_share: 0, augment: null, link_people: false}
model:
  encoder: {depth_token: true, drop_path: 0, veil: 0, whitening: 0}
  matcher: {selection: paper, attention: features, rounds: 2, width: 256, assignment: false, saturation: false}
  loss: {identity: 0, triplet: 0, correspondence: 0, feedback: 1,
         noise: 0, camera_noise: 0, contrast: 1, scatter: 0, memory: 0}
  optimiser: {lr: 1.0e-4, head_lr: 1.0e-4, layer_decay: 1}
trainer: {max_epochs: 300}
