"""How figures look and are drawn. `plots` is their public side."""
