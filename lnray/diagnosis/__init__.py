"""How noisy are given labels, and in what shape? Plain arrays in, estimates out; `folder` reads and writes files."""
