"""Learners: the ways to fit a model to given rows and labels, and to predict."""
