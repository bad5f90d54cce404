"""What TensorFlow's names mean."""

from functools import lru_cache

import regex

# These appear as allocator names, and hold no memory of their own.
NOT_ALLOCATORS = ("xla_compilation", "HostScalarTensorBuffer")

# oneDNN's allocator sends only large blocks to its pool, and TensorFlow counts only those. Its records
# come from a wrapper, so they give the wrapper's ids and the requested size for the chunk size.
WRAPPED_POOL = "mklcpu"
WRAPPED_POOL_MIN_BYTES = 256 << 10

PLAIN_CPU = "cpu"

UNKNOWN_KERNEL = "Unknown"
CONSTANT_KERNEL = "Unknown (from Proto)"
HOST_ARRAY_OPERATION = "TF_NewTensor"
HOST_ARRAY_OP = "_EagerConst"
DEVICE_PREFIX = "GPU_"

# Step ids from -6 to -1 mark where a tensor was made. They are not steps.
MARKER_STEPS = (-6, -1)

_VARIABLE_READ = regex.compile(r"(?:^|/)(?:ReadVariableOp|read)(?:_[0-9]+)?$")
_INITIALIZER = regex.compile(r"/Initializer/|/(?:Assign|initial_value)(?:_[0-9]+)?$")
_TRAINING_SCOPE = regex.compile(
    r"(?i)(?:^|/)(?:gradient_tape|gradients|training|[a-z_]*optimizer|n?adam(?:w|ax)?|ada(?:delta|factor|grad)"
    r"|ftrl|lamb|lion|momentum|muon|rmsprop|sgd)(?:_[0-9]+)?/"
)


@lru_cache(maxsize=1 << 14)
def is_training_op(op: str) -> bool:
    return _TRAINING_SCOPE.search(op) is not None


def is_function_call(op: str) -> bool:
    return op.startswith(("__inference_", "__forward_"))


def is_step_call(op: str) -> bool:
    """A function called under a gradient tape, and its gradient, are only parts of a step."""
    return op.startswith("__inference_") and not op.startswith("__inference___backward_")


def is_input_fetch(op: str) -> bool:
    return op.startswith("IteratorGetNext")


@lru_cache(maxsize=1 << 14)
def is_initializer(op: str) -> bool:
    return _INITIALIZER.search(op) is not None


@lru_cache(maxsize=1 << 14)
def is_variable_read(op: str) -> bool:
    return _VARIABLE_READ.search(op) is not None
