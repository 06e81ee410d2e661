from npu_ops.cli import main

main(prog_name="npu-ops")
