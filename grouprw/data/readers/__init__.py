"""One reader for each dataset format: a function from the dataset's folder to its views."""
