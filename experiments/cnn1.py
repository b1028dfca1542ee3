"""Train the paper's CNN1: large kernels and pools, five dense layers, PReLU, Adam."""

from train_cnn import main

if __name__ == "__main__":
    main(obj="cnn1")
