"""The trainer for images: one loop, and a file in `methods/` for each way to counter a bias."""
