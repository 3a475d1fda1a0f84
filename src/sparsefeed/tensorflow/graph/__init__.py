"""A spec in TensorFlow's own ops. It mirrors `spec/engine` and `spec/kinds`, and tests hold the two equal."""
