"""Tables to features: the kinds of feature, `Spec` and `Batch`."""
