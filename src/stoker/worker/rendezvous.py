"""`python -m stoker.worker.rendezvous FD`: the store at which a command's ranks meet, as torchrun keeps one.

Left to itself, rank 0 would open that store on every interface. This serves it on the socket that it is handed.
"""

import select
import signal
import socket
import sys


def main() -> None:
    listener = socket.socket(fileno=int(sys.argv[1]))
    # A command that does not use torch.distributed never pays for PyTorch.
    select.select([listener], [], [])
    from torch.distributed import TCPStore

    address, port = listener.getsockname()
    _store = TCPStore(address, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    signal.pause()


if __name__ == "__main__":
    main()
