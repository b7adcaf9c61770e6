"""The cases of interfaces.py. Another checkout runs some of them too, so they import only lnray's documented names."""
