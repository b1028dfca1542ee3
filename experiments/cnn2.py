"""Train the paper's CNN2: small kernels and pools, six dense layers with dropout, PReLU, Adam."""

from train_cnn import main

if __name__ == "__main__":
    main(obj="cnn2")
