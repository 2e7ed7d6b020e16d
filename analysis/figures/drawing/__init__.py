"""What all figures share: axes, lines, layout and theme."""
