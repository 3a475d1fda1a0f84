"""What `fit` learns, and the pass that learns it."""
