"""Train the paper's CNN6: one convolution, one dense layer, ReLU, SGD."""

from train_cnn import main

if __name__ == "__main__":
    main(obj="cnn6")
