"""The six convolutional networks of the paper."""
