"""The config: its schema, and how files, a checkpoint and the command line are layered into one."""
