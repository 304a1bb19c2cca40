"""The three slots of a model: encoders, matchers and losses. They are plain torch modules, apart from Lightning."""
