"""What all figures share: axes, lines, maps, layout and theme."""
