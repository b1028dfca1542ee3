"""Train the paper's CNN4: CNN1 with three dense layers."""

from train_cnn import main

if __name__ == "__main__":
    main(obj="cnn4")
