from typing import Any

# Those that `torch.compile` could compile for.
backends: dict[str, Any] = {}
