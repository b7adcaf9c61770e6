"""The results folder. It alone knows what is done."""
