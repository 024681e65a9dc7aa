"""PyTorch makes a context before it asks what a kernel writes. Tegula's IR needs none."""


def context() -> None:
    pass


def load_dialects(context: None) -> None:
    pass
