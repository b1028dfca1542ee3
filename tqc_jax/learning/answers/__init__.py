"""What a surrogate gives: curves and fields, and the measures of their errors."""
