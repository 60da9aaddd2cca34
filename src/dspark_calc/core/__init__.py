"""What every other part is made of: quantities, results, tensors and errors."""
