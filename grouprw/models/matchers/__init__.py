"""Matchers score pairs of views. Nothing that reaches them at test time holds a label or a file name."""
