"""How figures look and are drawn. `plots` and `ppce.plot` are their public side."""
