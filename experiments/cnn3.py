"""Train the paper's CNN3: CNN2 with ReLU and SGD."""

from train_cnn import main

if __name__ == "__main__":
    main(obj="cnn3")
