"""Train the paper's CNN5: small kernels, two dense layers, ReLU, SGD."""

from train_cnn import main

if __name__ == "__main__":
    main(obj="cnn5")
