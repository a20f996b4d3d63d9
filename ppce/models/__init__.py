"""A Hugging Face model as a function: its states, its head and its attention."""
