#!/usr/bin/env python3
"""Print the loss that autoencoder.conf reports, for 30 principal components. Needs NumPy."""

import gzip

import numpy as np

CODE = 30


def images(part: str) -> np.ndarray:
    with gzip.open(f"/usr/share/datasets/fashion-mnist/{part}-images-idx3-ubyte.gz") as file:
        return np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 784) / 255


def main() -> None:
    train = images("train")
    axes = np.linalg.eigh(np.cov(train, rowvar=False))[1][:, -CODE:]
    test = images("t10k") - train.mean(0)
    error = test - test @ axes @ axes.T
    print(f"PCA with a code of {CODE}: test loss = {(error**2).sum(1).mean() / 2:.6f}")


if __name__ == "__main__":
    main()
