"""What the commands do with stored features: describe, compare, draw and invert them."""
