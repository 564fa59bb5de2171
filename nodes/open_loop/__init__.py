"""Plan Iterator and its End node, which run the loop by expanding the graph between them."""
