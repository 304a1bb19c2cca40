# An overlay for the runs that `python -m benchmarks earnings` is given.
trainer:
  callbacks: [{class_path: benchmarks.recording.Recorder}]
