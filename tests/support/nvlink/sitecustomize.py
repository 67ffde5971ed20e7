"""A stand-in for NVLink between nodes: gloo takes the link `rail0` for it, and `rail1` when it is turned off."""

import os

if os.environ.get("NCCL_MNNVL_ENABLE") == "0":
    os.environ["GLOO_SOCKET_IFNAME"] = "rail1"
