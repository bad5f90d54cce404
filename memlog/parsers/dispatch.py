"""Lines that say which op a thread is about to run (execute.cc and gpu_device.cc at verbosity 1)."""

from memlog.parsers.declaration import Parser, Pattern, Sample, text
from memlog.records import Kind

PARSER = Parser(
    name="dispatch",
    description="Eager ops, tf.function calls and GPU kernels, as they start",
    columns={"op": text},
    patterns=(
        Pattern(
            Kind.OP_DISPATCHED,
            "Executing op ",
            r"(?P<op>.+) in device \S+",
            samples=(
                Sample(
                    "Executing op MatMul in device /job:localhost/replica:0/task:0/device:CPU:0",
                    {"op": "MatMul"},
                ),
                Sample(
                    "Executing op __inference_<lambda>_12 in device <unspecified>",
                    {"op": "__inference_<lambda>_12"},
                ),
            ),
        ),
        Pattern(
            Kind.CALL_RETURNED,
            "Exiting eager executing local operation ",
            r"'(?P<op>[^']+)'.*",
            samples=(
                Sample(
                    "Exiting eager executing local operation '__inference_step_2543', status code is OK",
                    {"op": "__inference_step_2543"},
                ),
            ),
        ),
        Pattern(
            Kind.OP_DISPATCHED,
            "GpuDevice::ComputeHelper ",
            r"(?P<op>\S+) op \S+ on GPU ?[0-9]+ stream\[[0-9]+\]",
            lenient=True,  # "scheduled" and "failed to schedule" lines start the same way
            samples=(
                Sample(
                    "GpuDevice::ComputeHelper cnn/conv0/Conv2D op Conv2D on GPU 0 stream[0]",
                    {"op": "cnn/conv0/Conv2D"},
                ),
            ),
        ),
    ),
)
