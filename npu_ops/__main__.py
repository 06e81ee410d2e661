"""The process behind `npu-ops` and `python -m npu_ops`."""

import atexit
import gc
import os


def main() -> None:
    # A quarter of a short command's time would go on searching its own modules for garbage, at
    # both ends, and every installed package for a pydantic plugin.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.disable()
    from npu_ops.cli import main as command

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    command(prog_name="npu-ops")


if __name__ == "__main__":
    main()
