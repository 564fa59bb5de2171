"""What a check is, where checks come from, and how an image is inspected and scored."""
