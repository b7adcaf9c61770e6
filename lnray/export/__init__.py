"""What leaves lnray for use elsewhere, such as noisy labels and reports."""
