"""What a notebook shows and saves: parameters, figures, tables and findings."""
