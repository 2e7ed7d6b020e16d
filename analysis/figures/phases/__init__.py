"""Maps of what models learn over two settings, or over one setting and the step."""
