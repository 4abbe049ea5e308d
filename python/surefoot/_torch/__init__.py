"""Networks in PyTorch. The updates stay in Rust, which asks only for the three passes."""
