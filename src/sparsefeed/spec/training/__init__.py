"""The loop behind the PyTorch and TensorFlow datasets: who reads which rows, and in what order."""
